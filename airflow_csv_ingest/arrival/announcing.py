"""Cutting a burst of new files into runs, for those who start a DAG instead of loading."""

import hashlib
from collections.abc import Iterator, Sequence

from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.feed import Feed

FILES_PER_RUN = 500


def announcement_id(feed: Feed, file: SourceFile) -> str:
    """Name this version of a file, alike on any host. A refused file that deserves another try gets a new name."""
    parts = [feed.config_hash, file.path, file.version]
    if file.expired_refusal:
        parts.append(str(file.expired_refusal.load_id))
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def batches(files: Sequence[SourceFile]) -> Iterator[Sequence[SourceFile]]:
    return (files[start : start + FILES_PER_RUN] for start in range(0, len(files), FILES_PER_RUN))
