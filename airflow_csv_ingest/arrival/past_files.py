"""Finding the very bytes of a past load again, for an undo that has to apply them."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from airflow_csv_ingest.arrival.archive_search import all_archived
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.memory import LedgerMemory
from airflow_csv_ingest.arrival.store import Store
from airflow_csv_ingest.errors import ConflictError, ValidationError
from airflow_csv_ingest.feed import Feed, read_feeds
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.attempt import Attempt, contents_of
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.local_file import delivery_of_local_file
from airflow_csv_ingest.orders_loader.options import DEFAULT_OPTIONS
from airflow_csv_ingest.postgres import Connection


@dataclass(frozen=True)
class PastFiles:
    """Looks where a file was loaded from, in the root, and in the archive."""

    feed: Feed
    conn: Connection
    open_store: Callable[[Feed, Connection], Store]
    prepare: Callable[[Feed], Feed] = lambda feed: feed
    """Lets a feed read its PGP keys."""

    @contextmanager
    def open(self, load: JournaledLoad) -> Iterator[tuple[Feed, Delivery]]:
        """Give the load's feed and its delivery. Refuses if either is gone."""
        feed = self.prepare(self._feed_of(load))
        with closing(self._candidates(feed, load)) as candidates:
            found = next((delivery for delivery in candidates if _sha256(feed, delivery) == load.sha256), None)
            if found is None:
                raise ConflictError(
                    f"the rows of {load} are then to be loaded, but that file is gone, has changed or cannot be read. "
                    f"Put it back at {load.path}, or undo that load first"
                )
            yield feed, replace(found, name=load.file, file=replace(found.file, seen_before=False))

    def _feed_of(self, load: JournaledLoad) -> Feed:
        """Return our own feed, or the one of the load's name from the same folder."""
        ledger = Ledger.find(self.conn, self.feed)
        if ledger and ledger.state.feed_id == load.feed_id:
            return self.feed
        for sibling in read_feeds(self.feed.path.parent)[0] if self.feed.path else []:
            if sibling.name == load.feed:
                return sibling
        raise ConflictError(
            f"the rows of {load} are then to be loaded, but no valid feed beside this one is named {load.feed}. "
            "Put its file into the same folder, or undo that load first"
        )

    def _candidates(self, feed: Feed, load: JournaledLoad) -> Generator[Delivery, None, None]:
        if os.path.isabs(load.path) or "://" not in feed.root:
            path = Path(load.path) if os.path.isabs(load.path) else Path(feed.root, load.path)
            with suppress(OSError, ValidationError):
                yield delivery_of_local_file(feed, path, load.day)
        with closing(self.open_store(feed, self.conn)) as store:
            inbox = Inbox(feed, store, LedgerMemory(self.conn, feed, read_only=True))
            for file in chain(inbox.scan([load.day]).files, all_archived(inbox, load.day)):
                if file.name == load.file:
                    with inbox.delivery(file, load.day) as delivery:
                        yield delivery


def _sha256(feed: Feed, delivery: Delivery) -> str | None:
    with suppress(ValidationError), contents_of(feed, delivery) as contents:
        return Attempt(feed, delivery, DEFAULT_OPTIONS, None, contents).hashed().sha256
    return None
