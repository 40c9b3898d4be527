"""The loop of `csv-ingest watch`: poll each feed, wake early on a file event, and outlast any failure.

Each visit to a feed has a thread of its own, so that a hung store or a long load holds up no other feed.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from airflow_csv_ingest.arrival.store import LocalStore, Store
from airflow_csv_ingest.arrival.watch.file_events import FileEvents
from airflow_csv_ingest.arrival.watch.visit import MAX_VISITS, Handler, Visit, VisitResult, WatchedFeed
from airflow_csv_ingest.errors import FeedError, TemporaryError
from airflow_csv_ingest.feed import Feed, read_feeds

log = logging.getLogger("csv_ingest")

MAX_IDLE_STORES = 24
"""How many connections to stores stay open between visits."""

# Seconds.
LONGEST_IDLE_CONNECTION = 120.0
FEEDS_REREAD_EVERY = 5.0
STORE_PATIENCE_ON_STOP = 3.0


class Watcher:
    def __init__(self, feeds: Path, handle: Handler, open_store: Callable[[Feed], Store] = Store.of) -> None:
        self._place = feeds
        self._handle = handle
        self._open_store = open_store
        self._feed_files: object = None
        self._watched: dict[str, WatchedFeed] = {}
        self._visits: dict[str, Visit] = {}
        """Those that are going on, by the feed's name."""
        self._stop = threading.Event()
        self._wake = threading.Event()

    def stop(self) -> None:
        """Start nothing more. The files that are being loaded are finished first."""
        self._stop.set()
        self._wake.set()

    def once(self) -> int:
        """Visit each feed once, and return the worst exit code."""
        exit_codes = [self._read_feeds()]
        waiting = list(self._watched.values())
        while not self._stop.is_set():
            exit_codes += self._end_finished_visits(keep_stores=False)
            waiting = self._start_visits(waiting)
            if not self._visits:
                break
            self._sleep(None)
        return max(exit_codes + self._shut_down())

    def run(self) -> int:
        """Visit each feed whenever it is due, until stopped."""
        if self._read_feeds() and not self._watched:
            return FeedError.exit_code
        log.info("watching %s", ", ".join(self._watched))
        events = self._listen()
        reread = time.monotonic() + FEEDS_REREAD_EVERY
        while not self._stop.is_set():
            if time.monotonic() >= reread:
                if self._feed_files != self._feed_file_times():
                    events.close()
                    self._read_feeds()
                    events = self._listen()
                reread = time.monotonic() + FEEDS_REREAD_EVERY
            self._end_finished_visits(keep_stores=True)
            now = time.monotonic()
            in_turn = sorted(self._watched.values(), key=lambda watched: watched.next_visit)
            later = [watched.next_visit for watched in in_turn if watched.next_visit > now]
            self._start_visits([watched for watched in in_turn if watched.next_visit <= now])
            self._sleep(min([reread, *later]) - time.monotonic())
        events.close()
        self._shut_down()
        log.info("stopped")
        return 0

    def _sleep(self, seconds: float | None) -> None:
        """Wait until a visit ends, a file event comes, the watcher is stopped, or the time is over."""
        self._wake.wait(seconds)
        self._wake.clear()

    def _start_visits(self, due: list[WatchedFeed]) -> list[WatchedFeed]:
        """Start as many visits as the limits allow, and return the feeds that must wait."""
        busy = Counter(group for visit in self._visits.values() for group in visit.groups)
        waiting = []
        for watched in due:
            has_room = all(busy[group] < most for group, most in watched.groups().items())
            if has_room and len(self._visits) < MAX_VISITS and watched.feed.name not in self._visits:
                busy.update(watched.groups().keys())
                self._start_visit(watched)
            else:
                waiting.append(watched)
        return waiting

    def _start_visit(self, watched: WatchedFeed) -> None:
        visit = Visit(watched)
        self._visits[watched.feed.name] = visit
        watched.idle_store = None
        watched.due = float("inf")  # an event during the visit brings it forward again

        def work() -> None:
            try:
                visit.result = visit.run(self._handle, self._open_store, self._stop)
            finally:
                visit.result = visit.result or VisitResult(TemporaryError.exit_code)
                self._wake.set()

        # A daemon, since the process does not wait for a hung store when it ends.
        threading.Thread(target=work, name=watched.feed.name, daemon=True).start()

    def _end_finished_visits(self, keep_stores: bool) -> list[int]:
        """Plan the next visit to each feed whose visit is over, and return their exit codes."""
        exit_codes = []
        for name, visit in list(self._visits.items()):
            if visit.result is None:
                continue
            del self._visits[name]
            exit_codes.append(visit.result.exit_code)
            visit.watched.plan_next_visit(visit.result, time.monotonic() - visit.started)
            if keep_stores and self._is_worth_keeping(visit):
                visit.watched.idle_store = visit.store
            elif visit.store:
                visit.store.close()
        return exit_codes

    def _is_worth_keeping(self, visit: Visit) -> bool:
        """Tell whether the connection to a store should stay open for the next visit."""
        watched = visit.watched
        if watched.failures or isinstance(visit.store, LocalStore):
            return False
        if self._watched.get(watched.feed.name) is not watched:  # the feed files have changed
            return False
        if watched.feed.source.poll.total_seconds() > LONGEST_IDLE_CONNECTION:
            return False
        return sum(1 for other in self._watched.values() if other.idle_store) < MAX_IDLE_STORES

    def _shut_down(self) -> list[int]:
        """Wait for the visits that are going on, unless all are waiting for their stores. Return their exit codes."""
        self._close_idle_stores()
        exit_codes = self._end_finished_visits(keep_stores=False)
        while any(visit.seconds_waiting_for_store() < STORE_PATIENCE_ON_STOP for visit in self._visits.values()):
            self._sleep(0.1)
            exit_codes += self._end_finished_visits(keep_stores=False)
        for name in self._visits:
            log.warning("%s: not waiting for its store any longer; the next start goes on from here", name)
            exit_codes.append(TemporaryError.exit_code)
        return exit_codes

    def _close_idle_stores(self) -> None:
        for watched in self._watched.values():
            if watched.idle_store:
                watched.idle_store.close()
                watched.idle_store = None

    def _feed_file_times(self) -> object:
        """Return a value that changes whenever a feed file does."""
        folder = self._place if self._place.is_dir() else self._place.parent
        with suppress(OSError):
            return {path: path.stat().st_mtime_ns for path in folder.glob("*.[yY]*[lL]")}
        return None

    def _read_feeds(self) -> int:
        """Read the feed files again, and return an exit code that tells whether any is broken."""
        self._feed_files = self._feed_file_times()
        feeds, errors = read_feeds(self._place)
        for error in errors.values():
            log.error("%s", error)
        self._close_idle_stores()
        self._watched = {feed.name: WatchedFeed(feed) for feed in feeds}
        return FeedError.exit_code if errors else 0

    def _listen(self) -> FileEvents:
        """Start listening for file events, each of which makes its feed due at once."""
        watched = self._watched

        def bring_forward(feed: Feed) -> None:
            watched[feed.name].due = min(watched[feed.name].due, time.monotonic())
            self._wake.set()

        return FileEvents((it.feed for it in watched.values()), bring_forward)
