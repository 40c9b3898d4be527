"""What the ledger knows of paths, for those who poll a folder."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import NamedTuple, cast

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.ledger.book import Ledger

QUICKER_TO_READ_ALL = 2000


class Verdict(NamedTuple):
    stamp: str
    load_id: int
    refused: bool
    conflict: bool
    """It was refused for what the database held then, and so stays in place."""
    lapsed: bool
    """The feed or the database has changed since the refusal, so the file gets another try."""


def read_verdicts(ledger: Ledger, feed: Feed, paths: Collection[str]) -> dict[str, Verdict]:
    [columns] = ledger.query(
        """select array_agg(path), array_agg(stamp), array_agg(load_id), array_agg(refused_by is not null),
               array_agg(refused_at_writes is not null),
               array_agg((refused_by <> $1 or refused_at_writes <> $2) is true)
           from {ledger}.files where feed_id = {feed_id} and ($3::text[] is null or path = any ($3))""",
        *(feed.config_hash, ledger.writes, None if len(paths) > QUICKER_TO_READ_ALL else list(paths)),
        binary=True,
    )
    return dict(zip(ledger.paths(columns[0]), map(Verdict, *columns[1:]), strict=True)) if columns[0] else {}


def note_sightings(ledger: Ledger, stamps: Mapping[str, str]) -> dict[str, float]:
    """For how many seconds each path has been seen with this stamp, by the database's clock alone."""
    rows = ledger.query(
        """with seen as (select * from unnest($1::text[], $2::text[]) s (path, stamp)),
           noted as (
               insert into {ledger}.sightings as old select {feed_id}, path, stamp, clock_timestamp() from seen
               where not exists (select from {ledger}.sightings o
                                 where (o.feed_id, o.path, o.stamp) = ({feed_id}, seen.path, seen.stamp))
               order by path
               on conflict (feed_id, path) do update set stamp = excluded.stamp, since = excluded.since)
           select seen.path, coalesce(extract(epoch from now() - since), 0)::float8 as age
           from seen left join {ledger}.sightings s
               on (s.feed_id, s.path, s.stamp) = ({feed_id}, seen.path, seen.stamp)""",
        *(list(stamps), list(stamps.values())),
    ).fetchall()
    return dict(zip(ledger.paths([row.path for row in rows]), (max(row.age, 0) for row in rows), strict=True))


class Move(NamedTuple):
    """A file that is copied to `archive` or `failed`, and whose original is still to be removed."""

    path: str
    moved_to: str
    size: int
    stamp: str
    seconds_ago: float = 0.0


def claim_move(ledger: Ledger, move: Move, in_place_of: Move | None) -> str:
    """Record a move, and give its target. If another process has just recorded one, that target stands."""
    [(moved_to,)] = ledger.query(
        """insert into {ledger}.moves as old (feed_id, path, moved_to, size, stamp, moved_at)
           values ({feed_id}, $1, $2, $3, $4, now())
           on conflict (feed_id, path) do update set size = $3, stamp = $4,
               moved_to = case when old.stamp <> $4 or old.moved_to = $5 then $2 else old.moved_to end,
               moved_at = case when old.stamp <> $4 then now() else old.moved_at end
           returning moved_to""",
        *(move.path, move.moved_to, move.size, move.stamp, in_place_of and in_place_of.moved_to),
    )
    return ledger.paths([moved_to])[0]


def read_moves(ledger: Ledger, path: str | None = None) -> list[Move]:
    """Read the unfinished moves: all of them, or that of one path."""
    rows = ledger.query(
        """select path, moved_to, size, stamp, extract(epoch from now() - moved_at)::float8
           from {ledger}.moves where feed_id = {feed_id} and ($1::text is null or path = $1)""",
        path,
    )
    return [Move._make([*ledger.paths([path, moved_to]), *rest]) for path, moved_to, *rest in rows]


def forget_move(ledger: Ledger, move: Move) -> None:
    query = "delete from {ledger}.moves where feed_id = {feed_id} and path = $1 and stamp = $2"
    ledger.query(query, move.path, move.stamp)


class Outcome(NamedTuple):
    id: int
    day: date
    size: int
    sha256: str | None
    error_for_sender: str | None


def read_outcome(ledger: Ledger, load_id: int) -> Outcome | None:
    """A refusal of format 1 has no message for the sender, and its own may quote our SQL or rows."""
    row = ledger.query(
        """select id, day, size, sha256,
               coalesce(error_for_sender, case when error is not null then file || ': is refused' end)
           from {ledger}.loads where id = $1""",
        load_id,
    ).fetchone()
    return Outcome(*row) if row else None


def latest_day(ledger: Ledger, name: str) -> date | None:
    query = "select max(day) from {ledger}.loads where feed_id = {feed_id} and file = $1 and status = 'loaded'"
    [(day,)] = ledger.query(query, name)
    return cast(date | None, day)


def versions_on(ledger: Ledger, day: date) -> set[tuple[str, int, str | None]]:
    """The name, size and hash of each file that was tried for that day."""
    query = "select file, size, sha256 from {ledger}.loads where feed_id = {feed_id} and day = $1"
    return {(ledger.paths([file])[0], size, sha256) for file, size, sha256 in ledger.query(query, day)}
