"""Feeding several tables through one connection's COPY."""

import selectors
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

import psycopg

from airflow_csv_ingest.orders_loader import wire
from airflow_csv_ingest.orders_loader.database import Connection, run

SLICE_BYTES = 1 << 18
WAITING_BYTES = 16 << 20


@dataclass(frozen=True)
class Destination:
    table_and_columns: str
    create: str | None = None


class Copier(ExitStack):
    """Only one COPY can be open, so rows for the other tables wait until a switch is worth its round trips."""

    def __init__(self, conn: Connection) -> None:
        super().__init__()
        self._conn = conn
        self._current: tuple[Destination, psycopg.Copy] | None = None
        self._waiting: dict[Destination, list[memoryview]] = defaultdict(list)
        self._used: set[Destination] = set()
        self._sent, self._next_break = 0, 1 << 20

    def write(self, destination: Destination, rows: memoryview) -> None:
        waiting = self._waiting[destination]
        waiting.append(rows)
        if not self._current or self._current[0] == destination or sum(map(len, waiting)) > WAITING_BYTES:
            self._send_waiting(destination)
        if self._sent > self._next_break:  # the server tells of an error only when a COPY ends
            self._next_break = 4 * self._sent
            self._end()

    def finish(self) -> None:
        for destination in list(self._waiting):
            self._send_waiting(destination)
        self._end()

    def _send_waiting(self, destination: Destination) -> None:
        if not self._current or self._current[0] != destination:
            self._end()
            if destination.create and destination not in self._used:
                run(self._conn, destination.create)
            self._used.add(destination)
            statement = f"copy {destination.table_and_columns} from stdin (format binary)"
            self._current = destination, self.enter_context(self._conn.cursor().copy(statement.encode()))
            self._current[1].write(wire.HEADER)
        for rows in self._waiting.pop(destination):
            self._sent += len(rows)
            for start in range(0, len(rows), SLICE_BYTES):
                self._current[1].write(rows[start : start + SLICE_BYTES])
                self._drain()

    def _drain(self) -> None:
        """libpq would otherwise buffer without bound, and hold rows back while we wait for the next batch."""
        pgconn = self._conn.pgconn
        while pgconn.flush():
            with selectors.DefaultSelector() as selector:
                selector.register(pgconn.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                selector.select(1)

    def _end(self) -> None:
        if self._current:
            self._current[1].write(wire.TRAILER)
            self._current = None
            self.close()
