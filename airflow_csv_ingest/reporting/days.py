"""The state of a feed's day, and the reason for it. Nothing else works this out."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Literal

from airflow_csv_ingest.due.calendar import due_times, hour_due_times
from airflow_csv_ingest.due.slots import Slot, describe
from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.period import Period
from airflow_csv_ingest.ledger.reports import FeedHistory, PastAttempt

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival import SourceFile
    from airflow_csv_ingest.arrival.explanation import SourceView

DayState = Literal["loaded", "corrected", "late", "missing", "refused", "failed", "alarm", "none"]
NEEDS_A_PERSON = ("missing", "refused", "failed", "alarm")
SYMBOLS = {"loaded": "✓", "corrected": "↻", "late": "…", "missing": "∅", "refused": "✗", "failed": "?", "alarm": "!"}
MOST_REASONS = 5


@dataclass(frozen=True)
class Day:
    day: date
    state: DayState = "none"
    why: str = ""
    rows: int = 0
    rejected: int = 0


def days_by_ledger(
    feed: Feed,
    days: list[date],
    attempts: list[PastAttempt],
    history: FeedHistory,
    absent: dict[date, list[Slot]],
    now: datetime,
) -> list[Day]:
    """Work out each day's state from the ledger and the calendar."""
    adopted_through = history.adopted_through or date.min
    attempts_by_day = defaultdict(list)
    for attempt in attempts:
        if _is_worth_reporting(attempt, adopted_through):
            attempts_by_day[attempt.day].append(attempt)
    due_at = due_times(feed, days, history.latest_loaded_days)
    due = {day: when for day, when in due_at.items() if when <= now}
    first_day = feed.start_date or history.first_day or max(due, default=date.max)

    def state_of(day: date) -> Day:
        if day in attempts_by_day:
            state_so_far = _day_with_attempts(day, attempts_by_day[day])
            if day in absent and day in due_at and day >= first_day and state_so_far.state in ("loaded", "corrected"):
                return _incomplete(feed, state_so_far, absent[day], due_at[day], now)
            return state_so_far
        if day not in due or day < first_day or day <= adopted_through or feed.source.optional:
            return Day(day)
        state: DayState = "missing" if now > due[day] + feed.source.wait else "late"
        return Day(day, state, f"nothing has loaded; it was due at {due[day]:%Y-%m-%d %H:%M %Z}")

    return [state_of(day) for day in days]


def days_with_source(feed: Feed, days: list[Day], source: "SourceView | IngestError", now: datetime) -> list[Day]:
    """Add what the feed's store shows: why a day has not loaded, and files that were left behind.

    `source` is an error where the store could not be read.
    """
    if isinstance(source, IngestError):
        return [_with_remark(day, f"The files cannot be seen from here: {source}") for day in days]
    overdue_from = (now - feed.source.wait).timestamp()
    overdue = {file.match.day: file for file in source.unloaded if file.info.changed < overdue_from}
    passed_over = {file.match.day: file for file in source.passed_over}

    def state_of(day: Day) -> Day:
        if day.state in ("late", "missing"):
            return _with_remark(day, source.explain(day.day))
        if feed.start_date and day.day < feed.start_date:
            return day
        file = overdue.get(day.day)
        if file and _is_left_behind(feed, file, day):
            reason = file.waiting.reason if file.waiting else "is there, but has not been loaded"
            return replace(day, state="missing", why=f"{file.path} {reason}")
        file = passed_over.get(day.day)
        if file and day.state == "none" and day.day <= feed.today():
            advice = "If it is not, use adopt with an earlier day"
            return replace(day, why=f"{file.path} is taken to be in the table already. {advice}")
        return day

    try:
        return [state_of(day) for day in days]
    except IngestError as error:
        return days_with_source(feed, days, error, now)


def _incomplete(feed: Feed, day: Day, absent: list[Slot], due: datetime, now: datetime) -> Day:
    """Return the state of a day that has some of its files."""
    by_hour = hour_due_times(feed, day.day, due)
    overdue = [slot for slot in absent if now > (due if slot.hour is None else by_hour[slot.hour]) + feed.source.wait]
    if overdue:
        return replace(day, state="missing", why=f"nothing has loaded for {describe(feed, overdue)}")
    return replace(day, state="late", why=f"still to come: {describe(feed, absent)}")


def _is_worth_reporting(attempt: PastAttempt, adopted_through: date) -> bool:
    """Leave out a plain repeat of a loaded file, and an error that adopting its day has settled."""
    if attempt.error:
        return attempt.day > adopted_through or attempt.by_arrival
    return attempt.status != "already_loaded" or bool(attempt.why_skipped)


def _day_with_attempts(day: date, attempts: list[PastAttempt]) -> Day:
    state, why = _state_of_attempts(attempts)
    current = [attempt for attempt in attempts if attempt.is_current]
    return Day(day, state, why, sum(load.rows for load in current), sum(load.rejected for load in current))


def _state_of_attempts(attempts: list[PastAttempt]) -> tuple[DayState, str]:
    """Return the gravest state among one day's attempts, and the reason for it."""
    errors = [attempt for attempt in attempts if attempt.is_latest and attempt.error]
    if errors:
        state: DayState = "refused" if errors[-1].status == "refused" else "failed"
        return state, "\n".join(str(attempt.error) for attempt in errors[-MOST_REASONS:])
    alarms = [f"{attempt.file}: {alarm}" for attempt in attempts for alarm in attempt.open_alarms]
    if alarms:
        return "alarm", "\n".join(alarms[-MOST_REASONS:])
    if all(attempt.why_skipped for attempt in attempts):
        return "missing", f"{attempts[-1].file}: {attempts[-1].why_skipped}"
    current = [attempt for attempt in attempts if attempt.is_current]
    if any(load.rows and load.table_emptied_since for load in current):
        return "none", "it loaded, but the table has since been emptied. To get its rows back, use reload"
    if any(load.is_correction for load in current):
        return "corrected", ""
    return "loaded", ""


def _with_remark(day: Day, remark: str) -> Day:
    """Add a sentence to the reason of a day that is waiting for its file."""
    if day.state not in ("late", "missing"):
        return day
    return replace(day, why=f"{day.why}. {remark}")


def _is_left_behind(feed: Feed, file: "SourceFile", day: Day) -> bool:
    """Tell whether no run is going to load an overdue file.

    A further file of a loaded day still has a chance if only time must pass, or if a look-back reaches it.
    """
    if day.state == "none":
        return True
    if day.state not in ("loaded", "corrected"):
        return False
    if file.waiting:
        return not file.waiting.seconds
    return day.day < Period(feed.today()).looking_back(feed.source.lookback)[0].start
