"""The hashes and keys of many rows: looking today's rows up among the stored ones, and storing the difference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.ledger.known_rows import KnownRowStore, Summary
from airflow_csv_ingest.orders_loader.write.key_sets import as_parquet, from_parquet
from airflow_csv_ingest.orders_loader.write.shortcuts.hash_index import HashIndex
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow
from airflow_csv_ingest.reading.known_lines import HASH_BYTES, Hashes, Traits, hashes_in
from airflow_csv_ingest.reading.spill import Spill

PART_ROWS = 1 << 18


@dataclass(frozen=True)
class _Part:
    id: int
    places: slice
    """Where its rows are, among those of all parts."""
    read_keys: Callable[[], bytes]

    def keys(self) -> pa.Array:
        return from_parquet(self.read_keys())


class StoredRows:
    """The rows that the ledger knows, and which of them the file has had so far."""

    def __init__(self, store: KnownRowStore, summary: Summary) -> None:
        self.traits = Traits(**summary.traits)
        count = summary.hash_bytes // HASH_BYTES
        self._parts: list[_Part] = []
        self._hashes = np.empty((count, 2), np.uint64)
        self._is_current = np.empty(count, bool)
        self._is_seen = np.zeros(count, bool)
        self._sightings: list[int] = []
        self._index: HashIndex | None = None
        spill = Spill()
        for stored in store.parts():
            hashes = hashes_in(stored.hashes)
            start = self._parts[-1].places.stop if self._parts else 0
            places = slice(start, start + len(hashes))
            self._parts.append(_Part(stored.id, places, spill.keep(stored.keys)))
            self._hashes[places] = hashes
            self._is_current[places] = np.unpackbits(np.frombuffer(stored.is_current, np.uint8), count=len(hashes))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._is_current))

    @property
    def seen(self) -> int:
        return int(np.count_nonzero(self._is_seen))

    @property
    def saw_a_row_twice(self) -> bool:
        return sum(self._sightings) > self.seen

    def build_index(self) -> None:
        """Prepare for `look_up`."""
        self._index = HashIndex(self._hashes, self._is_current)

    def drop_index(self) -> None:
        self._index = None

    def look_up(self, hashes: Hashes) -> Ints:
        assert self._index
        return self._index.look_up(hashes)

    def note_seen(self, places: Ints) -> None:
        """Two threads may call it, as no note is taken back."""
        self._is_seen[places] = True
        self._sightings.append(len(places))

    def seen_and_unseen_keys(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Yield, part by part, the keys of the rows that the file has, and of those that it has changed or lacks."""
        for part in self._parts:
            keys = part.keys()
            is_seen = self._is_seen[part.places]
            yield keys.filter(to_arrow(is_seen)), keys.filter(to_arrow(self._is_current[part.places] & ~is_seen))

    def compact_into(self, new: "NewRows") -> dict[int, bytes]:
        """Return the new flags of each part that stays. The seen rows of the other parts move to `new`.

        A part goes when half of it is dead, or when it is smaller than what is written anyway. So parts stay few.
        """
        kept = {}
        for part in reversed(self._parts):
            is_seen: Mask = self._is_seen[part.places]
            seen = np.count_nonzero(is_seen)
            if 2 * seen > len(is_seen) and 2 * seen > min(new.count, PART_ROWS):
                kept[part.id] = np.packbits(is_seen).tobytes()
            elif seen:
                new.add(self._hashes[part.places][is_seen], part.keys().filter(to_arrow(is_seen)))
        return kept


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
