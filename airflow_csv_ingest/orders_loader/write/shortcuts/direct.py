"""Copying rows that are surely new straight into the table, which spares writing them twice."""

from collections.abc import Iterator
from itertools import chain, cycle
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.key_sets import range_of_each
from airflow_csv_ingest.orders_loader.write.stage import FEW_ROWS
from airflow_csv_ingest.postgres import copy_binary
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import to_arrow, to_bytes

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
    """Encodes rows for the table itself. Many rows are sorted by key, which fills an index page by page.

    The index of a very large file outgrows the server's cache, and each sorted batch would read all of it again. So
    such rows wait in ranges of keys, and each batch sends only the next range.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._destination = Destination(f"{plan.table.sql} ({', '.join(column.sql for column in plan.columns)})")
        self._sorted_rows = 0
        self._boundaries: pa.Array | None = None
        self._waiting: list[list[bytes]] = [[] for _ in range(RANGES)]
        self._turns = cycle(range(RANGES))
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
                    self._deal_into_ranges(encoded, keys.take(order))
                    return self._next_ranges()
        return CopyChunk(self._destination, to_bytes(encoded)[0].data)

    def last_chunks(self) -> Iterator[CopyChunk]:
        """Yield the rows that still wait."""
        while any(self._waiting):
            yield self._next_ranges()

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

    def _deal_into_ranges(self, encoded: pa.Array, sorted_keys: pa.Array) -> None:
        if self._boundaries is None:
            self._boundaries = sorted_keys.take(to_arrow(np.arange(RANGES) * len(sorted_keys) // RANGES))
        data, offsets = to_bytes(encoded)
        first_rows = np.searchsorted(range_of_each(sorted_keys, self._boundaries), np.arange(1, RANGES))
        for waiting, piece in zip(self._waiting, np.split(data, offsets[first_rows]), strict=True):
            waiting.append(piece.tobytes())

    def _next_ranges(self) -> CopyChunk:
        """Take the next range, and further ones while too much waits."""
        pieces: list[bytes] = []
        for number in self._turns:
            pieces += self._waiting[number]
            self._waiting[number] = []
            if sum(map(len, chain.from_iterable(self._waiting))) <= MOST_WAITING_BYTES:
                break
        return CopyChunk(self._destination, memoryview(b"".join(pieces)))
