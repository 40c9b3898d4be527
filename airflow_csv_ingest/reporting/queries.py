"""All the SQL with which reports read the ledger."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from airflow_csv_ingest.orders_loader.database import quoted
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.entry import has_rows

Status = Literal["loaded", "already_loaded", "superseded", "refused", "failed"]


@dataclass(frozen=True)
class Attempt:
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


def attempts_between(ledger: Ledger, first_day: date, last_day: date) -> list[Attempt]:
    """Read each file's latest attempt and its current load. A failure to read bytes that are loaded is left out."""
    query = """
        with attempts as (
            select *,
                status = 'loaded' and replaced_by is null as is_current,
                row_number() over (partition by day, file order by id desc) = 1 as is_latest
            from {ledger}.loads attempt
            where feed_id = {feed_id} and day between $1 and $2
              and not (status = 'failed' and exists (
                  select from {ledger}.loads loaded
                  where loaded.feed_id = attempt.feed_id and loaded.file = attempt.file and loaded.day = attempt.day
                    and loaded.sha256 = attempt.sha256 and loaded.status = 'loaded' and loaded.replaced_by is null)))
        select day, file, by_arrival, status, error, rows, rejected,
            corrects is not null and not reload as is_correction,
            case when accepted_at is null and replaced_by is null then alarms else array[]::text[] end as open_alarms,
            case when status = 'already_loaded' then alarms[1] end as why_skipped,
            is_current, is_latest, id < $3 as table_emptied_since
        from attempts
        where is_latest or is_current
        order by id"""
    return [Attempt(*row) for row in ledger.query(query, first_day, last_day, ledger.emptied_before)]


@dataclass(frozen=True)
class FeedHistory:
    first_day: date | None = None
    """The earliest day of any attempt."""
    latest_loaded_days: tuple[date, ...] = ()
    adopted_through: date | None = None


def feed_history(ledger: Ledger, day_count: int) -> FeedHistory:
    """Read when the feed began, and the latest `day_count` days on which a file has loaded."""
    query = """
        select (select min(day) from {ledger}.loads where feed_id = {feed_id}) as first_day,
            array (select distinct day from {ledger}.loads where feed_id = {feed_id} and status = 'loaded'
                   order by day desc limit $1) as latest_loaded_days"""
    [(first_day, latest_loaded_days)] = ledger.query(query, day_count)
    return FeedHistory(first_day, tuple(latest_loaded_days), ledger.adopted_through)


@dataclass(frozen=True)
class TableState:
    name: str
    dropped: bool
    emptied: bool
    """The last load left rows in it, and now it has none."""


def table_state(ledger: Ledger) -> TableState:
    """Check on the feed's table. One whose rows this role cannot all see is not taken for emptied."""
    query = """
        select to_regclass($1) is null as dropped,
            has_table_privilege(to_regclass($1), 'select') and not row_security_active(to_regclass($1)) as visible"""
    [(dropped, visible)] = ledger.query(query, quoted(ledger.table_schema, ledger.table_name))
    emptied = False
    if ledger.expects_rows and visible:
        emptied = not has_rows(ledger.conn, ledger.table_schema, ledger.table_name)
    return TableState(ledger.table, dropped, emptied)


@dataclass(frozen=True)
class LoadSummary:
    id: int
    day: date
    file: str
    status: Status
    rows: int
    inserted: int
    updated: int
    unchanged: int
    superseded: int
    deleted: int
    rejected: int
    finished_at: datetime
    error: str | None
    alarms: list[str]
    notes: list[str]


def recent_loads(ledger: Ledger, count: int) -> list[LoadSummary]:
    """Read the latest attempts, newest first."""
    query = """
        select id, day, file, status, rows, inserted, updated, unchanged, superseded, deleted, rejected,
            finished_at, error, alarms, notes
        from {ledger}.loads
        where feed_id = {feed_id}
        order by id desc limit $1"""
    return [LoadSummary(*row) for row in ledger.query(query, count)]


def loads_with_rejects(ledger: Ledger, day: date | None) -> list[int]:
    """Read the ids of the current loads that have rejected rows, of one day or of all, newest day first."""
    query = """
        select id from {ledger}.loads
        where feed_id = {feed_id} and status = 'loaded' and replaced_by is null and rejected > 0
          and day = coalesce($1, day)
        order by day desc, rank"""
    return [load_id for (load_id,) in ledger.query(query, day)]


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


def rejected_rows(ledger: Ledger, load_id: int, after_line: int, count: int) -> list[RejectedRow]:
    """Read one page of a load's rejected rows, by line."""
    query = """
        select day, file, load_id, line, column_name, value, reason, raw
        from {ledger}.rejects join {ledger}.loads on id = load_id
        where load_id = $1 and line > $2
        order by line limit $3"""
    return [RejectedRow(*row) for row in ledger.query(query, load_id, after_line, count)]
