"""The load's transaction and its lock. All of it is transaction-scoped, so it works behind PgBouncer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.pq import TransactionStatus

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed, Target
from airflow_csv_ingest.orders_loader.database import Connection, literal, run, tolerating_lock_waits
from airflow_csv_ingest.orders_loader.ledger.book import Ledger, locate
from airflow_csv_ingest.orders_loader.ledger.entry import register
from airflow_csv_ingest.orders_loader.ledger.schema import migrate

CANCEL_TIMEOUT = 5
TEMPORARY_TABLES = ("stage", "changes", "faults", "held")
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


def temporary(name: str) -> str:
    assert name in TEMPORARY_TABLES
    return f"pg_temp.csv_ingest_{name}"


@contextmanager
def cancelling(conn: Connection) -> Iterator[None]:
    """Cancel the statement that an exception has interrupted, as Airflow's timeout does. The server would go on."""
    try:
        yield
    except BaseException:
        if conn.info.transaction_status == TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                conn.cancel_safe(timeout=CANCEL_TIMEOUT)
            conn.close()
        raise


class Transaction:
    def __init__(self, conn: Connection, target: Target, keep: bool) -> None:
        self.conn, self._target, self._keep = conn, target, keep
        self.joined = conn.info.transaction_status != TransactionStatus.IDLE
        self._settings = _SETTINGS | {"lock_timeout": literal(f"{max(target.lock_timeout.total_seconds(), 0.001):f}s")}

    @contextmanager
    def open(self) -> Iterator[None]:
        """Commits on an idle connection. In the caller's transaction it is a savepoint that leaves no trace."""
        with (
            tolerating_lock_waits(self.conn, self._target.lock_timeout),
            self.conn.transaction(force_rollback=not self._keep),
            cancelling(self.conn),
        ):
            restore = self._callers_settings() if self.joined else None
            self._configure()
            yield
            if restore:
                run(self.conn, f"{restore}; drop table if exists {', '.join(map(temporary, TEMPORARY_TABLES))}")

    def ledger(self, feed: Feed, lock: bool = True) -> Ledger:
        """Wait for other loads of the table, and open the ledger, which is set up on its first use."""
        location = locate(self.conn, self._target, lock)
        if location.ledger_state != "current":
            migrate(self.conn, self._target.ledger_schema)
            self.keep_so_far()
            location = locate(self.conn, self._target, lock)
        return Ledger.open(self.conn, feed, location)

    def keep_so_far(self) -> None:
        """Commit a change of structure by itself, so that its locks do not last the load. Ours goes too."""
        if self._keep and not self.joined:
            run(self.conn, "commit and chain")
            self._configure()

    def _configure(self) -> None:
        isolation = "" if self.joined else "set transaction isolation level read committed; "
        run(self.conn, isolation + _set_locally(self._settings))

    def _callers_settings(self) -> str:
        names = ["transaction_isolation", *self._settings]
        [(isolation, *values)] = run(self.conn, "select " + ", ".join(f"current_setting('{name}')" for name in names))
        if isolation not in ("read committed", "read uncommitted"):
            raise FeedError(
                f"the caller's transaction is {isolation.upper()}, under which the lock comes too late. "
                "Use READ COMMITTED, or pass an idle connection"
            )
        return _set_locally(dict(zip(self._settings, map(literal, values), strict=True)))


def registered_ledger(conn: Connection, feed: Feed) -> Ledger:
    """The feed's ledger, set up if need be, for those who write to it without loading."""
    if ledger := Ledger.find(conn, feed):
        return ledger
    transaction = Transaction(conn, feed.target, keep=True)
    with transaction.open():
        return register(transaction.ledger(feed, lock=False), feed)[0]


def _set_locally(settings: dict[str, str]) -> str:
    return "select " + ", ".join(f"set_config('{name}', {value}, true)" for name, value in settings.items())
