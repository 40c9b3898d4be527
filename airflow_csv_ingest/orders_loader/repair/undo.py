"""Leaving the table, and the order of its loads, as if a delivery had never come.

Where a later load has since written the same rows, the undone load's changes stay in the ledger. They are taken back
when that load is undone too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Counts, Ledger, journal
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.modes import mode_named
from airflow_csv_ingest.orders_loader.repair import versions
from airflow_csv_ingest.orders_loader.repair.other_columns import restore_other_columns
from airflow_csv_ingest.orders_loader.repair.replay import (
    OpenPastFile,
    find_yielding_loads,
    replay,
    require_no_rows_brought_back,
)
from airflow_csv_ingest.orders_loader.repair.revert import revert
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.write import limitations, taken_keys
from airflow_csv_ingest.postgres import Connection, has_rows, run, translated
from airflow_csv_ingest.postgres.catalog import Table, describe
from airflow_csv_ingest.postgres.transaction import transaction


@dataclass(frozen=True)
class UndoResult:
    undone: Sequence[JournaledLoad]
    changes: Sequence[Counts]
    """What taking each load back has done to the table."""
    replayed: Sequence[LoadResult]

    def summary(self) -> str:
        inserted, updated, deleted = (
            sum(getattr(counts, name) for counts in self.changes) for name in ("inserted", "updated", "deleted")
        )
        loads = ", ".join(map(str, self.undone))
        return f"undone: {loads}. Rows: {deleted:,} deleted, {updated:,} changed back, {inserted:,} put back"

    @property
    def notes(self) -> list[str]:
        return [f"applied again: {result.summary()}" for result in self.replayed]


def undo(
    feed: Feed,
    conn: Connection,
    open_file: OpenPastFile,
    *,
    day: date | None = None,
    load_id: int | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> UndoResult:
    """Take out all loads of a day, or one load, in one transaction. Raises `ValidationError` if that is refused."""
    with translated(), transaction(conn, feed.target.lock_timeout, keep=not dry_run) as own_transaction:
        ledger, next_load_id = Ledger.lock_and_open(own_transaction, feed)
        loads = _choose_loads(ledger, day, load_id)
        table = _lock_table(ledger)
        if ledger.state.expects_rows and not has_rows(conn, table.sql):  # then no load has any rows to take back
            ledger.mark_emptied(next_load_id)
            ledger = replace(ledger, state=replace(ledger.state, emptied_at_load_id=next_load_id))
        written = [load for load in loads if load.status == "loaded" and not ledger.state.emptied_since(load.id)]
        for load in written:
            _require_undoable(load)
        yielding = find_yielding_loads(ledger, written)
        if not force:
            require_no_rows_brought_back(ledger, yielding, open_file)

        for load in reversed(loads):
            ledger.run("mark_undone", load_id=load.id)
        for load in reversed(written):
            taken_keys.give_back(ledger, load.id)
        with limitations.explained(table):
            changes, revived = _remove_days(ledger, table, written, force)
            changes += _revert_all(ledger, table, written, force)

        ledger.count_write(expects_rows=has_rows(conn, table.sql))
        replayed = replay(ledger, table, [*yielding, *revived], open_file, force)
    return UndoResult([load for load in loads if load.status != "already_loaded"] or loads, changes, replayed)


def _choose_loads(ledger: Ledger, day: date | None, load_id: int | None) -> list[JournaledLoad]:
    if day:
        start = ledger.feed.source.pattern.period_of(day).start
        loads = journal.read_loads(ledger, "loads_of_a_day", day=start)
    else:
        loads = journal.read_loads(ledger, "loads_of_a_version", load_id=load_id)
    if not loads:
        which = f"of {day}" if day else f"with the id {load_id}"
        raise ValidationError(f"{ledger.feed.name} has no load {which} to undo. It may be refused, or undone already")
    return loads


def _require_undoable(load: JournaledLoad) -> None:
    advice = "Load a corrected file in its place"
    if load.is_of_format_1:
        raise ValidationError(f"{load} is from before the ledger kept old rows (format 1). {advice}")
    if load.header and load.header.is_undo_ended_by_purge:
        raise ValidationError(f"{load} may have written over an undone load whose old rows are purged. {advice}")
    if load.header is None:
        raise ValidationError(f"the old rows of {load} are purged, past target.undo_for, or were not kept. {advice}")
    if mode_named(load.mode).only_inserts and "load_id" not in load.header.roles:
        raise ValidationError(
            f"the rows of {load} cannot be told from the others. That needs target.load_id_column, set before the load"
        )


def _lock_table(ledger: Ledger) -> Table:
    """Have other writers wait, so that none can change a row between its check and its undo. Readers go on."""
    table = describe(ledger.conn, ledger.table.schema, ledger.table.name)
    if table is None:
        raise FeedError(f"the table {ledger.table} does not exist")
    if table.has_row_security:
        raise FeedError(f"row-level security may hide rows of {table} from this role. Undo as the table's owner")
    run(ledger.conn, f"lock table {table.sql} in share row exclusive mode")
    return table


def _remove_days(
    ledger: Ledger, table: Table, loads: Sequence[JournaledLoad], force: bool
) -> tuple[list[Counts], list[int]]:
    """Take out the days of the loads that keep versions. Also return the earlier loads that stand for those again."""
    changes = []
    revived = []
    for load in loads:
        assert load.header
        if not mode_named(load.mode).keeps_versions:
            continue
        if load.replaced_by is None:
            changes.append(versions.remove_day(ledger, table, load, load.header, force))
            revived += [it for (it,) in ledger.run("current_loads_of_a_day", day=load.day, scope=load.scope)]
        ledger.run("drop_changes", load_id=load.id)
        journal.save_header(ledger, load.id, replace(load.header, is_reverted=True))
    return changes, revived


def _revert_all(ledger: Ledger, table: Table, loads: Sequence[JournaledLoad], force: bool) -> list[Counts]:
    """Take back these loads, and what is left of undone ones under them, the last to arrive first."""
    last_id = max((load.id for load in loads), default=0)
    values = {"last_id": last_id, "emptied_before": ledger.state.emptied_at_load_id}
    undone = journal.read_loads(ledger, "undone_loads_to_revert", **values)
    changes = []
    for load in reversed(undone):
        assert load.header
        if any(load.id == target.id for target in loads):
            changes.append(restore_other_columns(ledger, table, load, load.header))
        changes.append(revert(ledger, table, load, load.header, force))
    return changes
