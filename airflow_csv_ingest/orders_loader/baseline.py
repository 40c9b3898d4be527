"""Rows from before the feed. The ledger cannot order a file against them, so it keeps one day for them all."""

from datetime import date

from airflow_csv_ingest.errors import ConflictError, FeedError
from airflow_csv_ingest.feed import Feed, Period
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.ledger.feeds import TableLocation, locate
from airflow_csv_ingest.postgres import Connection, has_rows, translated
from airflow_csv_ingest.postgres.transaction import transaction

ADOPT_ADVICE = "Say up to which day the table is complete, with `csv-ingest adopt FEED --through DAY`"


def adopt(feed: Feed, conn: Connection, through: date) -> None:
    """Record that the table already holds this feed's files up to a day."""
    if through > feed.today():
        raise FeedError(f"a table cannot be complete through {through}, which has not come yet")
    with translated(), transaction(conn, feed.target.lock_timeout) as own_transaction:
        ledger, _ = Ledger.lock_and_open(own_transaction, feed)
        ledger.adopt(through)
        ledger.raise_baseline(Period(through).shifted(1).start)  # for the table's other feeds
        ledger.count_write(expects_rows=ledger.state.expects_rows or _is_filled(conn, ledger.table))


def first_safe_day(conn: Connection, feed: Feed) -> date | None:
    """Return the first day that may load with no person asked, if the feed is new to a table with rows from before."""
    with translated():
        ledger = Ledger.find_any(conn, feed)
        if ledger and ledger.state.knows_table:
            return None if ledger.state.knows_feed else ledger.state.baseline
        yesterday = Period(feed.today()).shifted(-1).start
        return yesterday if _is_filled(conn, locate(conn, feed.target)) else None


def note_rows_from_before(ledger: Ledger, day: date) -> None:
    """Make the day of a table's first load its baseline, if the table holds rows."""
    if not _is_filled(ledger.conn, ledger.table):
        return
    if former_table := ledger.state.former_table:
        raise ConflictError(
            f"this feed has loaded {former_table}, and the ledger cannot tell whether {ledger.table} holds "
            f"those rows. {ADOPT_ADVICE}"
        )
    ledger.raise_baseline(day)


def _is_filled(conn: Connection, table: TableLocation) -> bool:
    return table.oid is not None and has_rows(conn, table.sql)
