"""What else is lost with the rows that a load deletes: rows of other tables, and values that are not the file's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.resources import files

from airflow_csv_ingest.orders_loader.plan import DEFAULT_LOAD_ID_COLUMN, Plan
from airflow_csv_ingest.postgres import Connection, fetch, run

_CASCADES = (files(__package__) / "cascades.sql").read_text("utf-8")

_READABLE_AND_ESTIMATE = """
    select has_table_privilege($1, 'select') and not row_security_active($1), (
        select sum(greatest(reltuples, pg_stat_get_live_tuples(oid)))::bigint from pg_class
        where relkind = 'r' and (oid = $1::regclass or oid in (select relid from pg_partition_tree($1::regclass))))"""


@dataclass(frozen=True)
class Cascade:
    """What foreign keys have done to one table."""

    table: str
    is_own: bool
    """They lead back to the load's own table."""
    can_delete: bool
    is_counted: bool
    """False where the server keeps no counts, so that any number of rows may be gone."""
    deleted: int
    blanked: int

    @property
    def rows(self) -> int:
        return self.deleted + self.blanked

    def rows_before(self, conn: Connection) -> int:
        """Count the rows that the table had. Where this role may not read it, the server's estimate must do."""
        [(is_readable, estimate)] = run(conn, _READABLE_AND_ESTIMATE, self.table)
        if not is_readable:
            return max(int(estimate or 0), self.rows)
        [(left,)] = run(conn, f"select count(*) from {self.table}")
        return int(left) + self.deleted


@dataclass(frozen=True)
class Losses:
    """What a load's deletes take away, beyond the rows that the file has dropped."""

    cascades: tuple[Cascade, ...] = ()
    other_constant_columns: tuple[str, ...] = ()
    """The constant columns in which a deleted row had another value than the feed's."""
    columns_losing_values: tuple[str, ...] = ()
    """The columns in which a row deleted without a key had a value that nothing will fill in again."""


class DeletionWatch:
    """Runs a load's deletes, and adds up what goes with them.

    The server counts what a session does to each table, so this needs no rights on the other tables.
    """

    def __init__(self, conn: Connection, plan: Plan) -> None:
        self._conn = conn
        self._plan = plan
        self._cascades: dict[str, Cascade] = {}
        self._other_constant_columns: tuple[str, ...] = ()
        self._columns_losing_values: tuple[str, ...] = ()

    def inspect(self, rows: str) -> None:
        """Look at the rows that are to be deleted. `rows` is the SQL that follows `from`, and gives them as `t`."""
        plan = self._plan
        if plan.deletes:
            differs = {
                name: f"t.{plan.column(name).sql}::text is distinct from {plan.column(name).constant(value)}::text"
                for name, value in plan.feed_wide_values.items()
            }
            self._other_constant_columns = self._true_of_any_row(differs, rows)
        # With a key, a row is deleted only because the sender has dropped it, and its other values rightly go too.
        if not plan.matches_by_key:
            has_a_value = {
                column.name: f"num_nonnulls(t.{column.sql}) > 0"
                for column in plan.table.columns.values()
                if not (column.has_default or column.always_generated)
                and column.name not in (*plan.names, DEFAULT_LOAD_ID_COLUMN)
            }
            self._columns_losing_values = self._true_of_any_row(has_a_value, rows)

    def delete(self, statement: str) -> int:
        """Run a delete, and return how many rows it took directly."""
        before = self._session_counts(of_updates=False)
        deleted = run(self._conn, statement).rowcount
        self._add(before, self._session_counts(of_updates=False), deleted)
        return deleted

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Count the rows of other tables that the updates in this block blank through `on update set null`."""
        before = [counts for counts in self._session_counts(of_updates=True) if not counts.is_own]
        yield
        self._add(before, self._session_counts(of_updates=True), deleted_directly=0)

    def losses(self) -> Losses:
        return Losses(tuple(self._cascades.values()), self._other_constant_columns, self._columns_losing_values)

    def _session_counts(self, of_updates: bool) -> list[Cascade]:
        table = self._plan.table
        reaches_others = table.blanks_on_update if of_updates else table.cascades_on_delete
        return fetch(self._conn, Cascade, _CASCADES, table.sql, of_updates) if reaches_others else []

    def _add(self, before: list[Cascade], after: list[Cascade], deleted_directly: int) -> None:
        after_by_table = {counts.table: counts for counts in after}
        for old in before:
            new = after_by_table[old.table]
            deleted = new.deleted - old.deleted
            if old.is_own and old.can_delete:
                deleted = max(deleted - deleted_directly, 0)
            blanked = new.blanked - old.blanked
            if deleted or blanked or not new.is_counted:
                so_far = self._cascades.get(old.table, replace(old, deleted=0, blanked=0))
                total = replace(so_far, deleted=so_far.deleted + deleted, blanked=so_far.blanked + blanked)
                self._cascades[old.table] = total

    def _true_of_any_row(self, tests: Mapping[str, str], rows: str) -> tuple[str, ...]:
        """Return the names of the tests that at least one row meets."""
        if not tests:
            return ()
        aggregates = ", ".join(f"bool_or({test})" for test in tests.values())
        [results] = run(self._conn, f"select {aggregates} from {rows}")
        return tuple(name for name, is_true in zip(tests, results, strict=True) if is_true)
