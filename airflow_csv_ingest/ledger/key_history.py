"""The keys that each load holds, so that a late file can leave its rows alone. They are stored as parts of Parquet."""

from collections.abc import Sequence
from dataclasses import dataclass

from psycopg.rows import class_row

from airflow_csv_ingest.ledger.ledger import Ledger


@dataclass(frozen=True)
class StoredPart:
    """A row of the table `keys`."""

    id: int
    load_id: int
    count: int
    low: bytes
    high: bytes
    parquet: bytes | None
    """None where it is yet to be fetched, so that only a few large parts are in memory at a time."""
    can_shrink: bool
    """Its load has no column that the new load lacks, so the new load can take over its keys."""


@dataclass(frozen=True)
class NewPart:
    load_id: int
    count: int
    low: bytes
    high: bytes
    parquet: bytes


@dataclass(frozen=True)
class EarlierLoadHints:
    """Says which earlier loads are likely to have the keys of a new one."""

    corrects: int | None
    previous: int | None
    names_on_earlier_days: Sequence[str]
    """What the file was called on the days before."""
    columns: Sequence[str]
    by_arrival: bool


def parts_of(ledger: Ledger, load_ids: Sequence[int]) -> list[StoredPart]:
    """List the parts of these loads, without their content."""
    return ledger.fetch("key_parts", class_row(StoredPart), load_ids=load_ids)


def earlier_parts(
    ledger: Ledger, signature: str, hints: EarlierLoadHints, low: bytes, high: bytes, most_keys: int
) -> list[StoredPart]:
    """List the neighbours' parts that overlap a range of keys, and all parts of a load that is corrected."""
    limits = {"low": low, "high": high, "most_keys": most_keys}
    return ledger.fetch("earlier_key_parts", class_row(StoredPart), signature=signature, **vars(hints), **limits)


def shrinkable_parts_of(ledger: Ledger, signature: str, hints: EarlierLoadHints) -> list[StoredPart]:
    """List those parts of the previous load that the new one can take over, without their content."""
    return ledger.fetch("shrinkable_key_parts", class_row(StoredPart), signature=signature, **vars(hints))


def contents(ledger: Ledger, part_ids: Sequence[int]) -> dict[int, bytes]:
    """Fetch the Parquet of each of these parts."""
    return dict(ledger.run("key_part_contents", ids=part_ids).fetchall())


def store(
    ledger: Ledger,
    signature: str,
    load_id: int,
    new: Sequence[NewPart],
    delete: Sequence[int] = (),
    take_over: Sequence[int] = (),
) -> None:
    """Insert the new parts, delete others by id, and give yet others to the load `load_id`."""
    ledger.run(
        "store_key_parts",
        signature=signature,
        load_id=load_id,
        delete=delete,
        take_over=take_over,
        load_ids=[part.load_id for part in new],
        counts=[part.count for part in new],
        lows=[part.low for part in new],
        highs=[part.high for part in new],
        parquets=[part.parquet for part in new],
    )
