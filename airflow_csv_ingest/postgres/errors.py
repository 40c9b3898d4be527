"""The one place where the driver's errors become ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from airflow_csv_ingest.errors import ConflictError, FeedError, IngestError, TemporaryError, ValidationError

# SQLSTATEs or their classes: connection, transaction state and rollback, resources, locks, shutdown or cancel,
# system, internal.
_TEMPORARY_STATES = ("08", "25", "40", "53", "55006", "55P03", "57", "58", "XX")
# Those with which a row is refused, and their names in PL/pgSQL.
_ROW_STATES = {
    "22": "data_exception",
    "23": "integrity_constraint_violation",
    "44": "with_check_option_violation",
    "54000": "program_limit_exceeded",  # a value that is too large for its index
    "P0": "plpgsql_error",  # a trigger's RAISE
}
ROW_ERRORS = " or ".join(_ROW_STATES.values())
"""The condition under which PL/pgSQL catches a refused row."""
# libpq gives a failed login no SQLSTATE, so only its words tell it from an outage.
_FAILED_LOGIN = ("authentication failed", "does not exist", "no password supplied", "pg_hba.conf")


def is_row_error(error: psycopg.Error) -> bool:
    """Tell whether the server has refused a row, as against the statement or the connection."""
    return (error.sqlstate or "").startswith(tuple(_ROW_STATES))


@contextmanager
def if_the_table_allows(conn: psycopg.Connection[Any]) -> Iterator[None]:
    """Run a query that only saves time, and undo it where the table's own design makes it fail.

    An expression of the table may fail on a bad row. This role may not be allowed to read all that a constraint names,
    or may not have the operators of an extension's type on its search path. Any other error is raised.
    """
    try:
        with conn.transaction():
            yield
    except psycopg.Error as error:
        lacks_access = isinstance(error, psycopg.errors.InsufficientPrivilege | psycopg.errors.UndefinedFunction)
        if not (is_row_error(error) or lacks_access):
            raise


def refusal(error: psycopg.Error, cause: str, line: int | None = None) -> ValidationError:
    """Refuse the file for an error of the server. The server's words may quote our rows, so the sender gets none."""
    kind = ConflictError if isinstance(error, psycopg.errors.ForeignKeyViolation) else ValidationError
    return kind(f"{cause} [{' '.join(_message(error).split())}]", line=line, cause_for_sender=cause)


def _message(error: psycopg.Error) -> str:
    return ". ".join(filter(None, [error.diag.message_primary, error.diag.message_detail])) or str(error).strip()


def translate(error: psycopg.Error) -> IngestError:
    """Return the error of ours that says whether trying again can help."""
    if is_row_error(error):
        return refusal(error, "the table refuses it")
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return TemporaryError(f"another load or writer held its lock past target.lock_timeout: {_message(error)}")
    kind = TemporaryError if _is_temporary(error) else FeedError
    return kind(f"PostgreSQL: {_message(error)}")


def _is_temporary(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(_TEMPORARY_STATES)
    is_about_the_connection = isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    return is_about_the_connection and not any(words in str(error) for words in _FAILED_LOGIN)


@contextmanager
def translated() -> Iterator[None]:
    """Raise the driver's errors in this block as ours."""
    try:
        yield
    except psycopg.Error as error:
        raise translate(error) from None
