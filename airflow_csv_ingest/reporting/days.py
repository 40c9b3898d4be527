"""The state of a feed's day, and the reason for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

from airflow_csv_ingest.due.calendar import has_cron_schedule, hour_due_times
from airflow_csv_ingest.due.slots import Slot, describe
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger.dismissals import Dismissal
from airflow_csv_ingest.ledger.looks import UnloadedFile
from airflow_csv_ingest.ledger.reports import PastAttempt
from airflow_csv_ingest.reporting.versions import open_errors

DayState = Literal["loaded", "corrected", "late", "missing", "refused", "failed", "alarm", "dismissed", "none"]
NEEDS_A_PERSON = ("missing", "refused", "failed", "alarm")
MOST_REASONS = 5


class Mark(NamedTuple):
    symbol: str
    label: str


MARKS = {
    "loaded": Mark("✓", "loaded"),
    "corrected": Mark("↻", "corrected"),
    "partial": Mark("◐", "rows set aside"),
    "accepted": Mark("✱", "alarm accepted"),
    "late": Mark("…", "late"),
    "missing": Mark("∅", "missing"),
    "refused": Mark("✗", "refused"),
    "failed": Mark("?", "failed"),
    "alarm": Mark("!", "alarm"),
    "dismissed": Mark("–", "dismissed"),
    "none": Mark("·", "none due"),
}


class Day(NamedTuple):
    day: date
    state: DayState = "none"
    why: str = ""
    rows: int = 0
    rejected: int = 0
    has_accepted_alarm: bool = False
    awaits_a_file: bool = False
    """It is late or missing, and what a search of the source has seen may tell why."""

    @property
    def needs_a_person(self) -> bool:
        return self.state in NEEDS_A_PERSON

    @property
    def mark(self) -> str:
        """Its key in `MARKS`. Only a day that has loaded whole, with no doubt about it, gets a plain tick."""
        if self.state in ("loaded", "corrected"):
            if self.rejected:
                return "partial"
            if self.has_accepted_alarm:
                return "accepted"
        return self.state

    def as_json(self) -> dict[str, Any]:
        return {
            "day": str(self.day),
            "state": self.state,
            "why": self.why,
            "rows": self.rows,
            "rejected": self.rejected,
        }


@dataclass(frozen=True)
class Facts:
    """What the ledger and the calendar say of a feed's days."""

    feed: Feed
    now: datetime
    first_expected_day: date
    """`date.max` if no file is expected."""
    first_loaded_day: date | None
    adopted_through: date
    due: Mapping[date, datetime]
    attempts: Mapping[date, Sequence[PastAttempt]]
    absent: Mapping[date, list[Slot]]
    """The senders and hours that each day lacks."""
    unloaded: Mapping[date, Sequence[UnloadedFile]]
    dismissals: Sequence[Dismissal]
    """Newest first."""


class _Concern(NamedTuple):
    """One thing that is amiss with a day."""

    state: DayState
    why: str
    since: datetime | None
    """None for an absence that has always been there."""
    awaits_a_file: bool = False


def state_of(day: date, facts: Facts) -> Day:
    """Work out a day's state. That is its gravest concern which no person has dismissed."""
    attempts = [attempt for attempt in facts.attempts.get(day, ()) if _is_worth_reporting(attempt, facts)]
    settled = _without_concerns(day, attempts)
    concerns = [
        *_errors(attempts, facts),
        *_alarms(attempts),
        *_absence(day, attempts, facts),
        *_files_left_behind(day, facts),
    ]
    if not concerns:
        return settled
    dismissal = next((dismissal for dismissal in facts.dismissals if dismissal.covers(day)), None)
    if dismissal:
        concerns = [concern for concern in concerns if concern.since and concern.since > dismissal.dismissed_at]
        if not concerns:
            why = f"{dismissal.why} ({dismissal.who}, {dismissal.dismissed_at:%Y-%m-%d})"
            return settled._replace(state="dismissed", why=why)
    gravest = next((concern for concern in concerns if concern.state in NEEDS_A_PERSON), concerns[0])
    alike = [it.why for it in concerns if (it.state, it.awaits_a_file) == (gravest.state, gravest.awaits_a_file)]
    if len(alike) > MOST_REASONS:
        alike[MOST_REASONS:] = [f"and {len(alike) - MOST_REASONS:,} more"]
    return settled._replace(state=gravest.state, why="\n".join(alike), awaits_a_file=gravest.awaits_a_file)


def _is_worth_reporting(attempt: PastAttempt, facts: Facts) -> bool:
    """Leave out an undone load, a plain repeat of a loaded file, and an error that adopting its day has settled."""
    if attempt.error:
        return attempt.day > facts.adopted_through or attempt.by_arrival or attempt.is_reload
    if attempt.status == "already_loaded":
        return bool(attempt.why_skipped)
    return attempt.status != "undone"


