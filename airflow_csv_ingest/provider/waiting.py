"""Waiting for a run's files, shared by the sensor and the trigger that it defers to."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from airflow_csv_ingest.errors import TemporaryError
from airflow_csv_ingest.feed import Feed


@dataclass(frozen=True)
class PollResult:
    done: bool
    """Whether to stop waiting, with or without files."""
    explanation: str
    files: list[str] = field(default_factory=list)
    seen_a_file: bool = False
    """Of the run's own day, finished or not."""
    pause: float | None = None
    """Seconds until time alone may finish a file."""
    searched: str | None = None
    """What was looked for and seen, or why the store did not answer."""


@dataclass(frozen=True)
class Wait:
    day: date
    deadline: datetime
    extended_deadline: datetime
    """Past the deadline, a file that only has to stay unchanged is waited for until then."""
    look_back: bool
    retry_failed: bool
    hours: list[int] | None = None

    def poll(self, feed: Feed) -> PollResult:
        """Search once for the day's files, and decide whether to go on waiting."""
        from airflow_csv_ingest.arrival.search import search_day
        from airflow_csv_ingest.due.slots import absent_slots, describe, in_hours
        from airflow_csv_ingest.provider.connections import open_inbox

        now = datetime.now(UTC)
        try:
            with open_inbox(feed) as (inbox, conn):
                search = search_day(inbox, self.day, self.look_back, self.retry_failed)
                arrived = [file.match for file in search.finished + search.unfinished]
                absent = in_hours(absent_slots(conn, feed, [self.day], arrived).get(self.day, []), self.hours)
        except TemporaryError as error:
            if now >= self.deadline:
                raise
            return PollResult(done=False, explanation=str(error), searched=str(error))
        seconds_left = [file.waiting.seconds for file in search.unfinished if file.waiting and file.waiting.seconds]
        deadline = self.extended_deadline if seconds_left else self.deadline
        is_complete = bool(search.finished) and not search.unfinished and not absent
        is_a_day_off = feed.source.is_holiday(self.day) and not arrived
        explanation = f"Absent: {describe(feed, absent)}. {search.explanation}" if absent else search.explanation
        if not (is_complete or is_a_day_off) and now < deadline:
            pause = min(seconds_left, default=None)
            return PollResult(done=False, explanation=explanation, pause=pause, searched=search.explanation)
        files = search.late_files + search.finished
        if files:
            files += search.unfinished  # `load` takes what it can, and fails for the rest
        return PollResult(
            done=True,
            explanation=explanation,
            files=[file.path for file in files],
            seen_a_file=bool(search.finished or search.unfinished),
            searched=search.explanation,
        )
