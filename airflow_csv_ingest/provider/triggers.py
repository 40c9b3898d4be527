"""What runs in the triggerer. Listing and the database block, so each scan goes to a thread."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from airflow.triggers.base import BaseEventTrigger, BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_csv_ingest.errors import FeedError, IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.provider.waiting import Wait

MAX_SCANS = 8
MAX_SCANS_AT_A_SERVER = 3

# Seconds.
ANNOUNCE_AGAIN_AFTER = 3600
"""For a file whose run ended without a verdict on it."""
WAIT_FOR_A_RUN = 600
"""How long new files wait for a sign that the last event's run has started."""
REPORT_OUTAGE_AFTER = 3600
REPORT_AGAIN_AFTER = 86400
PAUSE_FOR_A_PERSON = 600
"""After a failure that only a person can end. Many wrong logins may get an account locked."""

T = TypeVar("T")


def serialize_feed(feed: Feed) -> dict[str, Any]:
    """Pack a feed's keys for the triggerer, which may not have its file. If they hold a secret, send the path."""
    return {"path": feed.path and str(feed.path), "keys": None if feed.has_secrets else feed.shown_yaml()}


def _deserialize_feed(feed: dict[str, Any]) -> Feed:
    path = Path(feed["path"] or "feed.yaml")
    return Feed.from_text(feed["keys"], path) if feed["keys"] else Feed.from_yaml(path)


class DayTrigger(BaseTrigger):
    """Fires when `find_file` has an answer. It keeps the deadline itself, as `dags test` ignores a deferral's."""

    def __init__(self, feed: dict[str, Any], wait: dict[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.feed = feed
        self.wait = wait

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.DayTrigger", {"feed": self.feed, "wait": self.wait}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        feed = _deserialize_feed(self.feed)
        wait = Wait(**self.wait)
        poll = feed.source.poll.total_seconds()
        try:
            while True:
                result = await _in_thread(feed, partial(wait.poll, feed))
                if result.done:
                    break
                await asyncio.sleep(min(poll, result.pause or poll))
        except IngestError as error:  # the sensor will meet it too, and fail or retry as its kind says
            self.log.warning("%s", error)
            await asyncio.sleep(poll)
        yield TriggerEvent(True)


class ArrivalTrigger(BaseEventTrigger):
    """Announces finished files that the ledger has no verdict on. It never returns, or it would be restarted.

    Nobody reads the triggerer's log, so it also announces a `problem` that stops the feed. That run fails.
    """

    def __init__(self, path: str | None, keys: str | None) -> None:
        """Take the items of `serialize_feed`. Airflow 3.2 garbles a dict among a watcher's arguments."""
        super().__init__()
        self.feed = {"path": path, "keys": keys}

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.ArrivalTrigger", dict(self.feed)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        feed = _deserialize_feed(self.feed)
        poll = feed.source.poll.total_seconds()
        announcements = _Announcements()
        outage = _Outage()
        while True:
            try:
                paths, next_due = await _in_thread(feed, partial(_next_announcement, feed, announcements))
            except IngestError as error:
                self.log.error("%s: %s", feed.name, error)
                if outage.is_time_to_report(error):
                    yield TriggerEvent({"files": [], "problem": str(error)})
                await asyncio.sleep(max(poll, PAUSE_FOR_A_PERSON) if isinstance(error, FeedError) else poll)
                continue
            outage = _Outage()
            if paths:
                yield TriggerEvent({"files": paths})
            await asyncio.sleep(min(poll, next_due or poll))


class _Announcements:
    """The files that events have named, and that still have no verdict.

    The next event waits until the last one's run is seen at work. Airflow 3.2 would give an event that comes while
    another is queued to no run until a third one came.
    """

    def __init__(self) -> None:
        self._announced_at: dict[str, float] = {}
        self._last_event: list[str] = []

    def take_next(self, ready: Collection[str]) -> list[str]:
        """Given the ids of all files that can load, in order, return those to announce now."""
        from airflow_csv_ingest.arrival.announcing import FILES_PER_RUN

        now = time.monotonic()
        self._announced_at = {
            key: when for key, when in self._announced_at.items() if key in ready and now - when <= ANNOUNCE_AGAIN_AFTER
        }
        if self._may_be_queued(now):
            return []
        self._last_event = [key for key in ready if key not in self._announced_at][:FILES_PER_RUN]
        self._announced_at |= dict.fromkeys(self._last_event, now)
        return self._last_event

    def _may_be_queued(self, now: float) -> bool:
        """Tell whether the last event is recent, and none of its files has had a verdict."""
        if not self._last_event or any(key not in self._announced_at for key in self._last_event):
            return False
        return now - self._announced_at[self._last_event[0]] < WAIT_FOR_A_RUN


class _Outage:
    """The scans that have failed since the last good one."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._reported: float | None = None

    def is_time_to_report(self, error: IngestError) -> bool:
        """Note a failure. Report it at once if it needs a person, otherwise when it lasts, and then daily."""
        from airflow_csv_ingest.arrival.store import MissingRootError

        now = time.monotonic()
        self._began = self._began or now
        if self._reported is not None:
            is_time = now - self._reported >= REPORT_AGAIN_AFTER
        else:
            is_time = isinstance(error, FeedError | MissingRootError) or now - self._began >= REPORT_OUTAGE_AFTER
        if is_time:
            self._reported = now
        return is_time


async def _in_thread(feed: Feed, scan: Callable[[], T]) -> T:
    """Run a scan in one of our own threads. A hung store must not use up those that all triggers share."""
    from airflow_csv_ingest.arrival.store.opening import server_of

    # Reading a Connection sends messages to Airflow. Through asgiref they go by the triggerer's own event loop.
    # The triggerer of Airflow 3.2 dies if one goes another way, or is cancelled before its reply.
    in_thread = sync_to_async(scan, thread_sensitive=False, executor=_threads())
    async with _limit_for(server_of(feed), asyncio.get_running_loop()):
        return await asyncio.shield(in_thread())


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_SCANS, thread_name_prefix="csv-ingest")


@cache
def _limit_for(server: str, loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(MAX_SCANS_AT_A_SERVER)


def _next_announcement(feed: Feed, announcements: _Announcements) -> tuple[list[str], float | None]:
    """Return the paths for a run to start, if any, and the seconds until time alone may finish another file."""
    from airflow_csv_ingest.arrival.announcing import announcement_id
    from airflow_csv_ingest.provider.connections import open_inbox

    with open_inbox(feed) as (inbox, _):
        scan = inbox.scan()
        if not scan.files and not scan.others:
            inbox.store.require_root()
    ready = {announcement_id(feed, file): file.path for file in scan.ready}
    return [ready[key] for key in announcements.take_next(ready)], scan.next_due
