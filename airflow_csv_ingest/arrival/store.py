"""A feed's root, on whichever filesystem. Paths are relative to it."""

import os
import posixpath
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from airflow_csv_ingest.errors import FeedError, IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.secrets import redacted
from airflow_csv_ingest.orders_loader.delivery import local_stamp

OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "adl", "oss"}
_NEEDS_A_PERSON = ("Protocol not known", "Permission denied for user", "Authentication failed")
_REMOTE_MOUNTS = ("nfs", "cifs", "smb", "fuse", "9p", "ceph", "gluster", "lustre", "afs", "virtiofs", "drvfs")


class State(NamedTuple):
    size: int
    stamp: str
    changed: float
    """When it last changed, by the store's clock."""
    modified: float | None = None
    """Its modification time, where that is another thing."""


class Listing(NamedTuple):
    files: dict[str, State]
    folders: list[str]
    others: list[str]
    """The names of the files that were not wanted."""


Wanted = Callable[[str], object]
"""Tells by a file's name whether its state is needed."""


class Store:
    """Any fsspec filesystem."""

    clock_slack: float | None = None
    """How far `State.changed` may lag behind our clock. None where an uploader can set it, so it proves nothing."""

    def __init__(self, fs: Any, root: str, shown: str) -> None:
        self._fs, self.root, self.shown = fs, root.rstrip("/") or "/", shown
        protocols = getattr(fs, "protocol", ())
        self.objects = bool(OBJECT_STORES & set([protocols] if isinstance(protocols, str) else protocols))

    @staticmethod
    def of(feed: Feed, filesystem: Callable[[], Any] | None = None) -> "Store":
        """`filesystem` opens a remote root, where the URL alone does not say how."""
        root, shown = feed.root, redacted(feed.source.root)
        if "://" not in root or root.startswith(("file://", "local://")):
            return LocalStore(root.rpartition("://")[2], root if "${" not in shown else shown)
        if re.search(r"://[^/:@]*:(?!\d+/).*[/#?\[\]].*@", root):  # its library would quote a part of it
            raise FeedError("source.root: a password with / # ? [ or ] cannot stand in a URL. Use source.conn_id")
        import fsspec

        from airflow_csv_ingest.arrival.host_keys import ssh_options

        with _reaching(shown):
            options = ssh_options() if root.startswith(("sftp://", "ssh://")) else {}
            fs = filesystem() if filesystem else fsspec.url_to_fs(root, skip_instance_cache=True, **options)[0]
            return Store(fs, fs._strip_protocol(root), shown)

    def full(self, path: str) -> str:
        joined = posixpath.join(self.root, path).rstrip("/") or "/"
        return joined if "://" in joined else posixpath.normpath(joined)

    def list(self, folder: str, wanted: Wanted | None = None) -> Listing:
        """List a folder by name. One that is not there is empty."""
        listing, here = Listing({}, [], []), self.full(folder)
        with _reaching(self.shown), suppress(FileNotFoundError, NotADirectoryError):
            self._fs.invalidate_cache()
            for info in self._fs.ls(here, detail=True):
                name = posixpath.basename(info["name"].rstrip("/"))
                if name in (".", "..") or info["name"].rstrip("/") == here:
                    continue
                if info["type"] == "directory":
                    listing.folders.append(name)
                elif wanted and not wanted(name):
                    listing.others.append(name)
                else:
                    listing.files[name] = _state(info)
        return listing

    def state(self, path: str) -> State | None:
        with _reaching(self.shown), suppress(FileNotFoundError, NotADirectoryError):
            self._fs.invalidate_cache()
            info = self._fs.info(self.full(path))
            return None if info["type"] == "directory" else _state(info)
        return None

    @contextmanager
    def fetched(self, path: str, max_size: int) -> Iterator[Callable[[], BinaryIO]]:
        """Gives a way to open the file as often as needed. It is downloaded once, when first opened."""
        with tempfile.TemporaryDirectory(prefix="csv-ingest-") as folder:
            copy = Path(folder, "download")

            def open_copy() -> BinaryIO:
                if not copy.exists():
                    if (state := self.state(path)) and state.size > max_size:
                        raise ValidationError(f"is larger than the limit of {max_size:,} bytes (source.max_size)")
                    with _reaching(self.shown):
                        self._fs.get_file(self.full(path), f"{copy}.part")
                    os.rename(f"{copy}.part", copy)
                return copy.open("rb")

            yield open_copy

    def write(self, path: str, text: str) -> None:
        with _reaching(self.shown):
            self._fs.pipe_file(self.full(path), text.encode())

    def remove(self, path: str, stamp: str | None = None) -> None:
        """Remove a file if it is there. With `stamp`, remove only that version."""
        if stamp is not None and not self._is(path, stamp):
            return
        with _reaching(self.shown), suppress(FileNotFoundError):
            self._fs.rm_file(self.full(path))

    def copy(self, path: str, to: str, stamp: str) -> bool:
        """Copy that version of a file to a free name. False, and no copy, if another version or none is there."""
        if not self._is(path, stamp) or self.state(to):
            return False
        folder = posixpath.dirname(to)
        draft = to if self.objects else posixpath.join(folder, f".{uuid.uuid4().hex}.part")
        copied = False
        try:
            with _reaching(self.shown), suppress(FileNotFoundError):
                if not self.objects:
                    self._fs.makedirs(self.full(folder), exist_ok=True)
                self._copy_bytes(path, draft)
                if self._is(path, stamp):
                    if draft != to:
                        self._fs.mv(self.full(draft), self.full(to))
                    copied = True
        finally:
            if not copied:
                self.remove(draft)
        return copied

    def _copy_bytes(self, path: str, to: str) -> None:
        if self.objects:
            self._fs.cp_file(self.full(path), self.full(to))
            return
        with tempfile.TemporaryDirectory(prefix="csv-ingest-") as folder:
            self._fs.get_file(self.full(path), f"{folder}/copy")
            self._fs.put_file(f"{folder}/copy", self.full(to))

    def move(self, path: str, to: str, stamp: str) -> bool:
        """Move that version of the file to a free name. False if another version, or none, is there now."""
        if not self._is(path, stamp) or self.state(to):
            return False
        with _reaching(self.shown), suppress(FileNotFoundError):
            return self._copy_then_delete(path, to, stamp) if self.objects else self._rename(path, to, stamp)
        return False

    def _is(self, path: str, stamp: str) -> bool:
        return (state := self.state(path)) is not None and state.stamp == stamp

    def _copy_then_delete(self, path: str, to: str, stamp: str) -> bool:
        self._fs.cp_file(self.full(path), self.full(to))
        state = self.state(path)
        if state:  # with none, another mover has taken it, and this copy may be the only one
            self.remove(path if state.stamp == stamp else to)
        return state is None or state.stamp == stamp

    def _rename(self, path: str, to: str, stamp: str) -> bool:
        """An upload can land between the look and the rename, so the moved file is looked at again."""
        self._fs.makedirs(posixpath.dirname(self.full(to)), exist_ok=True)
        self._fs.mv(self.full(path), self.full(to))
        if (state := self.state(to)) and self.of_content(state.stamp) == self.of_content(stamp):
            return True
        self._fs.mv(self.full(to), self.full(f"{to}.overtaken" if self.state(path) else path))
        return False

    def of_content(self, stamp: str) -> str:
        """The part of a stamp that a rename or a chmod leaves as it is."""
        return stamp

    def require_root(self) -> None:
        """An object store has no folders, so only its bucket can be missing."""
        with _reaching(self.shown):
            try:
                self._fs.ls(self.root)
            except FileNotFoundError as error:
                if not self.objects or "bucket" in str(error).replace(self.root, ""):
                    raise TemporaryError(f"source.root {self.shown} is not there") from None


