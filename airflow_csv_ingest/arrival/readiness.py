"""Whether a file is finished, by the feed's `ready` rule."""

import time
from dataclasses import dataclass
from typing import Self

from airflow_csv_ingest.arrival.store import State, Store
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Source, without_compression
from airflow_csv_ingest.orders_loader import Manifest
from airflow_csv_ingest.orders_loader.delivery import MAX_MANIFEST_BYTES, companion_path
from airflow_csv_ingest.orders_loader.ledger.files import Verdict

STAMP_JOINT = " with "


@dataclass(frozen=True)
class Waiting:
    reason: str
    seconds: float | None = None
    """Set where time alone will finish it."""

    @classmethod
    def for_stability(cls, window: float, age: float, size: int) -> Self | None:
        reason = f"is new or still growing: {size:,} bytes, unchanged for {age:.0f} s of the {window:g} s in stable_for"
        return cls(reason, window - age) if age < window else None


NEEDS_STABILITY = Waiting("")


def companion_template(source: Source) -> str:
    """The name of a file's marker, or else of its manifest, which counts even where the feed does not wait for one."""
    return source.marker if source.ready == "marker" else source.manifest


def companion_of(source: Source, path: str) -> str:
    return companion_path(companion_template(source), path)


def read_manifest(store: Store, path: str) -> Manifest:
    with store.fetched(path, MAX_MANIFEST_BYTES) as open_manifest, open_manifest() as file:
        return Manifest.read(file, path)


def settles(verdict: Verdict, file: State, companion: State | None) -> bool:
    """Whether the verdict is on this version. A new manifest earns a refused file another try."""
    file_stamp, _, companion_stamp = verdict.stamp.partition(STAMP_JOINT)
    return file_stamp == file.stamp and (
        not verdict.refused or companion_stamp == (companion.stamp if companion else "")
    )


def only_touched(verdict: Verdict | None, store: Store, file: State) -> bool:
    """Whether the verdict is on a file that differs from this one in its change time at most."""
    return bool(verdict and store.of_content(verdict.stamp.partition(STAMP_JOINT)[0]) == store.of_content(file.stamp))


def judge(
    source: Source, store: Store, path: str, file: State, companion: State | None, earlier: Verdict | None
) -> Waiting | None:
    """None if it is finished, and NEEDS_STABILITY if that depends on how long it has been as it is."""
    if source.ready in ("rename", "stable"):
        return None if source.ready == "rename" else _unless_long_there(source, store, file)
    beside = companion_of(source, path)
    if companion is None:
        return Waiting(f"has no {source.ready} {beside}")
    stale = Waiting(f"is newer than its {source.ready} {beside}, which may be that of an earlier version")
    used = earlier.stamp.partition(STAMP_JOINT)[2] if earlier and not earlier.refused else ""
    if used and store.of_content(used) == store.of_content(companion.stamp):
        both_only_touched = used != companion.stamp and only_touched(earlier, store, file)
        return None if both_only_touched else stale
    written_last = companion.changed >= file.changed
    if not written_last and file.modified and companion.modified and companion.modified >= file.modified:
        stale_or_touched = _unless_long_there(source, store, file)  # a chmod or a move may have come after both
    else:
        stale_or_touched = stale
    if source.ready == "marker":
        return None if written_last else stale_or_touched
    try:
        manifest = read_manifest(store, beside)
    except (ValidationError, FileNotFoundError):  # half written, or else the load will say what is wrong with it
        return _unless_long_there(source, store, companion) if written_last else stale
    if written_last:
        return None
    if manifest.bytes is not None and file.size < manifest.bytes and without_compression(path) == path:
        return Waiting(f"has {file.size:,} of the {manifest.bytes:,} bytes that its manifest promises")
    proves_its_file = manifest.sha256 or manifest.md5 or (manifest.bytes is not None and not earlier)
    return _unless_long_there(source, store, file) if proves_its_file else stale_or_touched


def _unless_long_there(source: Source, store: Store, file: State) -> Waiting | None:
    if store.objects or not source.stable_for:
        return None
    if store.clock_slack is None:
        return NEEDS_STABILITY
    window, age = source.stable_for.total_seconds(), time.time() - file.changed - store.clock_slack
    return Waiting.for_stability(window, age, file.size) if age >= 0 else NEEDS_STABILITY
