"""The rows of a feed's last large load, by their hashes, so that the next load can skip them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from psycopg.rows import class_row

from airflow_csv_ingest.ledger.ledger import Ledger


@dataclass(frozen=True)
class KnownState:
    """A row of the table `known_rows`."""

    load_id: int
    signature: str
    traits: dict[str, Any]
    xmin_counts: dict[str, int]
    xor_of_second_halves: int


@dataclass(frozen=True)
class KnownRowsSummary(KnownState):
    """It also has its load's window, and the number of hashes in its parts."""

    window_from: date | None
    window_to: date | None
    hash_count: int


@dataclass(frozen=True)
class KnownPart:
    """A row of the table `known_row_parts`, without the second halves of its hashes."""

    id: int
    first_halves: bytes
    keys: bytes
    is_current: bytes


@dataclass(frozen=True)
class KnownRowStore:
    """What the ledger has for one feed within one set of bounds."""

    ledger: Ledger
    bounds: Mapping[str, str]

    def summary(self) -> KnownRowsSummary | None:
        return next(iter(self.ledger.fetch("known_rows", class_row(KnownRowsSummary), bounds=self.bounds)), None)

    def parts(self) -> Iterator[KnownPart]:
        return self.ledger.stream("known_row_parts", class_row(KnownPart), bounds=self.bounds)

    def second_halves(self, places_by_part: Iterable[tuple[int, Sequence[int]]]) -> bytes:
        """Fetch those at some places of each part, end to end."""
        with self.ledger.conn.pipeline():
            cursors = [
                self.ledger.run("second_halves", id=part_id, places=",".join(map(str, places)))  # quicker than an array
                for part_id, places in places_by_part
                if places
            ]
        return b"".join(halves for cursor in cursors for (halves,) in cursor)

    def save(self, state: KnownState, kept: Mapping[int, bytes], has_skipped: bool) -> None:
        """Only the `kept` parts stay, each with its new flags."""
        parts = {"kept": list(kept), "flags": list(kept.values())}
        self.ledger.run("save_known_rows", bounds=self.bounds, has_skipped=has_skipped, **parts, **vars(state))

    def count_a_miss(self) -> int:
        """Note a load that skips no rows. Returns how many in a row have not."""
        [(misses,)] = self.ledger.run("count_a_miss", bounds=self.bounds)
        return int(misses)

    def add(self, first_halves: bytes, second_halves: bytes, keys: bytes, is_current: bytes) -> None:
        hashes = {"first_halves": first_halves, "second_halves": second_halves}
        self.ledger.run("add_known_rows", bounds=self.bounds, keys=keys, is_current=is_current, **hashes)

    def forget(self) -> None:
        self.ledger.run("forget_known_rows", bounds=self.bounds)
