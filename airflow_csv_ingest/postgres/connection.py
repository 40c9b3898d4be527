"""Opening a connection, and noticing when its server has vanished."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import psycopg

from airflow_csv_ingest.postgres.dsn import parse_dsn
from airflow_csv_ingest.postgres.errors import translated
from airflow_csv_ingest.postgres.statements import Connection

CONNECTION_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 10,
    "application_name": "csv-ingest",
    "client_encoding": "UTF8",
    "keepalives": 1,
    "keepalives_idle": 60,
    "keepalives_interval": 15,
    "keepalives_count": 8,
    "tcp_user_timeout": 300_000,  # milliseconds; see `tolerating_lock_waits`
}
"""The libpq parameters of every connection, unless its DSN sets them."""


def connect(dsn: str) -> Connection:
    """Open a connection in autocommit mode, with `CONNECTION_DEFAULTS` for what the DSN does not set."""
    settings = CONNECTION_DEFAULTS | parse_dsn(dsn)
    with translated():
        return psycopg.connect(**settings, autocommit=True)


@contextmanager
def tolerating_lock_waits(conn: Connection, lock_timeout: timedelta) -> Iterator[None]:
    """Lengthen the connection's `tcp_user_timeout`, if it has one, by `lock_timeout` for the block.

    A server that waits for a lock stops reading a COPY. Linux counts that time against `tcp_user_timeout`, even
    though the server answers every probe.
    """
    if not hasattr(socket, "TCP_USER_TIMEOUT"):
        yield
        return
    option = (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT)
    with socket.socket(fileno=os.dup(conn.fileno())) as sock:
        milliseconds = 0 if sock.family == socket.AF_UNIX else sock.getsockopt(*option)
        if not milliseconds:
            yield
            return
        longer = milliseconds + lock_timeout // timedelta(milliseconds=1)
        sock.setsockopt(*option, min(longer, 2**31 - 1))
        try:
            yield
        finally:
            sock.setsockopt(*option, milliseconds)
