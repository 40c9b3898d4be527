"""Database connections that the watcher's threads take turns with."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.postgres import Connection


class ConnectionPool:
    """Never waits. It holds at most `size` connections to all databases together, if no more threads use it."""

    def __init__(self, connect: Callable[[Feed], Connection], size: int) -> None:
        self._connect = connect
        self._size = size
        self._lock = threading.Lock()
        self._idle: list[tuple[str, Connection]] = []
        """Each with its `conn_id`. The one that was used last comes last."""
        self._in_use = 0

    @contextmanager
    def connection(self, feed: Feed) -> Iterator[Connection]:
        conn_id = feed.target.conn_id
        conn = self._take(conn_id)
        try:
            conn = conn or self._connect(feed)
            yield conn
        finally:
            self._give_back(conn_id, conn)

    def close(self) -> None:
        """Close the connections that are not in use."""
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()

    def _take(self, conn_id: str) -> Connection | None:
        """Take an idle connection, or else make room for a new one."""
        with self._lock:
            self._in_use += 1
            for entry in reversed(self._idle):
                if entry[0] == conn_id:
                    self._idle.remove(entry)
                    return entry[1]
            if self._idle and self._in_use + len(self._idle) > self._size:
                self._idle.pop(0)[1].close()
            return None

    def _give_back(self, conn_id: str, conn: Connection | None) -> None:
        with self._lock:
            self._in_use -= 1
            if conn and not conn.closed:
                self._idle.append((conn_id, conn))
                return
            # The database has gone away, so its other connections are dead too.
            for entry in [entry for entry in self._idle if entry[0] == conn_id]:
                self._idle.remove(entry)
                entry[1].close()
