"""The loop of `csv-ingest watch`: poll each feed, wake early on a file event, and outlast any failure.

Each visit to a feed has a thread of its own, so that a hung store or a long load holds up no other feed.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from airflow_csv_ingest.arrival.adoption import require_adopted
from airflow_csv_ingest.arrival.connection_pool import ConnectionPool
from airflow_csv_ingest.arrival.file_events import FileEvents
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.intake import put_away_settled, take_in
from airflow_csv_ingest.arrival.memory import LedgerMemory
from airflow_csv_ingest.arrival.store import LocalStore, Store, opening
from airflow_csv_ingest.errors import FeedError, FileGoneError, IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed, read_feeds
from airflow_csv_ingest.feed.secrets import redacted
from airflow_csv_ingest.orders_loader.database import Connection

log = logging.getLogger("csv_ingest")

MAX_VISITS = 8
"""At one time. This bounds the memory and the database connections."""
MAX_VISITS_OF_A_GROUP = 3
"""Of the feeds that share a server, or whose last visit failed. They may all hang together."""
MAX_VISITS_OF_A_TABLE = 2
"""Fewer, so that a locked table leaves room for the other feeds of its server."""
MAX_IDLE_STORES = 24
"""How many connections to stores stay open between visits."""

# Seconds.
LONGEST_PAUSE = 600.0
SHORTEST_GAP = 0.1
LONGEST_IDLE_CONNECTION = 120.0
FEEDS_REREAD_EVERY = 5.0
STORE_PATIENCE_ON_STOP = 3.0


@dataclass
class Pass:
    """How one look at a feed went."""

    exit_code: int = 0
    next_due: float | None = None
    login_failed: bool = False


class Handler(Protocol):
    """Deals with a feed's new files. Several threads call it, each with another feed."""

    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> Pass: ...


class Loading:
    """Loads each new file."""

    def __init__(
        self,
        connect: Callable[[Feed], Connection],
        open_store: Callable[[Feed, Connection], Store] = opening.open_store,
    ) -> None:
        self._pool = ConnectionPool(connect, MAX_VISITS)
        self._open_store = open_store

    def open_store(self, feed: Feed) -> Store:
        """Open the feed's root, with the ledger at hand for host keys."""
        with self._pool.connection(feed) as conn:
            return self._open_store(feed, conn)

    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> Pass:
        with self._pool.connection(feed) as conn:
            inbox = Inbox(feed, store, LedgerMemory(conn, feed))
            look = inbox.look()
            if look.pending:
                require_adopted(inbox, conn, lambda: look.pending)
            done = Pass(next_due=look.next_due)
            for taken in take_in(inbox, (found for found in look.new if not stop.is_set()), conn):
                if taken.error and not isinstance(taken.error, FileGoneError):
                    done.exit_code = max(done.exit_code, taken.error.exit_code)
                if isinstance(taken.error, TemporaryError):
                    store.require_root()  # if the store is gone, each further file would wait for it
            put_away_settled(inbox, look.files, conn)
            return done

    def close(self) -> None:
        self._pool.close()


