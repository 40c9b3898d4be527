"""Moving files to `archive` and `failed`. Nothing is overwritten: a second `a.csv` becomes `a~2.csv`."""

import posixpath
import re
from collections.abc import Iterable
from datetime import date

from airflow_csv_ingest.arrival.archive_sets import archive_set, has_more_files
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.shared_files import is_left_to_other_feeds
from airflow_csv_ingest.arrival.sidecars import REASON_SUFFIX, manifest_path, sidecar_path
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.arrival.store import Store
from airflow_csv_ingest.feed.pattern import fill, numbered, without_number
from airflow_csv_ingest.ledger.file_state import Move


def archive_file(inbox: Inbox, file: SourceFile, day: date, reason: str | None = None) -> str | None:
    """Move a loaded file to `archive`, or one refused for `reason` to `failed`. Safe to repeat after a crash.

    Return its new path, or None if it has not moved.
    """
    folder = inbox.source.failed if reason else inbox.source.archive
    if not folder or is_left_to_other_feeds(inbox, file, is_refused=bool(reason)):
        return None
    target = posixpath.join(fill(folder, day, file.match.fields), file.path)
    if file.parts:
        return archive_set(inbox, file, target, reason)
    if file.moved_to:
        # Only a refused file that has now loaded moves a second time.
        if reason or without_number(file.moved_to) == without_number(target):
            return None
        if not inbox.store.info(file.moved_to + REASON_SUFFIX):
            return None
    elif inbox.uploads_may_stall:
        begun = _unfinished_move(inbox, file)
        if begun or inbox.may_still_grow(file.info):
            return _begin_move(inbox, file, target, reason, begun)
    return _move_now(inbox, file, target, reason)


def cancel_move(inbox: Inbox, file: SourceFile) -> None:
    """Call off the move to `failed` that an earlier refusal of this file has begun."""
    move = _unfinished_move(inbox, file)
    if move:
        inbox.memory.forget_move(move)
        _remove_refused_copy(inbox.store, move)


def archive_folder_sidecars(inbox: Inbox, moved: Iterable[tuple[SourceFile, str]]) -> None:
    """Move each marker that stands for a whole folder, once the last of its files has gone.

    `moved` has the files that were archived, each with its new path.
    """
    source = inbox.source
    if not source.has_one_sidecar_per_folder or source.has_sets:
        return
    last_by_folder = {posixpath.dirname(file.path): (file, target) for file, target in moved if not file.moved_to}
    for file, target in last_by_folder.values():
        marker = sidecar_path(source, file.path)
        if file.sidecar and not has_more_files(inbox, file):
            marker_target = _free_name(inbox.store, sidecar_path(source, target))
            inbox.store.move(marker, marker_target, file.sidecar.version)


def not_yet_archived(inbox: Inbox, files: Iterable[SourceFile]) -> list[SourceFile]:
    """Return the files that have their verdict but are not in `archive` or `failed` yet, as after a crash."""
    due = []
    for file in files:
        if file.verdict and not file.verdict.conflict:
            folder = inbox.source.failed if file.verdict.refused else inbox.source.archive
            if folder and not is_left_to_other_feeds(inbox, file, file.verdict.refused):
                due.append(file)
    if not due:
        return []
    copies = {(move.path, move.version): move.moved_to for move in inbox.memory.moves()}

    def is_copied(file: SourceFile) -> bool:
        copy = copies.get((file.path, file.info.version))
        return copy is not None and inbox.store.info(copy) is not None

    return [file for file in due if not is_copied(file)]


def _move_now(inbox: Inbox, file: SourceFile, target: str, reason: str | None) -> str | None:
    store = inbox.store
    target = _free_name(store, target)
    if not store.move(file.current_path, target, file.info.version):
        return None
    if reason:
        store.write(target + REASON_SUFFIX, reason + "\n")
    if file.moved_to:
        store.remove(file.moved_to + REASON_SUFFIX)
    _move_sidecars(inbox, file, target)
    return target


def _move_sidecars(inbox: Inbox, file: SourceFile, target: str) -> None:
    """Move a file's own marker and manifest after it."""
    source = inbox.source
    if file.sidecar and not source.has_one_sidecar_per_folder:
        inbox.store.move(sidecar_path(source, file.current_path), sidecar_path(source, target), file.sidecar.version)
    if source.ready == "marker" and "{" in source.manifest:
        manifest = manifest_path(source, file.current_path)
        info = inbox.store.info(manifest)
        if info:
            inbox.store.move(manifest, manifest_path(source, target), info.version)


def _begin_move(inbox: Inbox, file: SourceFile, target: str, reason: str | None, begun: Move | None) -> str | None:
    """Copy a file that a stalled upload may still write to. A later `Inbox.scan` removes the original."""
    store = inbox.store
    if begun and without_number(begun.moved_to) == without_number(target):
        target = begun.moved_to
    else:
        move = Move(file.path, _free_name(store, target), file.info.size, file.info.version)
        target = inbox.memory.claim_move(move, in_place_of=begun)
    if not store.info(target) and not store.copy(file.path, target, file.info.version):
        return None
    if file.sidecar and not inbox.source.has_one_sidecar_per_folder:
        sidecar = sidecar_path(inbox.source, file.path)
        move = Move(sidecar, sidecar_path(inbox.source, target), file.sidecar.size, file.sidecar.version)
        store.copy(sidecar, inbox.memory.claim_move(move, in_place_of=None), file.sidecar.version)
    if reason:
        store.write(target + REASON_SUFFIX, reason + "\n")
    elif begun and begun.moved_to != target:
        _remove_refused_copy(store, begun)
    return target


def _unfinished_move(inbox: Inbox, file: SourceFile) -> Move | None:
    """Find the move of this version of a file, if it has been copied and is not yet removed."""
    for move in inbox.memory.moves(file.path):
        if move.version == file.info.version:
            return move
    return None


def _remove_refused_copy(store: Store, move: Move) -> None:
    if store.info(move.moved_to + REASON_SUFFIX):
        store.remove(move.moved_to)
        store.remove(move.moved_to + REASON_SUFFIX)


def _free_name(store: Store, target: str) -> str:
    """Return the name for the next copy of a file. One listing tells, however many copies there are."""
    first = numbered(target, 1)
    if not store.info(first):
        return first
    folder, name = posixpath.split(target)
    highest = 1
    for other in store.list(folder, wanted=lambda _: False).others:
        for number in map(int, re.findall(r"~(\d{1,9})", other)):
            if numbered(name, number) == other:
                highest = max(highest, number)
    return numbered(target, highest + 1)
