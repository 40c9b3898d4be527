"""`find_file`."""

import os
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_csv_ingest.feed import Feed, as_feed
from airflow_csv_ingest.provider.runs import Request, failing_for_good, missing_day_key, request_of
from airflow_csv_ingest.provider.triggers import DayTrigger, portable
from airflow_csv_ingest.provider.waiting import Wait


class FindFileSensor(BaseSensorOperator):
    """Waits, without a worker slot, for the finished files of the run's day. Returns their paths under the root."""

    def __init__(self, *, feed: Feed | str | os.PathLike[str], deferrable: bool | None = None, **kwargs: Any) -> None:
        self.feed = as_feed(feed)
        own: dict[str, Any] = {
            "mode": "reschedule",
            "poke_interval": self.feed.source.poll,
            "timeout": timedelta(days=36500),
        }
        super().__init__(**own | kwargs)
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = by_default if deferrable is None else deferrable

    def poke(self, context: Any) -> PokeReturnValue:
        with failing_for_good():
            request = request_of(self.feed, context)
            if request.files is not None:
                return PokeReturnValue(True, self._named(request.files))
            if request.kind == "backfill" and not self.feed.source.pattern.dated:
                raise AirflowFailException(f"{self.feed.source.file} has no date, so its past cannot be backfilled")
            wait = self._wait(request)
            answer = wait.look(self.feed)
        self.log.info("%s", answer.account)
        if answer.files:
            if not (answer.seen_a_file or self.feed.source.optional or self.soft_fail):
                context["ti"].xcom_push(missing_day_key(self.feed), str(request.day))
            return PokeReturnValue(True, answer.files)
        if answer.over and (self.soft_fail or (self.feed.source.optional and not answer.seen_a_file)):
            raise AirflowSkipException(answer.account)
        if answer.over:
            raise AirflowFailException(f"No finished file for {request.day} by {wait.deadline}. {answer.account}")
        if self.deferrable:
            self.defer(trigger=DayTrigger(portable(self.feed), asdict(wait)), method_name="resume")
        self.poke_interval = min(self.poke_interval, answer.pause or self.poke_interval)
        return PokeReturnValue(False)

    def resume(self, context: Any, event: Any = None) -> Any:
        return self.execute(context)

    def _wait(self, request: Request) -> Wait:
        source = self.feed.source
        deadline = request.due + source.wait
        last_call = max(deadline, request.started + source.wait) + source.stable_for + source.poll
        return Wait(request.day, deadline, last_call, request.kind == "scheduled", request.options.by_a_person)

    def _named(self, paths: list[str]) -> list[str]:
        from airflow_csv_ingest.arrival.listing import require_own

        for path in paths:
            require_own(self.feed.source, path)
        if not paths:
            raise AirflowSkipException("The run names no file")
        return paths