class _Watched:
    """A feed, and when to visit it next. Times are by `time.monotonic`."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.due = 0.0
        self.not_before = 0.0
        self.failures = 0
        self.idle_store: Store | None = None
        self._server = opening.server_of(feed)

    @property
    def next_visit(self) -> float:
        return max(self.due, self.not_before)

    def groups(self) -> dict[tuple[str, ...], int]:
        """The groups that this feed is in, each with the most visits that it may have at one time."""
        groups: dict[tuple[str, ...], int] = {
            ("server", self._server): MAX_VISITS_OF_A_GROUP,
            ("table", self.feed.target.conn_id, self.feed.target.table): MAX_VISITS_OF_A_TABLE,
        }
        if self.failures:
            groups["failing",] = MAX_VISITS_OF_A_GROUP
        return groups

    def plan_next_visit(self, done: Pass, seconds_taken: float) -> None:
        """Wait for the poll. After a failure, try again soon, and then less and less often."""
        poll = self.feed.source.poll.total_seconds()
        if done.login_failed:
            pause = max(poll, LONGEST_PAUSE)  # many wrong logins may get an account locked
            self.failures += 1
        elif done.exit_code > ValidationError.exit_code:
            longest = poll if done.exit_code == TemporaryError.exit_code else max(poll, LONGEST_PAUSE)
            pause = min(2.0 ** min(self.failures, 10), longest)
            self.failures += 1
        else:
            pause = min(poll, done.next_due or poll)
            self.failures = 0
        now = time.monotonic()
        self.due = min(self.due, now + pause)
        self.not_before = now + min(max(SHORTEST_GAP, seconds_taken / 2), 1)  # a long upload is a storm of events


class _Visit:
    """One look at a feed, which a thread carries out."""

    def __init__(self, watched: _Watched) -> None:
        self.watched = watched
        self.groups = watched.groups()
        self.store = watched.idle_store
        self.started = time.monotonic()
        self.done: Pass | None = None
        self._has_reached_root = False

    def run(self, handle: Handler, open_store: Callable[[Feed], Store], stop: threading.Event) -> Pass:
        feed = self.watched.feed
        try:
            if self.store is None:
                self.store = open_store(feed)
                self.store.require_root()
            self._has_reached_root = True
            return handle(feed, self.store, stop)
        except IngestError as error:
            log.error("%s: %s", feed.name, error)
            return Pass(error.exit_code, login_failed=isinstance(error, FeedError) and self._is_logging_in())
        except Exception as error:  # a fault of ours in one feed must not stop the rest
            log.error("%s: %s", feed.name, redacted(repr(error)))
            return Pass(TemporaryError.exit_code)

    def _is_logging_in(self) -> bool:
        return not self._has_reached_root and "://" in self.watched.feed.source.root

    def seconds_waiting_for_store(self) -> float:
        since = self.store.busy_since if self.store else self.started
        return time.monotonic() - since if since else 0


class Watcher:
    def __init__(self, feeds: Path, handle: Handler, open_store: Callable[[Feed], Store] = Store.of) -> None:
        self._place = feeds
        self._handle = handle
        self._open_store = open_store
        self._feed_files: object = None
        self._watched: dict[str, _Watched] = {}
        self._visits: dict[str, _Visit] = {}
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
        return max(exit_codes + self._wind_down())

    def run(self) -> int:
        """Visit each feed whenever it is due, until stopped."""
        if self._read_feeds() and not self._watched:
            return FeedError.exit_code
        log.info("watching %s", ", ".join(self._watched))
        events = self._listen()
        reread = time.monotonic() + FEEDS_REREAD_EVERY
        while not self._stop.is_set():
            if time.monotonic() >= reread:
                if self._feed_files != self._feed_files_now():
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
        self._wind_down()
        log.info("stopped")
        return 0

    def _sleep(self, seconds: float | None) -> None:
        """Wait until a visit ends, a file event comes, the watcher is stopped, or the time is over."""
        self._wake.wait(seconds)
        self._wake.clear()

    def _start_visits(self, due: list[_Watched]) -> list[_Watched]:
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

    def _start_visit(self, watched: _Watched) -> None:
        visit = self._visits[watched.feed.name] = _Visit(watched)
        watched.idle_store = None
        watched.due = float("inf")  # an event during the visit brings it forward again

        def work() -> None:
            try:
                visit.done = visit.run(self._handle, self._open_store, self._stop)
            finally:
                visit.done = visit.done or Pass(TemporaryError.exit_code)
                self._wake.set()

        # A daemon, since the process does not wait for a hung store when it ends.
        threading.Thread(target=work, name=watched.feed.name, daemon=True).start()

    def _end_finished_visits(self, keep_stores: bool) -> list[int]:
        """Plan the next visit to each feed whose visit is over, and return their exit codes."""
        exit_codes = []
        for name, visit in list(self._visits.items()):
            if visit.done is None:
                continue
            del self._visits[name]
            exit_codes.append(visit.done.exit_code)
            visit.watched.plan_next_visit(visit.done, time.monotonic() - visit.started)
            if keep_stores and self._is_worth_keeping(visit):
                visit.watched.idle_store = visit.store
            elif visit.store:
                visit.store.close()
        return exit_codes

    def _is_worth_keeping(self, visit: _Visit) -> bool:
        """Tell whether the connection to a store should stay open for the next visit."""
        watched = visit.watched
        if watched.failures or isinstance(visit.store, LocalStore):
            return False
        if self._watched.get(watched.feed.name) is not watched:  # the feed files have changed
            return False
        if watched.feed.source.poll.total_seconds() > LONGEST_IDLE_CONNECTION:
            return False
        return sum(1 for other in self._watched.values() if other.idle_store) < MAX_IDLE_STORES

    def _wind_down(self) -> list[int]:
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
        self._close_idle_stores()
        self._watched = {feed.name: _Watched(feed) for feed in feeds}
        return FeedError.exit_code if errors else 0

    def _listen(self) -> FileEvents:
        watched = self._watched

        def bring_forward(feed: Feed) -> None:
            watched[feed.name].due = min(watched[feed.name].due, time.monotonic())
            self._wake.set()

        return FileEvents((it.feed for it in watched.values()), bring_forward)
