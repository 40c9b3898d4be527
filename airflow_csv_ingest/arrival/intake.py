"""Loading found files one by one, and putting each away. One bad file does not hold up the others."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from airflow_csv_ingest.arrival.inbox import Found, Inbox
from airflow_csv_ingest.arrival.shelves import keep_in_place, put_away, put_away_shared_markers
from airflow_csv_ingest.errors import ConflictError, FileGoneError, IngestError, ValidationError
from airflow_csv_ingest.orders_loader import LoadResult
from airflow_csv_ingest.orders_loader.database import Connection, translated
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.files import read_outcome
from airflow_csv_ingest.orders_loader.options import DEFAULT_OPTIONS, LoadOptions

log = logging.getLogger("csv_ingest")


@dataclass(frozen=True)
class Taken:
    found: Found
    result: LoadResult
    error: IngestError | None
    """The load's, or else that of putting the file away."""


def take_in(
    inbox: Inbox,
    files: Iterable[Found],
    conn: Connection,
    day: date | None = None,
    options: LoadOptions = DEFAULT_OPTIONS,
    options_for_day_only: bool = False,
) -> Iterator[Taken]:
    """Load each file and put it away. `day` is also that of a name which gives none."""
    from airflow_csv_ingest.orders_loader import load_delivery

    moved = []
    for found in files:
        error: IngestError | None = None
        with inbox.delivery(found, day) as delivery:
            meant = delivery.day == day or not options_for_day_only
            try:
                result = load_delivery(inbox.feed, delivery, conn, options if meant else DEFAULT_OPTIONS)
            except IngestError as problem:
                result, error = problem.result, problem
        if error is None or isinstance(error, ValidationError):
            reason = error.for_sender() if error else None
            try:
                if isinstance(error, ConflictError):
                    keep_in_place(inbox, found)
                elif target := put_away(inbox, found, result.day or delivery.day, reason):
                    moved.append((found, target))
            except IngestError as problem:
                error = error or type(problem)(f"{result.status}, but not put away: {problem}", file=found.path)
        _log(inbox, result, error)
        yield Taken(found, result, error)
        # An undated file keeps its place only through a recorded attempt. Without one, no other may overtake it.
        unrecorded = result.load_id is None and not isinstance(error, FileGoneError)
        if conn.closed or (unrecorded and not delivery.dated):
            break
    put_away_shared_markers(inbox, moved)


def awaits_putting_away(inbox: Inbox, files: Iterable[Found]) -> list[Found]:
    """Those of the files that have their verdict but no place in `archive` or `failed` yet, as after a crash."""
    source = inbox.source
    due = [
        found
        for found in files
        if found.verdict and not found.verdict.conflict and (source.failed if found.verdict.refused else source.archive)
    ]
    moves = {(move.path, move.stamp): move for move in inbox.memory.moves()} if due else {}

    def is_copied(found: Found) -> bool:
        move = moves.get((found.path, found.state.stamp))
        return move is not None and inbox.store.state(move.moved_to) is not None

    return [found for found in due if not is_copied(found)]


def put_away_settled(inbox: Inbox, files: Iterable[Found], conn: Connection) -> None:
    """Put away the files whose verdict was committed just before a crash."""
    due, moved = awaits_putting_away(inbox, files), []
    with translated():
        ledger = Ledger.find(conn, inbox.feed) if due else None
        for found in due:
            outcome = ledger and found.verdict and read_outcome(ledger, found.verdict.load_id)
            if outcome and (target := put_away(inbox, found, found.match.day or outcome.day, outcome.error_for_sender)):
                moved.append((found, target))
    put_away_shared_markers(inbox, moved)


def _log(inbox: Inbox, result: LoadResult, error: IngestError | None) -> None:
    name = inbox.feed.name
    if isinstance(error, FileGoneError):
        log.info("%s: %s", name, error)
    elif error:
        log.error("%s: %s: %s", name, result.status, error)
    else:
        log.info("%s: %s", name, "; ".join([result.summary(), *result.notes]))
    for alarm in result.alarms:
        log.warning("%s: alarm: %s: %s", name, result.file, alarm)
