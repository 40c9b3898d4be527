"""File events in local folders. They are only a hint: if they fail or are lost, the poll still finds every file."""

import logging
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed

log = logging.getLogger("csv_ingest")


class FileEvents:
    """Calls `on_change` with a feed, from a thread of its own, when something changes under the feed's root."""

    def __init__(self, feeds: Iterable[Feed], on_change: Callable[[Feed], None]) -> None:
        self._feeds = list(feeds)
        self._on_change = on_change
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="file events", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(2)

    def _listen(self) -> None:
        roots = self._local_roots()
        if not roots:
            return
        import watchfiles

        try:
            for changes in watchfiles.watch(
                *roots, watch_filter=None, debounce=100, step=20, stop_event=self._stop, ignore_permission_denied=True
            ):
                for root, feeds in roots.items():
                    if any(path.startswith(root) for _, path in changes):
                        for feed in feeds:
                            self._on_change(feed)
        except (OSError, RuntimeError) as error:
            log.warning("no file events, so only polling: %s", error)

    def _local_roots(self) -> dict[str, list[Feed]]:
        """Group the feeds by their real folder, which ends in a slash."""
        roots: dict[str, list[Feed]] = {}
        for feed in self._feeds:
            with suppress(FeedError):
                if os.path.isdir(feed.root):
                    roots.setdefault(os.path.join(os.path.realpath(feed.root), ""), []).append(feed)
        return roots
