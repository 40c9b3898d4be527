"""What `status`, `rejects` and the board read from the ledger."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from psycopg.rows import args_row, class_row

from airflow_csv_ingest.ledger.ledger import Ledger
from airflow_csv_ingest.ledger.records import Counts, Status
from airflow_csv_ingest.postgres import has_rows
from airflow_csv_ingest.postgres.encoding import holds_unicode


class PastAttempt(NamedTuple):
    """An attempt to load a file, as far as it bears on the state of its day."""

    id: int
    day: date
    file: str
    first_part: str
    """The file itself, unless that is a set."""
    rank: str
    by_arrival: bool
    status: Status
    error: str | None
    rows: int
    rejected: int
    is_correction: bool
    is_reload: bool
    alarms: list[str] | None
    """None too if a correction has replaced it."""
    is_accepted: bool
    is_current: bool
    """It has loaded, and no correction has replaced it."""
    table_emptied_since: bool
    original_is_back: bool
    """It did not load, and the loaded version of its name has been put in its place since."""
    ended_at: datetime
    """When it finished, or was undone."""

    @property
    def why_skipped(self) -> str | None:
        """Why it counted as already loaded, if that raised an alarm."""
        return self.alarms[0] if self.alarms and self.status == "already_loaded" else None


def attempts_on(
    ledger: Ledger, days: Collection[date], with_troubled_days: bool = False, with_days_of_bad_rows: bool = False
) -> list[PastAttempt]:
    """Read each file's latest attempt and its current load. A failure to read bytes that are loaded is left out.

    Troubled days are those of any age that have had an error or an undo, or have an alarm.
    """
    return ledger.fetch(
        "attempts",
        args_row(PastAttempt),
        days=list(days),
        with_troubled_days=with_troubled_days,
        with_days_of_bad_rows=with_days_of_bad_rows,
        emptied_before=ledger.state.emptied_at_load_id,
    )


def names_that_came(ledger: Ledger, days: Sequence[date]) -> list[tuple[date, str]]:
    """List the day and name of each file that has loaded, or did not need to. A set goes by its first part."""
    rows = ledger.run("names_that_came", days=days).fetchall()
    return rows if holds_unicode(ledger.conn) else [(day, ledger.path(name)) for day, name in rows]


def days_with_every_hour(ledger: Ledger, days: Sequence[date]) -> set[date]:
    """Return those of the days on which a file has loaded for each of 24 hours."""
    [(found,)] = ledger.run("days_with_every_hour", days=days)
    return set(found)


@dataclass(frozen=True)
class FeedHistory:
    first_day: date | None = None
    """The earliest day of any load, even one that was undone."""
    loaded_days: Sequence[date] = ()
    """In order."""
    adopted_through: date | None = None


def feed_history(ledger: Ledger) -> FeedHistory:
    """Read when the feed began, and on which days a file has loaded."""
    [(first_day, loaded_days)] = ledger.run("loaded_days")
    return FeedHistory(first_day, loaded_days or (), ledger.state.adopted_through)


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
    replaced_by: int | None
    is_accepted: bool
    rejects_kept: int
    """How many of its bad rows the ledger has."""


def list_loads(
    ledger: Ledger,
    count: int,
    *,
    day: date | None = None,
    status: str | None = None,
    ids: Sequence[int] | None = None,
    before: int | None = None,
) -> list[LoadSummary]:
    """Read the latest attempts that meet all of the given conditions, newest first. `before` is a load's id."""
    conditions = {"day": day, "status": status, "ids": ids, "before": before}
    return ledger.fetch("list_loads", class_row(LoadSummary), count=count, **conditions)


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
