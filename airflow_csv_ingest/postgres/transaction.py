"""The transaction of a load. Its settings, locks and tables all end with it, so it works behind PgBouncer."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import psycopg
from psycopg.pq import TransactionStatus

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.postgres.connection import tolerating_lock_waits
from airflow_csv_ingest.postgres.statements import Connection, literal, run

CANCEL_TIMEOUT = 5  # seconds

# Each value is SQL.
_SETTINGS = {
    "client_encoding": "'UTF8'",
    "default_statistics_target": "'5'",  # for the stage
    "extra_float_digits": "'3'",  # rows are compared by their text where they have no key
    "jit": "'off'",
    "random_page_cost": "'1.1'",
    "work_mem": "greatest(pg_size_bytes(current_setting('work_mem')) / 1024, 131072)::text",
    # A client that has died or vanished loses the lock within about two minutes, even in the middle of a statement.
    "client_connection_check_interval": "case when version() ~* 'windows|mingw|visual c' then '0' else '2s' end",
    "tcp_keepalives_idle": "'60'",
    "tcp_keepalives_interval": "'10'",
    "tcp_keepalives_count": "'6'",
    "tcp_user_timeout": "'120s'",
}
_temporary_tables: set[str] = set()


def temporary(name: str) -> str:
    """Name a temporary table. In a caller's transaction it is dropped after each load, for the next one's sake."""
    table = f"pg_temp.csv_ingest_{name}"
    _temporary_tables.add(table)
    return table


@dataclass(frozen=True)
class Transaction:
    conn: Connection
    settings: Mapping[str, str]
    commits: bool
    """False for a dry run, and inside a caller's transaction."""
    is_callers: bool = False

    def commit_so_far(self) -> None:
        """Commit a change of structure by itself, so that its locks do not last the load. All other locks go too."""
        if self.commits:
            run(self.conn, "commit and chain; " + _set_locally(self.settings))


@contextmanager
def transaction(conn: Connection, lock_timeout: timedelta, keep: bool = True) -> Iterator[Transaction]:
    """Open a transaction that is rolled back on an error, and always unless `keep`.

    On an idle connection it commits. In the caller's transaction it is a savepoint that leaves no setting behind.
    """
    is_own = conn.info.transaction_status == TransactionStatus.IDLE
    settings = _SETTINGS | {"lock_timeout": literal(f"{max(lock_timeout.total_seconds(), 0.001):f}s")}
    with tolerating_lock_waits(conn, lock_timeout), conn.transaction(force_rollback=not keep), _cancelling(conn):
        if is_own:
            run(conn, "set transaction isolation level read committed; " + _set_locally(settings))
            yield Transaction(conn, settings, commits=keep)
        else:
            callers_settings = _read_callers_settings(conn, list(settings))
            run(conn, _set_locally(settings))
            yield Transaction(conn, settings, commits=False, is_callers=True)
            drops = [f"drop table if exists {table}" for table in _temporary_tables]
            run(conn, "; ".join([_set_locally(callers_settings), *drops]))


@contextmanager
def preferring_index_scans(conn: Connection) -> Iterator[None]:
    """Have the server fetch rows one by one in the block, and not read a whole table.

    Use it under a savepoint. After an error, only the rollback restores the setting.
    """
    run(conn, _set_locally({"random_page_cost": "'0.05'"}))
    yield
    run(conn, _set_locally({"random_page_cost": _SETTINGS["random_page_cost"]}))


@contextmanager
def _cancelling(conn: Connection) -> Iterator[None]:
    """Cancel the statement that an exception has interrupted, as Airflow's timeout does. The server would go on."""
    try:
        yield
    except BaseException:
        if conn.info.transaction_status == TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                conn.cancel_safe(timeout=CANCEL_TIMEOUT)
            conn.close()
        raise


def _read_callers_settings(conn: Connection, names: list[str]) -> dict[str, str]:
    """Return the values of these settings as SQL. Refuse a transaction whose isolation level is too strict."""
    query = "select " + ", ".join(f"current_setting('{name}')" for name in ["transaction_isolation", *names])
    [(isolation, *values)] = run(conn, query)
    if isolation not in ("read committed", "read uncommitted"):
        raise FeedError(
            f"the caller's transaction is {isolation.upper()}, under which the lock comes too late. "
            "Use READ COMMITTED, or pass an idle connection"
        )
    return {name: literal(value) for name, value in zip(names, values, strict=True)}


def _set_locally(settings: Mapping[str, str]) -> str:
    return "select " + ", ".join(f"set_config('{name}', {value}, true)" for name, value in settings.items())
