"""The hashes and keys of many rows: looking today's rows up among the stored ones, and storing the difference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_csv_ingest.ledger.known_rows import KnownRowStore
from airflow_csv_ingest.orders_loader.write.key_sets import as_parquet, from_parquet
from airflow_csv_ingest.reading.arrays import Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.known_lines import HASH_BYTES
from airflow_csv_ingest.reading.spill import Spill

PART_ROWS = 1 << 18

Hashes = NDArray[np.uint64]
"""Has the two halves of a hash for each row."""


@dataclass(frozen=True)
class _Part:
    id: int
    places: slice
    """Where its rows are, among those of all parts."""


class StoredRows:
    """The rows that the ledger knows, and which of them the file has had so far."""

    def __init__(self, store: KnownRowStore, hash_bytes: int) -> None:
        count = hash_bytes // HASH_BYTES
        self._store = store
        self._parts: list[_Part] = []
        self._first_halves = np.empty(count, np.uint64)
        self._second_halves = np.empty(count, np.uint64)
        self._is_current = np.empty(count, bool)
        self._is_seen = np.zeros(count, bool)
        for stored in store.parts():
            hashes = _from_bytes(stored.hashes)
            start = self._parts[-1].places.stop if self._parts else 0
            places = slice(start, start + len(hashes))
            self._parts.append(_Part(stored.id, places))
            self._first_halves[places] = hashes[:, 0]
            self._second_halves[places] = hashes[:, 1]
            self._is_current[places] = np.unpackbits(np.frombuffer(stored.is_current, np.uint8), count=len(hashes))

        self._first_halves[~self._is_current] = 0  # a row may have gone and come back, and only its last entry counts
        self._places = np.argsort(self._first_halves).astype(np.uint32)
        self._first_halves.sort()

    @property
    def seen(self) -> int:
        return int(np.count_nonzero(self._is_seen))

    def find(self, of_rows: pa.Array) -> Mask:
        """Flag the hashes that are known, and note their rows as seen. Two threads may, as no note is taken back."""
        hashes = halves(of_rows)
        order = np.argsort(hashes[:, 0])  # a search in rising order stays in the processor's cache
        wanted = hashes[order]
        ranks = np.searchsorted(self._first_halves, wanted[:, 0]).clip(max=len(self._places) - 1)
        places = self._places[ranks]
        is_equal = (self._first_halves[ranks] == wanted[:, 0]) & (self._second_halves[places] == wanted[:, 1])
        is_found = is_equal & self._is_current[places]
        self._is_seen[places[is_found]] = True
        flags = np.zeros(len(hashes), bool)
        flags[order[is_found]] = True
        return flags

    def unseen_keys(self) -> Iterator[pa.Array]:
        """Yield the keys of the known rows that the file has changed, or lacks."""
        for part in self._parts:
            is_unseen = self._is_current[part.places] & ~self._is_seen[part.places]
            if is_unseen.any():
                yield self._keys(part, is_unseen)

    def compact_into(self, new: "NewRows") -> dict[int, bytes]:
        """Return the new flags of each part that stays. The seen rows of the other parts move to `new`.

        A part goes when half of it is dead, or when it is smaller than what is written anyway. So parts stay few.
        """
        kept = {}
        for part in reversed(self._parts):
            is_seen = self._is_seen[part.places]
            seen = np.count_nonzero(is_seen)
            if 2 * seen > len(is_seen) and seen > min(new.count, PART_ROWS // 2):
                kept[part.id] = np.packbits(is_seen).tobytes()
            elif seen:
                new.add(_from_bytes(self._store.hashes(part.id))[is_seen], self._keys(part, is_seen))
        return kept

    def _keys(self, part: _Part, wanted: Mask) -> pa.Array:
        return from_parquet(self._store.keys(part.id)).filter(to_arrow(wanted))


class NewRows:
    """The rows that are to become known. They wait outside memory until the load has gone well."""

    def __init__(self) -> None:
        self.count = 0
        self._pending: list[tuple[Hashes, pa.Array]] = []
        self._parts: list[tuple[Callable[[], bytes], Callable[[], bytes]]] = []
        self._spill = Spill()

    def add(self, hashes: Hashes, keys: pa.Array) -> None:
        if len(hashes):
            self.count += len(hashes)
            self._pending.append((hashes, keys))
        if sum(len(hashes) for hashes, _ in self._pending) >= PART_ROWS:
            self._pack()

    def add_to(self, store: KnownRowStore) -> None:
        self._pack()
        for read_hashes, read_keys in self._parts:
            hashes = read_hashes()
            store.add(hashes, read_keys(), np.packbits(np.ones(len(hashes) // HASH_BYTES, bool)).tobytes())

    def _pack(self) -> None:
        if self._pending:
            hashes, keys = zip(*self._pending, strict=True)
            self._pending = []
            parquet = as_parquet(pa.concat_arrays(keys))
            self._parts.append((self._spill.keep(np.concatenate(hashes).tobytes()), self._spill.keep(parquet)))


def halves(hashes: pa.Array) -> Hashes:
    return to_numpy(hashes, f"V{HASH_BYTES}").view(np.uint64).reshape(-1, 2)


def _from_bytes(data: bytes) -> Hashes:
    return np.frombuffer(data, np.uint64).reshape(-1, 2)
