"""Any fsspec filesystem that has no module of its own."""

import os
import posixpath
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_csv_ingest.arrival.store import timeouts
from airflow_csv_ingest.arrival.store.base import FileInfo, Listing, NameFilter, Store
from airflow_csv_ingest.arrival.store.failures import refuses_credentials

_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "modify", "created")


class FsspecStore(Store):
    def __init__(self, fs: Any, root: str, shown: str, secrets: tuple[str, ...] = ()) -> None:
        super().__init__(root, shown, secrets)
        self._fs = fs

    def _has_root(self) -> bool:
        try:
            self._call("ls", self.root)
        except FileNotFoundError:
            return False
        return True

    def _list(self, folder: str, wanted: NameFilter) -> Listing:
        listing = Listing({}, [], [])
        here = self.full(folder)
        self._fs.invalidate_cache()
        for details in self._call("ls", here, detail=True):
            place = details["name"].rstrip("/")
            name = posixpath.basename(place)
            if name in (".", "..") or place == here:
                continue
            if details["type"] == "directory":
                listing.folders.append(name)
            elif wanted(name):
                listing.files[name] = info_of(details)
            else:
                listing.others.append(name)
        return listing

    def _info(self, path: str) -> FileInfo | None:
        details = self._details(path)
        return None if details["type"] == "directory" else info_of(details)

    def _details(self, path: str) -> dict[str, Any]:
        self._fs.invalidate_cache()
        return dict(self._call("info", self.full(path)))

    def _download(self, path: str, to: Path) -> None:
        def last_write() -> float | None:
            return os.path.getmtime(to) if to.exists() else None

        self._call("get_file", self.full(path), str(to), progress=last_write)

    def _upload(self, file: Path, to: str) -> None:
        self._fs.put_file(str(file), self.full(to))

    def _write(self, path: str, data: bytes) -> None:
        self._call("pipe_file", self.full(path), data)

    def _make_folder(self, folder: str) -> None:
        self._call("makedirs", self.full(folder), exist_ok=True)

    def _rename_entry(self, path: str, to: str) -> None:
        self._fs.mv(self.full(path), self.full(to))

    def _delete(self, path: str) -> None:
        self._call("rm_file", self.full(path))

    def _delete_version(self, path: str, version: str) -> bool:
        return self._check_then_delete(path, version)  # fsspec's `mv` may be a copy

    def _means_a_wrong_login(self, error: Exception) -> bool:
        return refuses_credentials(error)

    def _call(self, method: str, *args: Any, progress: Callable[[], object] = lambda: None, **kwargs: Any) -> Any:
        """Call a method of the filesystem, with a time limit if it is asynchronous. The others cannot be cancelled."""
        if not self._fs.async_impl:
            return getattr(self._fs, method)(*args, **kwargs)
        call = getattr(self._fs, f"_{method}")(*args, **kwargs)
        return timeouts.wait_for(call, self._fs.loop, timeouts.CALL_TIMEOUT, progress)


def info_of(details: dict[str, Any]) -> FileInfo:
    """Read a file's info from what fsspec tells of it. Each filesystem has its own keys."""
    when = next((details[key] for key in _TIME_KEYS if details.get(key) is not None), 0)
    if isinstance(when, str):
        when = float(when) if when.replace(".", "").isdigit() else datetime.fromisoformat(when)
    changed = when.timestamp() if isinstance(when, datetime) else float(when)
    tag = str(details.get("ETag") or details.get("etag") or "").strip('"')
    # A listing and a request for one file can give one time to different precisions.
    return FileInfo(details["size"] or 0, f"{details['size']}:{int(changed) if tag else changed}:{tag}", changed)
