"""Moving a set of parts: all under one number, and their marker last. Only with its marker is a set archived."""

import posixpath
from contextlib import suppress

from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.sidecars import REASON_SUFFIX, manifest_path, read_manifest, sidecar_path
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed.pattern import archive_number, numbered, without_number
from airflow_csv_ingest.ledger.file_state import Move
from airflow_csv_ingest.orders_loader.manifest import part_name


def archive_set(inbox: Inbox, file: SourceFile, target: str, reason: str | None) -> str | None:
    """Move a set into the folder of `target`. Return the new path of its first part, or None if it has not moved."""
    store = inbox.store
    source = inbox.source
    number = archive_number(file.moved_to) if file.moved_to else 1
    marker = numbered(sidecar_path(source, file.current_path), number)
    leaves_failed = bool(file.moved_to and not reason and store.info(marker + REASON_SUFFIX))
    if not (file.set_name and file.sidecar) or (file.moved_to and not leaves_failed):
        return None
    # The claim keeps the number, so that a move which breaks off goes on under the same one.
    move = Move(file.set_name, _free_marker_name(inbox, file, target), file.sidecar.size, file.sidecar.version)
    marker_target = inbox.memory.claim_move(move, in_place_of=None)

    def target_of(path: str) -> str:
        moved = posixpath.join(posixpath.dirname(marker_target), posixpath.basename(path))
        return numbered(moved, archive_number(marker_target))

    for part in _vouched_for(inbox, file, marker):
        if not store.move(part.current_path, target_of(part.path), part.info.version):
            return None
    manifest = numbered(manifest_path(source, file.current_path), number)
    if manifest != marker and (info := store.info(manifest)):
        store.move(manifest, target_of(manifest_path(source, file.path)), info.version)
    if reason:
        store.write(marker_target + REASON_SUFFIX, reason + "\n")
    if not file.moved_to and has_more_files(inbox, file):
        store.copy(marker, marker_target, file.sidecar.version)
    else:
        store.move(marker, marker_target, file.sidecar.version)
    if leaves_failed:
        store.remove(marker + REASON_SUFFIX)
    inbox.memory.forget_move(move)
    return target_of(file.path)


def has_more_files(inbox: Inbox, file: SourceFile) -> bool:
    """Tell whether the marker in a file's folder still has other files to vouch for."""
    folder = posixpath.dirname(file.path)
    paths = {posixpath.join(folder, name) for name in inbox.store.list(folder).files}
    return any(map(inbox.source.pattern.match, paths - {sidecar_path(inbox.source, file.path)}))


def _free_marker_name(inbox: Inbox, file: SourceFile, target: str) -> str:
    """Return the marker's path in the archive, with a number that no earlier copy of the set has used."""
    own_folder = posixpath.dirname(file.path)

    def is_of_the_set(name: str) -> bool:
        return name == inbox.source.sidecar or inbox.feed.name_of_set(posixpath.join(own_folder, name)) == file.set_name

    names = inbox.store.list(posixpath.dirname(target), wanted=lambda _: False).others
    taken = [archive_number(name) for name in names if is_of_the_set(without_number(name))]
    return numbered(sidecar_path(inbox.source, target), max(taken, default=0) + 1)


def _vouched_for(inbox: Inbox, file: SourceFile, marker: str) -> list[SourceFile]:
    """Return the parts that were the delivery. One that its manifest does not list may belong to the next."""
    listed = None
    if inbox.source.ready == "manifest":
        with suppress(ValidationError, FileNotFoundError):  # then the set was refused for that, as a whole
            listed = read_manifest(inbox.store, marker).parts
    return [part for part in file.parts if listed is None or part_name(part.path) in listed]
