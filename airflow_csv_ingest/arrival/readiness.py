"""Whether a file is finished, by the feed's `ready` rule.

Each check returns what the file waits for, or None if it is finished.
"""

import time
from collections.abc import Mapping

from airflow_csv_ingest.arrival.memory import Memory
from airflow_csv_ingest.arrival.sidecars import judged_versions, read_manifest, sidecar_path
from airflow_csv_ingest.arrival.source_file import SourceFile, Waiting
from airflow_csv_ingest.arrival.store import FileInfo, Store
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Feed, without_compression
from airflow_csv_ingest.orders_loader.manifest import Manifest, part_name

_AGE_UNKNOWN = Waiting("has no time that tells how long it has been unchanged")


def unfinished_files(feed: Feed, store: Store, memory: Memory, files: list[SourceFile]) -> dict[str, Waiting]:
    """Return what each unfinished file waits for, by path.

    Where the store's times do not tell how long a file has been unchanged, `memory` does, for all of them at once.
    """
    rules = _Rules(feed, store)
    results = {file.path: rules.check(file) for file in files}
    of_unknown_age = [file for file in files if results[file.path] is _AGE_UNKNOWN]
    ages = memory.ages({file.path: file.version for file in of_unknown_age})
    for file in of_unknown_age:
        results[file.path] = rules.check_age(file.info, ages[file.path])
    return {path: waiting for path, waiting in results.items() if waiting}


class _Rules:
    def __init__(self, feed: Feed, store: Store) -> None:
        self._feed = feed
        self._source = feed.source
        self._store = store

    def check(self, file: SourceFile) -> Waiting | None:
        rule = self._source.ready
        if rule == "rename":
            return None
        if rule == "stable":
            return self._check_stable(file.info)
        if file.sidecar is None:
            return Waiting(f"has no {rule} {sidecar_path(self._source, file.path)}")
        used_version = _used_sidecar_version(file)
        if used_version and self._store.is_same_upload(used_version, file.sidecar.version):
            # An old sidecar vouches for no new upload. But a chmod of the whole folder changes both, and brings none.
            both_changed = used_version != file.sidecar.version
            return None if both_changed and file.was_seen_before(self._store) else self._stale_sidecar(file)
        if rule == "marker":
            return self._check_written_last(file, file.sidecar)
        return self._check_manifest(file, file.sidecar)

    def check_age(self, info: FileInfo, age: float) -> Waiting | None:
        """Check that a file which has been unchanged for `age` seconds has been so for `stable_for`."""
        window = self._source.stable_for.total_seconds()
        if age >= window:
            return None
        progress = f"{info.size:,} bytes, unchanged for {age:.0f} s of the {window:g} s in stable_for"
        return Waiting(f"is new or still growing: {progress}", window - age)

    def _check_stable(self, info: FileInfo) -> Waiting | None:
        """Check that a file has stopped changing, as far as the store's own times tell."""
        if self._store.uploads_are_atomic or not self._source.stable_for:
            return None
        if self._store.clock_slack is None:
            return _AGE_UNKNOWN
        age = time.time() - info.changed - self._store.clock_slack
        return self.check_age(info, age) if age >= 0 else _AGE_UNKNOWN

    def _check_written_last(self, file: SourceFile, sidecar: FileInfo) -> Waiting | None:
        """Check that the sidecar was written after its file."""
        if sidecar.changed >= file.info.changed:
            return None
        if file.info.modified and sidecar.modified and sidecar.modified >= file.info.modified:
            # The file was renamed or given other permissions since, or else an upload sets its time back.
            return self._check_stable(file.info)
        return self._stale_sidecar(file)

    def _check_manifest(self, file: SourceFile, sidecar: FileInfo) -> Waiting | None:
        """Check that the manifest came after its file, or else that it can prove the file to be whole."""
        came_last = sidecar.changed >= file.info.changed
        try:
            manifest = read_manifest(self._store, sidecar_path(self._source, file.path))
        except (ValidationError, FileNotFoundError):  # half written, or else the load will say what is wrong with it
            return self._check_stable(sidecar) if came_last else self._stale_sidecar(file)
        if file.set_name:
            manifest = manifest.of_set(self._feed, file.set_name)
        if file.set_name and manifest.parts is not None and (waiting := _check_listed_parts(file, manifest.parts)):
            return waiting
        if came_last:
            return None
        is_compressed = without_compression(file.path) != file.path
        if manifest.bytes is not None and file.info.size < manifest.bytes and not is_compressed:
            return Waiting(f"has {file.info.size:,} of the {manifest.bytes:,} bytes that its manifest promises")
        is_first_version = file.earlier_verdict is None or file.earlier_verdict.lapsed
        if manifest.sha256 or manifest.md5 or (manifest.bytes is not None and is_first_version):
            return self._check_stable(file.info)
        return self._check_written_last(file, sidecar)

    def _stale_sidecar(self, file: SourceFile) -> Waiting:
        sidecar = sidecar_path(self._source, file.path)
        return Waiting(f"is newer than its {self._source.ready} {sidecar}, which may be that of an earlier version")


def _check_listed_parts(file: SourceFile, listed: Mapping[str, Manifest]) -> Waiting | None:
    if not listed:
        return Waiting("is not listed in its manifest")
    lacking = listed.keys() - {part_name(part.path) for part in file.parts}
    if lacking:
        return Waiting(f"lacks {len(lacking):,} of the {len(listed):,} parts in its manifest, such as {min(lacking)}")
    return None


def _used_sidecar_version(file: SourceFile) -> str | None:
    """Return the version of the sidecar with which an earlier version of the file has loaded.

    That of a refused set counts too, or taking the bad part away would load the others.
    """
    if file.earlier_verdict is None or (file.earlier_verdict.refused and not file.set_name):
        return None
    _, sidecar_version = judged_versions(file.earlier_verdict)
    return sidecar_version
