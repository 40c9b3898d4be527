"""What runs in the triggerer. Listing and the database block, so each scan goes to a thread."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from airflow.triggers.base import BaseEventTrigger, BaseTrigger, TriggerEvent

from airflow_csv_ingest.errors import FeedError, IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.provider.waiting import Wait

MAX_SCANS = 8
MAX_SCANS_AT_A_SERVER = 3

# Seconds.
ANNOUNCE_AGAIN_AFTER = 3600
"""For a file whose run ended without a verdict on it."""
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

    def __init__(self, feed: dict[str, Any]) -> None:
        super().__init__()
        self.feed = feed

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.ArrivalTrigger", {"feed": self.feed}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        feed = _deserialize_feed(self.feed)
        poll = feed.source.poll.total_seconds()
        announced: dict[str, float] = {}
        outage = _Outage()
        while True:
            try:
                runs, next_due = await _in_thread(feed, partial(_find_unannounced, feed, announced))
            except IngestError as error:
                self.log.error("%s: %s", feed.name, error)
                if outage.is_time_to_report(error):
                    yield TriggerEvent({"files": [], "problem": str(error)})
                await asyncio.sleep(max(poll, PAUSE_FOR_A_PERSON) if isinstance(error, FeedError) else poll)
                continue
            outage = _Outage()
            for paths in runs:
                yield TriggerEvent({"files": paths})
            await asyncio.sleep(min(poll, next_due or poll))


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

    loop = asyncio.get_running_loop()
    async with _limit_for(server_of(feed), loop):
        return await loop.run_in_executor(_threads(), contextvars.copy_context().run, scan)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_SCANS, thread_name_prefix="csv-ingest")


@cache
def _limit_for(server: str, loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(MAX_SCANS_AT_A_SERVER)


def _find_unannounced(feed: Feed, announced: dict[str, float]) -> tuple[list[list[str]], float | None]:
    """Return the paths for each run to start, and the seconds until time alone may finish another file."""
    from airflow_csv_ingest.arrival.announcing import announcement_id, batches
    from airflow_csv_ingest.provider.connections import open_inbox

    with open_inbox(feed) as (inbox, _):
        scan = inbox.scan()
        if not scan.files and not scan.others:
            inbox.store.require_root()
    now = time.monotonic()
    ready = {announcement_id(feed, file): file for file in scan.ready}
    for key, when in list(announced.items()):
        if key not in ready or now - when > ANNOUNCE_AGAIN_AFTER:
            del announced[key]
    unannounced = []
    for key, file in ready.items():
        if key not in announced:
            announced[key] = now
            unannounced.append(file)
    return [[file.path for file in batch] for batch in batches(unannounced)], scan.next_due
