"""Deleting, updating and inserting only what differs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from airflow_csv_ingest.errors import ConflictError, FeedError, TemporaryError
from airflow_csv_ingest.orders_loader import triggers
from airflow_csv_ingest.orders_loader.comparison import Changes, same_if_equal
from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.deletions import DeletionWatch
from airflow_csv_ingest.orders_loader.job import Job, listed, slot, staged
from airflow_csv_ingest.orders_loader.table import Table, TableColumn

_ALL_ROWS = "s.line > 0"
_SAME_ADDRESS = "t.ctid = s.old_row and t.tableoid = s.old_table"


@dataclass(frozen=True)
class _Touched:
    """What the server says that the statements did."""

    deleted: int
    missed: int
    """Changes that touched no row."""


def apply(job: Job, changes: Changes, write: Callable[[], int] | None = None) -> None:
    """Make the changes, and check that they took effect.

    `write` takes the place of the update and the insert, and returns the count of rows that it wrote.
    """
    table = job.table
    writes_keys = job.matches_by_key and (changes.to_insert or changes.to_update)
    watches_keys = table.intercepts and writes_keys
    watches_bounds = table.intercepts and not job.key and job.within_bounds != "true"
    if table.intercepts:
        _lock_old_rows(job, changes)
    rows_before = triggers.net_rows_added(job) if watches_keys or watches_bounds else 0
    in_bounds_before = _count_in_bounds(job) if watches_bounds else 0
    watch = DeletionWatch(job)
    if changes.to_delete:
        watch.inspect(f"from {table.sql} t join {changes.source} s on s.line is null and {_SAME_ADDRESS}")
    touched = _execute(job, changes, write, watch)
    changes.losses = watch.losses()
    if touched.missed and not table.intercepts:
        if table.row_security:
            raise FeedError(f"row-level security keeps this role from changing {touched.missed:,} rows of {table}")
        raise _clash(job)
    if check := check_deferrable(table):  # checked now, so that a fault gets its line and a dry run sees it
        run(job.conn, check)
    changes.swallowed = touched.missed
    if watches_keys and (lost := _count_absent(job, changes, _ALL_ROWS)):
        rows_if_dropped = rows_before - touched.deleted + changes.to_insert - lost
        if triggers.net_rows_added(job) > rows_if_dropped:  # so they are in the table, under another key
            raise triggers.changed_key_error(job)
        changes.swallowed = max(touched.missed, lost)
    if watches_bounds and triggers.net_rows_added(job) - rows_before > _count_in_bounds(job) - in_bounds_before:
        raise triggers.changed_key_error(job)


def same_key(job: Job) -> str:
    """Return SQL that is true where the row `t` of the table is the one that the change `s` stands for."""
    return " and ".join([*(f"t.{quoted(c.name)} = {staged(c)}" for c in job.key_columns), job.within_bounds])


def first_deletion(job: Job, changes: Changes) -> str:
    """Return the statement that deletes all but the rows which others of the table still name."""
    statement = _deletion(job, changes)
    for reference in job.table.self_references:
        statement += f" and not exists (select from {job.table.sql} child where {_names(reference, 't')})"
    return statement


def update(job: Job, changes: Changes, only: str = _ALL_ROWS, by_address: bool = False) -> str:
    written = [column for column in job.written if column.name not in job.key or not same_if_equal(column)]
    written = written or job.key_columns  # only a pretended column differs
    settings = ", ".join(f"{quoted(column.name)} = {staged(column)}" for column in written)
    match = _SAME_ADDRESS if by_address else f"{same_key(job)} and {changes.near}"
    return f"""update {job.table.sql} t set {settings}
               from {changes.source} s
               where {only} and s.old_row is not null and {match}"""


def insert(job: Job, changes: Changes, only: str = _ALL_ROWS) -> str:
    names = ", ".join(quoted(column.name) for column in job.written)
    order = ", ".join(map(_quick_to_sort, job.key_columns)) if job.inserts_by_key else "s.line"
    return f"""insert into {job.table.sql} ({names})
               select {listed(job.written)} from {changes.source} s
               where {only} and s.old_row is null
               order by {order}"""


def update_and_insert(job: Job, changes: Changes, only: str = _ALL_ROWS, by_address: bool = False) -> str:
    """Return one statement for both, in which the rows may name each other. It selects the count of rows written."""
    updated = f"{update(job, changes, only, by_address)} returning 1" if changes.to_update else "select limit 0"
    after_the_update = f"{only} and (select count(*) from updated) >= 0"
    return f"""with updated as ({updated}),
                    inserted as ({insert(job, changes, after_the_update)} returning 1)
               select (select count(*) from updated) + (select count(*) from inserted) as written"""


def check_deferrable(table: Table) -> str | None:
    """Return statements that check the table's deferrable constraints now, and leave them as they were declared."""
    if not table.deferrable:
        return None
    statements = [f"set constraints {', '.join(table.deferrable)} immediate"]
    if deferred := [name for name, starts_deferred in table.deferrable.items() if starts_deferred]:
        statements.append(f"set constraints {', '.join(deferred)} deferred")
    return "; ".join(statements)


