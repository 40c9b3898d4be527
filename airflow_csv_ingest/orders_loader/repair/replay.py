"""Applying, from their files, the deliveries that an undone load had superseded."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from airflow_csv_ingest.errors import ConflictError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger, journal, publishing
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.load import load_delivery
from airflow_csv_ingest.orders_loader.modes import mode_named
from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.orders_loader.plan import staged_values
from airflow_csv_ingest.orders_loader.repair.entries import ENTRIES, Entries
from airflow_csv_ingest.orders_loader.repair.later_loads import loads_over, stands_for_all
from airflow_csv_ingest.orders_loader.repair.own_rows import is_edited_since_sql, require_no_edits
from airflow_csv_ingest.orders_loader.repair.past_plan import past_plan
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.write.held_rows import copy_held_keys
from airflow_csv_ingest.orders_loader.write.key_history import in_stored_order
from airflow_csv_ingest.postgres.catalog import Table

OpenPastFile = Callable[[JournaledLoad], AbstractContextManager[tuple[Feed, Delivery]]]
"""Gives the feed of a past load and the very bytes that it had. Raises `ValidationError` if either is gone."""


def find_yielding_loads(ledger: Ledger, undone: Sequence[JournaledLoad]) -> list[int]:
    """List the loads that may have left rows unwritten for the sake of these. Call it before those are marked."""
    values = {"ids": [load.id for load in undone], "emptied_before": ledger.state.emptied_at_load_id}
    has_versions = any(load.header and "version" in load.header.roles for load in undone)
    yielding = []
    for load in journal.read_loads(ledger, "loads_behind_undone_ones", **values):
        if mode_named(load.mode).keeps_versions and load.status == "loaded":  # it has written all of its own days
            continue
        over_it = {later.id for later in loads_over(ledger, load)}
        if (has_versions and load.superseded) or any(_has_yielded(load, it) for it in undone if it.id in over_it):
            yielding.append(load.id)
    return yielding


def _has_yielded(load: JournaledLoad, later: JournaledLoad) -> bool:
    """Tell whether a late load has left anything alone for a later one, as the 2nd does if it comes after the 3rd."""
    if load.window and later.window:
        return load.window.without([later.window]) != [load.window]  # they share days
    has_left_rows_out = load.superseded > 0
    may_have_spared_deletes = mode_named(load.mode).replaces and not stands_for_all(later, load)
    may_have_left_columns_out = not set(load.columns) <= set(later.columns)
    return has_left_rows_out or may_have_spared_deletes or may_have_left_columns_out


def replay(
    ledger: Ledger, table: Table, load_ids: Sequence[int], open_file: OpenPastFile, force: bool
) -> list[LoadResult]:
    """Load the current versions among these again, newest first, unless a later load still stands for all of one."""
    loads = journal.read_loads(ledger, "loads_by_id", ids=load_ids)
    results = []
    for load in sorted(loads, key=lambda load: (load.day, load.rank), reverse=True):
        if not _is_current(load):
            continue
        mode = mode_named(load.mode)
        over_it = [later for later in loads_over(ledger, load) if later.day == load.day or not mode.keeps_versions]
        if not any(stands_for_all(later, load) for later in over_it):
            results.append(_replay_one(ledger, table, load, open_file, force))
    return results


def require_no_rows_brought_back(ledger: Ledger, load_ids: Sequence[int], open_file: OpenPastFile) -> None:
    """Refuse if someone has deleted a row that one of these files has. Call it before anything is undone.

    Under `version`, the ledger does not show which keys a load has left in the table. So the file is tried.
    """
    for load in journal.read_loads(ledger, "loads_by_id", ids=load_ids):
        if not (load.header and "version" in load.header.roles and _is_current(load)) or load.is_purged:
            continue
        with ledger.conn.transaction(force_rollback=True):
            result = _load_again(ledger, load, open_file, force=False)
        if result.inserted:
            raise ConflictError(
                f"the rows of {load} are then to be loaded again, but someone has deleted {result.inserted:,} of them. "
                "To bring those back, use force"
            )


def _is_current(load: JournaledLoad) -> bool:
    is_replaced = load.replaced_by and not mode_named(load.mode).loads_every_file_of_a_day
    return load.status != "undone" and load.is_the_latest_of_its_name and not is_replaced


def _replay_one(ledger: Ledger, table: Table, load: JournaledLoad, open_file: OpenPastFile, force: bool) -> LoadResult:
    """Load a file again. Refuses if its feed now means something else by it, or if that overwrites someone's edit."""
    if load.is_purged and not force:
        raise ConflictError(f"the rows of {load} are then to be loaded, but it is purged. To do so anyway, use force")
    held = _copy_keys_held_by(ledger, table, load)
    result = _load_again(ledger, load, open_file, force)
    [again] = journal.read_loads(ledger, "loads_by_id", ids=[result.load_id])

    has_another_key = again.header and load.header and again.header.key != load.header.key
    has_other_days = load.window and again.status == "loaded" and again.window != load.window
    has_other_rows = (again.mode, again.scope) != (load.mode, load.scope)
    if has_other_rows or has_another_key or has_other_days:
        raise ConflictError(
            f"the rows of {load} are then to be loaded, but its feed has another mode, key, scope or window now. "
            "Undo with the feed as it was"
        )
    if again.header and not force:
        entries = Entries(ledger, again.id, again.header, past_plan(table, again, again.header))
        _require_no_edits_overwritten(entries, load, held)
    return result


def _copy_keys_held_by(ledger: Ledger, table: Table, load: JournaledLoad) -> str | None:
    """Return a temporary table of the keys whose rows must still be as a load has written them, if it keeps such."""
    if not (load.header and mode_named(load.mode).keeps_key_history) or "version" in load.header.roles:
        return None
    held = f"pg_temp.csv_ingest_held_by_{load.id}"
    copy_held_keys(ledger, held, in_stored_order(past_plan(table, load, load.header).key), [load.id])
    return held


def _require_no_edits_overwritten(of_the_replay: Entries, load: JournaledLoad, held: str | None) -> None:
    """Refuse if the replay has changed a row that someone else has written since the load, or one of those `held`."""
    ledger = of_the_replay.ledger
    is_edited = f"kind <> 'insert' and {is_edited_since_sql(ledger, load.id, of_the_replay.old_xmin)}"
    if held:
        key = of_the_replay.plan.key
        is_edited += f" or ({staged_values(key)}) in (select {staged_values(key, 'h')} from {held} h)"
    with of_the_replay.read():
        require_no_edits(ledger, load, f"select key from {ENTRIES} s where {is_edited}")


def _load_again(ledger: Ledger, load: JournaledLoad, open_file: OpenPastFile, force: bool) -> LoadResult:
    with open_file(load) as (feed, delivery):
        options = LoadOptions(reload=True, accept=force or load.accepted)
        try:
            result = load_delivery(feed, delivery.arrived(load.arrival, load.day), ledger.conn, options)
        except ValidationError as refusal:
            raise ConflictError(
                f"the rows of {load} are then to be loaded, but it is refused. Correct or undo that load first.\n"
                f"{refusal}"
            ) from None
    if result.load_id:
        publishing.defer(ledger, [result.load_id])
    return result
