"""One DAG for each feed file."""

import os
import re
from datetime import datetime, time
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import (
    DAG,
    Asset,
    AssetWatcher,
    BaseOperator,
    CronTriggerTimetable,
    Param,
    get_parsing_context,
)
from airflow.sdk.exceptions import AirflowFailException

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed, read_feeds
from airflow_csv_ingest.feed.callbacks import with_imported_callbacks
from airflow_csv_ingest.feed.document import merged
from airflow_csv_ingest.feed.secrets import redacted
from airflow_csv_ingest.feed.units import duration
from airflow_csv_ingest.provider import BROKEN_TAG, TAG
from airflow_csv_ingest.provider.dag_docs import docs_of, fenced
from airflow_csv_ingest.provider.operators import CheckLoadsOperator, LoadFilesOperator
from airflow_csv_ingest.provider.sensor import FindFileSensor
from airflow_csv_ingest.provider.triggers import ArrivalTrigger, serialize_feed

BROKEN_PREFIX = "broken_feed_"
DEFAULT_RETRIES = 2
_SET_BY_THE_FEED = ("dag_id", "schedule", "start_date", "catchup")


def build_dags(feeds: str | os.PathLike[str], **dag_options: Any) -> list[DAG]:
    """Register a DAG for each feed file in a folder, and a failing one for each broken file.

    `dag_options` go to every DAG, under each feed's `airflow` keys: callbacks, notifiers, `default_args` and so on.
    """
    task_dag_id = get_parsing_context().dag_id  # set in a task, which needs only its own DAG
    # Any feed may turn out to be broken, so the task of a broken feed's DAG tries them all.
    only = None if task_dag_id is None or task_dag_id.startswith(BROKEN_PREFIX) else task_dag_id
    valid_feeds, errors = read_feeds(feeds, mentioning=only)
    dags = []
    for feed in valid_feeds:
        if only not in (None, feed.dag_id):
            continue
        try:
            dags.append(feed_dag(feed, **dag_options))
        except FeedError as error:
            errors[feed.path or Path()] = error
        except Exception as error:  # Airflow raises many kinds, and one feed's must not lose the other DAGs
            errors[feed.path or Path()] = feed.problem(("airflow",), redacted(f"Airflow refuses it: {error}"))
    dags += [_broken_dag(path, error, dag_options) for path, error in errors.items()]
    dags = [dag for dag in dags if task_dag_id in (None, dag.dag_id)]
    for dag in dags:
        with dag:  # leaving the block registers it
            pass
    return dags


def feed_dag(feed: Feed, **dag_options: Any) -> DAG:
    """Build one feed's DAG: `find_file`, `load` and `check`."""
    feed_yaml = feed.shown_yaml()
    options = _dag_options(feed, dag_options)
    options["doc_md"] = docs_of(feed_yaml, options.get("doc_md"))
    start = pendulum.instance(datetime.combine(feed.start_date, time()), feed.timezone) if feed.start_date else None
    dag = DAG(feed.dag_id, schedule=_schedule(feed), start_date=start, catchup=feed.catchup, **options)
    find_file = FindFileSensor(task_id="find_file", feed=feed, dag=dag)
    load = LoadFilesOperator(
        task_id="load",
        feed=feed,
        files=find_file.output,
        # The table takes one load at a time. Waiting for its lock would hold a worker, and use up the retries.
        max_active_tis_per_dag=options["default_args"].get("max_active_tis_per_dag", 1),
        dag=dag,
    )
    CheckLoadsOperator(task_id="check", feed=feed, loads=load.output, dag=dag)
    # Added last, as Airflow would check each constant schema and copy it for each task, which doubles the parsing.
    dag.params.update({name: param for name, param in _params().items() if name not in dag.params})
    return dag


def _dag_options(feed: Feed, for_all_dags: dict[str, Any]) -> dict[str, Any]:
    """Merge our defaults, the options for all DAGs and the feed's `airflow` keys. The later ones win."""
    for key in _SET_BY_THE_FEED:
        if key in feed.airflow:
            raise ValueError(f"{key} belongs at the top of the feed file")
    defaults: dict[str, Any] = {
        "default_args": {"retries": DEFAULT_RETRIES},
        "description": f"{feed.source.file} into {feed.target.table} ({feed.target.mode})",
    }
    if not feed.source.pattern.dated:
        # Such a file takes the day of the run that finds it, so two runs at once could each claim it.
        defaults["max_active_runs"] = 1
    of_the_feed = _with_durations(with_imported_callbacks(feed))
    options: dict[str, Any] = merged(merged(defaults, for_all_dags), of_the_feed)
    if feed.retries != "auto":
        options["default_args"]["retries"] = feed.retries
    options["tags"] = {TAG, *for_all_dags.get("tags", ()), *feed.airflow.get("tags", ())}
    return options


def _params() -> dict[str, Param]:
    return {
        "day": Param(None, "Load this day's file, in place of the run's own.", type=["null", "string"], format="date"),
        "reload": Param(False, "Apply the file again despite the ledger.", type="boolean"),
        "accept": Param(False, "Waive the guards that are judgements, and clear the alarms.", type="boolean"),
        "force": Param(False, "Write the file even over newer data.", type="boolean"),
    }


def _schedule(feed: Feed) -> Any:
    if feed.schedule == "on_request":
        return None
    if feed.schedule == "on_arrival":
        watcher = AssetWatcher(name=f"{feed.name}_arrivals", trigger=ArrivalTrigger(**serialize_feed(feed)))
        return [Asset(f"csv_ingest/arrivals/{feed.dag_id}", watchers=[watcher])]
    return CronTriggerTimetable(feed.schedule, timezone=feed.timezone)  # so that no site setting shifts the day


def _with_durations(options: dict[str, Any]) -> dict[str, Any]:
    """Turn `retry_delay: 5m`, or a number of seconds, into the timedelta that YAML cannot spell."""
    converted = {}
    for key, value in options.items():
        if key.endswith(("_delay", "_timeout")) and value is not None:
            value = duration(value if isinstance(value, str) else f"{value}s")
        elif key == "default_args" and isinstance(value, dict):
            value = _with_durations(value)
        converted[key] = value
    return converted


class BrokenFeedOperator(BaseOperator):
    def __init__(self, *, message: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.message = message

    def execute(self, context: Any) -> None:
        raise AirflowFailException(self.message)


def _broken_dag(path: Path, error: FeedError, dag_options: dict[str, Any]) -> DAG:
    """Build a DAG that fails daily with a feed file's error. An import error would switch off all the other DAGs."""
    message = redacted(str(error))
    own: dict[str, Any] = {
        "schedule": "@daily",
        "catchup": False,
        "is_paused_upon_creation": False,
        "description": message[:1000],
        "doc_md": f"This feed file is broken, so its feed is not running.\n\n{fenced(message)}",
        "tags": {TAG, BROKEN_TAG},
    }
    dag = DAG(BROKEN_PREFIX + re.sub(r"[^\w-]", "_", path.name.removesuffix(".yaml")), **dag_options | own)
    BrokenFeedOperator(task_id="report", message=message, dag=dag)
    return dag
