"""A folder of feed files, where one broken file must not hide the others."""

import os
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed.document import MAX_BYTES
from airflow_csv_ingest.feed.models import DEFAULTS_FILE, Feed


def feed_files(place: str | os.PathLike[str]) -> list[Path]:
    """Return the feed file itself, or those in a folder. Names that start with `_` or `.` are not feeds."""
    path = Path(place)
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if _is_feed_file(file))


def read_feeds(
    place: str | os.PathLike[str], mentioning: str | None = None
) -> tuple[list[Feed], dict[Path, FeedError]]:
    """Return the good feeds, and the error of each other file. Of two with one name or DAG id, the first is good.

    `mentioning` is the id of the one DAG that a task needs. Parsing is slow, so the files that hold its name are
    tried first, and the others are left out if it is among them.
    """
    files = feed_files(place)
    if mentioning:
        name = mentioning.removeprefix("load_")
        feeds, errors = _read_files([file for file in files if _contains(file, name)])
        if any(feed.dag_id == mentioning for feed in feeds):
            return feeds, errors
    elif not files:
        return [], {Path(place): FeedError("holds no feed file (*.yaml)", file=str(place))}
    return _read_files(files)


def other_readers_of_zips(feed: Feed) -> list[Feed] | None:
    """Return the feeds beside this one that read a `member` in the same root. None if a broken one may be such."""
    if feed.path is None or not feed.path.parent.is_dir():
        return []
    folder = feed.path.parent
    files = feed_files(folder)
    if not _contains(folder / DEFAULTS_FILE, "member"):
        files = [file for file in files if _contains(file, "member")]
    others = []
    for file in files:
        try:
            other = Feed.from_yaml(file)
        except FeedError:
            return None
        if other.source.member and other.name != feed.name and other.place == feed.place:
            others.append(other)
    return others


def _is_feed_file(file: Path) -> bool:
    return file.suffix.lower() in (".yaml", ".yml") and not file.name.startswith(("_", "."))


def _contains(file: Path, text: str) -> bool:
    try:
        with file.open("rb") as stream:
            return text.encode() in stream.read(MAX_BYTES)
    except OSError:
        return False


def _read_files(files: list[Path]) -> tuple[list[Feed], dict[Path, FeedError]]:
    feeds: list[Feed] = []
    errors: dict[Path, FeedError] = {}
    owners: dict[tuple[str, str], Path] = {}
    by_source_and_table: dict[tuple[str, str, str], Feed] = {}
    for file in files:
        try:
            feed = Feed.from_yaml(file)
            for key, value in (("name", feed.name), ("dag_id", feed.dag_id)):
                owner = owners.setdefault((key, value), file)
                if owner != file:
                    raise FeedError(f"{key}: {value!r} is already that of {owner.name}", file=str(file))
            # The ledger takes two such feeds for one, so the second one's columns would never load.
            first = by_source_and_table.setdefault((feed.source_hash, feed.target.conn_id, feed.target.table), feed)
            if first.columns.keys() != feed.columns.keys():
                raise FeedError(f"takes the same files into one table as {first.name}; merge them", file=str(file))
            if feed.source.member:
                _require_one_database(feed, [other for other in feeds if other.source.member])
            feeds.append(feed)
        except FeedError as error:
            errors[file] = error
    return feeds, errors


def _require_one_database(feed: Feed, others: list[Feed]) -> None:
    """Only their ledger tells when all feeds have loaded a zip, so that it may move."""
    for other in others:
        is_shared = (other.place, other.source.pattern.text) == (feed.place, feed.source.pattern.text)
        is_moved = any(it.source.archive or it.source.failed for it in (feed, other))
        if is_shared and is_moved and other.target.conn_id != feed.target.conn_id:
            cause = f"must be that of {other.name}, which reads the same zips. Or leave out archive and failed in both"
            raise feed.problem(("target", "conn_id"), cause)


def feeds_before(feed: Feed) -> list[Feed]:
    """Read the feeds that `after` names. Raises `FeedError` if one is not there, or they wait for each other."""
    if not feed.after:
        return []
    siblings = {other.name: other for other in _siblings(feed)}
    for name in feed.after:
        if name not in siblings:
            raise feed.problem(("after",), f"no valid feed in this folder is named {name}")
        if siblings[name].target.conn_id != feed.target.conn_id:
            raise feed.problem(("after",), f"{name} has another target.conn_id, so its ledger cannot be seen")
    try:
        TopologicalSorter({name: other.after for name, other in siblings.items()}).prepare()
    except CycleError as cycle:
        if feed.name in cycle.args[1]:
            raise feed.problem(("after",), f"the feeds wait for each other: {', '.join(cycle.args[1])}") from None
    return [siblings[name] for name in feed.after]


def _siblings(feed: Feed) -> list[Feed]:
    return read_feeds(feed.path.parent)[0] if feed.path and feed.path.is_file() else []
