"""One visit of the watcher to a feed, and when the next one is due."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from airflow_csv_ingest.arrival.store import Store, opening
from airflow_csv_ingest.errors import FeedError, IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.secrets import redacted

log = logging.getLogger("csv_ingest")

MAX_VISITS = 8
"""At one time. This bounds the memory and the database connections."""
MAX_VISITS_OF_A_GROUP = 3
"""Of the feeds that share a server, or whose last visit failed. They may all hang together."""
MAX_VISITS_OF_A_TABLE = 2
"""Fewer, so that a locked table leaves room for the other feeds of its server."""

# Seconds.
LONGEST_PAUSE = 600.0
SHORTEST_GAP = 0.1


@dataclass(frozen=True)
class VisitResult:
    """How one scan of a feed went."""

    exit_code: int = 0
    next_due: float | None = None
    login_failed: bool = False


class Handler(Protocol):
    """Deals with a feed's new files. Several threads call it, each with another feed."""

    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> VisitResult: ...


class WatchedFeed:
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

    def plan_next_visit(self, result: VisitResult, seconds_taken: float) -> None:
        """Wait for the poll. After a failure, try again soon, and then less and less often."""
        poll = self.feed.source.poll.total_seconds()
        if result.login_failed:
            pause = max(poll, LONGEST_PAUSE)  # many wrong logins may get an account locked
            self.failures += 1
        elif result.exit_code > ValidationError.exit_code:
            longest = poll if result.exit_code == TemporaryError.exit_code else max(poll, LONGEST_PAUSE)
            pause = min(2.0 ** min(self.failures, 10), longest)
            self.failures += 1
        else:
            pause = min(poll, result.next_due or poll)
            self.failures = 0
        now = time.monotonic()
        self.due = min(self.due, now + pause)
        self.not_before = now + min(max(SHORTEST_GAP, seconds_taken / 2), 1)  # a long upload is a storm of events


class Visit:
    """One scan of a feed, which a thread carries out."""

    def __init__(self, watched: WatchedFeed) -> None:
        self.watched = watched
        self.groups = watched.groups()
        self.store = watched.idle_store
        self.started = time.monotonic()
        self.result: VisitResult | None = None
        self._has_reached_root = False

    def run(self, handle: Handler, open_store: Callable[[Feed], Store], stop: threading.Event) -> VisitResult:
        feed = self.watched.feed
        try:
            if self.store is None:
                self.store = open_store(feed)
                self.store.require_root()
            self._has_reached_root = True
            return handle(feed, self.store, stop)
        except IngestError as error:
            log.error("%s: %s", feed.name, error)
            return VisitResult(error.exit_code, login_failed=isinstance(error, FeedError) and self._is_logging_in())
        except Exception as error:  # a fault of ours in one feed must not stop the rest
            log.error("%s: %s", feed.name, redacted(repr(error)))
            return VisitResult(TemporaryError.exit_code)

    def _is_logging_in(self) -> bool:
        return not self._has_reached_root and "://" in self.watched.feed.source.root

    def seconds_waiting_for_store(self) -> float:
        since = self.store.busy_since if self.store else self.started
        return time.monotonic() - since if since else 0
