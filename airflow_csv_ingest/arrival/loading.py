"""Loading files one by one, and archiving each. One bad file does not hold up the others."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from airflow_csv_ingest.arrival.archive import archive_file, archive_folder_sidecars, cancel_move, not_yet_archived
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.errors import ConflictError, FileGoneError, IngestError, ValidationError
from airflow_csv_ingest.orders_loader import LoadResult
from airflow_csv_ingest.orders_loader.options import DEFAULT_OPTIONS, LoadOptions
from airflow_csv_ingest.postgres import Connection

log = logging.getLogger("csv_ingest")


@dataclass(frozen=True)
class FileOutcome:
    file: SourceFile
    result: LoadResult
    error: IngestError | None
    """The load's, or else that of archiving the file."""
    archived_at: str | None = None


def load_files(
    inbox: Inbox,
    files: Iterable[SourceFile],
    conn: Connection,
    day: date | None = None,
    options: LoadOptions = DEFAULT_OPTIONS,
    options_for_day_only: bool = False,
) -> Iterator[FileOutcome]:
    """Load and archive each file. `day` is the run's own, and so also that of a name which gives none."""
    moved = []
    for file in files:
        is_of_another_day = file.match.day not in (day, None)
        file_options = DEFAULT_OPTIONS if options_for_day_only and is_of_another_day else options
        outcome = _load_and_archive(inbox, file, conn, day, file_options)
        if outcome.archived_at:
            moved.append((file, outcome.archived_at))
        _log(inbox.feed.name, outcome)
        yield outcome
        if conn.closed or _blocks_later_files(outcome):
            break
    archive_folder_sidecars(inbox, moved)


def archive_leftovers(inbox: Inbox, files: Iterable[SourceFile]) -> None:
    """Archive the files whose verdict was committed just before a crash."""
    moved = []
    for file in not_yet_archived(inbox, files):
        load = inbox.memory.past_load(file.verdict.load_id) if file.verdict else None
        if load is None:
            continue
        target = archive_file(inbox, file, file.match.day or load.day, load.error_for_sender)
        if target:
            moved.append((file, target))
    archive_folder_sidecars(inbox, moved)


def _load_and_archive(
    inbox: Inbox, file: SourceFile, conn: Connection, day: date | None, options: LoadOptions
) -> FileOutcome:
    from airflow_csv_ingest.orders_loader import load_delivery

    error: IngestError | None = None
    with inbox.delivery(file, day) as delivery:
        try:
            result = load_delivery(inbox.feed, delivery, conn, options)
        except IngestError as load_error:
            result = load_error.result
            error = load_error
    target = None
    try:
        if error is None:
            target = archive_file(inbox, file, result.day or delivery.day)
        elif isinstance(error, ConflictError):  # it may load once the database has changed
            cancel_move(inbox, file)
        elif isinstance(error, ValidationError):
            target = archive_file(inbox, file, result.day or delivery.day, error.for_sender())
    except IngestError as move_error:
        error = error or type(move_error)(f"{result.status}, but not archived: {move_error}", file=file.path)
    return FileOutcome(file, result, error, target)


def _blocks_later_files(outcome: FileOutcome) -> bool:
    """Tell whether no other file may overtake this one. An undated file keeps its place only by a recorded attempt."""
    is_undated = outcome.file.match.day is None
    return is_undated and outcome.result.load_id is None and not isinstance(outcome.error, FileGoneError)


def _log(feed_name: str, outcome: FileOutcome) -> None:
    result = outcome.result
    if isinstance(outcome.error, FileGoneError):
        log.info("%s: %s", feed_name, outcome.error)
    elif outcome.error:
        log.error("%s: %s: %s", feed_name, result.status, outcome.error)
    else:
        log.info("%s: %s", feed_name, "; ".join([result.summary(), *result.notes]))
    for alarm in result.alarms:
        log.warning("%s: alarm: %s: %s", feed_name, result.file, alarm)
