"""Airflow Connections as a database connection and a store."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from typing import Any

import psycopg

from airflow_csv_ingest.arrival import Inbox, LedgerMemory, Store
from airflow_csv_ingest.arrival.host_keys import ssh_options
from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import CONNECT_TIMEOUT, Connection, translated

_exposed: set[str] = set()


def connect(conn_id: str) -> Connection:
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    found = _connection(conn_id)
    os.environ.setdefault("PGCONNECT_TIMEOUT", str(CONNECT_TIMEOUT))
    with translated():
        conn: Any = PostgresHook(postgres_conn_id=conn_id, connection=found).get_conn()
    if not isinstance(conn, psycopg.Connection):
        raise FeedError(f"the Connection {conn_id} gave a {type(conn).__module__} connection; psycopg 3 is needed")
    conn.autocommit = True
    return conn


def open_store(feed: Feed) -> Store:
    conn_id, scheme = feed.source.conn_id, feed.root.partition("://")[0]

    def filesystem() -> Any:
        from airflow.sdk.io import get_fs, has_fs

        extras = _connection(conn_id or "").extra_dejson
        if not has_fs(scheme):
            raise FeedError(f"source.conn_id: no installed Airflow provider opens {scheme}://")
        options: dict[str, Any] = {}
        if scheme in ("sftp", "ssh"):
            unchecked = str(extras.get("no_host_key_check")).lower() == "true"
            options = {"skip_instance_cache": True} | ({} if unchecked else ssh_options(extras.get("host_key")))
        return get_fs(scheme, conn_id, options)

    return Store.of(feed, filesystem if conn_id else None)


@contextmanager
def open_inbox(feed: Feed) -> Iterator[tuple[Inbox, Connection]]:
    with closing(connect(feed.target.conn_id)) as conn:
        yield Inbox(feed, open_store(feed), LedgerMemory(conn, feed)), conn


def expose(conn_id: str) -> None:
    """Outside a task, hooks see only the Connections in the environment. Put one from any backend there."""
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    if conn_id in _exposed:  # so that a changed password is read again
        del os.environ[variable]
        _exposed.remove(conn_id)
    with redirect_stdout(sys.stderr):  # Airflow logs there, and `--json` owns it
        try:
            from airflow.models import Connection as StoredConnection

            if variable not in os.environ:
                os.environ[variable] = StoredConnection.get_connection_from_secrets(conn_id).as_json()
                _exposed.add(conn_id)
        except Exception as error:
            raise FeedError(
                f"the Airflow Connection {conn_id!r} cannot be read ({type(error).__name__}). "
                "For the database, give --dsn or set CSV_INGEST_DSN"
            ) from None


def _connection(conn_id: str) -> Any:
    from airflow.sdk import BaseHook
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise FeedError(f"there is no Airflow Connection {conn_id!r}") from None
