"""Options that several commands share."""

import argparse
import os
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival import Store
    from airflow_csv_ingest.feed import Feed
    from airflow_csv_ingest.feed.pgp import PgpKeys
    from airflow_csv_ingest.postgres import Connection


def add_dsn(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--dsn", help="the database; by default CSV_INGEST_DSN, else the feed's Airflow Connection")


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2026-10-02") from None


def open_database(feed: "Feed", dsn: str | None) -> "Connection":
    """Connect by `--dsn`, else by CSV_INGEST_DSN, else by the feed's Airflow Connection."""
    dsn = dsn or os.environ.get("CSV_INGEST_DSN")
    if dsn:
        from airflow_csv_ingest.postgres import connect

        return connect(dsn)
    from airflow_csv_ingest.provider import connections

    connections.expose(feed.target.conn_id)
    return connections.connect(feed.target.conn_id)


def open_store(feed: "Feed", conn: "Connection | None" = None, read_only: bool = False) -> "Store":
    """Open the feed's root. With `conn`, SFTP host keys are in the ledger; `read_only` adds none to it."""
    if feed.source.conn_id:
        from airflow_csv_ingest.provider import connections

        connections.expose(feed.source.conn_id)
        return connections.open_store(feed, conn, read_only)
    from airflow_csv_ingest.arrival.store import opening

    return opening.open_store(feed, conn, read_only)


def with_connections(feed: "Feed") -> "Feed":
    """Let the feed read its PGP keys from an Airflow Connection, if it asks for that."""
    return feed.with_pgp_connections(_pgp_keys)


def _pgp_keys(conn_id: str) -> "PgpKeys":
    from airflow_csv_ingest.provider import connections

    connections.expose(conn_id)
    return connections.pgp_keys(conn_id)


def add_feeds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feeds", metavar="FEEDS", type=Path, help="a feed file, or a folder of them")
