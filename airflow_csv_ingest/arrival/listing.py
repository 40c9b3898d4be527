"""Walking only the folders that can hold a feed's files."""

import posixpath
import re
from collections.abc import Collection, Iterator
from datetime import date

from airflow_csv_ingest.arrival.store import Listing, NameFilter, Store, UnreadableFolderError
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import FilePattern, NameMatch, Source
from airflow_csv_ingest.feed.exclusions import Exclusions
from airflow_csv_ingest.feed.pattern import FIELD, is_valid_text

_ANY_DEPTH = "\0"  # stands for `**`, which two wildcards side by side must not be taken for
_WILDCARD = re.compile(r"[*?\[{]")


def list_folders(
    store: Store,
    base: str,
    pattern: str,
    days: Collection[date] | None,
    exclusions: Exclusions | None,
    wanted: NameFilter | None = None,
) -> Iterator[tuple[str, Listing]]:
    """List each folder under `base` that may hold a match, and give it with its path from there.

    With `days`, only the folders of those days are listed. `wanted` is as in `Store.list`.
    One unreadable folder among many is passed over with a warning.
    """
    seen: dict[str, Listing] = {}
    given: set[str] = set()
    has_many_folders = any(map(_WILDCARD.search, _folder_steps(pattern, None)))

    def listing(folder: str) -> Listing:
        if folder not in seen:
            path = posixpath.join(base, folder)
            try:
                seen[folder] = store.list(path, wanted)
            except UnreadableFolderError:
                if not folder or not has_many_folders:
                    raise
                store.pass_over(path, "no permission to read this folder. If it is not the feed's, add it to exclude")
                seen[folder] = Listing({}, [], [])
        return seen[folder]

    def walk(folder: str, steps: list[str]) -> Iterator[str]:
        if not steps:
            yield folder
        elif not _WILDCARD.search(steps[0]):
            yield from walk(posixpath.join(folder, steps[0]), steps[1:])
        else:
            if steps[0] == "**":
                yield from walk(folder, steps[1:])
            fits = FilePattern(steps[0].replace("**", "*"))
            for name in listing(folder).folders:
                inner = posixpath.join(folder, name)
                if fits.match(name) and not (exclusions and exclusions.covers_folder(inner)):
                    yield from walk(inner, steps if steps[0] == "**" else steps[1:])

    routes = {_folder_steps(pattern, day) for day in days} if days else {_folder_steps(pattern, None)}
    for steps in sorted(routes):
        for folder in walk("", list(steps)):
            if folder not in given:
                given.add(folder)
                yield folder, listing(folder)


def _folder_steps(pattern: str, day: date | None) -> tuple[str, ...]:
    """Turn the pattern's folders into globs, one for each level. All from a `**` on is one step."""
    marked = re.sub(r"\*\*+", _ANY_DEPTH, pattern)
    levels = FIELD.sub(lambda field: _field_as_glob(field, day), marked).split("/")
    steps: list[str] = []
    for level in levels:
        if _ANY_DEPTH in level:
            return (*steps, "**")
        steps.append(re.sub(r"\*+", "*", level))
    return tuple(steps[:-1])  # the last is the file's name


def _field_as_glob(field: re.Match[str], day: date | None) -> str:
    """Spell out as much of a `{field}` as the day settles. It settles neither a time nor the case of a month's name."""
    if field[1] != "date":
        return "?*"
    levels = []
    for level in (field[2] or "%Y-%m-%d").split("/"):
        if day and not re.search("%[HMSbB]", level):
            levels.append(day.strftime(level))
        else:
            levels.append(re.sub("%.", "?*", level))
    return "/".join(levels)


def require_feed_path(source: Source, path: str) -> NameMatch:
    """Match a path that comes from outside. Refuse it unless it lies under the root, and a scan would take it."""
    is_under_root = is_valid_text(path) and all(part not in ("", ".", "..") for part in path.split("/"))
    if is_under_root and not Exclusions(source).covers_any_part(path):
        match = source.pattern.match(path)
        if match:
            return match
    raise ValidationError(f"{path!r:.200} is not a path under the feed's root that matches {source.file}")
