"""What a DAG run asks for: a day, or some files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from airflow.sdk import conf
from airflow.sdk.exceptions import AirflowFailException

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.options import LoadOptions

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.selection import Occasion


@dataclass(frozen=True)
class Request:
    day: date
    due: datetime
    """When the file was to be there."""
    started: datetime
    kind: str
    files: list[str] | None
    """Named by an event or by the run's conf, and not to be trusted yet."""
    options: LoadOptions

    def occasion(self, feed: Feed) -> "Occasion":
        if self.files is not None:
            return "event"
        if self.kind == "scheduled":
            overdue = self.due < self.started - timedelta(days=1)
            return "catch-up" if feed.catchup and overdue else "schedule"
        return "catch-up" if self.kind == "backfill" else "person"


def request_of(feed: Feed, context: Any) -> Request:
    run, params = context["dag_run"], context.get("params") or {}
    asked = dict(params) | (run.conf or {})
    kind, zone = str(getattr(run.run_type, "value", run.run_type)), ZoneInfo(feed.timezone)
    due = context.get("logical_date") or run.run_after
    offset = timedelta(days=feed.source.day_offset)
    if asked.get("day"):
        try:
            day = date.fromisoformat(str(asked["day"]))
        except ValueError:
            raise ValidationError(f"the param day is {asked['day']!r:.80}, not a date such as 2026-10-02") from None
        due = min(run.run_after, datetime.combine(day - offset, time.max, zone))
    else:
        as_typed = due.astimezone(_site_zone())
        bare_date = kind == "manual" and context.get("logical_date") and as_typed.time() == time()
        day = (as_typed if bare_date else due.astimezone(zone)).date() + offset
    return Request(
        day=feed.source.pattern.period_of(day).start,
        due=due,
        started=run.start_date or datetime.now(UTC),
        kind=kind,
        files=None if asked.get("day") else _named_files(context, asked),
        options=LoadOptions(**{name: asked.get(name) is True for name in ("reload", "accept", "force")}),
    )


def missing_day_key(feed: Feed) -> str:
    """The XCom by which `find_file` has the run fail only after the late files of earlier days have loaded."""
    return f"missing_day_of_{feed.name}"


def _site_zone() -> ZoneInfo | None:
    """The zone in which Airflow reads a bare date. None is the system's."""
    name = conf.get("core", "default_timezone")
    return None if name == "system" else ZoneInfo("UTC" if name.lower() == "utc" else name)


def _named_files(context: Any, asked: dict[str, Any]) -> list[str] | None:
    events = [event for events in (context.get("triggering_asset_events") or {}).values() for event in events]
    payloads = [(event.extra or {}).get("payload") for event in events]
    lists = [it["files"] for it in (asked, *payloads) if isinstance(it, dict) and it.get("files") is not None]
    if not all(isinstance(files, list) and all(isinstance(path, str) for path in files) for files in lists):
        raise ValidationError("`files` must be a list of paths under the feed's root")
    problems = [str(it["problem"]) for it in payloads if isinstance(it, dict) and it.get("problem")]
    if problems and not any(lists):  # the trigger cannot look at the root
        raise FeedError(problems[0])
    return list(dict.fromkeys(path for files in lists for path in files)) if lists else None


@contextmanager
def failing_for_good() -> Iterator[None]:
    """What a person must look at is not retried."""
    try:
        yield
    except (ValidationError, FeedError) as error:
        raise AirflowFailException(str(error)) from None
