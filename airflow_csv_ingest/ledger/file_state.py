"""What the ledger knows of paths, for those who poll a folder."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from psycopg.rows import class_row, scalar_row

from airflow_csv_ingest.ledger.ledger import Ledger
from airflow_csv_ingest.ledger.records import FileVersion
from airflow_csv_ingest.postgres.encoding import holds_unicode

QUICKER_TO_READ_ALL = 200  # paths


class Verdict(NamedTuple):
    """How the last attempt at a path ended."""

    version: str
    load_id: int
    refused: bool
    conflict: bool
    """It was refused for what the database held then, and so stays in place."""
    lapsed: bool
    """The feed or the database has changed since the refusal, so the file gets another try."""


@dataclass(frozen=True)
class Move:
    """A file that is copied to `archive` or `failed`, and whose original is still to be removed."""

    path: str
    moved_to: str
    size: int
    version: str
    seconds_ago: float = 0.0


@dataclass(frozen=True)
class PastLoad:
    """The little that a poll needs to know of a load."""

    id: int
    day: date
    size: int
    sha256: str | None
    error_for_sender: str | None


def save_verdict(
    ledger: Ledger, file: FileVersion, load_id: int, refused: bool = False, refused_at_writes: int | None = None
) -> None:
    """Record the verdict on this version of a path, so that polls pass over it.

    A refusal lapses when the feed changes. With `refused_at_writes`, it also lapses with any later write.
    """
    ledger.run(
        "save_verdict",
        path=file.path,
        size=file.size,
        version=file.version,
        load_id=load_id,
        refused_by=ledger.feed.config_hash if refused else None,
        refused_at_writes=refused_at_writes,
    )


def read_verdicts(ledger: Ledger, paths: Collection[str]) -> dict[str, Verdict]:
    """Return the last verdict on each of these paths that has one, and perhaps on others."""
    wanted = None if len(paths) > QUICKER_TO_READ_ALL else list(paths)
    [(stored_paths, *columns)] = ledger.run("verdicts", paths=wanted, writes=ledger.state.write_counter)
    if stored_paths is None:
        return {}
    if not holds_unicode(ledger.conn):
        stored_paths = map(ledger.path, stored_paths)
    return dict(zip(stored_paths, map(Verdict, *columns), strict=True))


def note_sightings(ledger: Ledger, versions: Mapping[str, str]) -> dict[str, float]:
    """Note the version of each path, and return for how many seconds it has been seen, by the database's clock."""
    rows = ledger.run("note_sightings", paths=list(versions), versions=list(versions.values()))
    return {ledger.path(path): seconds for path, seconds in rows}


def claim_move(ledger: Ledger, move: Move, in_place_of: Move | None) -> str:
    """Record a move, and return its target. If another process has just recorded one, that target stands."""
    [(moved_to,)] = ledger.run("claim_move", **vars(move), in_place_of=in_place_of.moved_to if in_place_of else None)
    return ledger.path(moved_to)


def read_moves(ledger: Ledger, path: str | None = None) -> list[Move]:
    """Read the unfinished moves: all of them, or that of one path."""
    rows = ledger.run("moves", path=path)
    return [Move(ledger.path(source), ledger.path(target), *rest) for source, target, *rest in rows]


def forget_move(ledger: Ledger, move: Move) -> None:
    ledger.run("forget_move", path=move.path, version=move.version)


def read_past_load(ledger: Ledger, load_id: int) -> PastLoad | None:
    return next(iter(ledger.fetch("past_load", class_row(PastLoad), load_id=load_id)), None)


def latest_day(ledger: Ledger, name: str) -> date | None:
    """Return the latest day for which a name has loaded."""
    days: list[date | None] = ledger.fetch("latest_day", scalar_row, name=name)
    return days[0]


def versions_on(ledger: Ledger, day: date) -> set[tuple[str, int, str | None]]:
    """Return the name, size and hash of each file that was tried for a day."""
    return {(ledger.path(name), size, sha256) for name, size, sha256 in ledger.run("versions_on", day=day)}
