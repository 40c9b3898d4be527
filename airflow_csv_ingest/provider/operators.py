"""`load` and `check`."""

import os
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.sdk.observability import stats

from airflow_csv_ingest.errors import ConflictError, IngestError, TemporaryError
from airflow_csv_ingest.feed import Feed, as_feed
from airflow_csv_ingest.orders_loader.result import COUNTS, LoadResult
from airflow_csv_ingest.provider.runs import Request, failing_for_good, missing_day_key, request_of
from airflow_csv_ingest.provider.sensor import FindFileSensor

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.intake import Taken
    from airflow_csv_ingest.provider.lineage import Lineage

FeedOrPath = Feed | str | os.PathLike[str]


def table_asset(feed: FeedOrPath) -> Asset:
    """What `check` publishes: `Asset("<conn_id>/<table>")`, such as `Asset("postgres_default/public.orders")`."""
    target = as_feed(feed).target
    return Asset(f"{target.conn_id}/{target.table}")


class LoadFilesOperator(BaseOperator):
    """Loads `files`, paths under the feed's root, each in its own transaction. Returns paths, load ids and counts."""

    template_fields: Sequence[str] = ("files",)

    def __init__(self, *, feed: FeedOrPath, files: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.feed, self.files = as_feed(feed), files
        self._lineage: Lineage | None = None
        self._loading = False

    def execute(self, context: Any) -> list[dict[str, Any]]:
        self._loading = True
        try:
            return self._load(context)
        finally:
            self._loading = False

    def _load(self, context: Any) -> list[dict[str, Any]]:
        from airflow_csv_ingest.arrival.intake import take_in
        from airflow_csv_ingest.arrival.search import locate
        from airflow_csv_ingest.arrival.selection import select_files
        from airflow_csv_ingest.orders_loader.ledger import Ledger, publishing
        from airflow_csv_ingest.provider.connections import open_inbox
        from airflow_csv_ingest.provider.lineage import Lineage

        with failing_for_good(), open_inbox(self.feed) as (inbox, conn):
            request = request_of(self.feed, context)
            paths = [self.files] if isinstance(self.files, str) else list(self.files)
            files, errors = locate(inbox, conn, paths, request.day, request.options.by_a_person)
            files = select_files(inbox, conn, files, request.occasion(self.feed), request.options)
            taken = list(take_in(inbox, files, conn, request.day, request.options, request.files is None))
            results = [it.result for it in taken]
            errors += [it.error for it in taken if it.error and not _is_old_news(it, request)]
            for result in results:
                self._measure(result)
            if not conn.closed and (ledger := Ledger.find(conn, self.feed)):
                self._lineage = Lineage.of(inbox, ledger, taken)
                if errors:
                    publishing.leave_over(ledger, [it.load_id for it in results if it.load_id and not it.error])
            _raise_the_one_that_decides(errors)
        shared = ("file", "day", "status", "load_id", *COUNTS)
        return [{name: result.as_json()[name] for name in shared} for result in results]

    def on_kill(self) -> None:
        """Stop the load, which rolls it back. On SIGTERM Airflow only calls this, and would let the task go on."""
        if self._loading:
            raise SystemExit("The load was stopped")  # psycopg cancels its statement on this, and Airflow retries

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        return self._lineage.for_openlineage() if self._lineage else None

    def _measure(self, result: LoadResult) -> None:
        tags = {"feed": self.feed.name}
        stats.incr(f"csv_ingest.files.{result.status}", tags=tags)
        stats.timing("csv_ingest.duration", timedelta(seconds=result.seconds), tags=tags)
        for name in COUNTS if not result.error else ():
            stats.incr(f"csv_ingest.{name}", getattr(result, name), tags=tags)


def _is_old_news(taken: "Taken", request: Request) -> bool:
    """Whether a file that only got another try is refused as before. That has failed a run already."""
    asked_for = taken.result.day == request.day if request.files is None else request.options.by_a_person
    return taken.found.lapsed is not None and isinstance(taken.error, ConflictError) and not asked_for


def _raise_the_one_that_decides(errors: list[IngestError]) -> None:
    """While any file may yet load, the task retries."""
    if errors:
        kind = TemporaryError if any(isinstance(error, TemporaryError) for error in errors) else type(errors[0])
        more = [f"and {len(errors) - 10} more files"] if len(errors) > 10 else []
        raise kind("\n".join([*map(str, errors[:10]), *more]))


class CheckLoadsOperator(BaseOperator):
    """Fails on an alarm of `loads`, which is what `LoadFilesOperator` returned. Otherwise publishes the table."""

    template_fields: Sequence[str] = ("loads",)

    def __init__(self, *, feed: FeedOrPath, loads: Any, **kwargs: Any) -> None:
        self.feed, self.loads = as_feed(feed), loads
        super().__init__(**kwargs)
        self.asset = table_asset(self.feed)
        self.outlets = [*self.outlets, self.asset]
        self.on_success_callback = [_confirm, *self.on_success_callback]

    def execute(self, context: Any) -> None:
        from airflow_csv_ingest.orders_loader.database import translated
        from airflow_csv_ingest.orders_loader.ledger import Ledger, publishing
        from airflow_csv_ingest.provider.connections import connect

        load_ids = [load["load_id"] for load in self.loads]
        with failing_for_good(), translated(), closing(connect(self.feed.target.conn_id)) as conn:
            ledger = Ledger.find(conn, self.feed)
            if ledger is None:
                raise AirflowFailException(f"The ledger has no loads of {self.feed.name}")
            alarms = publishing.open_alarms(ledger, load_ids)[:50]
            faults = [*alarms, "If all is well, run the day again with accept"] if alarms else []
            faults += [f"No file came for {day}; only earlier days have loaded" for day in self._missing_days(context)]
            if faults:
                publishing.leave_over(ledger, load_ids)
                raise AirflowFailException("\n".join(faults))
            loads = publishing.claim(ledger, load_ids, _run_name(context))
        if not loads:
            raise AirflowSkipException("Nothing new was loaded, so there is nothing to publish")
        counts = {name: sum(load[name] for load in loads) for name in COUNTS}
        listed = {"load_ids": [load["load_id"] for load in loads], "days": sorted({load["day"] for load in loads})}
        context["outlet_events"][self.asset].extra = {"feed": self.feed.name, **listed, **counts}

    def _missing_days(self, context: Any) -> list[str]:
        sensors = [task.task_id for task in self.get_flat_relatives(upstream=True) if isinstance(task, FindFileSensor)]
        return [day for it in sensors if (day := context["ti"].xcom_pull(it, key=missing_day_key(self.feed)))]


def _run_name(context: Any) -> str:
    return f"{context['dag_run'].dag_id}/{context['dag_run'].run_id}"


def _confirm(context: Any) -> None:
    """Runs once Airflow has the event, so that a `check` which dies before that publishes on its retry."""
    from airflow_csv_ingest.orders_loader.ledger import Ledger, publishing
    from airflow_csv_ingest.provider.connections import connect

    feed = context["task"].feed
    with closing(connect(feed.target.conn_id)) as conn:
        if ledger := Ledger.find(conn, feed):
            publishing.confirm(ledger, _run_name(context))