def _has_come(attempt: PastAttempt) -> bool:
    return attempt.status in ("loaded", "superseded")


def _without_concerns(day: date, attempts: list[PastAttempt]) -> Day:
    """Return a day as its loads have left it."""
    if not any(map(_has_come, attempts)):
        return Day(day)
    current = [attempt for attempt in attempts if attempt.is_current]
    rows = sum(load.rows for load in current)
    rejected = sum(load.rejected for load in current)
    if any(load.rows and load.table_emptied_since for load in current):
        why = "it loaded, but the table has since been emptied. To get its rows back, use reload"
        return Day(day, "none", why, rows, rejected)
    state: DayState = "corrected" if any(load.is_correction for load in current) else "loaded"
    return Day(day, state, "", rows, rejected, any(load.alarms and load.is_accepted for load in current))


def _errors(attempts: list[PastAttempt], facts: Facts) -> Iterator[_Concern]:
    for attempt in reversed(open_errors(facts.feed, attempts)):
        yield _Concern("refused" if attempt.status == "refused" else "failed", str(attempt.error), attempt.ended_at)


def _alarms(attempts: list[PastAttempt]) -> Iterator[_Concern]:
    for attempt in reversed(attempts):
        if attempt.alarms and not attempt.is_accepted:
            for alarm in attempt.alarms:
                yield _Concern("alarm", f"{attempt.file}: {alarm}", attempt.ended_at)


def _absence(day: date, attempts: list[PastAttempt], facts: Facts) -> Iterator[_Concern]:
    """Yield a concern if the day's file, or that of a sender or an hour, has not loaded."""
    has_a_load = any(map(_has_come, attempts))
    if has_a_load and day not in facts.absent:
        return
    skipped = [attempt for attempt in attempts if attempt.why_skipped]
    if skipped and not has_a_load:
        yield _Concern("missing", f"{skipped[-1].file}: {skipped[-1].why_skipped}", skipped[-1].ended_at)
        return
    undone = [attempt for attempt in facts.attempts.get(day, ()) if attempt.status == "undone"]
    since = max((attempt.ended_at for attempt in undone), default=None)
    due = facts.due.get(day)
    if undone and not has_a_load:
        yield _Concern("missing", f"{undone[-1].file} was undone, and nothing has loaded since", since)
    elif due is None or day < facts.first_expected_day:
        return
    elif has_a_load or (attempts and day in facts.absent):
        yield _incomplete(day, due, since, facts)
    elif due <= facts.now:
        state: DayState = "missing" if facts.now > due + facts.feed.source.wait else "late"
        yield _Concern(state, f"nothing has loaded; it was due at {due:%Y-%m-%d %H:%M %Z}", since, awaits_a_file=True)


def _incomplete(day: date, due: datetime, since: datetime | None, facts: Facts) -> _Concern:
    """Return the concern about a day that has only some of its files."""
    feed = facts.feed
    absent = facts.absent[day]
    by_hour = hour_due_times(feed, day, due) if feed.source.period == "hour" else {}
    overdue_from = facts.now - feed.source.wait
    overdue = [slot for slot in absent if (due if slot.hour is None else by_hour[slot.hour]) < overdue_from]
    if overdue:
        last_due = max(due if slot.hour is None else by_hour[slot.hour] for slot in overdue)
        since = max(since or last_due, last_due)  # a dismissal does not cover the files that were due after it
        return _Concern("missing", f"nothing has loaded for {describe(feed, overdue)}", since, awaits_a_file=True)
    return _Concern("late", f"still to come: {describe(feed, absent)}", since, awaits_a_file=True)


def _files_left_behind(day: date, facts: Facts) -> Iterator[_Concern]:
    """Yield a concern for each upload, such as a correction, that has lain unloaded for longer than `source.wait`."""
    files = facts.unloaded.get(day)
    if not files or _awaits_its_run(day, facts):
        return
    feed = facts.feed
    first_day = min(facts.first_expected_day, facts.first_loaded_day or date.max)
    state: DayState = "none" if day < first_day < date.max else "missing"  # a new feed may find a folder of old files
    for file in files:
        is_for_the_next_run = has_cron_schedule(feed) and not feed.source.pattern.dated and not file.waits_for
        if file.changed_at < facts.now - feed.source.wait and not is_for_the_next_run:
            reason = file.waits_for or "is there, but has not been loaded"
            yield _Concern(state, f"{file.path} {reason}", file.arrived_at or file.changed_at)


def _awaits_its_run(day: date, facts: Facts) -> bool:
    """Tell whether the scheduled run of a day is still to come, or still has time."""
    due = facts.due.get(day)
    return has_cron_schedule(facts.feed) and due is not None and facts.now <= due + facts.feed.source.wait
