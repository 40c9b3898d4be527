"""Airflow Connections as a database connection and a store."""

import copy
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psycopg

from airflow_csv_ingest.arrival import Inbox, LedgerMemory, Store
from airflow_csv_ingest.arrival.store import opening
from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.pgp import PgpKeys
from airflow_csv_ingest.postgres import CONNECTION_DEFAULTS, Connection, translated

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.store.ssh_login import SshLogin

_exposed: set[str] = set()
_airflow_lock = threading.RLock()
"""Held while Airflow is imported or a Connection is read. The watcher's threads would disturb each other there."""


def connect(conn_id: str) -> Connection:
    """Open a connection in autocommit mode, with `CONNECTION_DEFAULTS` for what the Connection does not set."""
    with _airflow_lock:
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        found = copy.copy(_connection(conn_id))
        found.extra = json.dumps(CONNECTION_DEFAULTS | found.extra_dejson)  # the hook passes extras on to libpq
        hook = PostgresHook(postgres_conn_id=conn_id, connection=found)
    with translated():
        conn: Any = hook.get_conn()
    if not isinstance(conn, psycopg.Connection):
        raise FeedError(f"the Connection {conn_id} gave a {type(conn).__module__} connection; psycopg 3 is needed")
    conn.autocommit = True
    return conn


def open_store(feed: Feed, conn: Connection | None = None, read_only: bool = False) -> Store:
    """Open the feed's root. With `conn`, SFTP host keys are in the ledger; `read_only` adds none to it."""
    conn_id = feed.source.conn_id
    if not conn_id:
        return opening.open_store(feed, conn, read_only)
    scheme = feed.root.partition("://")[0]
    return opening.open_store(
        feed, conn, read_only, filesystem=lambda: _filesystem(scheme, conn_id), ssh_login=lambda: _ssh_login(conn_id)
    )


@contextmanager
def open_inbox(feed: Feed) -> Iterator[tuple[Inbox, Connection]]:
    with closing(connect(feed.target.conn_id)) as conn, closing(open_store(feed, conn)) as store:
        yield Inbox(feed.with_pgp_connections(pgp_keys), store, LedgerMemory(conn, feed)), conn


def pgp_keys(conn_id: str) -> PgpKeys:
    """Read the Connection that `source.pgp.conn_id` names."""
    with _airflow_lock:
        found = _connection(conn_id)
        extras = found.extra_dejson

    def key(*names: str) -> bytes | None:
        """Each extra may be the armoured text, or the path of a file."""
        for name in names:
            if text := extras.get(name):
                try:
                    return text.encode() if "-----BEGIN" in text else Path(text).read_bytes()
                except OSError as error:
                    raise FeedError(
                        f"the Connection {conn_id!r}: its {name} cannot be read: {error.strerror}"
                    ) from None
        return None

    return PgpKeys(key("private_key", "key_file"), found.password or extras.get("passphrase"), key("signed_by"))


def expose(conn_id: str) -> None:
    """Outside a task, hooks see only the Connections in the environment. Put one from any backend there."""
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    with _airflow_lock, redirect_stdout(sys.stderr):  # Airflow logs there, and `--json` owns it
        if conn_id in _exposed:  # so that a changed password is read again
            del os.environ[variable]
            _exposed.remove(conn_id)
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


def _filesystem(scheme: str, conn_id: str) -> Any:
    with _airflow_lock:
        from airflow.sdk.io import get_fs, has_fs

        _connection(conn_id)  # the S3 provider would go on without it
        if not has_fs(scheme):
            raise FeedError(f"source.conn_id: no installed Airflow provider opens {scheme}://")
        return get_fs(scheme, conn_id)


def _ssh_login(conn_id: str) -> "SshLogin":
    """Read a Connection as Airflow's SSHHook does. The SFTP provider's filesystem knows only some of its forms."""
    from airflow_csv_ingest.arrival.store.ssh_login import SshLogin

    with _airflow_lock:
        found = _connection(conn_id)
        extras = found.extra_dejson
    if not found.host:
        raise FeedError(f"the Airflow Connection {conn_id!r} has no host")
    no_check = extras.get("no_host_key_check", extras.get("ignore_hostkey_verification"))
    return SshLogin(
        host=found.host,
        port=found.port,
        username=found.login,
        password=found.password and found.password.strip(),
        private_key=extras.get("private_key"),
        key_file=extras.get("key_file"),
        passphrase=extras.get("private_key_passphrase"),
        look_for_keys=str(extras.get("look_for_keys")).lower() != "false",
        host_key=extras.get("host_key"),
        check_host_key=not (_is_true(no_check) or _is_true(extras.get("allow_host_key_change"))),
        connect_timeout=float(extras.get("conn_timeout") or 0),
    )


def _is_true(extra: object) -> bool:
    return str(extra).lower() == "true"


def _connection(conn_id: str) -> Any:
    from airflow.sdk import BaseHook
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise FeedError(f"there is no Airflow Connection {conn_id!r}") from None
