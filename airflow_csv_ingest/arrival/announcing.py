"""Cutting a burst of new files into runs, for those who start a DAG instead of loading."""

import hashlib
from collections.abc import Iterator, Sequence

from airflow_csv_ingest.arrival.inbox import Found
from airflow_csv_ingest.feed import Feed

FILES_PER_RUN = 500


def version_of(feed: Feed, found: Found) -> str:
    """Two hosts that see one file agree on it. It changes with the feed, so that a refused file gets another try."""
    return hashlib.sha256(f"{feed.definition}\0{found.path}\0{found.stamp}".encode()).hexdigest()[:16]


def batches(files: Sequence[Found]) -> Iterator[Sequence[Found]]:
    return (files[start : start + FILES_PER_RUN] for start in range(0, len(files), FILES_PER_RUN))
