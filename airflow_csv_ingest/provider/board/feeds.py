"""The feeds that Airflow knows of, read from its serialised DAGs, since the API server may not have the feed files."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from airflow.models import DagModel, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import or_, select

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.provider import BROKEN_TAG, FEED_HEADING, TAG


@dataclass(frozen=True)
class DagFeed:
    """A feed, and a DAG that loads it."""

    dag_id: str
    feed: Feed
    is_paused: bool
    has_import_error: bool
    is_first: bool
    """The tab of a DAG that has several feeds opens with this one."""


@dataclass(frozen=True)
class KnownFeeds:
    feeds: list[DagFeed] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)
    """What is wrong with each broken feed, by DAG id."""

    def each_once(self) -> list[DagFeed]:
        """Keep one DAG of a feed that has several: one that runs, and if possible the feed's own."""
        chosen: dict[tuple[str, ...], DagFeed] = {}
        for it in sorted(self.feeds, key=lambda it: (it.has_import_error, it.is_paused, it.dag_id != it.feed.dag_id)):
            target = it.feed.target
            chosen.setdefault((it.feed.name, target.conn_id, target.ledger_schema, target.table), it)
        return list(chosen.values())


def known_feeds(dag_ids: Collection[str]) -> KnownFeeds:
    """Return the feeds of these DAGs. One whose file has an import error is there as it was last parsed."""
    known = KnownFeeds()
    with create_session() as session:
        is_there = or_(~DagModel.is_stale, DagModel.has_import_errors.is_(True))
        tagged = select(DagModel).join(DagTag).where(DagTag.name == TAG, is_there).order_by(DagModel.dag_id)
        dags = {dag.dag_id: dag for dag in session.scalars(tagged) if dag.dag_id in dag_ids}
        latest = SerializedDagModel.get_latest_serialized_dags(dag_ids=list(dags), session=session)
        serialized = {row.dag_id: row.data for row in latest}
        for dag_id, dag in dags.items():
            data = serialized.get(dag_id)
            try:
                feeds = feeds_of(data) if data else []
            except FeedError as error:  # written by a newer release than this server's
                known.broken[dag_id] = error.cause
                continue
            for feed in feeds:
                known.feeds.append(DagFeed(dag_id, feed, dag.is_paused, bool(dag.has_import_errors), feed is feeds[0]))
            if not feeds and any(tag.name == BROKEN_TAG for tag in dag.tags):
                known.broken[dag_id] = dag.description or ""
    return known


def feeds_of(serialized_dag: dict[str, Any]) -> list[Feed]:
    """Read the feeds that a DAG's tasks carry, by name."""
    texts = [task["__var"].get("doc_yaml") or "" for task in serialized_dag["dag"]["tasks"]]
    feeds = {feed.name: feed for feed in (_parsed(text) for text in texts if text.startswith(FEED_HEADING))}
    return [feeds[name] for name in sorted(feeds)]


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Feed:
    return Feed.from_text(text, Path("feed.yaml"))
