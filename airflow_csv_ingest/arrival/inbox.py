"""A feed together with its store, and with what is remembered of its files."""

import logging
import posixpath
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date

from airflow_csv_ingest.arrival.memory import Memory
from airflow_csv_ingest.arrival.scan import Scan, Scanner
from airflow_csv_ingest.arrival.sidecars import manifest_path, read_manifest
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.arrival.store import FileInfo, Store
from airflow_csv_ingest.errors import FeedError, IngestError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.pattern import archive_number, numbered
from airflow_csv_ingest.orders_loader import Delivery, DeliveryFile, Manifest
from airflow_csv_ingest.orders_loader.delivery import PartFile
from airflow_csv_ingest.orders_loader.options import DEFAULT_OPTIONS

log = logging.getLogger("csv_ingest")
MAY_GROW_FOR = 3600  # seconds for which a stalled upload is given the chance to go on


class Inbox:
    def __init__(self, feed: Feed, store: Store, memory: Memory) -> None:
        self.feed = feed
        self.source = feed.source
        self.store = store
        self.memory = memory
        self._scanner = Scanner(feed, store, memory)

    def scan(self, days: Collection[date] | None = None, skip_settled: bool = False) -> Scan:
        """Finish the moves that are due, and list the feed's files. With `days`, files of other days are left out."""
        self._finish_moves()
        return self._scanner.scan(days, skip_settled)

    def inspect(self, paths: Iterable[str]) -> list[SourceFile]:
        """Return the files at these paths that are there. A path that is not the feed's is refused."""
        return self._scanner.inspect(paths)

    @contextmanager
    def delivery(self, file: SourceFile, day: date | None = None) -> Iterator[Delivery]:
        """Open a file for the loader. `day` is for a name that gives none, and is today by default."""
        with ExitStack() as stack:
            contents = [
                PartFile(part.path, stack.enter_context(self.store.fetched(part.current_path, self.source.max_size)))
                for part in file.parts or [file]
            ]
            self.store.download_all([part.open for part in contents])
            beside_the_parts = posixpath.join(posixpath.dirname(file.current_path), posixpath.basename(file.name))
            delivery_file = DeliveryFile(
                path=beside_the_parts if file.parts else file.current_path,
                size=file.info.size,
                version=file.version,
                contents=contents,
                is_set=bool(file.parts),
                is_unchanged=lambda: self._is_unchanged(file),
                read_manifest=lambda: self._manifest_of(file),
                seen_before=bool(file.moved_to) or file.was_seen_before(self.store),
                may_have_grown=self.uploads_may_stall,
                found_by_scan=True,
            )
            yield Delivery.build(self.feed, file.name, file.match, delivery_file, arrival_day=day)

    def sha256(self, file: SourceFile) -> str | None:
        """Hash a file as the loader does. Return None for one that cannot be read; its load will say why."""
        from airflow_csv_ingest.orders_loader.attempt import Attempt, contents_of

        with self.delivery(file) as delivery, contents_of(self.feed, delivery) as contents:
            try:
                return Attempt(self.feed, delivery, DEFAULT_OPTIONS, None, contents).hashed().sha256
            except (ValidationError, FeedError):
                return None

    @property
    def uploads_may_stall(self) -> bool:
        """Whether only a pause says that a file is finished, so that a stalled upload can pass for a whole one."""
        return self.source.ready == "stable" and not self.store.uploads_are_atomic

    def may_still_grow(self, info: FileInfo) -> bool:
        """Tell whether this file could be a stalled upload that goes on."""
        if not self.uploads_may_stall:
            return False
        if self.store.clock_slack is None:
            return True
        return time.time() - info.changed - self.store.clock_slack < MAY_GROW_FOR

    def _is_unchanged(self, file: SourceFile) -> bool:
        if file.parts:
            listed = self.store.list(posixpath.dirname(file.current_path)).files
            found = [(part, listed.get(posixpath.basename(part.current_path))) for part in file.parts]
        else:
            found = [(file, self.store.info(file.current_path))]
        if not any(info for _, info in found):
            raise FileNotFoundError(file.current_path)
        return all(info and info.version == part.info.version for part, info in found)

    def _manifest_of(self, file: SourceFile) -> Manifest | None:
        path = manifest_path(self.source, file.current_path)
        if file.parts and file.moved_to:
            path = numbered(path, archive_number(file.moved_to))
        info = self.store.info(path) if self.source.ready == "marker" else file.sidecar
        return read_manifest(self.store, path) if info else None

    def _finish_moves(self) -> None:
        """Remove each original that has been copied to `archive` or `failed`, and has since stopped changing."""
        if not (self.uploads_may_stall and (self.source.archive or self.source.failed)):
            return
        for move in self.memory.moves():
            if move.seconds_ago < MAY_GROW_FOR:
                continue
            try:
                copy = self.store.info(move.moved_to)
                if copy and copy.size == move.size:
                    self.store.remove(move.path, move.version)
                self.memory.forget_move(move)
            except IngestError as error:  # new files must load all the same
                log.warning("%s: %s is copied, but cannot be removed: %s", self.feed.name, move.path, error)
