"""Loading found files one by one, and putting each away. One bad file does not hold up the others."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from airflow_csv_ingest.arrival.inbox import Found, Inbox
from airflow_csv_ingest.arrival.shelves import put_away, put_away_shared_markers
from airflow_csv_ingest.errors import FileGoneError, IngestError, ValidationError
from airflow_csv_ingest.orders_loader import LoadResult
from airflow_csv_ingest.orders_loader.database import Connection, translated
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.files import read_outcome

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
    reload: bool = False,
    accept: bool = False,
    flags_for_day_only: bool = False,
) -> Iterator[Taken]:
    """Stops early only when the connection is lost. `day` is also that of a name which gives none."""
    from airflow_csv_ingest.orders_loader import load_delivery

    moved = []
    for found in files:
        error: IngestError | None = None
        with inbox.delivery(found, day) as delivery:
            meant = delivery.day == day or not flags_for_day_only
            try:
                result = load_delivery(inbox.feed, delivery, conn, reload=reload and meant, accept=accept and meant)
            except IngestError as problem:
                result, error = problem.result, problem
        if error is None or isinstance(error, ValidationError):
            try:
                if target := put_away(inbox, found, delivery.day, result.error):
                    moved.append((found, target))
            except IngestError as problem:
                error = error or type(problem)(f"{result.status}, but not put away: {problem}", file=found.path)
        _log(inbox, result, error)
        yield Taken(found, result, error)
        if conn.closed:
            break
    put_away_shared_markers(inbox, moved)


def put_away_settled(inbox: Inbox, files: Iterable[Found], conn: Connection) -> None:
    """Finish for those whose verdict was committed just before a crash."""
    source, moved = inbox.source, []
    due = [it for it in files if it.verdict and (source.failed if it.verdict.refused else source.archive)]
    with translated():
        ledger = Ledger.find(conn, inbox.feed) if due else None
        for found in due:
            outcome = ledger and found.verdict and read_outcome(ledger, found.verdict.load_id)
            if outcome and (target := put_away(inbox, found, found.match.day or outcome.day, outcome.error)):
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
