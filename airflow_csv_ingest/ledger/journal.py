"""What the ledger keeps of each load's changes, for `undo` and `why`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from psycopg.rows import class_row, dict_row

from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger.ledger import Ledger
from airflow_csv_ingest.ledger.records import Status


@dataclass(frozen=True)
class JournalHeader:
    """What it takes to read a load's changes, whatever its feed and its table look like by then."""

    key: Sequence[str]
    loaded_columns: Sequence[str]
    """Those of the old and the new row of an update. An old row also has its `xmin`, as a last field."""
    all_columns: Sequence[str]
    """Those of a deleted row."""
    timezone: str
    roles: Mapping[str, str] = field(default_factory=dict)
    """The columns for `load_id`, `deleted`, `version`, `window`, `valid_from` and `valid_to`, where there are any."""
    filled_bounds: bool = False
    """It had no key and found no row within its bounds. So all rows there are its own, and none is listed."""
    days: Sequence[Sequence[str]] | None = None
    """For a window, the first and last day of each stretch that it has written, and no undo has taken back."""
    lines_before: Mapping[str, int] = field(default_factory=dict)
    """For a set, as `DeliveryReader` has them."""
    is_reverted: bool = False
    """The load is undone, and none of its changes is left under those of a later load."""
    leaves_values_in_marked_rows: bool = False
    """It was undone by force, although rows that are marked as deleted keep its values."""
    is_undo_ended_by_purge: bool = False
    """A purge has erased the changes of an undone load that may lie under its own."""

    @property
    def stretches(self) -> list[Days] | None:
        return None if self.days is None else [Days(*map(date.fromisoformat, ends)) for ends in self.days]


def as_texts(stretches: Sequence[Days]) -> list[list[str]]:
    return [[str(days.first), str(days.last)] for days in stretches]


@dataclass(frozen=True)
class JournaledLoad:
    """A row of `loads`, with what `undo` and `why` need of it."""

    id: int
    feed_id: int
    feed: str
    file: str
    path: str
    day: date
    hour: int | None
    rank: str
    arrival: int
    by_arrival: bool
    status: Status
    mode: str
    sha256: str | None
    columns: list[str]
    fixed_values: dict[str, str]
    scope: dict[str, str]
    reach: dict[str, str] | None
    window_from: date | None
    window_to: date | None
    superseded: int
    rejected: int
    replaced_by: int | None
    forced: bool
    accepted: bool
    is_purged: bool
    is_of_format_1: bool
    is_the_latest_of_its_name: bool
    header: JournalHeader | None
    """None if its changes are not kept, or it has written nothing."""

    def __str__(self) -> str:
        return f"{self.file} ({self.day}, load {self.id})"

    @property
    def window(self) -> Days | None:
        return Days(self.window_from, self.window_to) if self.window_from and self.window_to else None


@dataclass(frozen=True)
class InsertedKeys:
    """A row of the table `inserted_keys`. The last two are Parquet."""

    fingerprints: bytes
    keys: bytes
    lines: bytes


def read_loads(ledger: Ledger, which: str, **values: Any) -> list[JournaledLoad]:
    """Read the loads whose ids the query `which` gives, oldest first."""
    ids = [load_id for (load_id,) in ledger.run(which, **values)]
    loads = []
    for row in ledger.fetch("journaled_loads", dict_row, ids=ids, undo_for=ledger.feed.target.undo_for):
        header = row.pop("journal")
        loads.append(JournaledLoad(**row, header=JournalHeader(**header) if header else None))
    return loads


def save_header(ledger: Ledger, load_id: int, header: JournalHeader) -> None:
    ledger.run("save_journal_header", load_id=load_id, header=vars(header))


def note_own_writes(ledger: Ledger, load_id: int) -> None:
    """Record that the rows written under the current savepoint are ours, by adding a row that gets the same `xmin`."""
    ledger.run("note_own_writes", load_id=load_id, own_writes=ledger.sql_name("own_writes"))


@contextmanager
def reading_values_of(ledger: Ledger, load_id: int) -> Iterator[None]:
    """Have the server read dates and intervals in the block as it wrote them for a load. It needs a transaction."""
    own_styles = ledger.run("own_text_styles").fetchall()
    for datestyle, intervalstyle in ledger.run("text_styles", load_id=load_id).fetchall():
        ledger.run("set_text_styles", datestyle=datestyle, intervalstyle=intervalstyle)
    yield
    for datestyle, intervalstyle in own_styles:
        ledger.run("set_text_styles", datestyle=datestyle, intervalstyle=intervalstyle)


def add_inserted_keys(ledger: Ledger, load_id: int, part: InsertedKeys) -> None:
    ledger.run("add_inserted_keys", load_id=load_id, **vars(part))


def inserted_keys(ledger: Ledger, load_id: int, with_hash: bytes = b"") -> Iterator[InsertedKeys]:
    """Fetch a load's parts one by one. With a hash, only those that may have its key."""
    for (part_id,) in ledger.run("inserted_key_parts", load_id=load_id, hash=with_hash).fetchall():
        yield from ledger.fetch("inserted_keys", class_row(InsertedKeys), id=part_id)


def drop_expired(ledger: Ledger) -> None:
    """Drop what is older than `target.undo_for`."""
    ledger.run("drop_expired_changes", undo_for=ledger.feed.target.undo_for)
