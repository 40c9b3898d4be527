"""Options that several commands share."""

import argparse
import os
from datetime import date
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_csv_ingest.feed import Feed
    from airflow_csv_ingest.orders_loader.database import Connection


def add_dsn(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--dsn", help="the database; by default CSV_INGEST_DSN, else the feed's Airflow Connection")


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2026-10-02") from None


def open_database(feed: "Feed", dsn: str | None) -> "Connection":
    if dsn := dsn or os.environ.get("CSV_INGEST_DSN"):
        from airflow_csv_ingest.orders_loader.database import connect

        return connect(dsn)
    from airflow_csv_ingest.provider.connections import connect_outside_a_task

    return connect_outside_a_task(feed.target.conn_id)
