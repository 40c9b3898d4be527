"""An FTP server. fsspec logs in, but its listings lose the times that tell one version of a file from the next."""

import errno
import ftplib
import posixpath
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from airflow_csv_ingest.arrival.store.base import FileInfo, Listing, NameFilter, Store
from airflow_csv_ingest.errors import FeedError, IngestError

_UNKNOWN_COMMAND = ("500", "501", "502", "504")
_NO_SUCH_FILE = "550"
_UNIX_LINE = re.compile(r"(?P<kind>[-dl])\S{9,}\s.*?\s\d+\s+\S+\s+\d{1,2}\s+(?:\d{1,2}:\d\d|\d{4})\s(?P<name>.+)")
_WINDOWS_LINE = re.compile(r"\d\d-\d\d-\d{2,4}\s+\d\d:\d\d(?:[AP]M)?\s+(?P<kind><DIR>|\d+)\s+(?P<name>.+)")


class _Entry(NamedTuple):
    name: str
    kind: Literal["file", "folder", "link"]
    size: str | None = None
    modified: str | None = None


class FtpStore(Store):
    def __init__(self, fs: Any, root: str, shown: str, secrets: tuple[str, ...] = ()) -> None:
        super().__init__(root, shown, secrets)
        self._fs = fs  # it closes the connection when it is collected
        self._ftp: ftplib.FTP = fs.ftp
        self._has_mlsd = True
        fs.ftp.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):  # so that a firewall keeps the connection during a long download
            fs.ftp.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)

    def close(self) -> None:
        self._ftp.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Also end a connection whose call broke off, or its late answer would be taken for that of the next call."""
        with super()._calling():
            try:
                yield
            except (IngestError, FileNotFoundError, PermissionError, ftplib.error_perm):
                raise
            except Exception:
                if self._ftp.sock:
                    with suppress(OSError):
                        self._ftp.sock.shutdown(socket.SHUT_RDWR)
                raise

    def _has_root(self) -> bool:
        try:
            self._enter(self.root)
        except FileNotFoundError:
            return False
        return True

    def _list(self, folder: str, wanted: NameFilter) -> Listing:
        listing = Listing({}, [], [])
        for entry in self._entries(self.full(folder)):
            if entry.kind == "folder":
                listing.folders.append(entry.name)
            elif not wanted(entry.name):
                listing.others.append(entry.name)
            elif entry.kind == "link":
                self.pass_over(posixpath.join(folder, entry.name), "it is a link, and FTP cannot check where it leads")
                listing.others.append(entry.name)
            elif info := self._info_of(entry):
                listing.files[entry.name] = info
        return listing

    def _info(self, path: str) -> FileInfo | None:
        """Read it from a listing. Other commands may give the time to another precision, and they follow links."""
        folder, name = posixpath.split(self.full(path))
        entry = next((it for it in self._entries(folder) if it.name == name and it.kind == "file"), None)
        return self._info_of(entry) if entry else None

    def _enter(self, place: str) -> None:
        """Make a folder the current one. FTP has one answer for a missing and a forbidden folder; its parent tells."""
        try:
            with _as_file_errors():
                self._ftp.cwd(place)
        except FileNotFoundError:
            parent, name = posixpath.split(place)
            if name and any(it.name == name and it.kind == "folder" for it in self._entries(parent)):
                raise PermissionError(errno.EACCES, "Permission denied", place) from None
            raise

    def _entries(self, place: str) -> tuple[_Entry, ...]:
        """List a folder, which becomes the current one."""
        self._enter(place)
        try:
            entries = tuple(self._entries_here())
        except ftplib.error_perm as error:
            if _reply_code(error) == _NO_SUCH_FILE:
                raise PermissionError(errno.EACCES, str(error), place) from None
            raise
        return tuple(entry for entry in entries if entry.name not in (".", ".."))

    def _entries_here(self) -> Iterator[_Entry]:
        if self._has_mlsd:
            try:
                yield from filter(None, map(_read_facts, self._lines("MLSD")))
                return
            except ftplib.error_perm as error:
                if _reply_code(error) not in _UNKNOWN_COMMAND:
                    raise
                self._has_mlsd = False
        for line in self._lines("LIST"):
            if entry := _read_line(line):
                yield entry
            elif not line.startswith(("total", "b", "c", "p", "s")):  # a sum, or a special file
                raise FeedError(f"{self.shown}: the server has no MLSD, and its listing cannot be read: {line!r:.200}")

    def _lines(self, command: str) -> tuple[str, ...]:
        """Fetch a listing. ftplib's own way fails on any name in another encoding."""
        data = bytearray()
        self._ftp.retrbinary(command, data.extend)
        return tuple(line.decode(self._ftp.encoding, "surrogateescape") for line in data.splitlines() if line.strip())

    def _info_of(self, entry: _Entry) -> FileInfo | None:
        """Give the info of a file in the current folder. LIST has only minutes or days, so MDTM is asked."""
        try:
            with _as_file_errors():
                modified = entry.modified or self._ftp.voidcmd(f"MDTM {entry.name}").split()[1]
                size = int(entry.size or self._ftp.voidcmd(f"SIZE {entry.name}").split()[1])
        except (FileNotFoundError, UnicodeEncodeError):  # moved since the folder was read, or cannot be named
            return None
        except ftplib.error_perm as error:
            raise FeedError(
                f"{self.shown}: the server tells no exact time and size of a file ({error}), so a correction could "
                "be missed. Ask its owner to allow MLSD, or MDTM and SIZE"
            ) from None
        changed = datetime.strptime(modified[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
        return FileInfo(size, f"{size}:{float(modified)}:", changed)

    def _download(self, path: str, to: Path) -> None:
        with _as_file_errors(), to.open("wb") as file:
            self._ftp.retrbinary(f"RETR {self.full(path)}", file.write, blocksize=1 << 16)

    def _upload(self, file: Path, to: str) -> None:
        with file.open("rb") as original:
            self._ftp.storbinary(f"STOR {self.full(to)}", original, blocksize=1 << 16)

    def _make_folder(self, folder: str) -> None:
        try:
            self._enter(self.full(folder))
        except FileNotFoundError:
            if self.full(folder) == "/":
                raise
            self._make_folder(posixpath.dirname(self.full(folder)))
            self._ftp.mkd(self.full(folder))

    def _rename_entry(self, path: str, to: str) -> None:
        try:
            self._ftp.rename(self.full(path), self.full(to))
        except ftplib.error_perm:
            self._require_file(path)
            raise

    def _delete(self, path: str) -> None:
        try:
            self._ftp.delete(self.full(path))
        except ftplib.error_perm:
            self._require_file(path)
            raise

    def _require_file(self, path: str) -> None:
        """Tell a missing file from a forbidden one, for which FTP has the same answer."""
        if self._info(path) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)


def refuses_login(error: Exception) -> bool:
    """While connecting, a permanent error (5xx) is about the login. A busy server answers with 4xx."""
    return isinstance(error, ftplib.error_perm)


def _reply_code(error: ftplib.error_perm) -> str:
    """Return the three digits with which every FTP reply starts."""
    return str(error)[:3]


@contextmanager
def _as_file_errors() -> Iterator[None]:
    try:
        yield
    except ftplib.error_perm as error:
        if _reply_code(error) == _NO_SUCH_FILE:
            raise FileNotFoundError(errno.ENOENT, str(error)) from None
        raise


def _read_facts(line: str) -> _Entry | None:
    """Read a line of MLSD, such as `type=file;size=9;modify=20261001060000; a.csv`."""
    about, _, name = line.partition(" ")
    facts = dict(re.findall(r"([^=;]+)=([^;]*)", about.lower()))
    kind = facts.get("type", "file")
    if kind == "file":
        return _Entry(name, "file", facts.get("size"), facts.get("modify"))
    if kind == "dir":
        return _Entry(name, "folder")
    return _Entry(name, "link") if "link" in kind else None


def _read_line(line: str) -> _Entry | None:
    """Read a line of LIST, in the form of `ls -l` or of Windows."""
    found = _UNIX_LINE.fullmatch(line) or _WINDOWS_LINE.fullmatch(line)
    if not found:
        return None
    if found["kind"] == "l":
        return _Entry(found["name"].partition(" -> ")[0], "link")
    return _Entry(found["name"], "folder" if found["kind"] in ("d", "<DIR>") else "file")
