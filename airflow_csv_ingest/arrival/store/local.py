"""A local or mounted folder."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from airflow_csv_ingest.arrival.store.base import FileInfo, Listing, NameFilter
from airflow_csv_ingest.arrival.store.links import LinkOutOfRootError, StoreWithLinks
from airflow_csv_ingest.arrival.store.mounts import network_mount_of
from airflow_csv_ingest.orders_loader.local_file import local_version

# Seconds.
_COARSEST_TIME_STEP = 2
_CACHE_NAMES_FOR = 5
_NETWORK_CLOCK_SLACK = 86400


class _Names(NamedTuple):
    files: tuple[str, ...]
    folders: tuple[str, ...]
    links: tuple[str, ...]


class LocalStore(StoreWithLinks):
    def __init__(self, root: str, shown: str) -> None:
        super().__init__(root, shown)
        self.clock_slack = _NETWORK_CLOCK_SLACK if network_mount_of(os.path.realpath(root)) else 0

    @contextmanager
    def fetched(self, path: str, max_size: int) -> Iterator[Callable[[], BinaryIO]]:
        yield lambda: self._open(path)

    def is_same_upload(self, version: str, other: str) -> bool:
        """Compare the size and the modification time. The last part, the change time, also moves on a chmod."""
        return version.rpartition(":")[0] == other.rpartition(":")[0]

    def version_of_all(self, versions: Mapping[str, str]) -> str:
        uploads = {path: version.rpartition(":")[0] for path, version in versions.items()}
        return f"{super().version_of_all(uploads)}:{super().version_of_all(versions)}"

    def _open(self, path: str) -> BinaryIO:
        """Open a file, and then check that no link has taken the place of it or of a folder above it."""
        place = self._resolve_file(path)
        file = open(place, "rb", opener=_open_without_waiting)  # noqa: SIM115
        try:
            if self._real(place) != place:
                raise LinkOutOfRootError
            if not os.path.samestat(os.fstat(file.fileno()), os.lstat(place)):
                raise OSError(errno.ESTALE, "it was replaced while it was being opened")
        except OSError:
            file.close()
            raise
        return file

    def _read_entries(self, place: str, wanted: NameFilter, listing: Listing) -> tuple[str, ...]:
        names = self._names(place)
        listing.folders.extend(names.folders)
        for name in names.files:
            if not wanted(name):
                listing.others.append(name)
                continue
            try:
                info = self._stat(f"{place}/{name}")
            except FileNotFoundError:  # moved since the folder was read
                continue
            if info:
                listing.files[name] = info
        return names.links

    def _names(self, place: str) -> _Names:
        """Read a folder's names. Feeds that share a folder share a recent reading, until the folder changes."""
        found = os.stat(place)
        is_settled = self.clock_slack == 0 and time.time() - found.st_ctime > _COARSEST_TIME_STEP
        if not is_settled:  # a further change might get the same time
            return _read_names(place)
        return _recent_names(place, version=(found.st_ino, found.st_ctime_ns, time.monotonic() // _CACHE_NAMES_FOR))

    def _real(self, place: str) -> str:
        try:
            return os.path.realpath(place, strict=True)
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise FileNotFoundError(errno.ENOENT, error.strerror, place) from None
            raise

    def _stat(self, place: str) -> FileInfo | None:
        found = os.lstat(place)
        return _info_of(found) if stat.S_ISREG(found.st_mode) else None

    def _is_link(self, place: str) -> bool:
        return os.path.islink(place)

    def _is_folder(self, place: str) -> bool:
        return os.path.isdir(place)

    def _mkdir(self, place: str) -> None:
        os.mkdir(place)

    def _download(self, path: str, to: Path) -> None:
        with self._open(path) as original, open(to, "xb") as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            found = os.fstat(original.fileno())
            with suppress(OSError):  # some shares keep neither
                os.chmod(copy.fileno(), found.st_mode & 0o777)
                os.utime(copy.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))
            os.fsync(copy.fileno())  # the original may be removed next

    def _copy_bytes(self, path: str, to: str) -> None:
        self._download(path, Path(self._resolve_entry(to)))

    def _upload(self, file: Path, to: str) -> None:
        with suppress(FileNotFoundError):
            self._delete(to)  # it may be a link
        with open(file, "rb") as original, open(self._resolve_entry(to), "xb") as copy:
            shutil.copyfileobj(original, copy)

    def _rename_entry(self, path: str, to: str) -> None:
        os.rename(self._resolve_entry(path), self._resolve_entry(to))

    def _delete(self, path: str) -> None:
        os.remove(self._resolve_entry(path))


def _read_names(place: str) -> _Names:
    files = []
    folders = []
    links = []
    with os.scandir(place) as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                files.append(entry.name)
            elif entry.is_symlink():
                links.append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
    return _Names(tuple(files), tuple(folders), tuple(links))


@lru_cache(maxsize=8)
def _recent_names(place: str, version: object) -> _Names:
    return _read_names(place)


def _info_of(found: os.stat_result) -> FileInfo:
    return FileInfo(found.st_size, local_version(found), found.st_ctime, found.st_mtime)


def _open_without_waiting(place: str, flags: int) -> int:
    """A named pipe would wait for a writer. For a regular file, the flag changes nothing."""
    return os.open(place, flags | os.O_NONBLOCK | os.O_NOFOLLOW)
