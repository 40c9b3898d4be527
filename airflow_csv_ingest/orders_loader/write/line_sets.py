"""Sets of a file's line numbers, at one byte for each line of the file."""

from collections.abc import Iterator

import numpy as np

from airflow_csv_ingest.postgres import Connection
from airflow_csv_ingest.reading.arrays import Ints, Mask


class LineSet:
    """A flag for each line up to the highest one in the set."""

    def __init__(self) -> None:
        self._flags = np.zeros(1, bool)  # the last flag stays false, and stands for all higher lines

    def __len__(self) -> int:
        return int(np.count_nonzero(self._flags))

    def __or__(self, other: "LineSet") -> "LineSet":
        union = LineSet()
        union.update(self)
        union.update(other)
        return union

    def add(self, lines: Ints) -> None:
        self._make_room(int(lines.max(initial=0)) + 2)
        self._flags[lines] = True

    def update(self, other: "LineSet") -> None:
        self._make_room(len(other._flags))
        self._flags[: len(other._flags)] |= other._flags

    def contains(self, lines: Ints) -> Mask:
        return self._flags.take(lines, mode="clip")

    def split(self, count: int) -> tuple["LineSet", "LineSet"]:
        """Return the first so many lines, and the others."""
        lines = np.flatnonzero(self._flags)
        first = LineSet()
        first.add(lines[:count])
        others = LineSet()
        others.add(lines[count:])
        return first, others

    def batches(self, span: int) -> Iterator[Ints]:
        """Yield the lines in rising order, `span` lines of the file at a time. No batch is empty."""
        for start in range(0, len(self._flags), span):
            lines = start + np.flatnonzero(self._flags[start : start + span])
            if lines.size:
                yield lines

    def _make_room(self, size: int) -> None:
        if size > len(self._flags):
            flags = np.zeros(size + size // 4, bool)
            flags[: len(self._flags)] = self._flags
            self._flags = flags


def fetch_lines(conn: Connection, source: str, with_clause: str = "") -> LineSet:
    """Stream the column `line` of `source`, which is a table or a name that `with_clause` defines."""
    lines = LineSet()
    query = f"{with_clause} select string_agg(int8send(line), '') from {source} group by line >> 16"
    for batch in stream_integers(conn, query):
        lines.add(batch)
    return lines


def stream_integers(conn: Connection, query: str) -> Iterator[Ints]:
    """Yield an array for each row of a query, whose one column holds bigints end to end in their binary form."""
    with conn.cursor().copy(f"copy ({query}) to stdout (format binary)".encode()) as copy:
        for (packed,) in copy.rows():
            yield np.frombuffer(packed, ">i8")
