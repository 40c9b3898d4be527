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


def read_verdicts(ledger: Ledger, feed: Feed, paths: Collection[str]) -> dict[str, Verdict]:
    """A refusal under another definition of the feed no longer counts."""
    [columns] = ledger.query(
        """select array_agg(path), array_agg(stamp), array_agg(load_id), array_agg(refused_by is not null)
           from {ledger}.files
           where feed_id = {feed_id} and coalesce(refused_by, $1) = $1 and ($2::text[] is null or path = any ($2))""",
        *(feed.definition, None if len(paths) > QUICKER_TO_READ_ALL else list(paths)),
        binary=True,
    )
    return dict(zip(columns[0], map(Verdict, *columns[1:]), strict=True)) if columns[0] else {}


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
    )
    return {row.path: max(row.age, 0) for row in rows}


class Move(NamedTuple):
    path: str
    moved_to: str
    size: int


def note_move(ledger: Ledger, move: Move) -> None:
    """Only a path's newest version is watched, so that an older one cannot come back over it."""
    ledger.query(
        """insert into {ledger}.moves values ({feed_id}, $1, $2, $3, now())
           on conflict (feed_id, path) do update set moved_to = $2, size = $3, moved_at = now()""",
        *move,
    )


def read_moves(ledger: Ledger) -> list[Move]:
    """Each is given until it has been given once after an hour, so that a daily look sees it too."""
    rows = ledger.query(
        """with expired as (delete from {ledger}.moves where feed_id = {feed_id} and moved_at < now() - interval '1 h')
           select path, moved_to, size from {ledger}.moves where feed_id = {feed_id}"""
    )
    return [Move(*row) for row in rows]


class Outcome(NamedTuple):
    id: int
    day: date
    size: int
    sha256: str | None
    error: str | None


def read_outcome(ledger: Ledger, load_id: int) -> Outcome | None:
    row = ledger.query("select id, day, size, sha256, error from {ledger}.loads where id = $1", load_id).fetchone()
    return Outcome(*row) if row else None


def latest_day(ledger: Ledger, name: str) -> date | None:
    query = "select max(day) from {ledger}.loads where feed_id = {feed_id} and file = $1 and status = 'loaded'"
    [(day,)] = ledger.query(query, name)
    return cast(date | None, day)


def versions_on(ledger: Ledger, day: date) -> set[tuple[str, int, str | None]]:
    """The name, size and hash of each file that was tried for that day."""
    query = "select file, size, sha256 from {ledger}.loads where feed_id = {feed_id} and day = $1"
    return set(map(tuple, ledger.query(query, day)))
