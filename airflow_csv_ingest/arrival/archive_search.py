"""Finding a day's files again in `archive` and `failed`."""

import posixpath
from collections.abc import Iterator
from datetime import date
from functools import cache

from airflow_csv_ingest.arrival.archive import REASON_SUFFIX, without_number
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.listing import Exclusions, list_folders
from airflow_csv_ingest.arrival.sidecars import has_one_sidecar_per_folder, sidecar_path
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.feed.pattern import ARCHIVED_VERSION


def find_archived(inbox: Inbox, day: date, include_failed: bool) -> list[SourceFile]:
    """Return the newest archived copy of each of a day's files."""
    folders = [inbox.source.archive]
    if include_failed:
        folders.append(inbox.source.failed)
    newest: dict[str, SourceFile] = {}
    for folder in filter(None, folders):
        for file in _newest_in(inbox, folder, day):
            if file.name not in newest or newest[file.name].info.changed <= file.info.changed:
                newest[file.name] = file
    return list(newest.values())


def _newest_in(inbox: Inbox, folder: str, day: date) -> list[SourceFile]:
    """Return the last copy of each of a day's files in one of the two folders."""
    files_tried = cache(inbox.memory.files_tried_on)

    def is_of_the_day(file: SourceFile) -> bool:
        """An undated name does not tell its day, so the content is compared with what the ledger has for that day."""
        if file.match.day:
            return True
        hashes = {sha256 for name, size, sha256 in files_tried(day) if (name, size) == (file.name, file.info.size)}
        return bool(hashes) and inbox.sha256(file) in hashes

    newest: dict[str, SourceFile] = {}
    for file in _list_copies(inbox, folder, day):
        is_newer = file.name not in newest or _archive_order(newest[file.name]) < _archive_order(file)
        if is_newer and is_of_the_day(file):
            newest[file.name] = file
    return list(newest.values())


def _archive_order(file: SourceFile) -> tuple[int, float]:
    number = ARCHIVED_VERSION.search(file.current_path)
    return int(number[1]) if number else 1, file.info.changed


def _list_copies(inbox: Inbox, template: str, day: date) -> Iterator[SourceFile]:
    """Yield the files under `archive` or `failed` whose names give that day, or none."""
    source = inbox.source
    store = inbox.store
    exclusions = Exclusions(source)
    for base, _ in list_folders(store, "", f"{template}/*", [day], None):
        for folder, listing in list_folders(store, base, source.pattern.text, [day], exclusions):
            for name, info in listing.files.items():
                path = posixpath.join(folder, without_number(name))
                match = source.pattern.match(path)
                if match and match.day in (day, None) and not name.endswith(REASON_SUFFIX):
                    moved_to = posixpath.join(base, folder, name)
                    sidecar = None if has_one_sidecar_per_folder(source) else store.info(sidecar_path(source, moved_to))
                    yield SourceFile(path, match, info, sidecar, moved_to=moved_to)
