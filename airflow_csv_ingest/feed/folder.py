"""A folder of feed files, where one broken file must not hide the others."""

import os
from contextlib import suppress
from pathlib import Path

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed.document import MAX_BYTES
from airflow_csv_ingest.feed.models import Feed


def feed_files(place: str | os.PathLike[str]) -> list[Path]:
    """The feed file itself, or those in a folder. Names that start with `_` or `.` are not feeds."""
    path = Path(place)
    if not path.is_dir():
        return [path]
    return sorted(f for f in path.iterdir() if f.suffix.lower() in (".yaml", ".yml") and f.name[0] not in "_.")


def read_feeds(
    place: str | os.PathLike[str], mentioning: str | None = None
) -> tuple[list[Feed], dict[Path, FeedError]]:
    """The good feeds, and the error of each other file. Of two with one name or DAG id, the first is good.

    With `mentioning`, a DAG id, only the files that can give that id are read.
    """
    feeds: list[Feed] = []
    errors: dict[Path, FeedError] = {}
    taken: dict[tuple[str, str], Path] = {}
    by_ledger: dict[tuple[str, str, str], Feed] = {}
    for path in feed_files(place):
        if mentioning and not _may_give(path, mentioning):
            continue
        try:
            feed = Feed.from_yaml(path)
            for key, value in (("name", feed.name), ("dag_id", feed.dag_id)):
                if (owner := taken.setdefault((key, value), path)) != path:
                    raise FeedError(f"{key}: {value!r} is already that of {owner.name}", file=str(path))
            # The ledger takes such twins for one feed, so the second one's columns would never load.
            twin = by_ledger.setdefault((feed.source_hash, feed.target.conn_id, feed.target.table), feed)
            if twin.columns.keys() != feed.columns.keys():
                raise FeedError(f"takes the same files into one table as {twin.name}; merge them", file=str(path))
            feeds.append(feed)
        except FeedError as error:
            errors[path] = error
    if not feeds and not errors and not mentioning:
        errors[Path(place)] = FeedError("holds no feed file (*.yaml)", file=str(place))
    return feeds, errors


def _may_give(path: Path, dag_id: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        text = file.read(MAX_BYTES)
        return dag_id.removeprefix("load_").encode() in text or b"name" not in text or b"\\" in text
    return False
