"""One attempt at a delivery: what is asked for, and what is known of the file so far."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from airflow_csv_ingest.errors import TemporaryError, ValidationError, errors_naming
from airflow_csv_ingest.feed import Feed, without_compression
from airflow_csv_ingest.ledger import Footprint
from airflow_csv_ingest.ledger.records import FileVersion
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.manifest import Manifest, part_name
from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.reading import Checksums, Content, Part

Progress = Callable[[float], None]
"""Is told which share of the file has been read."""


@dataclass(frozen=True)
class Attempt:
    """One try at loading a delivery: its feed, its options and its hashes.

    A step that learns more returns a new one, so that a failure can be recorded with all that was known.
    """

    feed: Feed
    delivery: Delivery
    options: LoadOptions
    progress: Progress | None
    contents: Sequence[Content]
    """Of each of `delivery.file.contents`."""
    started: float = field(default_factory=time.monotonic)
    manifest: Manifest | None = None
    parts: Sequence[Part] = ()
    """What is to be read, once it is hashed."""
    checksums: Checksums | None = None
    """Of the whole delivery."""
    footprint: Footprint = field(default_factory=Footprint)
    write_counter_at_lock: int = 0
    """How many writes the ledger had counted. A file that is refused for a conflict is tried again once that rises."""

    @property
    def sha256(self) -> str | None:
        return self.checksums.sha256 if self.checksums else None

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 3)

    @property
    def part_names(self) -> list[str] | None:
        """None unless it is a set."""
        return [part.name for part in self.parts if part.name] if self.delivery.file.is_set else None

    def hashed(self) -> Self:
        """Read the manifest, if there is one, and hash the file or the parts."""
        manifest = self.delivery.file.read_manifest()
        if manifest and self.delivery.file.is_set:
            manifest = manifest.of_set(self.feed, self.delivery.name)
        promises = [manifest, *(manifest.parts or {}).values()] if manifest else []
        needs_md5 = any(promise.md5 for promise in promises)

        def hash_part(name: str | None, content: Content) -> Part:
            with errors_naming(name):
                return Part(name, content, content.checksums(md5=needs_md5, encoding=self.feed.format.encoding))

        if not self.delivery.file.is_set:
            part = hash_part(None, self.contents[0])
            return replace(self, manifest=manifest, parts=[part], checksums=part.checksums)
        listed = _listed_parts(self.contents, manifest)
        parts = [hash_part(without_compression(content.name), content) for content in listed]
        return replace(self, manifest=manifest, parts=parts, checksums=_checksums_of_a_set(parts))

    def starts_with(self, size: int, sha256: str) -> bool:
        """Tell whether it is one file that has grown from an earlier one of this size and hash."""
        return not self.delivery.file.is_set and self.contents[0].starts_with(size, sha256)

    def holds_the_set(self, names: Collection[str], sha256: str) -> bool:
        """Tell whether it has all the parts of an earlier set, unchanged."""
        return _checksums_of_a_set([part for part in self.parts if part.name in names]).sha256 == sha256

    def require_unchanged(self) -> None:
        """Raise unless the store still holds the version that was hashed."""
        if not self.delivery.file.is_unchanged():
            raise TemporaryError("changed while it was being loaded")

    def file_version(self, load_id: int) -> FileVersion:
        """Describe the file for the ledger. Unless it has arrived before, its arrival is the load `load_id`."""
        delivery = self.delivery
        return FileVersion(
            name=delivery.name,
            sort_key=replace(delivery.sort_key, arrival=delivery.sort_key.arrival or load_id),
            dated=delivery.dated,
            path=delivery.file.path,
            size=delivery.file.size,
            version=delivery.file.version,
            sha256=self.sha256,
            ends_with_line_end=self.checksums is not None and self.checksums.ends_with_line_end,
            parts=self.part_names,
            hour=delivery.hour,
        )


@contextmanager
def contents_of(feed: Feed, delivery: Delivery) -> Iterator[list[Content]]:
    """Give the content of a delivery's file, or of each of its parts."""
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Content.of(it.open, it.path, feed))) for it in delivery.file.contents]


def _listed_parts(contents: Sequence[Content], manifest: Manifest | None) -> Sequence[Content]:
    """Return the parts that a manifest lists, or all if it has no list. Refuses a set that lacks one."""
    names = [part_name(content.name) for content in contents]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValidationError(f"it has {twice[0]} twice, as with and without compression. Remove one")
    if manifest is None or manifest.parts is None:
        return contents
    if lacking := manifest.parts.keys() - names:
        raise ValidationError(f"its manifest lists {min(lacking)}, which is not there or does not fit source.file")
    if not manifest.parts:
        raise ValidationError("its manifest lists none of its parts")
    return [content for content, name in zip(contents, names, strict=True) if name in manifest.parts]


def _checksums_of_a_set(parts: Sequence[Part]) -> Checksums:
    """The same parts under other names, or in another order, give the same hash."""
    hashes = sorted(part.checksums.sha256 for part in parts if not part.checksums.is_blank)
    return Checksums(
        size=sum(part.checksums.size for part in parts),
        sha256=hashlib.sha256("".join(hashes).encode()).hexdigest(),
        md5=None,
        ends_with_line_end=True,
    )
