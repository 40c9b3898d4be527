"""The uploads that a scan has found without a verdict, in the form in which the ledger keeps them."""

import posixpath
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.arrival.store import Store
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger.looks import Look, UnloadedFile


def look_of(feed: Feed, store: Store, files: Iterable[SourceFile], days: Collection[date] | None) -> Look:
    """Sum up a scan for `days`. It has seen all days unless they lie in folders of their own."""
    pending = [file for file in files if not file.verdict and not file.passed_over]
    unloaded = [_unloaded_file(feed, store, file) for file in pending if not file.was_seen_before(store)]
    has_dated_folders = "{date" in posixpath.dirname(feed.source.pattern.text)
    return Look(unloaded, days if has_dated_folders else None)


def _unloaded_file(feed: Feed, store: Store, file: SourceFile) -> UnloadedFile:
    changed_at = datetime.fromtimestamp(file.info.changed, UTC)
    waits_for = None
    if file.waiting and not file.waiting.seconds:  # a pause says nothing that will still be true when it is read
        waits_for = file.waiting.reason
    return UnloadedFile(
        path=file.ledger_path,
        day=file.day_sent(ZoneInfo(feed.timezone)),
        version=file.version,
        waits_for=waits_for,
        changed_at=changed_at,
        arrived_at=None if store.clock_slack is None else changed_at,
    )
