"""The feeds that Airflow knows of, and their overviews."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import date

from airflow.models import DagModel, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_csv_ingest.errors import FeedError, IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.provider import TAG
from airflow_csv_ingest.provider.connections import connect
from airflow_csv_ingest.provider.dag_docs import feed_in
from airflow_csv_ingest.reporting.overview import Overview, overview

DATABASE_PATIENCE = 8  # seconds


def known_feeds(dag_ids: Collection[str]) -> tuple[dict[str, Feed], dict[str, str]]:
    """By DAG id: the feeds, and what is wrong with each broken one."""
    feeds, broken = {}, {}
    with create_session() as session:
        tagged = select(DagModel).join(DagTag).where(DagTag.name == TAG, ~DagModel.is_stale).order_by(DagModel.dag_id)
        for dag in session.scalars(tagged).all():
            stored = SerializedDagModel.get(dag.dag_id, session=session) if dag.dag_id in dag_ids else None
            try:
                if stored and stored.data and (feed := feed_in(stored.data["dag"].get("doc_md"))):
                    feeds[dag.dag_id] = feed
                elif stored and any(tag.name == "broken" for tag in dag.tags):
                    broken[dag.dag_id] = dag.description or ""
            except FeedError as error:  # written by a newer release than this server's
                broken[dag.dag_id] = error.cause
    return feeds, broken


def overviews(feeds: Collection[Feed], days: list[date]) -> list[Overview]:
    """Databases are asked side by side, and one that fails or hangs costs only its own rows."""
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
