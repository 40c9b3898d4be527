"""What is remembered between looks: which files are settled, and since when the others have been as they are."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, translated
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.files import (
    Move,
    Verdict,
    claim_move,
    forget_move,
    note_sightings,
    read_moves,
    read_verdicts,
)
from airflow_csv_ingest.orders_loader.transaction import registered_ledger


@dataclass(frozen=True)
class Known:
    """What the ledger knows of some paths, and of the rows that the table had before the feed."""

    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    """The last verdict on each path, which may be on another version."""
    baseline: date | None = None
    adopted_through: date | None = None


class Memory:
    """For a process with no database. It forgets on exit, and knows no verdicts."""

    def __init__(self) -> None:
        self._since: dict[str, tuple[str, float]] = {}

    def known(self, paths: Collection[str]) -> Known:
        return Known()

    def ages(self, stamps: Mapping[str, str]) -> dict[str, float]:
        """For how many seconds each path has been seen with this stamp."""
        now, known = time.monotonic(), self._since
        for path, stamp in stamps.items():
            if path not in known or known[path][0] != stamp:
                known[path] = stamp, now
        return {path: now - known[path][1] for path in stamps}

    def moves(self, path: str | None = None) -> list[Move]:
        """The unfinished moves: all of them, or that of one path."""
        return []

    def claim_move(self, move: Move, in_place_of: Move | None) -> str:
        return move.moved_to

    def forget_move(self, move: Move) -> None:
        pass


class LedgerMemory(Memory):
    """Shared by all who look: a rescheduled sensor, the runs of a backfill, a watcher started by cron."""

    def __init__(self, conn: Connection, feed: Feed, read_only: bool = False) -> None:
        super().__init__()
        self.conn, self._feed, self._read_only = conn, feed, read_only

    def known(self, paths: Collection[str]) -> Known:
        with translated():
            ledger = Ledger.find_table(self.conn, self._feed) if paths else None
            if ledger is None:
                return Known()
            baseline = ledger.baseline if ledger.knows_feed else None  # a new feed is refused, so that a person decides
            return Known(read_verdicts(ledger, self._feed, paths), baseline, ledger.adopted_through)

    def ages(self, stamps: Mapping[str, str]) -> dict[str, float]:
        if self._read_only:
            return super().ages(stamps)
        with translated():
            return note_sightings(registered_ledger(self.conn, self._feed), stamps) if stamps else {}

    def moves(self, path: str | None = None) -> list[Move]:
        with translated():
            ledger = None if self._read_only else Ledger.find(self.conn, self._feed)
            return read_moves(ledger, path) if ledger else []

    def claim_move(self, move: Move, in_place_of: Move | None) -> str:
        with translated():
            return claim_move(registered_ledger(self.conn, self._feed), move, in_place_of)

    def forget_move(self, move: Move) -> None:
        with translated():
            forget_move(registered_ledger(self.conn, self._feed), move)
