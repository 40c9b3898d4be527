"""A local file that a person names, wherever it lies: in the root, in the archive, or as a copy elsewhere."""

import os
import posixpath
import re
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Feed, FilePattern, NameMatch
from airflow_csv_ingest.feed.exclusions import Exclusions
from airflow_csv_ingest.feed.pattern import archive_number, fill, is_valid_text, numbered, without_number
from airflow_csv_ingest.orders_loader.delivery import Delivery, DeliveryFile, PartFile, natural_order, version_of_all
from airflow_csv_ingest.orders_loader.manifest import Manifest, path_beside


def delivery_of_local_file(feed: Feed, file: Path, day: date | None = None) -> Delivery:
    """Work out which delivery a file is. Raises OSError if it cannot be reached."""
    file = Path(os.path.abspath(file))
    stat = file.stat()
    if not file.is_file():
        raise ValidationError("is not a regular file")
    path = _path_under_root(feed, file)
    if not is_valid_text(path or str(file)):
        raise ValidationError("its path is not valid UTF-8, so the ledger cannot hold it. Rename it")
    is_archived = path is not None and _is_archived(feed, path)
    name, match = _original_name(feed, file, None if is_archived else path, day)
    unnumbered = file.with_name(without_number(file.name))
    if unnumbered != file and (is_archived or not match):
        unnumbered_name, unnumbered_match = _original_name(feed, unnumbered, None, day)
        if unnumbered_match:
            name = unnumbered_name
            match = unnumbered_match
    delivery_file = DeliveryFile(
        path=path or str(file),
        size=stat.st_size,
        version=local_version(stat),
        contents=[_part_file(path or str(file), file)],
        is_unchanged=lambda: local_version(file.stat()) == local_version(stat),
        read_manifest=lambda: _read_manifest(feed, file),
        seen_before=is_archived,
    )
    if match and feed.source.has_sets:
        if not feed.name_of_set(name):
            name = posixpath.join(_folder_of_a_copy(feed, match, day), posixpath.basename(name))
        set_name = feed.name_of_set(name) or name
        return Delivery.build(feed, set_name, match, _set_around(feed, file, name, delivery_file), given_day=day)
    return Delivery.build(feed, name, match, delivery_file, given_day=day)


def _folder_of_a_copy(feed: Feed, match: NameMatch, day: date | None) -> str:
    """Tell in which folder under the root the parts from some other folder belong."""
    folder = posixpath.dirname(fill(feed.source.pattern.text, match.day or day, match.fields))
    if re.search(r"[*?\[{]", folder):
        raise ValidationError(
            f"it is a part, but its path does not tell of which set. Put the parts in folders that fit "
            f"{feed.source.file}, or use --day if only the day is unknown"
        )
    return folder


def _set_around(feed: Feed, part: Path, name: str, alone: DeliveryFile) -> DeliveryFile:
    """Return the set of a part, whose name under the root is `name`. In an archive, its parts have one number."""
    may_be_numbered = alone.seen_before or os.path.isabs(alone.path)
    number = archive_number(part.name) if may_be_numbered else 1
    set_name = feed.name_of_set(name)
    exclusions = Exclusions(feed.source)

    def find_parts() -> dict[str, Path]:
        parts = {}
        for file in part.parent.iterdir():
            if may_be_numbered and archive_number(file.name) != number:
                continue
            sent_as = without_number(file.name) if number > 1 else file.name
            other = posixpath.join(posixpath.dirname(name), sent_as)
            is_of_the_set = feed.name_of_set(other) == set_name and sent_as != feed.source.sidecar
            if is_of_the_set and not exclusions.covers(other) and file.is_file():
                parts[other] = file
        return {other: parts[other] for other in sorted(parts, key=natural_order)}

    def version() -> str:
        return version_of_all({other: local_version(file.stat()) for other, file in find_parts().items()})

    first_version = version()
    parts = find_parts()
    if part not in parts.values():
        raise ValidationError("is not one of the parts: its name is a temporary one, a marker's, or in source.exclude")
    folder = posixpath.dirname(alone.path)
    return replace(
        alone,
        path=posixpath.join(folder, posixpath.basename(set_name or "")),
        size=sum(file.stat().st_size for file in parts.values()),
        version=first_version,
        contents=[_part_file(other, file) for other, file in parts.items()],
        is_unchanged=lambda: version() == first_version,
        read_manifest=lambda: _read_manifest(feed, part, number),
        is_set=True,
    )


def _part_file(path: str, file: Path) -> PartFile:
    return PartFile(path, lambda: file.open("rb"))


def local_version(stat: os.stat_result) -> str:
    """Name a version of a local file. The change time is in it because an uploader can set the other time back."""
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _path_under_root(feed: Feed, file: Path) -> str | None:
    with suppress(FeedError, ValueError):  # a file named by hand needs no root
        return (file.parent.resolve() / file.name).relative_to(Path(feed.root).resolve()).as_posix()
    return None


def _is_archived(feed: Feed, path: str) -> bool:
    """Tell whether a path under the root lies in `archive` or `failed`."""
    folders = [folder for folder in (feed.source.archive, feed.source.failed) if folder]
    fixed_starts = [folder.partition("{")[0].rstrip("/") for folder in folders]
    return any(path.startswith(start + "/") for start in fixed_starts)


def _original_name(feed: Feed, file: Path, path: str | None, day: date | None) -> tuple[str, NameMatch | None]:
    """Give a copy from another folder the name of its original, as far as the pattern tells it."""
    pattern = feed.source.pattern
    candidates = ["/".join(file.parts[-count:]) for count in range(1, len(file.parts))]
    if path:
        candidates.insert(0, path)
    for name in candidates:
        if match := pattern.match(name):
            return name, match
    match = FilePattern(posixpath.basename(feed.source.file)).match(file.name)
    only_name = pattern.only_name(match.day or day, match.fields) if match else None
    return only_name or file.name, match


def _read_manifest(feed: Feed, file: Path, number: int = 1) -> Manifest | None:
    beside = path_beside(feed.source.manifest, file.as_posix())
    path = Path(numbered(beside, number) if number > 1 else beside)
    if not path.is_file():
        return None
    with path.open("rb") as content:
        return Manifest.read(content, path.name)
