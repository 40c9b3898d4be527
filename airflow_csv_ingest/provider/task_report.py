"""What a task leaves for those who watch the feed: its place in the ledger, and the count of problems as a metric."""

import logging
from collections.abc import Sequence
from datetime import date
from typing import Any

from airflow.sdk.observability.stats import Stats

from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger, looks, runs
from airflow_csv_ingest.postgres import Connection, translated
from airflow_csv_ingest.reporting.overview import overview

log = logging.getLogger("csv_ingest")


def report_task(conn: Connection, feed: Feed, context: Any, days: Sequence[date], searched: str | None = None) -> None:
    """Record that this task has dealt with some days, and what its search saw. Then send the gauge.

    A failure here must not take the place of the task's own outcome, so it is only logged.
    """
    if conn.closed:
        return
    run = context["dag_run"]
    try:
        with translated():
            ledger = Ledger.find_or_create(conn, feed)
            runs.note_task(ledger, days, run.dag_id, run.run_id, context["task"].task_id)
            if searched:
                looks.record_searches(ledger, dict.fromkeys(days, searched))
        count = overview(conn, feed).problem_count
    except IngestError as error:
        log.warning("%s: its problems could not be counted: %s", feed.name, error)
        return
    Stats.gauge("csv_ingest.problems", count, tags={"feed": feed.name})
    Stats.gauge(f"csv_ingest.problems.{feed.name}", count)  # plain StatsD drops tags, and would keep only one feed's
