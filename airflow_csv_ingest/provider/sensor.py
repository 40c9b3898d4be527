"""`find_file`."""

import os
from contextlib import closing, suppress
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed, as_feed
from airflow_csv_ingest.provider.runs import RunRequest, missing_day_key, no_retry_if_permanent, request_of
from airflow_csv_ingest.provider.triggers import DayTrigger, serialize_feed
from airflow_csv_ingest.provider.waiting import PollResult, Wait


class FindFileSensor(BaseSensorOperator):
    """Waits, without a worker slot, for the finished files of the run's day. Returns their paths under the root."""

    def __init__(self, *, feed: Feed | str | os.PathLike[str], deferrable: bool | None = None, **kwargs: Any) -> None:
        self.feed = as_feed(feed)
        defaults: dict[str, Any] = {
            "mode": "reschedule",
            "poke_interval": self.feed.source.poll,
            "timeout": timedelta(days=36500),
        }
        super().__init__(**defaults | kwargs)
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = by_default if deferrable is None else deferrable

    def poke(self, context: Any) -> PokeReturnValue:
        with no_retry_if_permanent():
            request = request_of(self.feed, context)
            if request.files is not None:
                return PokeReturnValue(True, self._checked_paths(request.files))
            if request.kind == "backfill" and not self.feed.source.pattern.dated:
                raise AirflowFailException(f"{self.feed.source.file} has no date, so its past cannot be backfilled")
            wait = self._wait(request)
            result = wait.poll(self.feed)
        is_optional = self.feed.source.optional or self.feed.source.is_holiday(request.day)
        self.log.info("%s", result.explanation)
        self._report(context, request, result)
        if result.files:
            if not (result.seen_a_file or is_optional or self.soft_fail):
                context["ti"].xcom_push(missing_day_key(self.feed), str(request.day))
            return PokeReturnValue(True, result.files)
        if result.done and (self.soft_fail or (is_optional and not result.seen_a_file)):
            raise AirflowSkipException(result.explanation)
        if result.done:
            raise AirflowFailException(f"No finished file for {request.day} by {wait.deadline}. {result.explanation}")
        if self.deferrable:
            self.defer(trigger=DayTrigger(serialize_feed(self.feed), asdict(wait)), method_name="resume")
        self.poke_interval = min(self.poke_interval, result.pause or self.poke_interval)
        return PokeReturnValue(False)

    def resume(self, context: Any, event: Any = None) -> Any:
        return self.execute(context)

    def _report(self, context: Any, request: RunRequest, result: PollResult) -> None:
        """Tell the board and the metric what the search has seen. The poll has dealt with a database that is down."""
        from airflow_csv_ingest.provider.connections import connect
        from airflow_csv_ingest.provider.task_report import report_task

        with suppress(IngestError), closing(connect(self.feed.target.conn_id)) as conn:
            report_task(conn, self.feed, context, [request.day], result.searched)

    def _wait(self, request: RunRequest) -> Wait:
        source = self.feed.source
        deadline = request.due + source.wait
        extended_deadline = max(deadline, request.started + source.wait) + source.stable_for + source.poll
        return Wait(
            day=request.day,
            deadline=deadline,
            extended_deadline=extended_deadline,
            look_back=request.kind == "scheduled",
            retry_failed=request.options.by_a_person,
            hours=request.hours,
        )

    def _checked_paths(self, paths: list[str]) -> list[str]:
        """Check the paths that an event or the run's conf has named."""
        from airflow_csv_ingest.arrival.listing import require_feed_path

        for path in paths:
            require_feed_path(self.feed.source, path)
        if not paths:
            raise AirflowSkipException("The run names no file")
        return paths
