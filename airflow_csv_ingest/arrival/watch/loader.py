"""What `csv-ingest watch` does on a visit: it loads the feed's new files."""

import threading
from collections.abc import Callable

from airflow_csv_ingest.arrival.adoption import require_adopted
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.loading import archive_leftovers, load_files
from airflow_csv_ingest.arrival.memory import LedgerMemory
from airflow_csv_ingest.arrival.store import Store, opening
from airflow_csv_ingest.arrival.watch.connection_pool import ConnectionPool
from airflow_csv_ingest.arrival.watch.visit import MAX_VISITS, VisitResult
from airflow_csv_ingest.errors import FileGoneError, TemporaryError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.postgres import Connection


class FileLoader:
    """Loads each new file."""

    def __init__(
        self,
        connect: Callable[[Feed], Connection],
        open_store: Callable[[Feed, Connection], Store] = opening.open_store,
        with_connections: Callable[[Feed], Feed] = lambda feed: feed,
    ) -> None:
        self._pool = ConnectionPool(connect, MAX_VISITS)
        self._open_store = open_store
        self._with_connections = with_connections

    def open_store(self, feed: Feed) -> Store:
        """Open the feed's root, with the ledger at hand for host keys."""
        with self._pool.connection(feed) as conn:
            return self._open_store(feed, conn)

    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> VisitResult:
        with self._pool.connection(feed) as conn:
            inbox = Inbox(self._with_connections(feed), store, LedgerMemory(conn, feed))
            scan = inbox.scan()
            if scan.pending:
                require_adopted(inbox, lambda: scan.pending)
            exit_code = 0
            until_stopped = (file for file in scan.ready if not stop.is_set())
            for outcome in load_files(inbox, until_stopped, conn):
                if outcome.error and not isinstance(outcome.error, FileGoneError):
                    exit_code = max(exit_code, outcome.error.exit_code)
                if isinstance(outcome.error, TemporaryError):
                    store.require_root()  # if the store is gone, each further file would wait for it
            archive_leftovers(inbox, scan.files)
            return VisitResult(exit_code, scan.next_due)

    def close(self) -> None:
        self._pool.close()
