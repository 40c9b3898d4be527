"""What is remembered between scans: which files are settled, and since when the others have been as they are."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger, looks
from airflow_csv_ingest.ledger.file_state import (
    Move,
    PastLoad,
    Verdict,
    claim_move,
    forget_move,
    latest_day,
    note_sightings,
    read_moves,
    read_past_load,
    read_verdicts,
    versions_on,
)
from airflow_csv_ingest.orders_loader.baseline import first_safe_day
from airflow_csv_ingest.postgres import Connection, translated


@dataclass(frozen=True)
class LedgerState:
    """What the ledger knows of some paths, and of the rows that the table had before the feed."""

    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    """The last verdict on each path, which may be on another version."""
    baseline: date | None = None
    adopted_through: date | None = None


class Memory:
    """For a process with no database. It forgets on exit, and knows no verdicts."""

    def __init__(self) -> None:
        self._since: dict[str, tuple[str, float]] = {}

    def of_feed(self, feed: Feed) -> "Memory":
        """Return what is remembered in the same place of another feed."""
        return Memory()

    def state(self, paths: Collection[str]) -> LedgerState:
        return LedgerState()

    def ages(self, versions: Mapping[str, str]) -> dict[str, float]:
        """Note each path's version, and return for how many seconds it has been seen."""
        now = time.monotonic()
        ages = {}
        for path, version in versions.items():
            if path not in self._since or self._since[path][0] != version:
                self._since[path] = (version, now)
            ages[path] = now - self._since[path][1]
        return ages

    def note_look(self, look: looks.Look) -> None:
        """Record which uploads a scan has found without a verdict, for those who cannot see the store."""

    def moves(self, path: str | None = None) -> list[Move]:
        """Return the unfinished moves: all of them, or that of one path."""
        return []

    def claim_move(self, move: Move, in_place_of: Move | None) -> str:
        """Record a move and return its target, which is another if a second process has been first."""
        return move.moved_to

    def forget_move(self, move: Move) -> None:
        pass

    def past_load(self, load_id: int) -> PastLoad | None:
        """Return how a load ended."""
        return None

    def latest_day(self, name: str) -> date | None:
        """Return the latest day for which a file of this name has loaded."""
        return None

    def files_tried_on(self, day: date) -> set[tuple[str, int, str | None]]:
        """Return the name, size and SHA-256 of each file that was tried for a day."""
        return set()

    def first_safe_day(self) -> date | None:
        """Return the first day that rows from before the feed cannot be of. None if no such rows are in the way."""
        return None

    def is_settled(self, day: date) -> bool:
        """Tell whether the feed's period around a day has loaded in full, is dismissed, or expects no file."""
        return True


class LedgerMemory(Memory):
    """Shared by all who scan: a rescheduled sensor, the runs of a backfill, a watcher started by cron."""

    def __init__(self, conn: Connection, feed: Feed, read_only: bool = False) -> None:
        super().__init__()
        self._conn = conn
        self._feed = feed
        self._read_only = read_only

    def of_feed(self, feed: Feed) -> Memory:
        return LedgerMemory(self._conn, feed, self._read_only)

    def state(self, paths: Collection[str]) -> LedgerState:
        with translated():
            ledger = Ledger.find_any(self._conn, self._feed) if paths else None
            if ledger is None:
                return LedgerState()
            state = ledger.state
            baseline = state.baseline if state.knows_feed else None  # a new feed is refused, so that a person decides
            return LedgerState(read_verdicts(ledger, paths), baseline, state.adopted_through)

    def ages(self, versions: Mapping[str, str]) -> dict[str, float]:
        if self._read_only:
            return super().ages(versions)
        with translated():
            return note_sightings(Ledger.find_or_create(self._conn, self._feed), versions) if versions else {}

    def note_look(self, look: looks.Look) -> None:
        if self._read_only:
            return
        with translated():
            ledger = Ledger.find(self._conn, self._feed)
            if ledger is None and any(file.waits_for for file in look.files):  # any other is about to be loaded
                ledger = Ledger.find_or_create(self._conn, self._feed)
            if ledger:
                looks.record(ledger, look)

    def moves(self, path: str | None = None) -> list[Move]:
        with translated():
            ledger = None if self._read_only else Ledger.find(self._conn, self._feed)
            return read_moves(ledger, path) if ledger else []

    def claim_move(self, move: Move, in_place_of: Move | None) -> str:
        with translated():
            return claim_move(Ledger.find_or_create(self._conn, self._feed), move, in_place_of)

    def forget_move(self, move: Move) -> None:
        with translated():
            forget_move(Ledger.find_or_create(self._conn, self._feed), move)

    def past_load(self, load_id: int) -> PastLoad | None:
        with translated():
            ledger = Ledger.find(self._conn, self._feed)
            return read_past_load(ledger, load_id) if ledger else None

    def latest_day(self, name: str) -> date | None:
        with translated():
            ledger = Ledger.find(self._conn, self._feed)
            return latest_day(ledger, name) if ledger else None

    def files_tried_on(self, day: date) -> set[tuple[str, int, str | None]]:
        with translated():
            ledger = Ledger.find(self._conn, self._feed)
            return versions_on(ledger, day) if ledger else set()

    def first_safe_day(self) -> date | None:
        return first_safe_day(self._conn, self._feed)

    def is_settled(self, day: date) -> bool:
        from airflow_csv_ingest.due.slots import is_settled

        return is_settled(self._conn, self._feed, day)
