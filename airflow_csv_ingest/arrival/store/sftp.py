"""An SFTP server, through AsyncSSH."""

import asyncio
import errno
import posixpath
import weakref
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import asyncssh
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY, FILEXFER_TYPE_REGULAR, FILEXFER_TYPE_SYMLINK
from fsspec.asyn import get_loop

from airflow_csv_ingest.arrival.store import timeouts
from airflow_csv_ingest.arrival.store.base import NOT_THERE, FileInfo, Listing, NameFilter
from airflow_csv_ingest.arrival.store.host_keys import HostKeyCheck
from airflow_csv_ingest.arrival.store.links import StoreWithLinks
from airflow_csv_ingest.arrival.store.ssh_login import SshLogin
from airflow_csv_ingest.ledger.host_keys import HostKeys

T = TypeVar("T")
BLOCK_SIZE = 48 * 1024  # what nearly every server can send in one packet
COPY_STEP = 16 << 20  # so that a long copy shows progress


class SftpStore(StoreWithLinks):
    downloads_at_once = 4

    def __init__(self, login: SshLogin, host_keys: HostKeys | None, root: str, shown: str) -> None:
        super().__init__(root, shown, login.secrets)
        self._loop: asyncio.AbstractEventLoop = get_loop()
        self._progress = 0
        check = HostKeyCheck(login, host_keys)
        with self._calling():
            connection = self._connect(login, check)
            self._abort = weakref.finalize(self, self._loop.call_soon_threadsafe, connection.abort)
            try:
                check.remember(connection)
                self._sftp = self._run(_start_sftp(connection))
                if not posixpath.isabs(self.root):
                    self.root = posixpath.join(self._real("."), self.root)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._abort()

    def _connect(self, login: SshLogin, check: HostKeyCheck) -> asyncssh.SSHClientConnection:
        options = login.options() | check.options()
        timeout = login.connect_timeout or timeouts.CONNECT_TIMEOUT
        try:
            return timeouts.wait_for(_connect(login.host, options), self._loop, timeout)
        except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed):
            # A new key of another type fails before the server shows it, so it is asked for by itself.
            key = timeouts.wait_for(asyncssh.get_server_host_key(login.host, login.port or ()), self._loop, timeout)
            check.require_known(key)
            raise

    def _means_a_wrong_login(self, error: Exception) -> bool:
        return isinstance(error, asyncssh.PermissionDenied | asyncssh.HostKeyNotVerifiable | asyncssh.KeyExchangeFailed)

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        """Wait for a call. Keepalives alone would not do: a server may answer those while its disk hangs."""
        try:
            with _as_file_errors():
                return timeouts.wait_for(call, self._loop, timeouts.SILENCE_TIMEOUT, lambda: self._progress)
        except TimeoutError:
            self.close()
            raise

    def _note_progress(self, *_: object) -> None:
        self._progress += 1

    def _read_entries(self, place: str, wanted: NameFilter, listing: Listing) -> tuple[str, ...]:
        links = []
        for entry in self._run(self._read_folder(place)):
            name = str(entry.filename)
            if entry.attrs.type == FILEXFER_TYPE_SYMLINK:
                links.append(name)
            elif entry.attrs.type == FILEXFER_TYPE_DIRECTORY:
                listing.folders.append(name)
            elif entry.attrs.type == FILEXFER_TYPE_REGULAR and wanted(name):
                listing.files[name] = _info_of(entry.attrs)
            else:
                listing.others.append(name)
        return tuple(links)

    async def _read_folder(self, place: str) -> tuple[Any, ...]:
        entries = []
        async for entry in self._sftp.scandir(place):
            self._note_progress()
            if entry.filename not in ("", ".", ".."):
                entries.append(entry)
        return tuple(entries)

    def _real(self, place: str) -> str:
        try:
            return posixpath.normpath(str(self._run(self._sftp.realpath(place))))
        except asyncssh.SFTPFailure as error:  # what some servers make of a loop
            raise PermissionError(errno.EACCES, error.reason) from None

    def _stat(self, place: str) -> FileInfo | None:
        found = self._run(self._sftp.lstat(place))
        return _info_of(found) if found.type == FILEXFER_TYPE_REGULAR else None

    def _is_link(self, place: str) -> bool:
        return self._run(self._sftp.lstat(place)).type == FILEXFER_TYPE_SYMLINK

    def _is_folder(self, place: str) -> bool:
        with suppress(*NOT_THERE, PermissionError, asyncssh.SFTPFailure):
            return self._run(self._sftp.stat(place)).type == FILEXFER_TYPE_DIRECTORY
        return False

    def _mkdir(self, place: str) -> None:
        try:
            self._run(self._sftp.mkdir(place))
        except asyncssh.SFTPFailure:  # most servers have no code for a name that is taken
            if not self._is_folder(place):
                raise

    def _download(self, path: str, to: Path) -> None:
        place = self._resolve_file(path)
        self._run(self._sftp.get(place, to, block_size=BLOCK_SIZE, progress_handler=self._note_progress))
        if to.is_symlink():  # it has just become a link, which AsyncSSH copies as one
            to.unlink()
            raise FileNotFoundError(errno.ENOENT, "No such file", path)

    def _upload(self, file: Path, to: str) -> None:
        with suppress(FileNotFoundError):
            self._delete(to)  # it may be a link
        self._run(self._sftp.put(file, self._resolve_entry(to), progress_handler=self._note_progress))

    def _copy_bytes(self, path: str, to: str) -> None:
        """Have the server make the copy if it can, as OpenSSH does from version 9 on."""
        if self._sftp.supports_remote_copy:
            self._run(self._copy_on_the_server(self._resolve_file(path), self._resolve_entry(to)))
        else:
            super()._copy_bytes(path, to)

    async def _copy_on_the_server(self, place: str, to: str) -> None:
        async with self._sftp.open(place, "rb") as original, self._sftp.open(to, "xb") as copy:
            size = (await original.stat()).size or 0
            for offset in range(0, size, COPY_STEP):
                await self._sftp.remote_copy(original, copy, offset, min(COPY_STEP, size - offset), offset)
                self._note_progress()

    def _rename_entry(self, path: str, to: str) -> None:
        places = self._resolve_entry(path), self._resolve_entry(to)
        try:
            try:
                self._run(self._sftp.posix_rename(*places))
            except asyncssh.SFTPOpUnsupported:
                self._run(self._sftp.rename(*places))
        except asyncssh.SFTPFailure as error:  # there is no code for another filesystem either
            raise OSError(errno.EXDEV, error.reason) from None

    def _delete(self, path: str) -> None:
        self._run(self._sftp.remove(self._resolve_entry(path)))


async def _connect(host: str, options: dict[str, Any]) -> asyncssh.SSHClientConnection:
    interval = timeouts.SILENCE_TIMEOUT / 4
    return await asyncssh.connect(host, keepalive_interval=interval, keepalive_count_max=3, **options)


async def _start_sftp(connection: asyncssh.SSHClientConnection) -> asyncssh.SFTPClient:
    return await connection.start_sftp_client(path_errors="surrogateescape")


@contextmanager
def _as_file_errors() -> Iterator[None]:
    try:
        yield
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory, asyncssh.SFTPLinkLoop):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory") from None
    except asyncssh.SFTPFileAlreadyExists:
        raise FileExistsError(errno.EEXIST, "File exists") from None
    except asyncssh.SFTPPermissionDenied:
        raise PermissionError(errno.EACCES, "Permission denied") from None


def _info_of(found: asyncssh.SFTPAttrs) -> FileInfo:
    modified = float(found.mtime or 0)
    return FileInfo(found.size or 0, f"{found.size}:{modified}:", modified)
