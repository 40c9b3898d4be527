"""Deleting, updating and inserting only what differs."""

from collections.abc import Mapping

from airflow_csv_ingest.errors import FeedError, TemporaryError, ValidationError
from airflow_csv_ingest.orders_loader.comparison import Changes, same_if_equal
from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.job import Job, listed, slot, staged
from airflow_csv_ingest.orders_loader.table import TableColumn


def same_key(job: Job) -> str:
    """True where the row `t` of the table is the one that the change `s` stands for."""
    return " and ".join([*(f"t.{quoted(c.name)} = {staged(c)}" for c in job.key_columns), job.within_bounds])


def statements(job: Job, changes: Changes, only: str = "s.line > 0") -> list[tuple[int, str]]:
    """Delete, update and insert, each with the rows that it should touch."""
    table, source = job.table.sql, changes.source
    written = [column for column in job.columns if column.name not in job.key or not same_if_equal(column)]
    settings = ", ".join(f"{quoted(column.name)} = {staged(column)}" for column in written)
    names = ", ".join(quoted(column.name) for column in job.columns)
    delete = _deletion(job, changes)
    for reference in job.table.self_references:  # the others must wait until no row names them
        delete += f" and not exists (select from {table} child where {_names(reference, 't')})"
    update = f"""update {table} t set {settings} from {source} s
                 where {only} and s.old_row is not null and {same_key(job)} and {changes.near}"""
    order = ", ".join(map(_quick_to_sort, job.key_columns)) if job.inserts_by_key else "s.line"
    insert = f"""insert into {table} ({names}) select {listed(job.columns)} from {source} s
                 where {only} and s.old_row is null order by {order}"""
    return [(changes.to_delete, delete), (changes.to_update, update), (changes.to_insert, insert)]


def _quick_to_sort(column: TableColumn) -> str:
    """By its bytes, a text sorts several times as fast as by a language's rules, and nearly alike."""
    return f's.{slot(column)}::text collate "C"' if column.type.kind == "text" else staged(column)


def apply(job: Job, changes: Changes) -> None:
    table, due = job.table, [(expected, statement) for expected, statement in statements(job, changes) if expected]
    if due and table.self_references:
        changes.swallowed = max(sum(expected for expected, _ in due) - _apply_to_a_tree(job, changes), 0)
    else:  # in this order, a new row may take a unique value that an old one gives up
        touched = [it.rowcount for it in run(job.conn, "; ".join(text for _, text in due)).results()] if due else []
        changes.swallowed = sum(max(expected - count, 0) for (expected, _), count in zip(due, touched, strict=True))
    if changes.swallowed and table.row_security and not table.intercepts:
        raise FeedError(f"row-level security keeps this role from changing {changes.swallowed:,} rows of {table}")
    if changes.swallowed and (not table.intercepts or _lost_a_row_to_update(job, changes)):
        raise TemporaryError(f"another writer changed or deleted rows of {table} under the load")
    if table.deferrable:  # checked now, so that a fault gets its line and a dry run sees it
        deferred = ", ".join(name for name, starts_deferred in table.deferrable.items() if starts_deferred)
        again = f"; set constraints {deferred} deferred" if deferred else ""
        run(job.conn, f"set constraints {', '.join(table.deferrable)} immediate{again}")


def _apply_to_a_tree(job: Job, changes: Changes) -> int:
    """Updated and new rows may name each other, so they go in one statement. Gives the count of rows touched."""
    (_, delete), (_, update), _ = statements(job, changes)
    *_, (_, insert) = statements(job, changes, only="s.line > 0 and (select count(*) from updated) >= 0")
    deleted = run(job.conn, delete).rowcount if changes.to_delete else 0
    [(written,)] = run(
        job.conn,
        f"""with updated as ({f"{update} returning 1" if changes.to_update else "select limit 0"}),
                 inserted as ({insert} returning 1)
            select (select count(*) from updated) + (select count(*) from inserted) as written""",
    )
    if deleted < changes.to_delete:
        _require_no_orphans(job, changes)
        deleted += run(job.conn, _deletion(job, changes)).rowcount
    return int(deleted + written)


def _names(reference: Mapping[str, str], parent: str) -> str:
    return " and ".join(f"child.{quoted(ours)} = {parent}.{quoted(theirs)}" for ours, theirs in reference.items())


def _deletion(job: Job, changes: Changes) -> str:
    return f"""delete from {job.table.sql} t using {changes.source} s
               where s.line is null and t.ctid = s.old_row and t.tableoid = s.old_table"""


def _lost_a_row_to_update(job: Job, changes: Changes) -> bool:
    query = f"""select from {changes.source} s where line > 0 and old_row is not null
                and not exists (select from {job.table.sql} t where {same_key(job)}) limit 1"""
    return bool(changes.to_update and run(job.conn, query).rowcount)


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
            names = ", ".join(reference)
            raise ValidationError(f"it lacks the row {orphan.value!r:.200}, which others still name in {names}")
