"""One attempt at a delivery: what is asked for, and what is known of the file so far."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from airflow_csv_ingest.errors import TemporaryError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Footprint
from airflow_csv_ingest.ledger.records import FileVersion
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.manifest import Manifest
from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.reading import Checksums, Content

Progress = Callable[[float], None]
"""Is told which share of the file has been read."""


@dataclass(frozen=True)
class Attempt:
    """One try at loading a delivery: its feed, its options and its hashes.

    A step that learns more returns a new one, so that a failure can be recorded with all that was known.
    """

    feed: Feed
    delivery: Delivery
    options: LoadOptions
    progress: Progress | None
    content: Content
    started: float = field(default_factory=time.monotonic)
    manifest: Manifest | None = None
    checksums: Checksums | None = None
    footprint: Footprint = field(default_factory=Footprint)
    write_counter_at_lock: int = 0
    """How many writes the ledger had counted. A file that is refused for a conflict is tried again once that rises."""

    @property
    def sha256(self) -> str | None:
        return self.checksums.sha256 if self.checksums else None

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 3)

    def hashed(self) -> Self:
        """Read the manifest, if there is one, and hash the file."""
        manifest = self.delivery.file.read_manifest()
        needs_md5 = manifest is not None and bool(manifest.md5)
        checksums = self.content.checksums(md5=needs_md5, encoding=self.feed.format.encoding)
        return replace(self, manifest=manifest, checksums=checksums)

    def require_unchanged(self) -> None:
        """Raise unless the store still holds the version that was hashed."""
        if not self.delivery.file.is_unchanged():
            raise TemporaryError("changed while it was being loaded")

    def file_version(self, load_id: int) -> FileVersion:
        """Describe the file for the ledger. Unless it has arrived before, its arrival is the load `load_id`."""
        delivery = self.delivery
        return FileVersion(
            name=delivery.name,
            sort_key=replace(delivery.sort_key, arrival=delivery.sort_key.arrival or load_id),
            dated=delivery.dated,
            path=delivery.file.path,
            size=delivery.file.size,
            version=delivery.file.version,
            sha256=self.sha256,
            ends_with_line_end=self.checksums is not None and self.checksums.ends_with_line_end,
        )
