"""Walking only the folders that can hold a feed's files."""

import posixpath
import re
from collections.abc import Collection, Iterator
from datetime import date
from fnmatch import translate

from airflow_csv_ingest.arrival.store import Listing, Store, UnreadableFolderError, Wanted
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import FilePattern, NameMatch, Source
from airflow_csv_ingest.feed.pattern import FIELD

TEMPORARY_NAMES = ("*.part", "*.tmp", "*.filepart", "*.crdownload", "~$*", ".*")
_WILDCARD = re.compile(r"[*?\[{]")


class Exclusions:
    def __init__(self, source: Source) -> None:
        self._temporary = re.compile("|".join(map(translate, TEMPORARY_NAMES)), re.IGNORECASE)
        self._given = re.compile("|".join(translate(glob.rstrip("/")) for glob in source.exclude) or "(?!)")
        shelves = [posixpath.normpath(FIELD.sub("*", place)) for place in (source.archive, source.failed) if place]
        tops = [re.sub(r"/\*.*", "", shelf) for shelf in shelves]  # all of `archive`, for archive/{date:%Y/%m}
        self._put_away = re.compile("|".join(map(translate, tops)) or "(?!)")

    def covers(self, path: str) -> bool:
        """Tell whether a file is excluded, given that its folder is not."""
        name = path.rpartition("/")[2]
        return bool(self._temporary.match(name) or self._given.match(name) or self._given.match(path))

    def covers_folder(self, path: str) -> bool:
        return self.covers(path) or bool(self._put_away.match(path))

    def covers_any_part(self, path: str) -> bool:
        parts = path.split("/")
        return self.covers(path) or any(self.covers_folder("/".join(parts[:count])) for count in range(1, len(parts)))


def listings(
    store: Store,
    base: str,
    pattern: str,
    days: Collection[date] | None,
    exclusions: Exclusions | None,
    wanted: Wanted | None = None,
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

    for steps in sorted({_folder_steps(pattern, day) for day in days} if days else [_folder_steps(pattern, None)]):
        for folder in walk("", list(steps)):
            if folder not in given:
                given.add(folder)
                yield folder, listing(folder)


def _folder_steps(pattern: str, day: date | None) -> tuple[str, ...]:
    """The pattern's folders as globs, with as much of the date as the day settles. All from a `**` on is one step."""

    def spelled(field: re.Match[str]) -> str:
        if field[1] != "date":
            return "?*"
        parts = (field[2] or "%Y-%m-%d").split("/")
        return "/".join(
            day.strftime(it) if day and not re.search("%[HMSbB]", it) else re.sub("%.", "?*", it) for it in parts
        )

    *folders, name = FIELD.sub(spelled, re.sub(r"\*\*+", "\0", pattern)).split("/")
    deep = next((index for index, step in enumerate([*folders, name]) if "\0" in step), None)
    steps = [re.sub(r"\*+", "*", step) for step in folders[:deep]]
    return tuple(steps) if deep is None else (*steps, "**")


def require_own(source: Source, path: str) -> NameMatch:
    """A path that comes from outside must lie under the root, and be one that a look would take."""
    plain = usable(path) and all(part not in ("", ".", "..") for part in path.split("/"))
    if plain and not Exclusions(source).covers_any_part(path) and (match := source.pattern.match(path)):
        return match
    raise ValidationError(f"{path!r:.200} is not a path under the feed's root that matches {source.file}")


def usable(path: str) -> bool:
    """A name that is not valid text could not be entered in the ledger."""
    return "\0" not in path and (path.isascii() or not re.search("[\ud800-\udfff]", path))
