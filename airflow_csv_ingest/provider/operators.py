"""The tasks `load` and `check`."""

import os
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.sdk.observability.stats import Stats

from airflow_csv_ingest.errors import ConflictError, IngestError, TemporaryError
from airflow_csv_ingest.feed import Feed, as_feed
from airflow_csv_ingest.ledger import COUNTS
from airflow_csv_ingest.orders_loader import LoadResult
from airflow_csv_ingest.provider import FEED_HEADING, TAG
from airflow_csv_ingest.provider.runs import RunRequest, missing_day_key, no_retry_if_permanent, request_of
from airflow_csv_ingest.provider.sensor import FindFileSensor

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.loading import FileOutcome
    from airflow_csv_ingest.provider.lineage import Lineage

FeedOrPath = Feed | str | os.PathLike[str]
XCOM_FIELDS = ("file", "day", "status", "load_id", *COUNTS)
MOST_ERRORS = 10
MOST_ALARMS = 50


def table_asset(feed: FeedOrPath) -> Asset:
    """Return the asset that `check` publishes, such as `Asset("postgres_default/public.orders")`."""
    target = as_feed(feed).target
    return Asset(f"{target.conn_id}/{target.table}")


class LoadFilesOperator(BaseOperator):
    """Loads `files`, paths under the feed's root, each in its own transaction. Returns paths, load ids and counts."""

    template_fields: Sequence[str] = ("files",)

    def __init__(self, *, feed: FeedOrPath, files: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.feed = as_feed(feed)
        self.files = files
        # The board finds DAGs by their tag. It reads the feed from `doc_yaml`, which Airflow serialises as it is.
        self.doc_yaml = FEED_HEADING + self.feed.shown_yaml()
        if dag := self.get_dag():
            dag.tags.add(TAG)
        self._lineage: Lineage | None = None
        self._loading = False

    def execute(self, context: Any) -> list[dict[str, Any]]:
        self._loading = True
        try:
            return self._load(context)
        finally:
            self._loading = False

    def _load(self, context: Any) -> list[dict[str, Any]]:
        from airflow_csv_ingest.arrival.loading import load_files
        from airflow_csv_ingest.arrival.search import locate
        from airflow_csv_ingest.arrival.selection import select_files
        from airflow_csv_ingest.ledger import Ledger, publishing
        from airflow_csv_ingest.provider.connections import open_inbox
        from airflow_csv_ingest.provider.lineage import Lineage
        from airflow_csv_ingest.provider.task_report import report_task

        with no_retry_if_permanent(), open_inbox(self.feed) as (inbox, conn):
            request = request_of(self.feed, context)
            paths = [self.files] if isinstance(self.files, str) else list(self.files)
            files, errors = locate(inbox, paths, request.day, retry_failed=request.options.by_a_person)
            files = select_files(inbox, files, request.cause(self.feed), request.options)
            is_for_a_day = request.files is None
            outcomes = list(load_files(inbox, files, conn, request.day, request.options, is_for_a_day))
            results = [outcome.result for outcome in outcomes]
            for outcome in outcomes:
                self._send_metrics(outcome.result)
                if outcome.error and not _is_repeated_refusal(outcome, request):
                    errors.append(outcome.error)
            days = [result.day for result in results if result.day]
            report_task(conn, self.feed, context, days or [request.day])
            ledger = None if conn.closed else Ledger.find(conn, self.feed)
            if ledger:
                self._lineage = Lineage.of(inbox, ledger, outcomes)
                if errors:
                    succeeded = [result.load_id for result in results if result.load_id and not result.error]
                    publishing.defer(ledger, succeeded)
            if errors:
                raise _combined(errors)
        return [{name: result.as_json()[name] for name in XCOM_FIELDS} for result in results]

    def on_kill(self) -> None:
        """Stop the load, which rolls it back. On SIGTERM Airflow only calls this, and would let the task go on."""
        if self._loading:
            raise SystemExit("The load was stopped")  # psycopg cancels its statement on this, and Airflow retries

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        return self._lineage.for_openlineage() if self._lineage else None

    def _send_metrics(self, result: LoadResult) -> None:
        tags = {"feed": self.feed.name}
        Stats.incr(f"csv_ingest.files.{result.status}", tags=tags)
        Stats.timing("csv_ingest.duration", timedelta(seconds=result.seconds), tags=tags)
        if not result.error:
            for name in COUNTS:
                Stats.incr(f"csv_ingest.{name}", getattr(result, name), tags=tags)


def _is_repeated_refusal(outcome: "FileOutcome", request: RunRequest) -> bool:
    """Tell whether a file that only got another try is refused as before. That has failed a run already."""
    if outcome.file.expired_refusal is None or not isinstance(outcome.error, ConflictError):
        return False
    asked_for = outcome.result.day == request.day if request.files is None else request.options.by_a_person
    return not asked_for


def _combined(errors: list[IngestError]) -> IngestError:
    """Make one error of several. It is temporary, so that the task retries, while any file may yet load."""
    lines = [str(error) for error in errors[:MOST_ERRORS]]
    if len(errors) > MOST_ERRORS:
        lines.append(f"and {len(errors) - MOST_ERRORS} more files")
    may_yet_load = any(isinstance(error, TemporaryError) for error in errors)
    kind = TemporaryError if may_yet_load else type(errors[0])
    return kind("\n".join(lines))


class CheckLoadsOperator(BaseOperator):
    """Fails on an alarm of `loads`, which is what `LoadFilesOperator` returned. Otherwise publishes the table."""

    template_fields: Sequence[str] = ("loads",)

    def __init__(self, *, feed: FeedOrPath, loads: Any, **kwargs: Any) -> None:
        self.feed = as_feed(feed)
        self.loads = loads
        super().__init__(**kwargs)
        self.asset = table_asset(self.feed)
        self.outlets = [*self.outlets, self.asset]
        self.on_success_callback = [_confirm_published, *self.on_success_callback]

    def execute(self, context: Any) -> None:
        from airflow_csv_ingest.due.slots import absent_slots, describe, in_hours
        from airflow_csv_ingest.ledger import Ledger, publishing
        from airflow_csv_ingest.postgres import translated
        from airflow_csv_ingest.provider.connections import connect
        from airflow_csv_ingest.provider.task_report import report_task

        load_ids = [load["load_id"] for load in self.loads]
        with no_retry_if_permanent(), translated(), closing(connect(self.feed.target.conn_id)) as conn:
            ledger = Ledger.find(conn, self.feed)
            if ledger is None:
                raise AirflowFailException(f"The ledger has no loads of {self.feed.name}")
            problems = publishing.open_alarms(ledger, load_ids)[:MOST_ALARMS]
            if problems:
                problems.append("If all is well, run the day again with accept")
            for day in self._missing_days(context):
                problems.append(f"No file came for {day}; only earlier days have loaded")
            request = request_of(self.feed, context)
            unpublished = publishing.unpublished(ledger, load_ids) if self.feed.source.has_slots else {}
            absent = absent_slots(conn, self.feed, {request.day, *unpublished.values()})
            if request.files is None and (slots := in_hours(absent.get(request.day, []), request.hours)):
                problems.append(f"{request.day} is not complete. Absent: {describe(self.feed, slots)}")
            if problems:
                report_task(conn, self.feed, context, [request.day] if request.files is None else [])
                publishing.defer(ledger, load_ids)
                raise AirflowFailException("\n".join(problems))
            held_days = list(absent) if request.hours is None else []  # a run for some hours publishes as they come
            if held := [load_id for load_id, day in unpublished.items() if day in held_days]:
                publishing.defer(ledger, held)
            loads = publishing.claim(ledger, load_ids, _run_name(context), held_days)
        if held and not loads:
            first = unpublished[held[0]]
            raise AirflowSkipException(f"{first} is published once it has {describe(self.feed, absent[first])}")
        if not loads:
            raise AirflowSkipException("Nothing new was loaded, so there is nothing to publish")
        undone = [load for load in loads if load["status"] == "undone"]
        in_table = [load for load in loads if load["status"] != "undone"]
        context["outlet_events"][self.asset].extra = {
            "feed": self.feed.name,
            "load_ids": [load["load_id"] for load in in_table],
            "undone_load_ids": [load["load_id"] for load in undone],
            "days": sorted({load["day"] for load in loads}),
            **{name: sum(load[name] for load in in_table) for name in COUNTS},
        }

    def _missing_days(self, context: Any) -> list[str]:
        """Return the days for which a sensor upstream found no file, but only late ones of earlier days."""
        sensors = [task for task in self.get_flat_relatives(upstream=True) if isinstance(task, FindFileSensor)]
        days = [context["ti"].xcom_pull(sensor.task_id, key=missing_day_key(self.feed)) for sensor in sensors]
        return [day for day in days if day]


def _run_name(context: Any) -> str:
    return f"{context['dag_run'].dag_id}/{context['dag_run'].run_id}"


def _confirm_published(context: Any) -> None:
    """Mark the loads as published once Airflow has the event. A `check` that dies earlier publishes on its retry."""
    from airflow_csv_ingest.ledger import Ledger, publishing
    from airflow_csv_ingest.provider.connections import connect

    feed = context["task"].feed
    with closing(connect(feed.target.conn_id)) as conn:
        ledger = Ledger.find(conn, feed)
        if ledger:
            publishing.confirm(ledger, _run_name(context))
