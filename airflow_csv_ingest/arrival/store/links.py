"""Stores that have symbolic links. Whoever can upload may be able to make one, so none is followed out of the root."""

import errno
import posixpath
from abc import abstractmethod
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from airflow_csv_ingest.arrival.store.base import NOT_THERE, FileInfo, Listing, NameFilter, Store
from airflow_csv_ingest.errors import FeedError

LEADS_OUT = "it is a link that leads out of the root"
LEADS_NOWHERE = "it is a link that leads to nothing that can be read"


class LinkOutOfRootError(FileNotFoundError):
    """To a reader, nothing is behind such a link."""

    def __init__(self) -> None:
        super().__init__(errno.ENOENT, LEADS_OUT)


class StoreWithLinks(Store):
    """Resolves each path before it is used. A `place` is a full path on the store."""

    def _list(self, folder: str, wanted: NameFilter) -> Listing:
        vars(self).pop("_real_root", None)  # the root may be a link that has been changed since the last scan
        try:
            place = self._resolve_folder(folder)
        except LinkOutOfRootError:
            self.pass_over(folder, LEADS_OUT)
            raise
        listing = Listing({}, [], [])
        for name in self._read_entries(place, wanted, listing):
            self._add_link(listing, posixpath.join(folder, name), wanted)
        return listing

    def _add_link(self, listing: Listing, path: str, wanted: NameFilter) -> None:
        """Enter a link as the file or folder that it leads to, or else pass it over."""
        name = posixpath.basename(path)
        try:
            if self._is_folder(self.full(path)):
                if not self._leads_back(path):
                    listing.folders.append(name)
                return
            if wanted(name) and (info := self._info(path)):
                listing.files[name] = info
                return
        except LinkOutOfRootError:
            self.pass_over(path, LEADS_OUT)
        except (*NOT_THERE, PermissionError):
            self.pass_over(path, LEADS_NOWHERE)
        listing.others.append(name)

    def _leads_back(self, link: str) -> bool:
        """Tell whether a link leads to a folder on the way to itself, so that a walk would never end."""
        target = self._resolve_folder(link)
        return any(_is_within(self._real(self.full(str(above))), target) for above in PurePosixPath(link).parents)

    def _info(self, path: str) -> FileInfo | None:
        return self._stat(self._resolve_file(path))

    def _move(self, path: str, to: str, info: FileInfo) -> bool:
        if self._is_link(self._resolve_entry(path)):  # under another name, it would lead elsewhere
            return self._copy_then_delete(path, to, info)
        return super()._move(path, to, info)

    def _delete_version(self, path: str, version: str) -> bool:
        if self._is_link(self._resolve_entry(path)):
            return self._check_then_delete(path, version)
        return super()._delete_version(path, version)

    def _make_folder(self, folder: str) -> None:
        """Make the missing folders one by one, each in a folder that has been checked."""
        place = self.full(folder)
        if place != "/" and not self._is_folder(place):
            self._make_folder(posixpath.dirname(place))
            with suppress(FileExistsError):
                self._mkdir(place)
        try:
            self._resolve_folder(folder)
        except FileNotFoundError:
            raise FeedError(
                f"{self.shown}: {posixpath.basename(place)!r} is a link that leads out of the root, or to nothing. "
                "Put the real folder in source.archive or source.failed"
            ) from None

    def _resolve_file(self, path: str) -> str:
        """Give the place that a file's path leads to."""
        entry = self._resolve_entry(path)
        return self._follow(entry) if self._is_link(entry) else entry

    def _resolve_entry(self, path: str) -> str:
        """Give the place of the name itself, which may be a link."""
        folder, name = posixpath.split(path)
        return posixpath.join(self._resolve_folder(folder), name)

    def _resolve_folder(self, folder: str) -> str:
        """Give the place that a folder's path leads to. The feed itself may name one outside the root."""
        spelled = self.full(folder)
        if spelled == self.full(""):
            return self._real_root
        return self._follow(spelled) if _is_within(spelled, self.full("")) else self._real(spelled)

    def _follow(self, place: str) -> str:
        """Resolve the links in a place, which must then lie in the root."""
        real = self._real(place)
        if not _is_within(real, self._real_root):
            raise LinkOutOfRootError
        if self._is_link(real):
            raise FileNotFoundError(errno.ENOENT, "the server does not tell where the link leads")
        return real

    @cached_property
    def _real_root(self) -> str:
        return self._real(self.full(""))

    def _has_root(self) -> bool:
        with suppress(*NOT_THERE):
            return self._is_folder(self._real_root)
        return False

    @abstractmethod
    def _read_entries(self, place: str, wanted: NameFilter, listing: Listing) -> tuple[str, ...]:
        """Enter a folder's files and folders in the listing, and return the names of its links."""

    @abstractmethod
    def _real(self, place: str) -> str:
        """Resolve all the links in a place. A loop leads nowhere, so it is a FileNotFoundError."""

    @abstractmethod
    def _stat(self, place: str) -> FileInfo | None:
        """Give the info of a regular file, and None for anything else. No link is followed."""

    @abstractmethod
    def _is_link(self, place: str) -> bool: ...

    @abstractmethod
    def _is_folder(self, place: str) -> bool:
        """Tell whether a place is a folder, or a link to one."""

    @abstractmethod
    def _mkdir(self, place: str) -> None: ...


def _is_within(place: str, folder: str) -> bool:
    return place == folder or place.startswith(folder.rstrip("/") + "/")