class _LocalFiles:
    """The few calls of fsspec that a local folder needs, without its import time or its listing cost."""

    makedirs = staticmethod(os.makedirs)
    rm_file = staticmethod(os.remove)
    mv = staticmethod(shutil.move)
    ls = staticmethod(os.listdir)

    @staticmethod
    def pipe_file(path: str, data: bytes) -> None:
        Path(path).write_bytes(data)


class LocalStore(Store):
    def __init__(self, root: str, shown: str) -> None:
        super().__init__(_LocalFiles, root, shown)
        self.clock_slack = 86400 if _on_a_share(root) else 0

    def list(self, folder: str, wanted: Wanted | None = None) -> Listing:
        listing = Listing({}, [], [])
        with (
            _reaching(self.shown),
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self.full(folder)) as it,
        ):
            for entry in it:
                try:
                    if entry.is_dir():
                        if not (entry.is_symlink() and _leads_back(entry.path)):
                            listing.folders.append(entry.name)
                    elif wanted and not wanted(entry.name):
                        listing.others.append(entry.name)
                    elif entry.is_file():
                        listing.files[entry.name] = _local_state(entry.stat())
                except FileNotFoundError:  # moved since the folder was read
                    continue
        return listing

    def state(self, path: str) -> State | None:
        with _reaching(self.shown), suppress(FileNotFoundError, NotADirectoryError):
            found = os.stat(self.full(path))
            return _local_state(found) if stat.S_ISREG(found.st_mode) else None
        return None

    @contextmanager
    def fetched(self, path: str, max_size: int) -> Iterator[Callable[[], BinaryIO]]:
        yield lambda: cast(BinaryIO, open(self.full(path), "rb"))  # noqa: SIM115

    def _copy_bytes(self, path: str, to: str) -> None:
        shutil.copy2(self.full(path), self.full(to))

    def of_content(self, stamp: str) -> str:
        return stamp.rpartition(":")[0]


