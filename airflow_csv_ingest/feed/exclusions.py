"""The paths under the root that are never a feed's files."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import translate

from airflow_csv_ingest.feed.pattern import FIELD
from airflow_csv_ingest.feed.source import Source

TEMPORARY_NAMES = ("*.part", "*.tmp", "*.filepart", "*.crdownload", "~$*", ".*")
_NOTHING = "(?!)"


class Exclusions:
    """The paths that a scan leaves out: temporary names, `source.exclude`, and the folders `archive` and `failed`."""

    def __init__(self, source: Source) -> None:
        self._temporary = _any_glob(TEMPORARY_NAMES, re.IGNORECASE)
        self._has_excludes = bool(source.exclude)
        self._excluded = _any_glob(glob.rstrip("/") for glob in source.exclude)
        self._archives = _any_glob(_top_folder(folder) for folder in (source.archive, source.failed) if folder)

    def covers(self, path: str) -> bool:
        """Tell whether a file is excluded, given that its folder is not."""
        name = path.rpartition("/")[2]
        if self._temporary.match(name):
            return True
        return self._has_excludes and bool(self._excluded.match(name) or self._excluded.match(path))

    def covers_folder(self, path: str) -> bool:
        return self.covers(path) or bool(self._archives.match(path))

    def covers_any_part(self, path: str) -> bool:
        """Tell whether a file, or any folder above it, is excluded."""
        parts = path.split("/")
        folders = ["/".join(parts[:count]) for count in range(1, len(parts))]
        return self.covers(path) or any(self.covers_folder(folder) for folder in folders)


def _any_glob(globs: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    """Compile a regular expression that matches what any of the globs does."""
    return re.compile("|".join(map(translate, globs)) or _NOTHING, flags)


def _top_folder(template: str) -> str:
    """Return the glob for all that a template can fill: `archive` for `archive/{date:%Y/%m}`."""
    glob = posixpath.normpath(FIELD.sub("*", template))
    return glob.partition("/*")[0]
