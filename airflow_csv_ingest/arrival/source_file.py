"""One file in a feed's store."""

from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from typing import NamedTuple

from airflow_csv_ingest.arrival.sidecars import joint_version, judged_versions
from airflow_csv_ingest.arrival.store import FileInfo, Store
from airflow_csv_ingest.feed import NameMatch, without_compression
from airflow_csv_ingest.ledger.file_state import Verdict
from airflow_csv_ingest.orders_loader.delivery import natural_order


class Waiting(NamedTuple):
    """Why a file may not load yet."""

    reason: str
    seconds: float | None = None
    """How long is left, if time alone will finish the file."""


class SourceFile(NamedTuple):
    """A file, or a set of parts, as one scan saw it. It is a tuple because a scan may make 100,000 of them."""

    path: str
    """Where it arrived, under the root."""
    match: NameMatch
    info: FileInfo
    sidecar: FileInfo | None = None
    verdict: Verdict | None = None
    """The ledger's verdict on this version, if it has one that still stands."""
    expired_refusal: Verdict | None = None
    """A refusal of this version that no longer stands, because the feed or the database has changed."""
    earlier_verdict: Verdict | None = None
    """The ledger's verdict on this path, if that is on another version."""
    waiting: Waiting | None = None
    passed_over: bool = False
    """It loads only when its day is asked for: that day is not due yet, or lies before the feed's first."""
    moved_to: str | None = None
    """Where it lies now, if in `archive` or `failed`."""
    set_name: str | None = None
    parts: "tuple[SourceFile, ...]" = ()
    """These two are given for a set. Its paths are those of its first part, and its `info` is of all parts."""

    @property
    def ledger_path(self) -> str:
        """The path under which its verdict is kept."""
        return self.set_name or self.path

    @property
    def current_path(self) -> str:
        return self.moved_to or self.path

    @property
    def name(self) -> str:
        """What the ledger calls it: its path, less any compression suffix."""
        return self.set_name or without_compression(self.path)

    @property
    def version(self) -> str:
        """A text that changes whenever the file or its sidecar does."""
        return joint_version(self.info, self.sidecar)

    @property
    def last_verdict(self) -> Verdict | None:
        """The ledger's last verdict on this path, on whichever version."""
        return self.verdict or self.expired_refusal or self.earlier_verdict

    @property
    def sort_key(self) -> tuple[date, str, float]:
        """Sorts dated files by day and name, and after them the undated ones by arrival."""
        if self.match.day:
            return self.match.day, self.match.time_in_period + natural_order(self.name), self.info.changed
        return date.max, f"{self.info.changed:030.6f}{natural_order(self.path)}", 0

    def day_sent(self, zone: tzinfo) -> date:
        """Return the day in its name, or else the one on which it seems to have been written."""
        written = min(self.info.changed, self.info.modified or self.info.changed)
        return self.match.day or datetime.fromtimestamp(written, zone).date()

    def was_seen_before(self, store: Store) -> bool:
        """Tell whether this upload has had a verdict. A chmod makes a new version of a file, but no new upload."""
        if self.last_verdict is None:
            return False
        judged_version, _ = judged_versions(self.last_verdict)
        return store.is_same_upload(judged_version, self.info.version)


def in_load_order(files: Iterable[SourceFile]) -> list[SourceFile]:
    return sorted(files, key=lambda file: file.sort_key)