def _local_state(found: os.stat_result) -> State:
    return State(found.st_size, local_stamp(found), found.st_ctime, found.st_mtime)


def _state(info: dict[str, Any]) -> State:
    names = ("mtime", "LastModified", "last_modified", "updated", "modify", "created")
    when = next((info[name] for name in names if info.get(name) is not None), 0)
    if isinstance(when, str):
        when = float(when) if when.replace(".", "").isdigit() else datetime.fromisoformat(when)
    changed = when.timestamp() if isinstance(when, datetime) else float(when)
    tag = str(info.get("ETag") or info.get("etag") or "").strip('"')
    # A listing and a single look can give one time to different precisions.
    return State(info["size"] or 0, f"{info['size']}:{int(changed) if tag else changed}:{tag}", changed)


def _leads_back(link: str) -> bool:
    return Path(link).parent.resolve().is_relative_to(Path(link).resolve())


def _on_a_share(folder: str) -> bool:
    """There, the change time comes from another machine's clock."""
    try:
        mounts = [line.replace("\\040", "\0").split()[1:3] for line in Path("/proc/mounts").read_text().splitlines()]
    except OSError:
        return True
    above = [(at, type) for at, type in mounts if Path(folder).resolve().is_relative_to(at.replace("\0", " "))]
    return max(reversed(above), key=lambda mount: len(mount[0]), default=("", ""))[1].startswith(_REMOTE_MOUNTS)


@contextmanager
def _reaching(shown: str) -> Iterator[None]:
    """Each store's library has errors of its own, and they may quote the URL."""
    try:
        yield
    except IngestError:
        raise
    except ImportError as error:
        raise FeedError(f"source.root: {error}. S3 and SFTP need the extras `s3` and `sftp`") from None
    except Exception as error:
        kind = FeedError if any(words in str(error) for words in _NEEDS_A_PERSON) else TemporaryError
        raise kind(redacted(f"{shown}: {type(error).__name__}: {error}")) from None