def _execute(job: Job, changes: Changes, write: Callable[[], int] | None, watch: DeletionWatch) -> _Touched:
    """Delete, update and insert, in this order, so that a new row may take a unique value that an old one gives up."""
    if not (changes.to_delete or changes.to_update or changes.to_insert):
        return _Touched(deleted=0, missed=0)
    deleted = watch.delete(first_deletion(job, changes)) if changes.to_delete else 0
    with watch.updating():
        unwritten = _write(job, changes, write)
    if job.table.self_references and deleted < changes.to_delete:
        _require_no_orphans(job, changes)
        deleted += watch.delete(_deletion(job, changes))
    return _Touched(deleted, missed=max(changes.to_delete - deleted, 0) + unwritten)


def _write(job: Job, changes: Changes, write: Callable[[], int] | None) -> int:
    """Update and insert, and return the count of those changes that touched no row."""
    if write or job.table.self_references:
        written = write() if write else run(job.conn, update_and_insert(job, changes)).fetchall()[0].written
        return max(changes.to_update + changes.to_insert - written, 0)
    planned = [(changes.to_update, update(job, changes)), (changes.to_insert, insert(job, changes))]
    due = [(expected, statement) for expected, statement in planned if expected]
    results = run(job.conn, "; ".join(statement for _, statement in due)).results() if due else []
    return sum(max(expected - result.rowcount, 0) for (expected, _), result in zip(due, results, strict=True))


def _lock_old_rows(job: Job, changes: Changes) -> None:
    """Lock the rows to delete or update, so that a change which then touches no row is a trigger's doing."""
    wanted = [
        (changes.to_delete, "s.line is null", _SAME_ADDRESS),
        (changes.to_update, "s.line > 0 and s.old_row is not null", f"{same_key(job)} and {changes.near}"),
    ]
    for expected, only, match in wanted:
        if not expected:
            continue
        lock = f"""select count(distinct (line, old_table, old_row)) from (
                       select s.line, s.old_table, s.old_row
                       from {job.table.sql} t join {changes.source} s on {match}
                       where {only}
                       for no key update of t) locked"""
        [(locked,)] = run(job.conn, lock)
        if locked < expected and _count_absent(job, changes, only, match):  # row security may forbid a lock
            raise _clash(job)


def _count_absent(job: Job, changes: Changes, only: str, match: str | None = None) -> int:
    """Count the changes that have no row in the table. They match by key, unless `match` says otherwise."""
    query = f"""select count(*) from {changes.source} s
                where {only} and not exists (select from {job.table.sql} t where {match or same_key(job)})"""
    [(count,)] = run(job.conn, query)
    return int(count)


def _count_in_bounds(job: Job) -> int:
    [(count,)] = run(job.conn, f"select count(*) from {job.table.sql} t where {job.within_bounds}")
    return int(count)


def _clash(job: Job) -> TemporaryError:
    return TemporaryError(f"another writer changed or deleted rows of {job.table} under the load")


def _quick_to_sort(column: TableColumn) -> str:
    """By its bytes, a text sorts several times as fast as by a language's rules, and nearly alike."""
    return f's.{slot(column)}::text collate "C"' if column.type.kind == "text" else staged(column)


def _names(reference: Mapping[str, str], parent: str) -> str:
    return " and ".join(f"child.{quoted(ours)} = {parent}.{quoted(theirs)}" for ours, theirs in reference.items())


def _deletion(job: Job, changes: Changes) -> str:
    return f"delete from {job.table.sql} t using {changes.source} s where s.line is null and {_SAME_ADDRESS}"


def _require_no_orphans(job: Job, changes: Changes) -> None:
    """A cascade would otherwise delete or blank rows that the file holds."""

    def goes(row: str) -> str:
        same = f"s.old_row = {row}.ctid and s.old_table = {row}.tableoid"
        return f"exists (select from {changes.source} s where s.line is null and {same})"

    for reference in job.table.self_references:
        ours = ", ".join(f"child.{quoted(name)}" for name in reference)
        query = f"""select concat_ws(', ', {ours}) as value from {job.table.sql} child, {job.table.sql} parent
                    where {_names(reference, "parent")} and {goes("parent")} and not {goes("child")} limit 1"""
        if orphan := run(job.conn, query).fetchone():
            cause = f"it lacks a row that others still name in {', '.join(reference)}"
            raise ConflictError(f"{cause} [{orphan.value!r:.200}]", cause_for_sender=cause)
