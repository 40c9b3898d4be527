"""What runs in the triggerer. Listing and the database block, so each look goes to a thread."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from airflow.triggers.base import BaseEventTrigger, BaseTrigger, TriggerEvent

from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.secrets import redacted
from airflow_csv_ingest.provider.waiting import Wait

ANNOUNCE_AGAIN_AFTER = 3600  # seconds, for a file whose run ended without a verdict on it


def portable(feed: Feed) -> dict[str, Any]:
    """The triggerer may not have the feed file. Its keys travel instead, unless the root holds a secret."""
    secret = redacted(feed.source.root) != feed.source.root
    return {"path": feed.path and str(feed.path), "keys": None if secret else feed.shown_yaml()}


def _restored(feed: dict[str, Any]) -> Feed:
    path = Path(feed["path"] or "feed.yaml")
    return Feed.from_text(feed["keys"], path) if feed["keys"] else Feed.from_yaml(path)


class DayTrigger(BaseTrigger):
    """Fires when `find_file` has an answer. It keeps the deadline itself, as `dags test` ignores a deferral's."""

    def __init__(self, feed: dict[str, Any], wait: dict[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.feed, self.wait = feed, wait

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.DayTrigger", {"feed": self.feed, "wait": self.wait}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        feed, wait = _restored(self.feed), Wait(**self.wait)
        poll = feed.source.poll.total_seconds()
        try:
            while not (answer := await asyncio.to_thread(wait.look, feed)).over:
                await asyncio.sleep(min(poll, answer.pause or poll))
        except IngestError as error:  # the sensor will meet it too, and fail or retry as its kind says
            self.log.warning("%s", error)
            await asyncio.sleep(poll)
        yield TriggerEvent(True)


class ArrivalTrigger(BaseEventTrigger):
    """Announces finished files that the ledger has no verdict on. It never returns, or it would be restarted."""

    def __init__(self, feed: dict[str, Any]) -> None:
        super().__init__()
        self.feed = feed

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.ArrivalTrigger", {"feed": self.feed}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        feed = _restored(self.feed)
        poll = feed.source.poll.total_seconds()
        announced: dict[str, float] = {}
        while True:
            pause = None
            try:
                runs, pause = await asyncio.to_thread(_look, feed, announced)
                for paths in runs:
                    yield TriggerEvent({"files": paths})
            except IngestError as error:
                self.log.error("%s: %s", feed.name, error)
            await asyncio.sleep(min(poll, pause or poll))


def _look(feed: Feed, announced: dict[str, float]) -> tuple[list[list[str]], float | None]:
    from airflow_csv_ingest.arrival.announcing import batches, version_of
    from airflow_csv_ingest.provider.connections import open_inbox

    with open_inbox(feed) as (inbox, _):
        look = inbox.look()
    now, new = time.monotonic(), {version_of(feed, found): found for found in look.new}
    for version in [it for it, when in announced.items() if it not in new or now - when > ANNOUNCE_AGAIN_AFTER]:
        del announced[version]
    fresh = [found for version, found in new.items() if version not in announced]
    announced.update(dict.fromkeys(new.keys() - announced.keys(), now))
    return [[found.path for found in batch] for batch in batches(fresh)], look.next_due
