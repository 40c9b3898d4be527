"""Running statements, and the one place where the driver's errors become ours."""

import codecs
import os
import re
import socket
from collections import namedtuple
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from typing import Any

import psycopg
from psycopg import sql

from airflow_csv_ingest.errors import ConflictError, FeedError, IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.orders_loader.dsn import parse_dsn

Connection = psycopg.Connection[Any]
CONNECT_TIMEOUT = 10
CONNECTION_DEFAULTS: dict[str, Any] = {
    "connect_timeout": CONNECT_TIMEOUT,
    "application_name": "csv-ingest",
    "client_encoding": "UTF8",
    "keepalives": 1,
    "keepalives_idle": 60,
    "keepalives_interval": 15,
    "keepalives_count": 8,
    "tcp_user_timeout": 300_000,  # milliseconds; see `tolerating_lock_waits`
}
"""The libpq parameters of every connection, unless its DSN sets them."""

# Connection, transaction state and rollback, resources, locks, shutdown or cancel, system, internal.
_TEMPORARY_STATES = ("08", "25", "40", "53", "55006", "55P03", "57", "58", "XX")
# Bad data, constraints, check options, a value too large for its index, a trigger's RAISE.
_ROW_STATES = ("22", "23", "44", "54000", "P0")
_NEEDS_A_PERSON = ("authentication failed", "does not exist", "no password supplied", "pg_hba.conf")
# SQL_ASCII stores the bytes of UTF-8 as they come.
_UNICODE_ENCODINGS = ("UTF8", "SQL_ASCII")
# Python has no codec for these, or one with other characters than PostgreSQL's.
_MULTIBYTE_ENCODINGS = ("EUC_", "MULE_")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")


def run(conn: Connection, statement: str, *values: Any, binary: bool = False) -> psycopg.RawCursor[Any]:
    """Values bind to `$1`, so a `%` in a name is harmless. Nothing is prepared, for PgBouncer's sake."""
    cursor = psycopg.RawCursor(conn, row_factory=_named_rows)
    return cursor.execute(statement, values or None, prepare=False, binary=binary)


def _named_rows(cursor: Any) -> Any:
    names = tuple(column.name for column in cursor.description or ())
    return _row_type(names)._make


@lru_cache(maxsize=256)
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names, rename=True)


@lru_cache(maxsize=4096)
def quoted(*names: str) -> str:
    return sql.Identifier(*names).as_string()


def literal(value: Any) -> str:
    """For the few places that cannot bind a value, such as the body of a DO block."""
    return sql.Literal(value).as_string()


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


def database_encoding(conn: Connection) -> str | None:
    """Return the Python codec with just the characters that the database can hold.

    Return None if it can hold all characters, or if only the server can tell which.
    """
    name = _server_encoding(conn)
    if name in _UNICODE_ENCODINGS or name.startswith(_MULTIBYTE_ENCODINGS):
        return None
    return codecs.lookup(name.replace("WIN", "cp").replace("KOI8", "koi8_")).name


def storable(conn: Connection, text: str) -> str:
    r"""Write each character that the database may not hold, NUL too, as an escape such as `\u0141`."""
    encoding = "utf-8" if holds_unicode(conn) else database_encoding(conn) or "ascii"
    return text.replace("\0", r"\x00").encode(encoding, "backslashreplace").decode(encoding)


def unescaped(text: str) -> str:
    """Give back the characters that `storable` has written as escapes."""
    return _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), text)


def holds_unicode(conn: Connection) -> bool:
    return _server_encoding(conn) in _UNICODE_ENCODINGS


def _server_encoding(conn: Connection) -> str:
    with translated():
        return conn.info.parameter_status("server_encoding") or "UTF8"


def faults_a_row(error: psycopg.Error) -> bool:
    return (error.sqlstate or "").startswith(_ROW_STATES)


def refusal(error: psycopg.Error, cause: str, line: int | None = None) -> ValidationError:
    """Refuse the file for an error of the server. The server's words may quote our rows, so the sender gets none."""
    kind = ConflictError if isinstance(error, psycopg.errors.ForeignKeyViolation) else ValidationError
    return kind(f"{cause} [{' '.join(_message(error).split())}]", line=line, cause_for_sender=cause)


def _message(error: psycopg.Error) -> str:
    return ". ".join(filter(None, [error.diag.message_primary, error.diag.message_detail])) or str(error).strip()


def translate(error: psycopg.Error) -> IngestError:
    message = _message(error)
    if faults_a_row(error):
        return refusal(error, "the table refuses it")
    if error.sqlstate == "55P03":
        return TemporaryError(f"another load or writer held its lock past target.lock_timeout: {message}")
    if error.sqlstate:
        temporary = error.sqlstate.startswith(_TEMPORARY_STATES)
    else:  # libpq gives a failed connection no SQLSTATE
        lost = isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
        temporary = lost and not any(words in message for words in _NEEDS_A_PERSON)
    return (TemporaryError if temporary else FeedError)(f"PostgreSQL: {message}")


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise translate(error) from None
