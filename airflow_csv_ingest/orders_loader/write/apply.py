"""Making the changes, and checking that they took effect."""

from collections.abc import Callable
from dataclasses import dataclass, field

from airflow_csv_ingest.errors import ConflictError, FeedError, TemporaryError
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write import journal
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch, Losses
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.orders_loader.write.statements import Statements, points_at
from airflow_csv_ingest.orders_loader.write.triggers import TriggerWatch, lock_old_rows
from airflow_csv_ingest.postgres import Connection, quoted, run
from airflow_csv_ingest.postgres.catalog import Table

Writer = Callable[[ChangeSet], tuple[ChangeSet, int]]
"""Makes the updates and inserts. Returns the changes less any that it had to drop, and how many touched no row."""

_ORPHAN = """
    select concat_ws(', ', {child_columns})
    from {table} child, {table} parent
    where {child_points_at_parent}
      and exists (select from {deletes} s where s.old_row = parent.ctid and s.old_table = parent.tableoid)
      and not exists (select from {deletes} s where s.old_row = child.ctid and s.old_table = child.tableoid)
    limit 1"""


@dataclass(frozen=True)
class ApplyResult:
    """What applying a change set did to the table."""

    changes: ChangeSet
    losses: Losses = field(default_factory=Losses)
    dropped_by_triggers: int = 0
    """Changes that the table's triggers or rules dropped, or sent elsewhere."""


def apply_changes(
    conn: Connection, statements: Statements, changes: ChangeSet, writer: Writer | None = None
) -> ApplyResult:
    """Delete, update and insert, in this order, so that a new row may take a unique value that an old one gives up."""
    plan = statements.plan
    table = plan.table
    if not (changes.to_delete or changes.to_update or changes.to_insert):
        _check_deferrable(conn, table)  # for rows that went in without the stage
        return ApplyResult(changes)

    trigger_watch = None
    if table.has_triggers_or_rules:
        if not lock_old_rows(conn, plan, changes):
            raise _clash(table)
        trigger_watch = TriggerWatch(conn, plan)
    first = journal.changes_sql(plan, changes)
    if first and (writer or changes.to_delete or table.self_references):
        run(conn, first)
        first = None

    deletion_watch = DeletionWatch(conn, plan)

    deleted = 0
    if changes.to_delete:
        deletion_watch.inspect(f"{table.sql} t join {changes.deletes} s on {SAME_ADDRESS}")
        deleted = deletion_watch.delete(statements.delete_unreferenced(changes))
    with deletion_watch.updating():
        if writer:
            changes, unwritten = writer(changes)
        else:
            unwritten = _write(conn, statements, changes, first)
    if table.self_references and deleted < changes.to_delete:
        _require_no_orphans(conn, plan, changes)
        deleted += deletion_watch.delete(statements.delete(changes))

    missed = unwritten + max(changes.to_delete - deleted, 0)
    if missed and not trigger_watch:
        if table.has_row_security:
            raise FeedError(f"row-level security keeps this role from changing {missed:,} rows of {table}")
        raise _clash(table)
    _check_deferrable(conn, table)
    if trigger_watch:
        missed = max(missed, trigger_watch.count_diverted(changes, deleted))
    return ApplyResult(changes, deletion_watch.losses(), missed)


def check_deferrable_sql(table: Table) -> str | None:
    """Return statements that check the table's deferrable constraints now, and leave them as they were declared."""
    if not table.deferrable:
        return None
    statements = [f"set constraints {', '.join(table.deferrable)} immediate"]
    deferred = [name for name, starts_deferred in table.deferrable.items() if starts_deferred]
    if deferred:
        statements.append(f"set constraints {', '.join(deferred)} deferred")
    return "; ".join(statements)


def _check_deferrable(conn: Connection, table: Table) -> None:
    """Check them before the commit, so that a fault gets its line and a dry run sees it."""
    if statements := check_deferrable_sql(table):
        run(conn, statements)


def _write(conn: Connection, statements: Statements, changes: ChangeSet, first: str | None) -> int:
    """Run `first`, update and insert in one round trip. Returns how many of those changes touched no row."""
    if statements.plan.table.self_references:
        [(written,)] = run(conn, statements.update_and_insert(changes))
        return int(max(changes.to_update + changes.to_insert - written, 0))
    expected_rows = {}
    if changes.to_update:
        expected_rows[statements.update(changes)] = changes.to_update
    if changes.to_insert:
        expected_rows[statements.insert(changes)] = changes.to_insert
    if not expected_rows:
        return 0
    results = run(conn, "; ".join(filter(None, [first, *expected_rows]))).results()
    touched = [result.rowcount for result in results][-len(expected_rows) :]
    return sum(max(expected - count, 0) for expected, count in zip(expected_rows.values(), touched, strict=True))


def _require_no_orphans(conn: Connection, plan: Plan, changes: ChangeSet) -> None:
    """Refuse to delete a row that a remaining row points at. A cascade would delete or blank rows of the file."""
    for reference in plan.table.self_references:
        query = _ORPHAN.format(
            table=plan.table.sql,
            deletes=changes.deletes,
            child_columns=", ".join(f"child.{quoted(name)}" for name in reference),
            child_points_at_parent=points_at(reference, "parent"),
        )
        for (value,) in run(conn, query):
            cause = f"it lacks a row that others still name in {', '.join(reference)}"
            raise ConflictError(f"{cause} [{value!r:.200}]", cause_for_sender=cause)


def _clash(table: Table) -> TemporaryError:
    return TemporaryError(f"another writer changed or deleted rows of {table} under the load")
