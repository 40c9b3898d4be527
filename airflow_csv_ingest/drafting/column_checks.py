"""Mistakes in a feed's `columns` that a load would find only with the database.

Reading a feed file does not look for them, because some do no harm to a table that exists.
"""

from collections.abc import Iterator
from difflib import get_close_matches

from airflow_csv_ingest.drafting.type_names import built_in_type, mistake_in
from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.reading import comparable


def check_columns(feed: Feed) -> list[str]:
    """Raise `FeedError` for all mistakes. Return a note on each type that only the database can vouch for."""
    errors = [*_unlisted_columns(feed), *_wrong_types(feed)]
    if errors:
        first, *others = errors
        raise FeedError("\n".join([first.cause, *map(str, others)]), file=first.file, line=first.line)
    declared = dict.fromkeys(column.type for column in feed.columns.values())
    unknown = [type for type in declared if type and not built_in_type(type)]
    return [f"the type {type} must be in the database, which is not checked" for type in unknown]


def _unlisted_columns(feed: Feed) -> Iterator[FeedError]:
    """Find the columns that `target` needs from the file, and `columns` lacks. The loader fills its other ones."""
    if not feed.lists_file_columns or feed.format.extra_columns == "add":
        return
    target = feed.target
    names = [*feed.columns, target.day_column] if target.day_column else list(feed.columns)
    known = set(map(comparable, names))
    needed = [("key", name) for name in target.key]
    if target.version:
        needed.append(("version", target.version))
    for key, name in needed:
        if comparable(name) not in known:
            [nearest] = get_close_matches(name, names, n=1, cutoff=0)
            yield feed.problem(("target", key), f"{name!r} is not among `columns`; the nearest is {nearest!r}")


def _wrong_types(feed: Feed) -> Iterator[FeedError]:
    for name, column in feed.columns.items():
        mistake = column.type and mistake_in(column.type)
        if mistake:
            yield feed.problem(("columns", name, "type"), mistake)
