"""Finding many 64-bit hashes among millions. Arrow would build its hash table anew for each batch."""

import numpy as np

from airflow_csv_ingest.reading.arrays import Ints, Mask

SLOTS_PER_HASH = 1.5
FEWEST_SLOTS = 1 << 16
ROWS_AT_A_TIME = 1 << 16
_MULTIPLIER = 0x9E3779B97F4A7C15


class HashIndex:
    """A cascade of hash tables. Each slot names one hash, and those that lose their slot go to the next table."""

    def __init__(self, hashes: Ints, is_wanted: Mask) -> None:
        self._hashes = hashes
        self._tables: list[Ints] = []
        places: Ints = np.arange(len(hashes), dtype=np.int32)[is_wanted]
        while len(places):
            places = self._add_table(places)

    def look_up(self, wanted: Ints) -> Ints:
        """Return the place of each hash, or -1."""
        found = np.full(len(wanted), -1)
        rows = np.arange(len(wanted))
        for level, table in enumerate(self._tables):
            places = table.take(_slots(wanted, level, len(table)))
            is_equal = (self._hashes.take(places) == wanted) & (places >= 0)
            found[rows[is_equal]] = places[is_equal]
            goes_on = np.flatnonzero(~is_equal & (places >= 0))
            if not len(goes_on):
                break
            rows = rows[goes_on]
            wanted = wanted[goes_on]
        return found

    def _add_table(self, places: Ints) -> Ints:
        """Enter the hashes at these places, and return the places of those that found no slot."""
        table = np.full(max(int(SLOTS_PER_HASH * len(places)), FEWEST_SLOTS), -1, np.int32)
        batches = np.array_split(places, len(places) // ROWS_AT_A_TIME + 1)
        slots = [_slots(self._hashes.take(batch), len(self._tables), len(table)) for batch in batches]
        for batch, its_slots in zip(batches, slots, strict=True):
            table[its_slots] = batch
        self._tables.append(table)
        return np.concatenate([batch[table.take(it) != batch] for batch, it in zip(batches, slots, strict=True)])


def _slots(hashes: Ints, level: int, count: int) -> Ints:
    """Each table mixes the bits in its own way, so that two hashes do not meet in all of them."""
    mixed = hashes * np.uint64(pow(_MULTIPLIER, level, 2**64))
    mixed >>= np.uint64(32)
    mixed *= np.uint64(count)
    mixed >>= np.uint64(32)
    return mixed.astype(np.int32)
