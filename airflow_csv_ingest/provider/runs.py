"""What a DAG run asks for: a day, or some files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from airflow.sdk import conf
from airflow.sdk.exceptions import AirflowFailException

from airflow_csv_ingest.due.calendar import hours_of_run
from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.period import Period
from airflow_csv_ingest.orders_loader.options import LoadOptions

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.selection import RunCause


@dataclass(frozen=True)
class RunRequest:
    day: date
    due: datetime
    """When the file was to be there."""
    started: datetime
    kind: str
    """Airflow's run type, such as `scheduled` or `backfill`."""
    files: list[str] | None
    """Named by an event or by the run's conf, and not to be trusted yet."""
    options: LoadOptions
    hours: list[int] | None = None
    """The hours of its day which are its own, if the feed has several runs a day."""

    def cause(self, feed: Feed) -> "RunCause":
        """Tell what started the run."""
        if self.files is not None:
            return "event"
        if self.kind == "scheduled":
            overdue = self.due < self.started - timedelta(days=1)
            return "catch-up" if feed.catchup and overdue else "schedule"
        return "catch-up" if self.kind == "backfill" else "person"


def request_of(feed: Feed, context: Any) -> RunRequest:
    """Read what a run asks for from a task's context."""
    run = context["dag_run"]
    params = dict(context.get("params") or {}) | (run.conf or {})
    kind = str(getattr(run.run_type, "value", run.run_type))
    source = feed.source
    if params.get("day"):
        day = _parse_day(params["day"])
        period = source.pattern.period_of(day)
        first_run_day = Period(day).first_run_time(source.offset, feed.timezone).date()
        due = min(run.run_after, Period(first_run_day).last_moment(feed.timezone))
        hours = None
        files = None
    else:
        due = context.get("logical_date") or run.run_after
        is_typed = kind == "manual" and bool(context.get("logical_date"))
        moment = _moment_of_run(feed, due, is_typed)
        period = Period.of_run(moment, source.offset, source.pattern.period_length)
        hours = hours_of_run(feed, moment)
        files = _named_files(context, params)
    is_meant = params.get("only_feed") in (None, feed.name)  # a hand-written DAG may have several feeds
    return RunRequest(
        day=period.start,
        hours=hours,
        due=due,
        started=run.start_date or datetime.now(UTC),
        kind=kind,
        files=files,
        options=LoadOptions(**{name: is_meant and params.get(name) is True for name in ("reload", "accept", "force")}),
    )


def _parse_day(param: object) -> date:
    try:
        return date.fromisoformat(str(param))
    except ValueError:
        raise ValidationError(f"the param day is {param!r:.80}, not a date such as 2026-10-02") from None


def _moment_of_run(feed: Feed, moment: datetime, is_typed: bool) -> datetime:
    """Return a run's time in the feed's zone. A bare date that a person has typed means that date in any zone."""
    as_typed = moment.astimezone(_site_zone())
    if is_typed and as_typed.time() == time():
        return Period(as_typed.date()).starts_at(feed.timezone)
    return datetime.fromtimestamp(moment.timestamp(), ZoneInfo(feed.timezone))


def missing_day_key(feed: Feed) -> str:
    """Name the XCom by which `find_file` has the run fail only after the late files of earlier days have loaded."""
    return f"missing_day_of_{feed.name}"


def _site_zone() -> ZoneInfo | None:
    """Return the zone in which Airflow reads a bare date. None is the system's."""
    name = conf.get("core", "default_timezone")
    if name == "system":
        return None
    return ZoneInfo("UTC" if name.lower() == "utc" else name)


def _named_files(context: Any, params: dict[str, Any]) -> list[str] | None:
    """Collect the paths in the run's params and in the events that started it. Return None if none has `files`."""
    payloads = _event_payloads(context)
    lists = [message["files"] for message in (params, *payloads) if message.get("files") is not None]
    paths: list[str] = []
    for files in lists:
        if not isinstance(files, list) or not all(isinstance(path, str) for path in files):
            raise ValidationError("`files` must be a list of paths under the feed's root")
        paths += files
    problems = [str(payload["problem"]) for payload in payloads if payload.get("problem")]
    if problems and not paths:  # the trigger cannot read the root
        raise FeedError(problems[0])
    return list(dict.fromkeys(paths)) if lists else None


def _event_payloads(context: Any) -> list[dict[str, Any]]:
    payloads = []
    for events in (context.get("triggering_asset_events") or {}).values():
        for event in events:
            payload = (event.extra or {}).get("payload")
            if isinstance(payload, dict):
                payloads.append(payload)
    return payloads


@contextmanager
def no_retry_if_permanent() -> Iterator[None]:
    """Fail the task without a retry on an error that only a person can fix."""
    try:
        yield
    except (ValidationError, FeedError) as error:
        raise AirflowFailException(str(error)) from None
