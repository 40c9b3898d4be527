"""The hashes and keys of many rows: looking today's rows up among the stored ones, and storing the difference.

Only the first half of each stored hash is fetched, which spares time and memory. The second halves of all rows that
were found are then checked at once, by their XOR.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.ledger.known_rows import KnownRowsSummary, KnownRowStore
from airflow_csv_ingest.orders_loader.write.key_sets import among, as_parquet, from_parquet
from airflow_csv_ingest.orders_loader.write.shortcuts.hash_index import HashIndex
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow
from airflow_csv_ingest.reading.known_lines import Hashes, Traits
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


class _Sighting(NamedTuple):
    rows: int
    xor: int


class StoredHashes:
    """The rows that the ledger knows, and which of them the file has had so far."""

    def __init__(self, store: KnownRowStore, summary: KnownRowsSummary) -> None:
        self.traits = Traits(**summary.traits)
        self._store = store
        self.summary = summary
        count = summary.hash_count
        self._parts: list[_Part] = []
        self._first_halves = np.empty(count, np.uint64)
        self._is_current = np.empty(count, bool)
        self._is_edited = np.zeros(count, bool)
        self._is_seen = np.zeros(count, bool)
        self._sightings: list[_Sighting] = []
        self._index: HashIndex | None = None
        spill = Spill()
        for stored in store.parts():
            hashes = np.frombuffer(stored.first_halves, np.uint64)
            start = self._parts[-1].places.stop if self._parts else 0
            places = slice(start, start + len(hashes))
            self._parts.append(_Part(stored.id, places, spill.keep(stored.keys)))
            self._first_halves[places] = hashes
            self._is_current[places] = np.unpackbits(np.frombuffer(stored.is_current, np.uint8), count=len(hashes))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._is_current))

    @property
    def seen(self) -> int:
        return int(np.count_nonzero(self._is_seen))

    @property
    def saw_a_row_twice(self) -> bool:
        return sum(sighting.rows for sighting in self._sightings) > self.seen

    @property
    def seen_xor(self) -> int:
        """Of the second halves of the hashes that the file has had."""
        return reduce(xor, (sighting.xor for sighting in self._sightings), 0)

    def second_halves_agree(self) -> bool:
        """Tell whether each row that was found has its whole hash among the stored ones."""
        unseen = self._second_halves(self._parts, self._is_current & ~self._is_seen)
        return self.seen_xor ^ _xor_of(unseen) == self.summary.xor_of_second_halves

    def start_again_without(self, keys: pa.Array) -> int:
        """Forget what the file has had, and no longer find the rows with these keys. Returns how many there are."""
        self._is_seen[:] = False
        self._sightings = []
        for part in self._parts:
            self._is_edited[part.places] = self._is_current[part.places] & among(part.keys(), keys)
        return int(np.count_nonzero(self._is_edited))

    @contextmanager
    def indexed(self) -> Iterator[None]:
        """Allow `look_up` in the block."""
        self._index = HashIndex(self._first_halves, self._is_current & ~self._is_edited)
        try:
            yield
        finally:
            self._index = None

    def look_up(self, hashes: Hashes) -> Ints:
        assert self._index
        return self._index.look_up(hashes[:, 0])

    def note_seen(self, places: Ints, hashes: Hashes) -> None:
        """Mark these rows as present in the file. Two threads may call it, as no mark is taken back."""
        self._is_seen[places] = True
        self._sightings.append(_Sighting(len(places), _xor_of(hashes[:, 1])))

    def seen_and_unseen_keys(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Yield, part by part, the keys of the rows that the file has, and of those that it has changed or lacks."""
        for part in self._parts:
            keys = part.keys()
            is_seen = self._is_seen[part.places]
            yield keys.filter(to_arrow(is_seen)), keys.filter(to_arrow(self._is_current[part.places] & ~is_seen))

    def compact_into(self, new: "NewHashes") -> dict[int, bytes]:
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
                second_halves = self._second_halves([part], self._is_seen)
                hashes = np.column_stack([self._first_halves[part.places][is_seen], second_halves])
                new.add(hashes, part.keys().filter(to_arrow(is_seen)))
        return kept

    def _second_halves(self, parts: Sequence[_Part], is_wanted: Mask) -> Ints:
        places = ((part.id, np.flatnonzero(is_wanted[part.places]).tolist()) for part in parts)
        return np.frombuffer(self._store.second_halves(places), np.uint64)


class NewHashes:
    """The rows that are to become known. They wait outside memory until the load has gone well."""

    def __init__(self) -> None:
        self.count = 0
        self.xor = 0
        """Of the second halves of their hashes."""
        self._pending: list[tuple[Hashes, pa.Array]] = []
        self._parts: list[tuple[Callable[[], bytes], Callable[[], bytes]]] = []
        self._spill = Spill()

    def add(self, hashes: Hashes, keys: pa.Array) -> None:
        if len(hashes):
            self.count += len(hashes)
            self.xor ^= _xor_of(hashes[:, 1])
            self._pending.append((hashes, keys))
        if sum(len(hashes) for hashes, _ in self._pending) >= PART_ROWS:
            self._pack()

    def add_to(self, store: KnownRowStore) -> None:
        self._pack()
        for read_hashes, read_keys in self._parts:
            first_halves, second_halves = np.frombuffer(read_hashes(), np.uint64).reshape(-1, 2).T
            is_current = np.packbits(np.ones(len(first_halves), bool))
            store.add(first_halves.tobytes(), second_halves.tobytes(), read_keys(), is_current.tobytes())

    def _pack(self) -> None:
        if self._pending:
            hashes, keys = zip(*self._pending, strict=True)
            self._pending = []
            parquet = as_parquet(pa.concat_arrays(keys))
            self._parts.append((self._spill.keep(np.concatenate(hashes).tobytes()), self._spill.keep(parquet)))


def _xor_of(halves: Ints) -> int:
    """XOR the halves, as a signed value for a bigint column."""
    return int(np.bitwise_xor.reduce(halves.view(np.int64)))
