"""Feeding several tables through one connection's binary COPY."""

import selectors
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import psycopg

from airflow_csv_ingest.postgres import copy_binary
from airflow_csv_ingest.postgres.statements import Connection, run

SLICE_BYTES = 1 << 18
MOST_WAITING_BYTES = 16 << 20
FIRST_CHECK_BYTES = 1 << 20


@dataclass(frozen=True)
class Destination:
    table_and_columns: str
    create: str | None = None
    """A statement that creates the table before its first rows."""


@dataclass(frozen=True)
class CopyChunk:
    """Rows for one table, as `copy_binary.encode` gives them."""

    destination: Destination
    data: memoryview


def copy_chunks(conn: Connection, chunks: Iterable[CopyChunk]) -> None:
    """Send all chunks to their tables."""
    with CopyWriter(conn) as writer:
        for chunk in chunks:
            writer.write(chunk)
        writer.flush()


class CopyWriter(ExitStack):
    """Sends chunks. Only one COPY can be open, so chunks for other tables wait until a switch is worth its time."""

    def __init__(self, conn: Connection) -> None:
        super().__init__()
        self._conn = conn
        self._open: tuple[Destination, psycopg.Copy] | None = None
        self._waiting: dict[Destination, list[memoryview]] = defaultdict(list)
        self._created: set[Destination] = set()
        self._bytes_sent = 0
        self._next_check = FIRST_CHECK_BYTES

    def write(self, chunk: CopyChunk) -> None:
        waiting = self._waiting[chunk.destination]
        waiting.append(chunk.data)
        must_switch = self._open is not None and self._open[0] != chunk.destination
        if not must_switch or sum(map(len, waiting)) > MOST_WAITING_BYTES:
            self._send_waiting(chunk.destination)
        if self._bytes_sent > self._next_check:  # the server tells of an error only when a COPY ends
            self._next_check = 4 * self._bytes_sent
            self._end_copy()

    def flush(self) -> None:
        """Send all that waits, and end the COPY, so that the connection is free for other statements."""
        for destination in list(self._waiting):
            self._send_waiting(destination)
        self._end_copy()

    def _send_waiting(self, destination: Destination) -> None:
        copy = self._copy_into(destination)
        for data in self._waiting.pop(destination):
            self._bytes_sent += len(data)
            for start in range(0, len(data), SLICE_BYTES):
                copy.write(data[start : start + SLICE_BYTES])
                self._drain()

    def _copy_into(self, destination: Destination) -> psycopg.Copy:
        """Return the open COPY if it is for this table, and else begin one."""
        if self._open and self._open[0] == destination:
            return self._open[1]
        self._end_copy()
        if destination.create and destination not in self._created:
            run(self._conn, destination.create)
            self._created.add(destination)
        statement = f"copy {destination.table_and_columns} from stdin (format binary)"
        copy = self.enter_context(self._conn.cursor().copy(statement.encode()))
        copy.write(copy_binary.HEADER)
        self._open = (destination, copy)
        return copy

    def _drain(self) -> None:
        """Wait until libpq has sent all. It would buffer without bound, and hold rows back while we read on."""
        pgconn = self._conn.pgconn
        while pgconn.flush():
            with selectors.DefaultSelector() as selector:
                selector.register(pgconn.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                selector.select(1)

    def _end_copy(self) -> None:
        if self._open:
            self._open[1].write(copy_binary.TRAILER)
            self._open = None
            self.close()
