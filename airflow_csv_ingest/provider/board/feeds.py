"""The feeds that Airflow knows of, and their overviews."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any

from airflow.models import DagModel, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_csv_ingest.errors import FeedError, IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.provider import BROKEN_TAG, TAG
from airflow_csv_ingest.provider.connections import connect
from airflow_csv_ingest.provider.operators import LoadFilesOperator
from airflow_csv_ingest.reporting.overview import Overview, overview

DATABASE_PATIENCE = 8  # seconds


def known_feeds(dag_ids: Collection[str]) -> tuple[dict[str, Feed], dict[str, str]]:
    """Return the feeds of these DAGs, and what is wrong with each broken one. Both are by DAG id."""
    feeds = {}
    broken = {}
    with create_session() as session:
        tagged = select(DagModel).join(DagTag).where(DagTag.name == TAG, ~DagModel.is_stale).order_by(DagModel.dag_id)
        for dag in session.scalars(tagged).all():
            if dag.dag_id not in dag_ids:
                continue
            serialized = SerializedDagModel.get(dag.dag_id, session=session)
            if serialized is None or serialized.data is None:
                continue
            try:
                feed = feed_of(serialized.data)
            except FeedError as error:  # written by a newer release than this server's
                broken[dag.dag_id] = error.cause
                continue
            if feed:
                feeds[dag.dag_id] = feed
            elif any(tag.name == BROKEN_TAG for tag in dag.tags):
                broken[dag.dag_id] = dag.description or ""
    return feeds, broken


def feed_of(serialized_dag: dict[str, Any]) -> Feed | None:
    """Read the feed that a DAG's `load` task carries, since the API server may not have the feed files."""
    for encoded_task in serialized_dag["dag"]["tasks"]:
        task = encoded_task["__var"]
        if task["task_type"] == LoadFilesOperator.__name__ and task.get("doc_yaml"):
            return Feed.from_text(task["doc_yaml"], Path("feed.yaml"))
    return None


def overviews(feeds: Collection[Feed], days: list[date]) -> list[Overview]:
    """Report on the feeds, troubled ones first. Databases are asked side by side, so a hung one holds up no other."""
    reports = {feed.dag_id: Overview(feed, problem="its database did not answer in time") for feed in feeds}
    by_database = defaultdict(list)
    for feed in feeds:
        by_database[feed.target.conn_id].append(feed)

    def ask(conn_id: str) -> None:
        try:
            with closing(connect(conn_id)) as conn:
                for feed in by_database[conn_id]:
                    try:
                        reports[feed.dag_id] = overview(conn, feed, days)
                    except IngestError as error:
                        reports[feed.dag_id] = Overview(feed, problem=str(error))
        except IngestError as error:
            reports.update({feed.dag_id: Overview(feed, problem=str(error)) for feed in by_database[conn_id]})

    pool = ThreadPoolExecutor(16)
    wait([pool.submit(ask, conn_id) for conn_id in by_database], DATABASE_PATIENCE)
    pool.shutdown(wait=False, cancel_futures=True)
    return sorted(reports.values(), key=lambda report: (not report.needs_a_person, report.feed.name))
