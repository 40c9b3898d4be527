"""Rows from before the feed. The ledger cannot order a file against them, so it keeps one day for them all."""

from datetime import date, timedelta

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
        _set_baseline(ledger, through + timedelta(days=1))  # for the table's other feeds
        _free_files_after(ledger, through)
        exists = locate(conn, feed.target).oid is not None
        holds_rows = exists and has_rows(conn, ledger.table_schema, ledger.table_name)
        count_write(ledger, holds_rows or ledger.expects_rows)


def first_safe_day(conn: Connection, feed: Feed) -> date | None:
    """For a feed that is new to a table with rows from before, the first day that may load with no person asked."""
    with translated():
        ledger = Ledger.find_table(conn, feed)
        if ledger and ledger.knows_table:
            return None if ledger.knows_feed else ledger.baseline
        table = locate(conn, feed.target)
        is_filled = table.oid is not None and has_rows(conn, table.schema, table.name)
        return feed.today() - timedelta(days=1) if is_filled else None


def note_rows_from_before(ledger: Ledger, day: date) -> None:
    """Before a table's first load: if it holds rows, that load's day becomes its baseline."""
    if not has_rows(ledger.conn, ledger.table_schema, ledger.table_name):
        return
    if ledger.former_table:
        raise ConflictError(
            f"this feed has loaded {ledger.former_table}, and the ledger cannot tell whether {ledger.table} holds "
            f"those rows. {ADOPT_ADVICE}"
        )
    _set_baseline(ledger, day)


def _set_baseline(ledger: Ledger, day: date) -> None:
    ledger.query("update {ledger}.feeds set baseline = greatest(baseline, $1) where id in ({table_feed_ids})", day)


def _free_files_after(ledger: Ledger, through: date) -> None:
    """Let the files of later days load after all, if an earlier `adopt` had marked them."""
    ledger.query(
        """with freed as (
               update {ledger}.loads set adopted = false
               where feed_id = {feed_id} and adopted and day > $1 returning id)
           delete from {ledger}.files where feed_id = {feed_id} and load_id in (table freed)""",
        through,
    )
