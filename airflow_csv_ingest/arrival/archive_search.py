"""Finding a day's files again in `archive` and `failed`."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import cache

from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.listing import list_folders
from airflow_csv_ingest.arrival.part_sets import as_sets
from airflow_csv_ingest.arrival.sidecars import REASON_SUFFIX, sidecar_path
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.feed.exclusions import Exclusions
from airflow_csv_ingest.feed.pattern import archive_number, numbered, without_number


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


def all_archived(inbox: Inbox, day: date) -> Iterator[SourceFile]:
    """Yield each copy in `archive` whose name gives that day, or none."""
    if inbox.source.archive:
        yield from _deliveries_in(inbox, inbox.source.archive, day)


def _deliveries_in(inbox: Inbox, folder: str, day: date) -> Iterator[SourceFile]:
    copies = _list_copies(inbox, folder, day)
    return _whole_sets(inbox, copies) if inbox.source.has_sets else copies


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
    for file in _deliveries_in(inbox, folder, day):
        is_newer = file.name not in newest or _archive_order(newest[file.name]) < _archive_order(file)
        if is_newer and is_of_the_day(file):
            newest[file.name] = file
    return list(newest.values())


def _archive_order(file: SourceFile) -> tuple[int, float]:
    return archive_number(file.current_path), file.info.changed


def _whole_sets(inbox: Inbox, copies: Iterator[SourceFile]) -> Iterator[SourceFile]:
    """Join the parts that have one number. Without the marker of that number, their move has not ended."""
    by_marker = defaultdict(list)
    for file in copies:
        marker = numbered(sidecar_path(inbox.source, file.current_path), archive_number(file.current_path))
        if file.current_path != marker:
            by_marker[marker].append(file)
    for marker, parts in by_marker.items():
        if info := inbox.store.info(marker):
            yield from (file._replace(sidecar=info) for file in as_sets(inbox.feed, inbox.store, parts))


def _list_copies(inbox: Inbox, template: str, day: date) -> Iterator[SourceFile]:
    """Yield the files under `archive` or `failed` whose names give that day, or none."""
    source = inbox.source
    store = inbox.store
    exclusions = Exclusions(source)
    for base, _ in list_folders(store, "", f"{template}/*", [day], None):
        for folder, listing in list_folders(
            store, base, source.pattern.text, source.pattern.days_in_names([day]), exclusions
        ):
            for name, info in listing.files.items():
                path = posixpath.join(folder, without_number(name))
                match = source.pattern.match(path)
                if match and match.day in (day, None) and not name.endswith(REASON_SUFFIX):
                    moved_to = posixpath.join(base, folder, name)
                    sidecar = None if source.has_one_sidecar_per_folder else store.info(sidecar_path(source, moved_to))
                    yield SourceFile(path, match, info, sidecar, moved_to=moved_to)
