"""The loop of `csv-ingest watch`: poll each feed, wake early on a file event, and outlast any failure."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.intake import put_away_settled, take_in
from airflow_csv_ingest.arrival.memory import LedgerMemory
from airflow_csv_ingest.arrival.store import Store
from airflow_csv_ingest.errors import FeedError, FileGoneError, IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed, read_feeds
from airflow_csv_ingest.feed.secrets import redacted
from airflow_csv_ingest.orders_loader.database import Connection

log = logging.getLogger("csv_ingest")
LONGEST_PAUSE = 600.0
SHORTEST_GAP = 0.1
FEEDS_REREAD_EVERY = 5.0


@dataclass
class Pass:
    """How one look at a feed went."""

    exit_code: int = 0
    next_due: float | None = None


class Handler(Protocol):
    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> Pass: ...


class Loading:
    """Loads each new file. Feeds of one database share a connection."""

    def __init__(self, connect: Callable[[Feed], Connection]) -> None:
        self._connect = connect
        self._connections: dict[str, Connection] = {}

    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> Pass:
        conn = self._connections.get(feed.target.conn_id)
        if conn is None or conn.closed:
            conn = self._connections[feed.target.conn_id] = self._connect(feed)
        inbox = Inbox(feed, store, LedgerMemory(conn, feed))
        look = inbox.look()
        done = Pass(next_due=look.next_due)
        for taken in take_in(inbox, (found for found in look.new if not stop.is_set()), conn):
            if taken.error and not isinstance(taken.error, FileGoneError):
                done.exit_code = max(done.exit_code, taken.error.exit_code)
        put_away_settled(inbox, look.files, conn)
        return done

    def close(self) -> None:
        for conn in self._connections.values():
            conn.close()


@dataclass
class _Watched:
    feed: Feed
    store: Store | None = None
    due: float = 0.0
    not_before: float = 0.0
    failures: int = 0


class Watcher:
    def __init__(self, feeds: Path, handle: Handler, open_store: Callable[[Feed], Store] = Store.of) -> None:
        self._place, self._handle, self._open_store = feeds, handle, open_store
        self._watched: list[_Watched] = []
        self._feed_files: object = None
        self._stop, self._wake, self._end_events = threading.Event(), threading.Event(), threading.Event()
        self._events: threading.Thread | None = None

    def stop(self) -> None:
        """The file being loaded is finished first."""
        self._stop.set()
        self._wake.set()

    def once(self) -> int:
        return max([self._read_feeds(), *(self._visit(watched) for watched in self._watched)])

    def run(self) -> int:
        if self._read_feeds() and not self._watched:
            return FeedError.exit_code
        log.info("watching %s", ", ".join(watched.feed.name for watched in self._watched))
        self._listen()
        reread = time.monotonic() + FEEDS_REREAD_EVERY
        while not self._stop.is_set():
            self._wake.clear()
            for watched in self._watched:
                if max(watched.due, watched.not_before) <= time.monotonic():
                    self._visit(watched)
            if time.monotonic() >= reread:
                if self._feed_files != self._feed_files_now():
                    self._read_feeds()
                    self._listen()
                reread = time.monotonic() + FEEDS_REREAD_EVERY
            if not self._stop.is_set():
                self._wake.wait(min([reread, *(max(it.due, it.not_before) for it in self._watched)]) - time.monotonic())
        self._stop_listening()
        log.info("stopped")
        return 0

    def _visit(self, watched: _Watched) -> int:
        if self._stop.is_set():
            return 0
        feed, started = watched.feed, time.monotonic()
        poll = feed.source.poll.total_seconds()
        watched.due = float("inf")  # an event during the look brings it forward again
        try:
            if not watched.store:
                watched.store = self._open_store(feed)
                watched.store.require_root()
            done = self._handle(feed, watched.store, self._stop)
        except IngestError as error:
            log.error("%s: %s", feed.name, error)
            done = Pass(error.exit_code)
        except Exception as error:  # a fault of ours in one feed must not stop the rest
            log.error("%s: %s", feed.name, redacted(repr(error)))
            done = Pass(TemporaryError.exit_code)
        now, pause = time.monotonic(), min(poll, done.next_due or poll)
        watched.failures = watched.failures + 1 if done.exit_code > ValidationError.exit_code else 0
        if watched.failures:
            longest = poll if done.exit_code == TemporaryError.exit_code else max(poll, LONGEST_PAUSE)
            watched.store, pause = None, min(2.0 ** min(watched.failures - 1, 10), longest)
        watched.due = min(watched.due, now + pause)
        watched.not_before = now + min(max(SHORTEST_GAP, (now - started) / 2), 1)  # a long upload is a storm of events
        return done.exit_code

    def _feed_files_now(self) -> object:
        folder = self._place if self._place.is_dir() else self._place.parent
        with suppress(OSError):
            return {path: path.stat().st_mtime_ns for path in folder.glob("*.[yY]*[lL]")}
        return None

    def _read_feeds(self) -> int:
        self._feed_files = self._feed_files_now()
        feeds, errors = read_feeds(self._place)
        for error in errors.values():
            log.error("%s", error)
        self._watched = [_Watched(feed) for feed in feeds]
        return FeedError.exit_code if errors else 0

    def _listen(self) -> None:
        self._stop_listening()
        roots: list[tuple[str, _Watched]] = []
        for watched in self._watched:
            with suppress(FeedError):
                if os.path.isdir(root := watched.feed.root):
                    roots.append((os.path.join(os.path.realpath(root), ""), watched))
        if roots:
            self._end_events = threading.Event()
            self._events = threading.Thread(target=self._pass_on_events, args=(roots, self._end_events), daemon=True)
            self._events.start()

    def _stop_listening(self) -> None:
        self._end_events.set()
        if self._events:
            self._events.join(2)

    def _pass_on_events(self, roots: list[tuple[str, _Watched]], end: threading.Event) -> None:
        """Only a hint: if events fail or are lost, the poll still finds every file."""
        import watchfiles

        folders = {root for root, _ in roots}
        try:
            for changes in watchfiles.watch(*folders, watch_filter=None, debounce=100, step=20, stop_event=end):
                for root, watched in roots:
                    if any(path.startswith(root) for _, path in changes):
                        watched.due = 0
                        self._wake.set()
        except (OSError, RuntimeError) as error:
            log.warning("no file events, so only polling: %s", error)
