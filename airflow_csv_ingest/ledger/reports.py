"""What `status`, `rejects` and the board read from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from psycopg.rows import class_row

from airflow_csv_ingest.ledger.ledger import Ledger
from airflow_csv_ingest.ledger.records import Counts, Status
from airflow_csv_ingest.postgres import has_rows


@dataclass(frozen=True)
class PastAttempt:
    """An attempt to load a file, as far as it bears on the state of its day."""

    day: date
    file: str
    by_arrival: bool
    status: Status
    error: str | None
    rows: int
    rejected: int
    is_correction: bool
    open_alarms: list[str]
    why_skipped: str | None
    """Why it counted as already loaded, if that raised an alarm."""
    is_current: bool
    """It has loaded, and no correction has replaced it."""
    is_latest: bool
    """It is the last attempt at this file."""
    table_emptied_since: bool


def attempts_between(ledger: Ledger, first_day: date, last_day: date) -> list[PastAttempt]:
    """Read each file's latest attempt and its current load. A failure to read bytes that are loaded is left out."""
    values = {"first_day": first_day, "last_day": last_day, "emptied_before": ledger.state.emptied_at_load_id}
    return ledger.fetch("attempts_between", class_row(PastAttempt), **values)


def names_that_came(ledger: Ledger, days: Sequence[date]) -> list[tuple[date, str]]:
    """List the day and name of each file that has loaded, or did not need to. A set goes by its first part."""
    return [(day, ledger.path(name)) for day, name in ledger.run("names_that_came", days=days)]


@dataclass(frozen=True)
class FeedHistory:
    first_day: date | None = None
    """The earliest day of any attempt."""
    latest_loaded_days: tuple[date, ...] = ()
    adopted_through: date | None = None


def feed_history(ledger: Ledger, day_count: int) -> FeedHistory:
    """Read when the feed began, and the latest `day_count` days on which a file has loaded."""
    [(first_day, latest_loaded_days)] = ledger.run("first_and_latest_days", count=day_count)
    return FeedHistory(first_day, tuple(latest_loaded_days), ledger.state.adopted_through)


@dataclass(frozen=True)
class TableState:
    name: str
    dropped: bool
    emptied: bool
    """The last load left rows in it, and now it has none."""


def table_state(ledger: Ledger) -> TableState:
    """Check on the feed's table. One whose rows this role cannot all see is not taken for emptied."""
    [(dropped, visible)] = ledger.run("table_state", table=ledger.table.sql)
    emptied = False
    if ledger.state.expects_rows and visible:
        emptied = not has_rows(ledger.conn, ledger.table.sql)
    return TableState(str(ledger.table), dropped, emptied)


@dataclass(frozen=True, kw_only=True)
class LoadSummary(Counts):
    id: int
    day: date
    file: str
    status: Status
    finished_at: datetime
    error: str | None
    alarms: list[str]
    notes: list[str]


def recent_loads(ledger: Ledger, count: int) -> list[LoadSummary]:
    """Read the latest attempts, newest first."""
    return ledger.fetch("recent_loads", class_row(LoadSummary), count=count)


def loads_with_rejects(ledger: Ledger, day: date | None) -> list[int]:
    """Read the ids of the current loads that have rejected rows, of one day or of all, newest day first."""
    return [load_id for (load_id,) in ledger.run("loads_with_rejects", day=day)]


@dataclass(frozen=True)
class RejectedRow:
    day: date
    file: str
    load_id: int
    line: int
    column_name: str | None
    value: str | None
    reason: str
    raw: str
    position: int
    """Its line in the whole delivery. That is not `line` in a set of parts."""


def rejected_rows(ledger: Ledger, load_id: int, after_line: int, count: int) -> list[RejectedRow]:
    """Read one page of a load's rejected rows, by line."""
    return ledger.fetch("rejected_rows", class_row(RejectedRow), load_id=load_id, after_line=after_line, count=count)
