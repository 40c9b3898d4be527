"""A local or mounted folder."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from airflow_csv_ingest.arrival.store.base import Listing, State, Wanted
from airflow_csv_ingest.arrival.store.links import LinkOutOfRootError, StoreWithLinks
from airflow_csv_ingest.orders_loader.delivery import local_stamp

_SHARE_TYPES = ("nfs", "cifs", "smb", "fuse", "9p", "ceph", "gluster", "lustre", "afs", "virtiofs", "drvfs")
# Seconds.
_COARSEST_TIME_STEP = 2
_SHARE_NAMES_FOR = 5


class _Names(NamedTuple):
    files: tuple[str, ...]
    folders: tuple[str, ...]
    links: tuple[str, ...]


class LocalStore(StoreWithLinks):
    def __init__(self, root: str, shown: str) -> None:
        super().__init__(root, shown)
        on_a_share = share_of(os.path.realpath(root)) is not None
        self.clock_slack = 86400 if on_a_share else 0  # there, the change time comes from another machine's clock

    @contextmanager
    def fetched(self, path: str, max_size: int) -> Iterator[Callable[[], BinaryIO]]:
        yield lambda: self._open(path)

    def of_content(self, stamp: str) -> str:
        return stamp.rpartition(":")[0]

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

    def _scan(self, place: str, wanted: Wanted, listing: Listing) -> tuple[str, ...]:
        names = self._names(place)
        listing.folders.extend(names.folders)
        for name in names.files:
            if not wanted(name):
                listing.others.append(name)
                continue
            with suppress(FileNotFoundError):  # moved since the folder was read
                if state := self._stat(f"{place}/{name}"):
                    listing.files[name] = state
        return names.links

    def _names(self, place: str) -> _Names:
        """Read a folder's names. Feeds that share a folder share a recent reading, until the folder changes."""
        found = os.stat(place)
        is_settled = self.clock_slack == 0 and time.time() - found.st_ctime > _COARSEST_TIME_STEP
        if not is_settled:  # a further change might get the same time
            return _read_names(place)
        return _recent_names(place, version=(found.st_ino, found.st_ctime_ns, time.monotonic() // _SHARE_NAMES_FOR))

    def _real(self, place: str) -> str:
        try:
            return os.path.realpath(place, strict=True)
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise FileNotFoundError(errno.ENOENT, error.strerror, place) from None
            raise

    def _stat(self, place: str) -> State | None:
        found = os.lstat(place)
        return _state_of(found) if stat.S_ISREG(found.st_mode) else None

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


def share_of(folder: str) -> str | None:
    """Give the mount point of the network share that holds a folder, or None. The share itself is not touched."""
    try:
        lines = Path("/proc/mounts").read_text(errors="replace").splitlines()
    except OSError:
        return folder  # it may be on one
    types = {}
    for line in lines:
        _, mount_point, kind, *_ = line.split()
        types[mount_point.replace("\\040", " ")] = kind
    for above in map(str, (folder, *Path(folder).parents)):
        if above in types:
            return above if types[above].startswith(_SHARE_TYPES) else None
    return None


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


def _state_of(found: os.stat_result) -> State:
    return State(found.st_size, local_stamp(found), found.st_ctime, found.st_mtime)


def _open_without_waiting(place: str, flags: int) -> int:
    """A named pipe would wait for a writer. For a regular file, the flag changes nothing."""
    return os.open(place, flags | os.O_NONBLOCK | os.O_NOFOLLOW)
