"""Adding a file's new columns to a table that is in use.

`alter table` shuts readers out until its transaction ends, and also while it waits. So the load is first rehearsed
with the columns only pretended. If the file would load, they are added in a short transaction of their own.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import psycopg

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.models import MAX_COLUMNS
from airflow_csv_ingest.orders_loader import table
from airflow_csv_ingest.orders_loader.database import Connection, run
from airflow_csv_ingest.orders_loader.table import Table, TableColumn
from airflow_csv_ingest.orders_loader.transaction import Transaction
from airflow_csv_ingest.reading import ColumnType

LONGEST_WAIT_FOR_READERS = "100ms"
PAUSE_BETWEEN_TRIES = 0.9


class ColumnsNeeded(Exception):
    """Ends a rehearsal that went well, which also undoes it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names


def with_pretended_columns(found: Table, names: Sequence[str]) -> Table:
    """Describe the table as if it had these text columns, empty. Their values are compared, but not written."""
    pretended = {
        name: TableColumn(
            number=MAX_COLUMNS + place,
            name=name,
            type=ColumnType("text", "text"),
            sql="text",
            base_sql="text",
            bare_sql="text",
            not_null=False,
            fills_itself=False,
            always_generated=False,
            added=True,
            loose_collation=None,
            pretended=True,
        )
        for place, name in enumerate(names, 1)
    }
    return replace(found, columns={**found.columns, **pretended})


def add_columns(conn: Connection, feed: Feed, names: Sequence[str]) -> None:
    """Add the columns at a moment when no reader is in the way, trying until `target.lock_timeout` has passed."""
    deadline = time.monotonic() + feed.target.lock_timeout.total_seconds()
    transaction = Transaction(conn, feed.target, keep=True)
    with transaction.open():
        ledger = transaction.ledger(feed)
        found = table.describe(conn, ledger.table_schema, ledger.table_name)
        missing = [name for name in names if found and not found.column(name)]  # another load may have added some
        run(conn, f"set local lock_timeout = '{LONGEST_WAIT_FOR_READERS}'")
        while found and missing:
            try:
                with conn.transaction():
                    table.add_text_columns(conn, found, missing)
                return
            except psycopg.errors.LockNotAvailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(PAUSE_BETWEEN_TRIES)
