"""`archive` and `failed`: putting files away, and finding them again. A second version of `a.csv` is `a~2.csv`."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date

from airflow_csv_ingest.arrival.inbox import REASON_SUFFIX, Found, Inbox
from airflow_csv_ingest.arrival.listing import listings
from airflow_csv_ingest.arrival.readiness import companion_of
from airflow_csv_ingest.feed import without_compression
from airflow_csv_ingest.feed.pattern import ARCHIVED_VERSION, fill
from airflow_csv_ingest.orders_loader.delivery import companion_path
from airflow_csv_ingest.orders_loader.ledger.files import Move


def _versioned(path: str, version: int) -> str:
    plain = without_compression(path)
    stem, extension = posixpath.splitext(plain)
    return f"{stem}~{version}{extension}{path[len(plain) :]}" if version > 1 or ARCHIVED_VERSION.search(path) else path


def put_away(inbox: Inbox, found: Found, day: date, reason: str | None = None) -> str | None:
    """Move a loaded file to `archive`, or one refused for `reason` to `failed`. Safe to repeat after a crash."""
    source, store = inbox.source, inbox.store
    shelf = source.failed if reason else source.archive
    if not shelf:
        return None
    target = posixpath.join(fill(shelf, day, found.match.fields), found.path)
    if found.moved_to and ARCHIVED_VERSION.sub("", found.moved_to) == ARCHIVED_VERSION.sub("", target):
        return None
    if found.moved_to and (reason or not store.state(found.moved_to + REASON_SUFFIX)):
        return None  # only a refused file that has now loaded moves twice
    if not found.moved_to and inbox.goes_by_pauses:
        copied = next((move for move in inbox.memory.moves(found.path) if move.stamp == found.state.stamp), None)
        if copied or inbox.may_still_grow(found.state):
            return _copy_for_now(inbox, found, target, reason, copied)
    target = _free_name(inbox, target)
    if not store.move(found.place, target, found.state.stamp):
        return None
    if reason:
        store.write(target + REASON_SUFFIX, reason + "\n")
    if found.moved_to:
        store.remove(found.moved_to + REASON_SUFFIX)
    if found.companion and not _shared(inbox):
        store.move(companion_of(source, found.place), companion_of(source, target), found.companion.stamp)
    manifest, its_target = companion_path(source.manifest, found.place), companion_path(source.manifest, target)
    if source.ready == "marker" and "{" in source.manifest and (state := store.state(manifest)):
        store.move(manifest, its_target, state.stamp)
    return target


def _copy_for_now(inbox: Inbox, found: Found, target: str, reason: str | None, copied: Move | None) -> str | None:
    """Copy a file that a stalled upload may still write to. `Inbox.finish_moves` removes the original later."""
    store = inbox.store
    if copied and ARCHIVED_VERSION.sub("", copied.moved_to) == ARCHIVED_VERSION.sub("", target):
        target = copied.moved_to
    else:
        move = Move(found.path, _free_name(inbox, target), found.state.size, found.state.stamp)
        target = inbox.memory.claim_move(move, in_place_of=copied)
    if not store.state(target) and not store.copy(found.path, target, found.state.stamp):
        return None
    if (manifest := found.companion) and not _shared(inbox):
        path, to = companion_of(inbox.source, found.path), companion_of(inbox.source, target)
        store.copy(path, inbox.memory.claim_move(Move(path, to, manifest.size, manifest.stamp), None), manifest.stamp)
    if reason:
        store.write(target + REASON_SUFFIX, reason + "\n")
    elif copied and copied.moved_to != target:
        _remove_refused_copy(inbox, copied)
    return target


def keep_in_place(inbox: Inbox, found: Found) -> None:
    """Call off the move to `failed` that an earlier refusal of this file has begun."""
    for move in inbox.memory.moves(found.path):
        if move.stamp == found.state.stamp:
            inbox.memory.forget_move(move)
            _remove_refused_copy(inbox, move)


def _remove_refused_copy(inbox: Inbox, move: Move) -> None:
    if inbox.store.state(move.moved_to + REASON_SUFFIX):
        inbox.store.remove(move.moved_to)
        inbox.store.remove(move.moved_to + REASON_SUFFIX)


def put_away_shared_markers(inbox: Inbox, moved: Iterable[tuple[Found, str]]) -> None:
    """A marker for a whole folder follows the last of its files."""
    if not _shared(inbox):
        return
    for folder, (found, target) in {posixpath.dirname(it[0].path): it for it in moved if not it[0].moved_to}.items():
        marker, beside_target = companion_of(inbox.source, found.path), companion_of(inbox.source, target)
        left = {posixpath.join(folder, name) for name in inbox.store.list(folder).files} - {marker}
        if found.companion and not any(map(inbox.source.pattern.match, left)):
            inbox.store.move(marker, _free_name(inbox, beside_target), found.companion.stamp)


def _shared(inbox: Inbox) -> bool:
    return companion_of(inbox.source, "a") == companion_of(inbox.source, "b")


def _free_name(inbox: Inbox, target: str) -> str:
    """The name for the next version of a file. One listing tells, however many versions there are."""
    if not inbox.store.state(first := _versioned(target, 1)):
        return first
    folder, name = posixpath.split(target)
    versions = [1]
    for other in inbox.store.list(folder, wanted=lambda _: False).others:
        versions += [int(it) for it in re.findall(r"~(\d{1,9})", other) if _versioned(name, int(it)) == other]
    return _versioned(target, max(versions) + 1)


def put_away_on(inbox: Inbox, day: date, failed_too: bool, is_of_the_day: Callable[[Found], bool]) -> list[Found]:
    """The newest version of each of the day's files that has been put away. An undated name does not tell its day."""
    newest: dict[str, Found] = {}
    for shelf in filter(None, [inbox.source.archive, inbox.source.failed if failed_too else None]):
        on_shelf: dict[str, tuple[tuple[int, float], Found]] = {}
        for version, found in _on_shelf(inbox, shelf, day):
            name, age = without_compression(found.path), (version, found.state.changed)
            if (name not in on_shelf or on_shelf[name][0] < age) and (found.match.day or is_of_the_day(found)):
                on_shelf[name] = age, found
        for name, (_, found) in on_shelf.items():
            if name not in newest or newest[name].state.changed <= found.state.changed:
                newest[name] = found
    return list(newest.values())


def _on_shelf(inbox: Inbox, shelf: str, day: date) -> Iterator[tuple[int, Found]]:
    source, store = inbox.source, inbox.store
    for base, _ in listings(store, "", f"{shelf}/*", [day], None):
        for folder, listing in listings(store, base, source.pattern.text, [day], inbox.exclusions):
            for name, state in listing.files.items():
                version = ARCHIVED_VERSION.search(name)
                path = posixpath.join(folder, ARCHIVED_VERSION.sub("", name))
                match = source.pattern.match(path)
                if match and match.day in (day, None) and not name.endswith(REASON_SUFFIX):
                    place = posixpath.join(base, folder, name)
                    beside = companion_of(source, place)
                    companion = store.state(beside) if not _shared(inbox) else None
                    yield int(version[1]) if version else 1, Found(path, match, state, companion, moved_to=place)
