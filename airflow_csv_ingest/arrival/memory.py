"""What is remembered between looks: which files are settled, and since when the others have been as they are."""

import time
from collections.abc import Collection, Mapping

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, translated
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.files import (
    Move,
    Verdict,
    note_move,
    note_sightings,
    read_moves,
    read_verdicts,
)
from airflow_csv_ingest.orders_loader.transaction import registered_ledger


class Memory:
    """For a process with no database. It forgets on exit, and knows no verdicts."""

    def __init__(self) -> None:
        self._since: dict[str, tuple[str, float]] = {}

    def verdicts(self, paths: Collection[str]) -> Mapping[str, Verdict]:
        """The last verdict on each path, which may be on another version."""
        return {}

    def ages(self, stamps: Mapping[str, str]) -> dict[str, float]:
        """For how many seconds each path has been seen with this stamp."""
        now, known = time.monotonic(), self._since
        for path, stamp in stamps.items():
            if path not in known or known[path][0] != stamp:
                known[path] = stamp, now
        return {path: now - known[path][1] for path in stamps}

    def note_move(self, move: Move) -> None:
        pass

    def recent_moves(self) -> list[Move]:
        return []


class LedgerMemory(Memory):
    """Shared by all who look: a rescheduled sensor, the runs of a backfill, a watcher started by cron."""

    def __init__(self, conn: Connection, feed: Feed, read_only: bool = False) -> None:
        super().__init__()
        self.conn, self._feed, self._read_only = conn, feed, read_only

    def verdicts(self, paths: Collection[str]) -> Mapping[str, Verdict]:
        with translated():
            ledger = Ledger.find(self.conn, self._feed) if paths else None
            return read_verdicts(ledger, self._feed, paths) if ledger else {}

    def ages(self, stamps: Mapping[str, str]) -> dict[str, float]:
        if self._read_only:
            return super().ages(stamps)
        with translated():
            return note_sightings(registered_ledger(self.conn, self._feed), stamps) if stamps else {}

    def note_move(self, move: Move) -> None:
        with translated():
            note_move(registered_ledger(self.conn, self._feed), move)

    def recent_moves(self) -> list[Move]:
        with translated():
            ledger = None if self._read_only else Ledger.find(self.conn, self._feed)
            return read_moves(ledger) if ledger else []
