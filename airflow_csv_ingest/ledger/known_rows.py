"""The rows of a feed's last large load, by their hashes, so that the next load can skip them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from psycopg.rows import class_row

from airflow_csv_ingest.ledger.ledger import Ledger


@dataclass(frozen=True)
class Summary:
    """A row of the table `known_rows`, with its load's window and the size of its parts' hashes."""

    load_id: int
    window_from: date | None
    window_to: date | None
    signature: str
    traits: dict[str, Any]
    row_count: int
    checksum: Decimal
    hash_bytes: int


@dataclass(frozen=True)
class KnownPart:
    """A row of the table `known_row_parts`."""

    id: int
    hashes: bytes
    keys: bytes
    is_current: bytes


@dataclass(frozen=True)
class KnownRowStore:
    """What the ledger has for one feed within one set of bounds."""

    ledger: Ledger
    bounds: Mapping[str, str]

    def summary(self) -> Summary | None:
        return next(iter(self.ledger.fetch("known_rows", class_row(Summary), bounds=self.bounds)), None)

    def parts(self) -> Iterator[KnownPart]:
        return self.ledger.stream("known_row_parts", class_row(KnownPart), bounds=self.bounds)

    def save(
        self,
        load_id: int,
        signature: str,
        traits: Mapping[str, Any],
        row_count: int,
        checksum: int,
        kept: Mapping[int, bytes],
    ) -> None:
        """Record the table's checksum. Only the `kept` parts stay, each with its new flags."""
        values = {"signature": signature, "traits": traits, "row_count": row_count, "checksum": Decimal(checksum)}
        self.ledger.run(
            "save_known_rows", load_id=load_id, bounds=self.bounds, kept=list(kept), flags=list(kept.values()), **values
        )

    def add(self, hashes: bytes, keys: bytes, is_current: bytes) -> None:
        self.ledger.run("add_known_rows", bounds=self.bounds, hashes=hashes, keys=keys, is_current=is_current)

    def forget(self) -> None:
        self.ledger.run("forget_known_rows", bounds=self.bounds)
