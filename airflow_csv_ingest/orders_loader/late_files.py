"""The rule of order: a file is written only where the ledger shows that nothing newer is there."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.orders_loader.modes import mode_named
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.write.held_rows import HolderGroup
from airflow_csv_ingest.orders_loader.write.key_history import key_with_signature

Columns = tuple[PlanColumn, ...]


@dataclass(frozen=True)
class NewerRows:
    """What later loads hold of the rows that a late file would write."""

    holders: Sequence[HolderGroup] = ()
    unfilled_columns: Sequence[str] = ()
    """Columns left unwritten in held rows. A later load may have set them under another name, or in format 1."""


def superseding_load(placement: Placement) -> LoadRecord | None:
    """Find a later load that has replaced all the rows that this file stands for."""
    columns = placement.columns
    own_rows = columns.bounds if placement.mode.replaces else columns.fixed_values
    for load in _unsettled_later_loads(placement):
        covers = mode_named(load.mode).replaces and load.reach is not None and load.reach.items() <= own_rows.items()
        if load.window:  # it stands only for its days, and so only for a file whose rows have one of them
            covers = covers and columns.day_column in own_rows and columns.delivery.day in load.window
        is_another_senders = load.feed_id != placement.ledger.state.feed_id and _differing(
            columns.feed_wide_values, load
        )
        if covers and not is_another_senders:
            return load
    return None


def find_newer_rows(placement: Placement, plan: Plan, corrects: LoadRecord | None) -> NewerRows:
    """Tell which rows and columns later loads hold. Refuses the file if that cannot be told of each of them."""
    if placement.attempt.options.force:
        return NewerRows()
    if plan.version or placement.mode.keeps_versions:
        for load in placement.history.later:  # its rows have kept values that this file would have changed first
            if lacking := plan.columns_beyond(load.columns):
                _refuse(placement, load, f"lacks {', '.join(lacking)}")

    next_day = placement.mode.next_day(placement.attempt.delivery, placement.history)
    for load in placement.history.later:
        if load.day == next_day and load.rejected and load.is_current:
            raise ConflictError(
                f"it comes just before {load}, which had bad rows, whose keys have kept their earlier version. "
                "Load a correction of that day first. To write it all the same, use force"
            )

    groups: dict[tuple[Columns, Columns | None], list[int]] = defaultdict(list)
    unfilled: list[str] = []
    for load in _unsettled_later_loads(placement):
        key = _key_held_by(placement, plan, load)
        lacking = plan.columns_beyond(load.columns)
        if placement.mode.only_inserts and (lacking or corrects):
            _refuse(placement, load, "may have updated them")
        shared = tuple(column for column in plan.columns if column.name in load.columns and column not in key)
        if not lacking:
            groups[key, None].append(load.id)
        elif _may_hold_more(placement, plan, load, lacking):
            groups[key, None].append(load.id)
            unfilled += lacking
        elif shared or plan.deletes:
            groups[key, shared].append(load.id)
    holders = [HolderGroup(load_ids, key, columns) for (key, columns), load_ids in groups.items()]
    return NewerRows(holders, list(dict.fromkeys(unfilled)))


def _unsettled_later_loads(placement: Placement) -> list[LoadRecord]:
    """List the later loads, less those that the mode itself leaves alone."""
    delivery = placement.attempt.delivery
    scope = placement.columns.scope
    return [load for load in placement.history.later if not placement.mode.leaves_alone(load, delivery, scope)]


def _key_held_by(placement: Placement, plan: Plan, load: LoadRecord) -> Columns:
    """Return the key under which a later load's rows are stored: the file's own, or that with the file's bounds."""
    if not mode_named(load.mode).keeps_key_history:
        _refuse(placement, load, f"was loaded in the mode {load.mode}")
    if load.is_purged:
        _refuse(placement, load, "has had its keys purged")
    key = key_with_signature(plan, load.key_signature)
    if key is None:
        _refuse(placement, load, "was loaded by another key")
    return key


def _may_hold_more(placement: Placement, plan: Plan, load: LoadRecord, lacking: Sequence[str]) -> bool:
    """Tell whether a load may stand for columns that it seems to lack.

    It may have deleted rows, or the file may. One of its columns may have been renamed. Or it has keys from ledger
    format 1, in which a load took over the keys of one with more columns.
    """
    if plan.delete_flag or any(name not in plan.table.columns for name in load.columns):
        return True
    return placement.ledger.supplied_under_format_1(load.feed_id, placement.attempt.delivery.day, lacking)


def _refuse(placement: Placement, load: LoadRecord, cause: str) -> NoReturn:
    advice = "To write it all the same, use force, and then reload the later days"
    if mode_named(load.mode).only_inserts:
        advice += ". A day that was appended can be reloaded only if it has target.load_id_column"
    if names := _differing(placement.columns.feed_wide_values, load):
        advice = f"If each {', '.join(names)} has rows of its own, list that in target.scope of each feed. {advice}"
    raise ConflictError(f"it comes before {load}, which {cause}, so it could overwrite or delete newer rows. {advice}")


def _differing(values: Mapping[str, str], load: LoadRecord) -> list[str]:
    """Name the columns in which a load had another fixed value."""
    return [name for name, value in values.items() if load.fixed_values.get(name, value) != value]
