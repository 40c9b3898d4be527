"""Rows from before the feed. The ledger cannot order a file against them, so it keeps one day for them all."""

from datetime import date

from airflow_csv_ingest.errors import ConflictError, FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, translated
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.book import locate
from airflow_csv_ingest.orders_loader.ledger.entry import count_write, has_rows, register
from airflow_csv_ingest.orders_loader.transaction import Transaction

ADOPT_ADVICE = "Say up to which day the table is complete, with `csv-ingest adopt FEED --through DAY`"


def adopt(feed: Feed, conn: Connection, through: date) -> None:
    """Record that the table already holds this feed's files up to a day."""
    if through > feed.today():
        raise FeedError(f"a table cannot be complete through {through}, which has not come yet")
    transaction = Transaction(conn, feed.target, keep=True)
    with translated(), transaction.open():
        ledger, _ = register(transaction.ledger(feed), feed)
        ledger.query("update {ledger}.feeds set adopted_through = $1 where id = {feed_id}", through)
        _set_baseline(ledger, through)
        exists = locate(conn, feed.target).oid is not None
        count_write(ledger, holds_rows=exists and has_rows(conn, ledger.table_schema, ledger.table_name))


def needs_adopting(conn: Connection, feed: Feed) -> bool:
    """Whether the table holds rows although the ledger has no load of it."""
    with translated():
        ledger = Ledger.find_table(conn, feed)
        if ledger and ledger.knows_table:
            return False
        table = locate(conn, feed.target)
        return table.oid is not None and has_rows(conn, table.schema, table.name)


def note_rows_from_before(ledger: Ledger, day: date) -> None:
    """Before a table's first load: if it holds rows, that load's day becomes its baseline."""
    if not has_rows(ledger.conn, ledger.table_schema, ledger.table_name):
        return
    if ledger.lost_table:
        raise ConflictError(
            f"this feed has loaded {ledger.lost_table}, which is gone, and the ledger cannot tell whether "
            f"{ledger.table} holds those rows. {ADOPT_ADVICE}"
        )
    _set_baseline(ledger, day)


def _set_baseline(ledger: Ledger, day: date) -> None:
    ledger.query("update {ledger}.feeds set baseline = $1 where id in ({table_feed_ids})", day)
