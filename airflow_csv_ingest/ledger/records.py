"""What goes into the ledger's table `loads`, and what comes back from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Literal

from airflow_csv_ingest.feed.period import Days

Status = Literal["loaded", "already_loaded", "superseded", "refused", "failed", "undone"]


@dataclass(frozen=True)
class Counts:
    """`rows` is the sum of the seven counts after it, and of the rows that have deleted their key."""

    rows: int = 0
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    superseded: int = 0
    duplicates: int = 0
    rejected: int = 0
    filtered: int = 0
    deleted: int = 0

    @property
    def in_table(self) -> int:
        """How many rows of the file the table has after the load."""
        return self.inserted + self.updated + self.unchanged


COUNTS = tuple(count.name for count in fields(Counts))


@dataclass(frozen=True)
class SortKey:
    """A delivery's place in the order in which the table should have met its files."""

    day: date
    name_order: str | None
    """Orders the names of one day. None where arrival does: the name has no date, or does not fit the pattern."""
    arrival: int = 0
    """The id of the first attempt at this version of the file. 0 until the ledger has been asked."""

    @property
    def by_arrival(self) -> bool:
        return self.name_order is None

    @property
    def rank(self) -> str:
        """Its place within the day, as the ledger's column `rank` holds it."""
        return self.name_order or f"~{self.arrival:020}"


@dataclass(frozen=True)
class Footprint:
    """Which rows of the table a file has to do with, told by the columns that have one value in all its rows."""

    fixed_values: Mapping[str, str] = field(default_factory=dict)
    """All such columns: those with a `value`, and the day column."""
    day_independent: Mapping[str, str] = field(default_factory=dict)
    """Those that do not come from the date, such as a shop's id. The same bytes with another one are other rows."""
    scope: Mapping[str, str] = field(default_factory=dict)
    """Those that `target.scope` lists."""
    reach: Mapping[str, str] = field(default_factory=dict)
    """Those that limit which rows the file can update or delete."""
    ignores_case: bool = False
    """One of the columns ignores the case of letters, as `citext` does."""


@dataclass(frozen=True)
class ModeTraits:
    """What the ledger must know of the write modes to tell which loads bear on each other. All are names of modes."""

    in_order: Sequence[str]
    """In the order in which the files of different feeds load on one day."""
    insert_only: Sequence[str]
    """Those that neither update nor delete the rows of other loads."""
    with_key_history: Sequence[str]


@dataclass(frozen=True)
class FileVersion:
    """Which file an attempt is about."""

    name: str
    sort_key: SortKey
    dated: bool
    path: str
    size: int
    version: str
    sha256: str | None
    ends_with_line_end: bool
    parts: Sequence[str] | None = None
    hour: int | None = None


@dataclass(frozen=True)
class NewLoad:
    """A row for the table `loads`."""

    id: int
    file: FileVersion
    footprint: Footprint
    status: Status
    counts: Counts
    seconds: float
    columns: Sequence[str] = ()
    ignored_columns: Sequence[str] = ()
    window_from: date | None = None
    window_to: date | None = None
    corrects: int | None = None
    alarms: Sequence[str] = ()
    notes: Sequence[str] = ()
    error: str | None = None
    error_for_sender: str | None = None
    reload: bool = False
    forced: bool = False
    adopted: bool = False
    accepted: bool = False


@dataclass(frozen=True)
class LoadRecord:
    """A row of the table `loads`."""

    id: int
    feed_id: int
    file: str
    day: date
    rank: str
    arrival: int
    by_arrival: bool
    status: Status
    mode: str
    size: int
    sha256: str
    columns: list[str]
    ignored_columns: list[str]
    parts: list[str] | None
    fixed_values: dict[str, str]
    scope: dict[str, str]
    reach: dict[str, str] | None
    """None for a `replace_day` of ledger format 1, which did not keep the day column."""
    rows: int
    rows_in_table: int
    inserted: int
    superseded: int
    rejected: int
    window_from: date | None
    window_to: date | None
    ends_with_line_end: bool
    alarms: list[str]
    accepted: bool
    is_current: bool
    """It loaded, and no correction has replaced it."""
    is_purged: bool
    in_the_last_hour: bool
    key_signature: str | None
    """For a later load with a key history, the columns and types of its key."""

    def __str__(self) -> str:
        return f"{self.file} ({self.day}, load {self.id})"

    @property
    def window(self) -> Days | None:
        """The days that it has replaced, if it had `target.window`."""
        return Days(self.window_from, self.window_to) if self.window_from and self.window_to else None

    def comes_after(self, other: SortKey) -> bool:
        """Tell whether this load is later than another file of its feed and day."""
        if self.by_arrival or other.by_arrival:
            return self.arrival > other.arrival
        return self.rank > other.rank


@dataclass(frozen=True)
class History:
    """The loads that bear on one file. "This name" means on this day, unless the name has no date."""

    last_of_name: LoadRecord | None = None
    """The latest load under this name that was written or superseded."""
    adopted: LoadRecord | None = None
    """The version of this name that `adopt` has marked as in the table."""
    first_attempt: LoadRecord | None = None
    """The first attempt at these bytes under this name, since other bytes loaded."""
    last_verdict: LoadRecord | None = None
    """The last time that these bytes under this name were loaded, skipped or refused."""
    last_skipped: LoadRecord | None = None
    """The last time that they were skipped as already loaded."""
    undone: LoadRecord | None = None
    """The last load of these bytes for this day, under any name, if that has been undone."""
    same_content: LoadRecord | None = None
    """A delivery, under any name, whose current bytes these are."""
    of_another_period: LoadRecord | None = None
    """A load of this name or period from when the feed had another `source.period`. It is this name's, if any is."""
    same_day: LoadRecord | None = None
    """The last delivery of this day and scope, and of this hour if the feed's period is one."""
    previous: LoadRecord | None = None
    """The delivery of this scope that comes just before."""
    recent: Sequence[LoadRecord] = ()
    """The last deliveries of this scope on earlier days, newest first."""
    later: Sequence[LoadRecord] = ()
    """The loads of any feed that come after this file and may share rows with it, newest first."""
