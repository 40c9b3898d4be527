"""Copying rows that are surely new straight into the table, which spares writing them twice."""

from collections.abc import Iterator
from itertools import chain, cycle
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.key_sets import even_boundaries, range_of_each
from airflow_csv_ingest.orders_loader.write.stage import FEW_ROWS
from airflow_csv_ingest.postgres import copy_binary
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import to_bytes

ROWS_BEFORE_RANGES = 1_000_000
RANGES = 16
MOST_WAITING_BYTES = 48 << 20


def applies(plan: Plan) -> bool:
    """Tell whether COPY does what INSERT would.

    It ignores rules, is refused under row-level security, and would fire a statement trigger once for each batch.
    """
    has_binary_form = all(it.stage_type == it.base_type or it.base_type in ("json", "jsonb") for it in plan.columns)
    is_plain_table = not plan.table.has_triggers_or_rules and not plan.table.has_row_security
    return has_binary_form and is_plain_table and all(column.stored for column in plan.columns)


class DirectRows:
    """Encodes rows for the table itself. Many rows are sorted by key, which fills an index page by page."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._destination = Destination(f"{plan.table.sql} ({', '.join(column.sql for column in plan.columns)})")
        self._sorted_rows = 0
        self._ranges = _WaitingRanges()
        self._lock = Lock()

    def chunk_for(self, rows: Rows) -> CopyChunk:
        """Take in a batch, and return what is to be sent now. Two threads may call it."""
        plan = self._plan
        jsonb = {place for place, column in enumerate(plan.columns) if column.base_type == "jsonb"}
        encoded = copy_binary.encode_each([rows.values[name] for name in plan.names], jsonb)
        keys = self._keys_to_sort_by(rows)
        if keys is not None:
            order = pc.sort_indices(keys)
            encoded = encoded.take(order)
            with self._lock:
                self._sorted_rows += len(rows)
                if self._sorted_rows > ROWS_BEFORE_RANGES:
                    self._ranges.add(encoded, keys.take(order))
                    return CopyChunk(self._destination, self._ranges.take_next())
        return CopyChunk(self._destination, to_bytes(encoded)[0].data)

    def last_chunks(self) -> Iterator[CopyChunk]:
        """Yield the rows that still wait."""
        while self._ranges.size:
            yield CopyChunk(self._destination, self._ranges.take_next())

    def _keys_to_sort_by(self, rows: Rows) -> pa.Array | None:
        """Return None if the rows are few, are in order already, or Arrow cannot tell."""
        plan = self._plan
        if len(rows) <= FEW_ROWS or not (plan.inserts_in_key_order and plan.table.indexes):
            return None
        key_columns = [rows.values[name] for name in plan.key_names]
        first = key_columns[0]
        if pa.types.is_struct(first.type) or pc.all(pc.less(first[:-1], first[1:])).as_py():
            return None
        return copy_binary.end_to_end(key_columns)


class _WaitingRanges:
    """Encoded rows by ranges of their keys, which are sent in turn.

    The index of a very large file outgrows the server's cache. Each sorted batch would read all of it again.
    """

    def __init__(self) -> None:
        self._boundaries: pa.Array | None = None
        self._pieces: list[list[bytes]] = [[] for _ in range(RANGES)]
        self._turns = cycle(range(RANGES))

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(map(len, chain.from_iterable(self._pieces)))

    def add(self, encoded: pa.Array, sorted_keys: pa.Array) -> None:
        if self._boundaries is None:
            self._boundaries = even_boundaries(sorted_keys, RANGES)
        data, offsets = to_bytes(encoded)
        first_rows = np.searchsorted(range_of_each(sorted_keys, self._boundaries), np.arange(1, RANGES))
        for pieces, piece in zip(self._pieces, np.split(data, offsets[first_rows]), strict=True):
            pieces.append(piece.tobytes())

    def take_next(self) -> memoryview:
        """Take the next range, and further ones while too much waits."""
        taken: list[bytes] = []
        for number in self._turns:
            taken += self._pieces[number]
            self._pieces[number] = []
            if self.size <= MOST_WAITING_BYTES:
                break
        return memoryview(b"".join(taken))
