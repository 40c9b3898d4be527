"""Asking the feeds' databases, with a limit on how long a page waits for them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from datetime import date
from typing import TypeVar

import psycopg

from airflow_csv_ingest.errors import IngestError, TemporaryError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.postgres import Connection, translated
from airflow_csv_ingest.provider.connections import connect
from airflow_csv_ingest.reporting.overview import Overview, overview

DATABASE_PATIENCE = 8  # seconds
MOST_AT_ONCE = 16
T = TypeVar("T")


def ask(feed: Feed, question: Callable[[Connection], T]) -> T:
    """Put a question to a feed's database. Raises `IngestError`, also if no answer comes in time."""
    return _ask(feed.target.conn_id, question)


def overviews(feeds: Sequence[Feed], days: list[date]) -> list[Overview]:
    """Report on each feed. Databases are asked side by side, so a hung one holds up no other."""
    positions = defaultdict(list)
    for position, feed in enumerate(feeds):
        positions[feed.target.conn_id].append(position)
    reports: dict[int, Overview] = {}
    failures: dict[str, str] = {}

    def report_on_database(conn_id: str) -> None:
        def report_on_each(conn: Connection) -> None:
            for position in positions[conn_id]:
                if conn_id not in failures:
                    reports[position] = _overview_or_cause(conn, feeds[position], days)

        try:
            _ask(conn_id, report_on_each, progress=lambda: sum(it in reports for it in positions[conn_id]))
        except IngestError as error:
            failures[conn_id] = str(error)

    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        list(pool.map(report_on_database, positions))
    return [
        reports.get(position) or Overview(feed, problem=failures[feed.target.conn_id])
        for position, feed in enumerate(feeds)
    ]


def _overview_or_cause(conn: Connection, feed: Feed, days: list[date]) -> Overview:
    try:
        return overview(conn, feed, days)
    except IngestError as error:
        return Overview(feed, problem=str(error))


def _ask(conn_id: str, question: Callable[[Connection], T], progress: Callable[[], int] = lambda: 0) -> T:
    """Ask in a thread of its own, which is left behind once `progress` has stopped rising."""
    opened: list[Connection] = []

    def connect_and_ask() -> T:
        with translated(), closing(connect(conn_id)) as conn:
            opened.append(conn)
            return question(conn)

    pool = ThreadPoolExecutor(2)
    answer = pool.submit(connect_and_ask)
    try:
        done_before = -1
        while (done := progress()) > done_before:
            done_before = done
            if wait([answer], DATABASE_PATIENCE).done:
                return answer.result()
        for conn in opened:  # or each reload of the page would add a waiting connection
            pool.submit(_cancel, conn)
        raise TemporaryError(f"the database {conn_id} did not answer within {DATABASE_PATIENCE} s")
    finally:
        pool.shutdown(wait=False)


def _cancel(conn: Connection) -> None:
    with suppress(psycopg.Error):
        conn.cancel_safe(timeout=DATABASE_PATIENCE)
