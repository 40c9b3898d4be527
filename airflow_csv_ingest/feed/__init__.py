"""Feed files: YAML in, frozen and validated models out."""

from airflow_csv_ingest.feed.folder import feed_files, read_feeds
from airflow_csv_ingest.feed.models import Checks, Column, Feed, Format, Target, as_feed
from airflow_csv_ingest.feed.pattern import FilePattern, NameMatch, without_compression
from airflow_csv_ingest.feed.period import Period
from airflow_csv_ingest.feed.source import Source
from airflow_csv_ingest.feed.units import Allowance

__all__ = [
    "Allowance",
    "Checks",
    "Column",
    "Feed",
    "FilePattern",
    "Format",
    "NameMatch",
    "Period",
    "Source",
    "Target",
    "as_feed",
    "feed_files",
    "read_feeds",
    "without_compression",
]
