"""What else is lost with the rows that a load deletes: rows of other tables, and values that are not the file's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.table import DEFAULT_LOAD_ID_COLUMN

_CASCADES = (files(__package__) / "cascades.sql").read_text("utf-8")


@dataclass(frozen=True)
class Cascade:
    """What the deletes did to one table through foreign keys."""

    table: str
    is_own: bool
    """The foreign keys lead back to the load's own table."""
    is_counted: bool
    """False where the server keeps no counts, so that any number of rows may be gone."""
    deleted: int = 0
    blanked: int = 0

    @property
    def rows(self) -> int:
        return self.deleted + self.blanked


@dataclass(frozen=True)
class Losses:
    cascades: tuple[Cascade, ...] = ()
    other_senders: tuple[str, ...] = ()
    """The constant columns in which a deleted row had another value than the file."""
    unfilled: tuple[str, ...] = ()
    """The columns in which a row deleted without a key had a value that nothing will fill in again."""


class DeletionWatch:
    """Runs a load's deletes, and adds up what goes with them.

    The server counts what a session does to each table, so this needs no rights on the other tables.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._cascades: dict[str, Cascade] = {}
        self._other_senders: tuple[str, ...] = ()
        self._unfilled: tuple[str, ...] = ()

    def inspect(self, rows: str) -> None:
        """Look at the rows that are to be deleted. `rows` is SQL from `from` on, which gives them as `t`."""
        job = self._job
        differing = {
            name: f"t.{quoted(name)}::text is distinct from {job.typed(name, value)}::text"
            for name, value in job.layout.literals.items()
            if name not in job.layout.scope and job.deletes
        }
        filled = {name: f"num_nonnulls(t.{quoted(name)}) > 0" for name in _unfilled_columns(job)}
        self._other_senders = _true_of_any_row(job, differing, rows)
        self._unfilled = _true_of_any_row(job, filled, rows)

    def delete(self, statement: str) -> int:
        """Run a delete, and return how many rows it took directly."""
        before = self._counts(of_updates=False)
        deleted = run(self._job.conn, statement).rowcount
        self._add(before, self._counts(of_updates=False), deleted)
        return deleted

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Count the rows of other tables that the updates in this block blank through `on update set null`."""
        before = [row for row in self._counts(of_updates=True) if not row.is_own]
        yield
        self._add(before, self._counts(of_updates=True), 0)

    def losses(self) -> Losses:
        return Losses(tuple(self._cascades.values()), self._other_senders, self._unfilled)

    def _counts(self, of_updates: bool) -> list[Any]:
        table = self._job.table
        reaches_others = table.blanks_on_update if of_updates else table.cascades_on_delete
        return run(self._job.conn, _CASCADES, table.sql, of_updates).fetchall() if reaches_others else []

    def _add(self, before: list[Any], after: list[Any], deleted_directly: int) -> None:
        now = {row.name: row for row in after}
        for old in before:
            new = now[old.name]
            deleted = new.deleted - old.deleted - (deleted_directly if old.is_own and old.deletes else 0)
            blanked = new.blanked - old.blanked
            if deleted > 0 or blanked or not new.is_counted:
                so_far = self._cascades.get(old.name, Cascade(old.name, old.is_own, new.is_counted))
                self._cascades[old.name] = replace(
                    so_far, deleted=so_far.deleted + max(deleted, 0), blanked=so_far.blanked + blanked
                )


def rows_before(job: Job, cascade: Cascade) -> int:
    """Count the rows that the other table had. Where this role may not read it, the server's estimate must do."""
    [table] = run(
        job.conn,
        """select has_table_privilege($1, 'select') and not row_security_active($1) as readable, (
               select sum(greatest(reltuples, pg_stat_get_live_tuples(oid)))::bigint from pg_class
               where relkind = 'r'
                 and (oid = $1::regclass or oid in (select relid from pg_partition_tree($1::regclass)))
           ) as estimate""",
        cascade.table,
    )
    if not table.readable:
        return max(int(table.estimate or 0), cascade.rows)
    [(left,)] = run(job.conn, f"select count(*) from {cascade.table}")
    return int(left) + cascade.deleted


def _unfilled_columns(job: Job) -> list[str]:
    """With a key, a row is deleted only because the sender has dropped it, and its other values rightly go too."""
    if job.matches_by_key:
        return []
    ours = {DEFAULT_LOAD_ID_COLUMN, *(column.name for column in job.columns)}
    columns = job.table.columns.values()
    return [it.name for it in columns if it.name not in ours and not it.fills_itself and not it.always_generated]


def _true_of_any_row(job: Job, tests: dict[str, str], rows: str) -> tuple[str, ...]:
    if not tests:
        return ()
    [found] = run(job.conn, f"select {', '.join(f'bool_or({test})' for test in tests.values())} {rows}")
    return tuple(name for name, is_true in zip(tests, found, strict=True) if is_true)
