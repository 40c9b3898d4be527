"""One look for a run's files, shared by the sensor and the trigger that it defers to."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from airflow_csv_ingest.errors import TemporaryError
from airflow_csv_ingest.feed import Feed


@dataclass(frozen=True)
class Answer:
    over: bool
    """Whether to stop waiting, with or without files."""
    account: str
    files: list[str] = field(default_factory=list)
    seen_a_file: bool = False
    """Of the run's own day, finished or not."""
    pause: float | None = None


@dataclass(frozen=True)
class Wait:
    day: date
    deadline: datetime
    last_call: datetime
    """Past the deadline, a file that only has to stay unchanged is waited for until then."""
    look_back: bool
    again: bool

    def look(self, feed: Feed) -> Answer:
        from airflow_csv_ingest.arrival.search import search_day
        from airflow_csv_ingest.provider.connections import open_inbox

        now = datetime.now(UTC)
        try:
            with open_inbox(feed) as (inbox, conn):
                search = search_day(inbox, conn, self.day, self.look_back, self.again)
        except TemporaryError as error:
            if now >= self.deadline:
                raise
            return Answer(False, str(error))
        settling = [it.waiting.seconds for it in search.unfinished if it.waiting and it.waiting.seconds]
        complete = bool(search.finished) and not search.unfinished
        if not complete and now < (self.last_call if settling else self.deadline):
            return Answer(False, search.account, pause=min(settling, default=None))
        ready = search.brought_along + search.finished
        files = ready + search.unfinished if ready else []  # `load` takes what it can, and fails for the rest
        return Answer(True, search.account, [it.path for it in files], bool(search.finished or search.unfinished))
