"""One file on one day, as the loader is handed it."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, BinaryIO, Self

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Feed, FilePattern, NameMatch, without_compression
from airflow_csv_ingest.feed.pattern import ARCHIVED_VERSION

MAX_MANIFEST_BYTES = 1_000_000


@dataclass(frozen=True)
class Manifest:
    """What the sender promises. `bytes` and the checksums are of the file as sent, or of the CSV inside it."""

    rows: int | None = None
    bytes: int | None = None
    sha256: str | None = None
    md5: str | None = None

    @classmethod
    def read(cls, file: BinaryIO, name: str) -> Self:
        try:
            given = {key.lower(): value for key, value in json.loads(file.read(MAX_MANIFEST_BYTES)).items()}
            counts: dict[str, Any] = {
                key: int(str(given[key])) for key in ("rows", "bytes") if given.get(key) is not None
            }
            sums = {key: given[key].lower() for key in ("sha256", "md5") if given.get(key) is not None}
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValidationError(f"its manifest {name} is not a JSON object of counts and sums: {error}") from None
        if not counts and not sums:
            raise ValidationError(f"its manifest {name} has none of rows, bytes, sha256, md5")
        return cls(**counts, **sums)


@dataclass(frozen=True)
class Delivery:
    name: str
    """The path under the root, less any compression suffix."""
    day: date
    dated: bool
    """False where the day is only that of arrival."""
    by_arrival: bool
    """Its place within the day is that of its arrival: its name has no date, or does not fit the pattern."""
    path: str
    """Where it lies, with its compression suffix: under the root, or absolute for a copy from elsewhere."""
    size: int
    stamp: str
    """Changes whenever the content may have. A poll compares it with the ledger's in place of hashing."""
    open: Callable[[], BinaryIO]
    """The bytes as sent, seekable. Called several times."""
    unchanged: Callable[[], bool]
    """Whether the source still holds this version. Asked under the lock, and again before commit.
    Raises FileNotFoundError if it holds none."""
    fields: Mapping[str, str] = field(default_factory=dict)
    manifest: Callable[[], Manifest | None] = lambda: None
    seen_before: bool = False
    """This very copy has had a verdict, so it is no fresh upload of earlier bytes."""
    may_have_grown: bool = False
    """Only a pause said that the last version under this name was finished."""
    day_given: bool = False
    """A person has named the day, so the ledger does not change it."""
    found_by_a_look: bool = False
    """A watcher or a run has judged it finished, not a person."""

    @classmethod
    def of_file(cls, feed: Feed, file: Path, day: date | None = None) -> Self:
        """A local file that a person names, wherever it lies."""
        file = Path(os.path.abspath(file))
        found = file.stat()
        if not file.is_file():
            raise ValidationError("is not a regular file")
        path = _path_under_root(feed, file)
        if not is_text(path or str(file)):
            raise ValidationError("its path is not valid UTF-8, so the ledger cannot hold it. Rename it")
        shelves = filter(None, [feed.source.archive, feed.source.failed])
        put_away = any((path or "").startswith(shelf.partition("{")[0].rstrip("/") + "/") for shelf in shelves)
        name, match = _identify(feed, file, None if put_away else path, day)
        if (put_away or not match) and (plain := ARCHIVED_VERSION.sub("", file.name)) != file.name:
            plain_name, plain_match = _identify(feed, file.with_name(plain), None, day)
            if plain_match:
                name, match = plain_name, plain_match
        if match and match.day and day and match.day != day:
            raise ValidationError(f"its name says {match.day}, but the day given is {day}")
        dated = bool(match.day or (day and feed.source.pattern.dated)) if match else bool(day)
        return cls(
            name=without_compression(name),
            day=day or (match and match.day) or feed.today(),
            dated=dated,
            by_arrival=not (match and dated),
            path=path or str(file),
            size=found.st_size,
            stamp=local_stamp(found),
            open=lambda: file.open("rb"),
            unchanged=lambda: local_stamp(file.stat()) == local_stamp(found),
            fields=match.fields if match else {},
            manifest=lambda: _manifest_beside(feed, file),
            seen_before=put_away,
            day_given=day is not None,
        )


def is_text(path: str) -> bool:
    """False for a path with bytes that are not UTF-8, which Python gives as lone surrogates."""
    return path.isascii() or not re.search("[\ud800-\udfff]", path)


def local_stamp(stat: os.stat_result) -> str:
    """The change time is in it because an uploader can set the modification time back."""
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def companion_path(template: str, path: str) -> str:
    """Where the marker or manifest of `path` lies. `{stem}` lacks the extension; `{name}` is the whole name."""
    folder, name = posixpath.split(path)
    stem = posixpath.splitext(name if name.lower().endswith(".zip") else without_compression(name))[0]
    stem = re.sub(r"(?i)\.csv$", "", stem)
    return posixpath.join(folder, template.replace("{stem}", stem).replace("{name}", name))


def _path_under_root(feed: Feed, file: Path) -> str | None:
    with suppress(FeedError, ValueError):  # a file named by hand needs no root
        return (file.parent.resolve() / file.name).relative_to(Path(feed.root).resolve()).as_posix()
    return None


def _identify(feed: Feed, file: Path, path: str | None, day: date | None) -> tuple[str, NameMatch | None]:
    """Give a copy from another folder the name of its original, as far as the pattern tells it."""
    source = feed.source
    tails = ["/".join(file.parts[-count:]) for count in range(1, len(file.parts))]
    for name in [path, *tails] if path else tails:
        if match := source.pattern.match(name):
            return name, match
    match = FilePattern(posixpath.basename(source.file)).match(file.name)
    return (match and source.pattern.only_name(match.day or day, match.fields)) or file.name, match


def _manifest_beside(feed: Feed, file: Path) -> Manifest | None:
    path = Path(companion_path(feed.source.manifest, file.as_posix()))
    if not path.is_file():
        return None
    with path.open("rb") as content:
        return Manifest.read(content, path.name)
