"""What every store offers, built on the few calls that each kind provides. Paths are relative to the root."""

import errno
import logging
import posixpath
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from airflow_csv_ingest.arrival.store.failures import MissingRootError, UnreadableFolderError, translated
from airflow_csv_ingest.errors import IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.delivery import version_of_all

log = logging.getLogger("csv_ingest")
NOT_THERE = (FileNotFoundError, NotADirectoryError)


class FileInfo(NamedTuple):
    size: int
    version: str
    """Tells this version of the file from any other. The ledger stores it, so its spelling must not change."""
    changed: float
    """When it last changed, by the store's clock."""
    modified: float | None = None
    """Its modification time, where that is another thing."""


class Listing(NamedTuple):
    files: dict[str, FileInfo]
    folders: list[str]
    others: list[str]
    """The names of the files that were not wanted, and of the entries that were passed over."""


NameFilter = Callable[[str], object]
"""Tells by a file's name whether its info is needed."""


class Store(ABC):
    """A folder of files. It serves one thread at a time, except in `download_all`."""

    clock_slack: float | None = None
    """How far `FileInfo.changed` may lag behind our clock. None where an uploader can set it, so it proves nothing."""
    uploads_are_atomic = False
    """Whether a file is whole as soon as it appears."""
    downloads_at_once = 1
    has_buckets = False
    """Whether a path is a key in a bucket, so that there are no real folders."""

    def __init__(self, root: str, shown: str, secrets: tuple[str, ...] = ()) -> None:
        self.root = root.rstrip("/") or "/"
        self.shown = shown
        self._secrets = secrets
        self.passed_over: dict[str, str] = {}
        """For each path that could be the feed's own but cannot be used, the reason."""
        self.busy_since: float | None = None
        """When the call began that the store has not answered yet, by `time.monotonic`."""

    @staticmethod
    def of(feed: Feed) -> "Store":
        """Open the feed's root by its path or URL alone."""
        from airflow_csv_ingest.arrival.store.opening import open_store

        return open_store(feed)

    def close(self) -> None:  # noqa: B027
        """Close the connection, if there is one, without waiting for the server."""

    def full(self, path: str) -> str:
        """Join a path to the root."""
        joined = posixpath.join(self.root, path).rstrip("/") or "/"
        return joined if "://" in joined else posixpath.normpath(joined)

    def is_same_upload(self, version: str, other: str) -> bool:
        """Tell whether two versions are one upload, which may have been renamed or given other permissions."""
        return version == other

    def version_of_all(self, versions: Mapping[str, str]) -> str:
        """Join the versions of several paths into one, which `is_same_upload` can compare."""
        return version_of_all(versions)

    def require_root(self) -> None:
        """Raise MissingRootError if the root is not there."""
        with self._calling():
            if not self._has_root():
                raise MissingRootError(f"source.root {self.shown} is not there")

    def list(self, folder: str, wanted: NameFilter | None = None) -> Listing:
        """List a folder by name. One that is not there is empty."""
        with self._calling(), suppress(*NOT_THERE):
            try:
                return self._list(folder, wanted or _any_name)
            except PermissionError as error:
                if self._means_a_wrong_login(error):
                    raise
                raise UnreadableFolderError(f"{self.shown}: no permission to read the folder {folder or '.'}") from None
        return Listing({}, [], [])

    def info(self, path: str) -> FileInfo | None:
        """Return the size and version of a file, or None if no file is there."""
        with self._calling(), suppress(*NOT_THERE):
            return self._info(path)
        return None

    @contextmanager
    def fetched(self, path: str, max_size: int) -> Iterator[Callable[[], BinaryIO]]:
        """Give a way to open the file as often as needed. It is downloaded once, when first opened."""
        with tempfile.TemporaryDirectory(prefix="csv-ingest-") as folder:
            download = Path(folder, "download")

            def open_download() -> BinaryIO:
                if not download.exists():
                    info = self.info(path)
                    if info and info.size > max_size:
                        raise ValidationError(f"is larger than the limit of {max_size:,} bytes (source.max_size)")
                    with self._calling():
                        self._download(path, download.with_suffix(".part"))
                    download.with_suffix(".part").rename(download)
                return download.open("rb")

            yield open_download

    def download_all(self, openers: Sequence[Callable[[], BinaryIO]]) -> None:
        """Download files from `fetched` a few at a time. An error ends that, and comes again when one is opened."""
        if self.downloads_at_once == 1 or len(openers) == 1:
            return
        pool = ThreadPoolExecutor(self.downloads_at_once, "csv-ingest")
        try:
            with suppress(OSError, IngestError):
                for _ in pool.map(lambda open_file: open_file().close(), openers):
                    pass
        finally:
            pool.shutdown(cancel_futures=True)
            self.busy_since = None  # calls that overlap may leave it set

    def write(self, path: str, text: str) -> None:
        """Create or replace a small text file."""
        with self._calling():
            self._write(path, text.encode())

    def copy(self, path: str, to: str, version: str) -> bool:
        """Copy that version of a file to a free name. False, and no copy, if another version or none is there."""
        info = self._info_of_version(path, version)
        if info is None or self.info(to):
            return False
        with self._calling(), suppress(FileNotFoundError):
            return self._copy(path, to, info)
        return False

    def move(self, path: str, to: str, version: str) -> bool:
        """Move that version of a file to a free name. False if another version or none is there."""
        info = self._info_of_version(path, version)
        if info is None or self.info(to):
            return False
        with self._calling(), suppress(FileNotFoundError):
            return self._move(path, to, info)
        return False

    def remove(self, path: str, version: str | None = None) -> None:
        """Remove a file if it is there. With `version`, remove only that version."""
        with self._calling(), suppress(*NOT_THERE):
            if version is None:
                self._delete(path)
            elif self._info_of_version(path, version):
                self._delete_version(path, version)

    def pass_over(self, path: str, reason: str) -> None:
        """Note and log that a file or folder is left out."""
        self.passed_over[path] = reason
        _warn_once(f"{self.shown}: {path!r} is passed over: {reason}", hour=time.monotonic() // 3600)

    def _info_of_version(self, path: str, version: str) -> FileInfo | None:
        """Return the file's info if it is still that version, and else None."""
        info = self.info(path)
        return info if info and info.version == version else None

    def _copy(self, path: str, to: str, info: FileInfo) -> bool:
        """Copy to a hidden name, and give the copy its real name once it is known to be right."""
        self._make_folder(posixpath.dirname(to))
        draft = _hidden_name_beside(to)
        done = False
        try:
            self._copy_bytes(path, draft)
            if self._info_of_version(path, info.version) and not self.info(to):
                self._require_whole(draft, info)
                self._rename_entry(draft, to)
                done = True
        finally:
            if not done:
                with suppress(Exception):  # the first error matters more
                    self._delete(draft)
        return done

    def _require_whole(self, copy: str, original: FileInfo) -> None:
        found = self.info(copy)
        if found is None or found.size != original.size:
            raise TemporaryError(f"{self.shown}: the copy {copy} is not complete")

    def _move(self, path: str, to: str, info: FileInfo) -> bool:
        self._make_folder(posixpath.dirname(to))
        try:
            return self._rename(path, to, info.version)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        return self._copy_then_delete(path, to, info)

    def _copy_then_delete(self, path: str, to: str, info: FileInfo) -> bool:
        return self._copy(path, to, info) and self._delete_original(path, to, info.version)

    def _delete_original(self, path: str, copy: str, version: str) -> bool:
        """Finish a move. If a new upload has come since the copy, delete the copy instead and return False."""
        try:
            deleted = self._delete_version(path, version)
        except FileNotFoundError:  # another mover has taken it, so this copy may be the only one
            return True
        if not deleted:
            self._delete(copy)
        return deleted

    def _rename(self, path: str, to: str, version: str) -> bool:
        """Rename that version. An upload can land just before the rename, so the renamed file is checked."""
        self._rename_entry(path, to)
        info = self.info(to)
        if info and self.is_same_upload(info.version, version):
            return True
        self._rename_entry(to, f"{to}.overtaken" if self.info(path) else path)
        return False

    def _delete_version(self, path: str, version: str) -> bool:
        """Delete that version, and return False if another is there. A rename takes it out of an upload's way."""
        hidden = _hidden_name_beside(path)
        if not self._rename(path, hidden, version):
            return False
        self._delete(hidden)
        return True

    def _check_then_delete(self, path: str, version: str) -> bool:
        """Do as `_delete_version` does, where a rename is not to be had."""
        info = self._info(path)
        if info is None or info.version != version:
            return False
        self._delete(path)
        return True

    def _copy_bytes(self, path: str, to: str) -> None:
        with tempfile.TemporaryDirectory(prefix="csv-ingest-") as folder:
            self._download(path, Path(folder, "copy"))
            self._upload(Path(folder, "copy"), to)

    def _write(self, path: str, data: bytes) -> None:
        with tempfile.TemporaryDirectory(prefix="csv-ingest-") as folder:
            Path(folder, "text").write_bytes(data)
            self._upload(Path(folder, "text"), path)

    def _means_a_wrong_login(self, error: Exception) -> bool:
        """Tell whether a call failed for its credentials. That cannot be in a store that logs in when it opens."""
        return False

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Translate the errors of a call to the store, and note how long it has been going on."""
        outer = self.busy_since
        self.busy_since = outer or time.monotonic()
        try:
            with translated(self.shown, self._secrets, self._means_a_wrong_login):
                yield
        finally:
            self.busy_since = outer

    # Each kind of store provides the rest. They raise FileNotFoundError for what is not there.

    @abstractmethod
    def _has_root(self) -> bool: ...

    @abstractmethod
    def _list(self, folder: str, wanted: NameFilter) -> Listing: ...

    @abstractmethod
    def _info(self, path: str) -> FileInfo | None: ...

    @abstractmethod
    def _download(self, path: str, to: Path) -> None: ...

    @abstractmethod
    def _upload(self, file: Path, to: str) -> None: ...

    @abstractmethod
    def _make_folder(self, folder: str) -> None:
        """Make a folder and those above it, unless they are there."""

    @abstractmethod
    def _rename_entry(self, path: str, to: str) -> None:
        """Rename whatever is there. An OSError with EXDEV says that the file must be copied instead."""

    @abstractmethod
    def _delete(self, path: str) -> None: ...


def _any_name(name: str) -> bool:
    return True


def _hidden_name_beside(path: str) -> str:
    """Make a new name in the same folder, which no feed would take for a delivery."""
    return posixpath.join(posixpath.dirname(path), f".{uuid.uuid4().hex}.part")


@lru_cache(maxsize=4096)
def _warn_once(message: str, hour: float) -> None:
    log.warning("%s", message)
