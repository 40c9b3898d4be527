"""Alarms, which doubt a file that does load."""

from collections.abc import Iterator, Sequence
from statistics import median_low

from airflow_csv_ingest.feed import Allowance
from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.write.written import WriteResult

LOADS_FOR_A_USUAL_VOLUME = 3
DEFAULT_MIN_VOLUME = Allowance(50, percent=True)


def find_alarms(
    placement: Placement, corrects: LoadRecord | None, written: WriteResult, unfilled_columns: Sequence[str]
) -> Iterator[str]:
    """Yield a message for each doubt about a file that has been written."""
    attempt = placement.attempt
    counts = written.counts
    previous = placement.history.previous
    if previous and previous.sha256 == attempt.sha256 and previous.rows and not attempt.options.reload:
        yield f"it has the same bytes as the delivery just before it, {previous}"
    if low_volume := _low_volume(placement, corrects, counts.rows):
        yield low_volume
    if written.withdrawn_keys:
        keys = "1 key" if written.withdrawn_keys == 1 else f"{written.withdrawn_keys:,} keys"
        mode = placement.mode.name
        if attempt.feed.target.version:
            keys += " with its version" if written.withdrawn_keys == 1 else " with their versions"
        yield f"this correction withdrew {keys}; {mode} deletes no row that a file lacks, so the rows remain"
    if written.window and corrects and corrects.window and (days := corrects.window.without([written.window])):
        yield (
            f"this correction no longer covers {' and '.join(map(str, days))}, so that stays as the earlier version "
            "left it. To get back the rows of other files, use reload with force, by date"
        )
    if counts.superseded and unfilled_columns:
        yield unused_columns(unfilled_columns)
    if count := written.dropped_by_triggers:
        yield f"the triggers or rules of {placement.ledger.table} dropped or diverted {count:,} of the changes"
    if count := written.spared_deletes:
        yield f"{count:,} rows that the file lacks were not deleted, because a bad row's key could not be read"
    if placement.found_emptied and not attempt.options.reload:
        yield f"the ledger has earlier loads, but {placement.emptied_message}. Use reload on those files"


def unused_columns(names: Sequence[str]) -> str:
    return f"later deliveries lack {', '.join(names)}, so the rows that they hold did not get this file's values"


def _low_volume(placement: Placement, corrects: LoadRecord | None, rows: int) -> str | None:
    """Compare the rows with the usual count: that of the same weekday, or else that of the last week."""
    feed = placement.attempt.feed
    recent = placement.history.recent
    limit = feed.checks.min_volume
    if limit is None or len(recent) < LOADS_FOR_A_USUAL_VOLUME:
        return None
    if limit == "auto":
        had_several_a_day = len({load.day for load in recent}) < len(recent)
        is_a_further_file = placement.history.same_day is not None and corrects is None
        if had_several_a_day or is_a_further_file or feed.source.several == "parts":
            return None
        limit = DEFAULT_MIN_VOLUME
    weekday = placement.attempt.delivery.day.weekday()
    comparable_loads = [load for load in recent if load.day.weekday() == weekday] or recent[:7]
    usual = median_low(load.rows for load in comparable_loads)
    if rows >= limit.of(usual):
        return None
    return f"it has {rows:,} rows where {usual:,} are usual, under checks.min_volume of {limit}"
