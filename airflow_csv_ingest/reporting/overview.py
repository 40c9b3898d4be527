"""A feed's days, each with its state and the reason for it."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, quoted, translated
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.entry import has_rows
from airflow_csv_ingest.reporting.calendar import due_times

State = Literal["loaded", "corrected", "late", "missing", "refused", "failed", "alarm", "none"]
NEEDS_A_PERSON = ("missing", "refused", "failed", "alarm")
SYMBOLS = {"loaded": "✓", "corrected": "↻", "late": "…", "missing": "∅", "refused": "✗", "failed": "?", "alarm": "!"}

# Of each file: its latest attempt, and its current load. A failure to read bytes that are loaded is no news.
_FILES = """
    with attempts as (
        select *, row_number() over (partition by day, file order by id desc) as age
        from {ledger}.loads l where feed_id = {feed_id} and day between $1 and $2
          and not (status = 'failed' and exists (
              select from {ledger}.loads p where p.feed_id = l.feed_id and p.file = l.file and p.day = l.day
                and p.sha256 = l.sha256 and p.status = 'loaded' and p.replaced_by is null)))
    select id, day, file, by_arrival, mode, status, error, rows, rejected,
           corrects is not null and not reload as corrected,
           case when accepted_at is null and replaced_by is null then alarms else array[]::text[] end as alarms,
           case when status = 'already_loaded' then alarms[1] end as passed_over,
           status = 'loaded' and replaced_by is null as current, age = 1 as latest
    from attempts where age = 1 or status = 'loaded' and replaced_by is null order by id"""


@dataclass
class Day:
    day: date
    state: State = "none"
    why: str = ""
    rows: int = 0
    rejected: int = 0


@dataclass
class Overview:
    feed: Feed
    days: list[Day] = field(default_factory=list)
    problem: str | None = None
    """What is wrong with the feed as a whole, such as a database that does not answer."""

    @property
    def needs_a_person(self) -> bool:
        return bool(self.problem) or any(day.state in NEEDS_A_PERSON for day in self.days)

    def as_json(self) -> dict[str, Any]:
        days = [asdict(day) | {"day": day.day.isoformat()} for day in self.days]
        return {"feed": self.feed.name, "needs_a_person": self.needs_a_person, "problem": self.problem, "days": days}


def last_days(count: int, until: date) -> list[date]:
    return [until - timedelta(back) for back in reversed(range(count))]


def overview(conn: Connection, feed: Feed, days: list[date], now: datetime | None = None) -> Overview:
    now, files = now or datetime.now(UTC), defaultdict(list)
    delivered: list[date] = []
    with translated():
        ledger = Ledger.find(conn, feed)
        if ledger:
            for row in ledger.query(_FILES, days[0], days[-1]):
                files[row.day].append(row)
            [(first, delivered)] = ledger.query(
                """select (select min(day) from {ledger}.loads where feed_id = {feed_id}) as first, array (
                       select distinct day from {ledger}.loads where feed_id = {feed_id} and status = 'loaded'
                       order by day desc limit 28) as latest"""
            )
        problem = _lost_table(ledger) if ledger and delivered else None
    due = {day: when for day, when in due_times(feed, days, delivered).items() if when <= now}
    start = feed.start_date or (first if ledger and first else max(due, default=date.max))
    adopted_through = ledger.adopted_through if ledger and ledger.adopted_through else date.min
    report = Overview(feed, problem=problem)
    for day in days:
        attempts = [file for file in files[day] if _tells_of_the_day(file, adopted_through)]
        if attempts and ledger:
            report.days.append(_of_files(day, attempts, ledger.emptied_before))
        elif day <= adopted_through:
            report.days.append(Day(day))
        elif day in due and day >= start and not feed.source.optional:
            state: State = "missing" if now > due[day] + feed.source.wait else "late"
            report.days.append(Day(day, state, f"nothing has loaded; it was due at {due[day]:%Y-%m-%d %H:%M %Z}"))
        else:
            report.days.append(Day(day))
    return report


def _tells_of_the_day(file: Any, adopted_through: date) -> bool:
    """That a file was adopted says nothing, and adopting its day has settled any earlier refusal of it."""
    if file.error:
        return bool(file.day > adopted_through or file.by_arrival)
    return bool(file.status != "already_loaded" or file.passed_over)


def _of_files(day: date, files: list[Any], emptied_before: int) -> Day:
    current = [file for file in files if file.current]
    result = Day(day, rows=sum(file.rows for file in current), rejected=sum(file.rejected for file in current))
    errors = [file for file in files if file.latest and file.error]
    alarms = [f"{file.file}: {alarm}" for file in files for alarm in file.alarms]
    if errors:
        result.state, result.why = errors[-1].status, "\n".join(file.error for file in errors[-5:])
    elif alarms:
        result.state, result.why = "alarm", "\n".join(alarms[-5:])
    elif not current and all(file.passed_over for file in files):
        result.state, result.why = "missing", f"{files[-1].file}: {files[-1].passed_over}"
    elif any(file.id < emptied_before and file.rows and file.mode != "snapshot" for file in current):
        result.why = "it loaded, but the table has since been emptied. To get its rows back, use reload"
    else:
        result.state = "corrected" if any(file.corrected for file in current) else "loaded"
    return result


def _lost_table(ledger: Ledger) -> str | None:
    table = quoted(ledger.table_schema, ledger.table_name)
    [found] = ledger.query(
        """select to_regclass($1) is null as dropped,
                  has_table_privilege(to_regclass($1), 'select') and not row_security_active(to_regclass($1))
                  as all_visible""",
        table,
    )
    should_have_rows = ledger.expects_rows and found.all_visible
    if found.dropped or (should_have_rows and not has_rows(ledger.conn, ledger.table_schema, ledger.table_name)):
        what = "does not exist" if found.dropped else "is empty"
        return f"the ledger has loads, but the table {ledger.table} {what}"
    return None


def recent_loads(ledger: Ledger, count: int) -> list[Any]:
    return ledger.query(
        "select * from {ledger}.loads where feed_id = {feed_id} order by id desc limit $1", count
    ).fetchall()
