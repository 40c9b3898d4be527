"""What else is lost with the rows that a load deletes: rows of other tables, and values that are not the file's."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.table import DEFAULT_LOAD_ID_COLUMN

_CASCADES = (files(__package__) / "cascades.sql").read_text("utf-8")


@dataclass(frozen=True)
class Cascade:
    """What the deletes did to one other table."""

    table: str
    deleted: int
    blanked: int
    is_counted: bool
    """False where the server keeps no counts, so that any number of rows may be gone."""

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
    """Made just before rows are deleted, and asked just after. `rows` is SQL from `from` on, for those rows as `t`."""

    def __init__(self, job: Job, rows: str) -> None:
        self._job = job
        literals = {name: value for name, value in job.layout.literals.items() if name not in job.layout.scope}
        differing = {name: f"t.{quoted(name)}::text <> {job.typed(name, it)}::text" for name, it in literals.items()}
        filled = {name: f"num_nonnulls(t.{quoted(name)}) > 0" for name in _unfilled_columns(job)}
        self._other_senders = _true_of_any_row(job, differing, rows)
        self._unfilled = _true_of_any_row(job, filled, rows)
        self._before = self._counts()

    def losses(self) -> Losses:
        cascades = []
        for name, after in self._counts().items():
            before = self._before[name]
            cascade = Cascade(name, after.deleted - before.deleted, after.blanked - before.blanked, after.is_counted)
            if cascade.rows or not cascade.is_counted:
                cascades.append(cascade)
        return Losses(tuple(cascades), self._other_senders, self._unfilled)

    def _counts(self) -> dict[str, Any]:
        """The server counts what a session does to each table, so this needs no rights on the other tables."""
        table = self._job.table
        return {row.name: row for row in run(self._job.conn, _CASCADES, table.sql)} if table.is_referenced else {}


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
