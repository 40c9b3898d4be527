"""Writing to the ledger."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from airflow_csv_ingest.errors import ConflictError, NotDueError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, quoted, run, storable
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.ledger.book import Ledger
from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.orders_loader.position import Position
from airflow_csv_ingest.orders_loader.result import COUNTS, LoadResult


@dataclass
class Entry:
    """A load's row in the ledger, filled in as the load goes."""

    feed: Feed
    delivery: Delivery
    result: LoadResult
    options: LoadOptions
    arrival: int = 0
    """The id of the first attempt at this version, once that is known."""
    scope: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    fixed_values: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()
    ignored_columns: Sequence[str] = ()
    ends_with_line_end: bool = False
    corrects: int | None = None
    adopted: bool = False
    writes_seen: int = 0
    """`Ledger.writes` when the attempt began."""
    refusal: ValidationError | None = None
    started: float = field(default_factory=time.monotonic)

    @property
    def position(self) -> Position:
        return Position.of(self.delivery, self.arrival or self.result.load_id or 0)

    def elapsed(self) -> float:
        return round(time.monotonic() - self.started, 3)


def register(ledger: Ledger, feed: Feed) -> tuple[Ledger, int]:
    """Enter the feed, or follow a change of its name, its origin or its table's name. Also draws the next load's id."""
    [found] = ledger.query(
        """with followed as (
               update {ledger}.feeds set table_schema = $1, table_name = $2,
                   name = case when id = {feed_id} then $3 else name end,
                   origin = case when id = {feed_id} then $4 else origin end
               where id in ({table_feed_ids})
                 and ((table_schema, table_name) <> ($1, $2) or id = {feed_id} and (name, origin) <> ($3, $4))
           ), entered as (
               insert into {ledger}.feeds (table_schema, table_name, name, origin)
               select $1, $2, $3, $4 where {feed_id} = 0
               on conflict (table_schema, table_name, name) do update set origin = $4 returning id)
           select coalesce((table entered), {feed_id}) as feed_id, nextval($5) as load_id""",
        *(ledger.table_schema, ledger.table_name, feed.name, feed.source_hash, quoted(ledger.schema, "load_ids")),
    )
    feed_ids = tuple({*ledger.table_feed_ids, found.feed_id})
    return replace(ledger, feed_id=found.feed_id, table_feed_ids=feed_ids), found.load_id


def record(ledger: Ledger, entry: Entry) -> None:
    result, delivery = entry.result, entry.delivery
    row = {
        "id": result.load_id,
        "feed_id": ledger.feed_id,
        "file": delivery.name,
        "mode": entry.feed.target.mode,
        "definition": entry.feed.config_hash,
        "path": delivery.path,
        "size": delivery.size,
        "stamp": delivery.stamp,
        "columns": list(entry.columns),
        "ignored_columns": list(entry.ignored_columns),
        "ends_with_line_end": entry.ends_with_line_end,
        "corrects": entry.corrects,
        "adopted": entry.adopted,
        "reload": entry.options.reload,
        "forced": entry.options.force,
        "error": result.error and storable(ledger.conn, result.error),
        "error_for_sender": entry.refusal and storable(ledger.conn, entry.refusal.for_sender()),
        **asdict(entry.position),
        **{name: ledger.json(getattr(entry, name)) for name in ("scope", "constants", "fixed_values", "bounds")},
        **{name: getattr(result, name) for name in ("feed", "status", "sha256", "alarms", "notes", "seconds")},
        **{name: getattr(result, name) for name in COUNTS},
    }
    places = {name: f"${number}" for number, name in enumerate(row, 1)}
    accepted_at = "now()" if entry.options.accept and not result.error else "null"
    holds_rows = result.inserted + result.updated + result.unchanged > 0
    if result.status == "loaded" and not holds_rows:
        holds_rows = has_rows(ledger.conn, ledger.table_schema, ledger.table_name)
    with ledger.conn.pipeline():
        ledger.query(
            f"""with replaced as (update {{ledger}}.loads set replaced_by = $1 where id = {places["corrects"]})
                insert into {{ledger}}.loads ({", ".join(row)}, accepted_at)
                values ({", ".join(places.values())}, {accepted_at})""",
            *row.values(),
        )
        if result.status == "loaded":
            count_write(ledger, holds_rows)
        remember_file(ledger, entry)


def same_failure(ledger: Ledger, entry: Entry) -> int | None:
    """Find the file's last attempt if it failed just as this one, so that each new try does not add a row."""
    found = ledger.query(
        """select id from (
               select * from {ledger}.loads where feed_id = {feed_id} and file = $1 order by id desc limit 1) latest
           where status = $2 and stamp = $3 and error = $4 and definition = $5""",
        *(entry.delivery.name, entry.result.status, entry.delivery.stamp),
        *(storable(ledger.conn, entry.result.error or ""), entry.feed.config_hash),
    ).fetchone()
    return found.id if found else None


def count_write(ledger: Ledger, holds_rows: bool) -> None:
    """Note that the table has changed, which gives waiting files another try, and what the table now is."""
    table = quoted(ledger.table_schema, ledger.table_name)
    ledger.query(
        """update {ledger}.feeds
           set writes = writes + (id = {feed_id})::int, expects_rows = $2, table_oid = to_regclass($1),
               ledger_oid = tableoid
           where id in ({table_feed_ids})""",
        *(table, holds_rows),
    )


def has_rows(conn: Connection, schema: str, name: str) -> bool:
    return bool(run(conn, f"select from {quoted(schema, name)} limit 1").rowcount)


def remember_file(ledger: Ledger, entry: Entry) -> None:
    """Settle this version of the path, so that polls pass over it."""
    delivery = entry.delivery
    if os.path.isabs(delivery.path) or entry.result.status == "failed" or isinstance(entry.refusal, NotDueError):
        return
    refused_by = entry.feed.config_hash if entry.refusal else None
    refused_at_writes = entry.writes_seen if isinstance(entry.refusal, ConflictError) else None
    ledger.query(
        """with settled as (delete from {ledger}.sightings where feed_id = {feed_id} and path = $1)
           insert into {ledger}.files as f values ({feed_id}, $1, $2, $3, $4, $5, $6)
           on conflict (feed_id, path) do update
           set size = $2, stamp = $3, refused_by = $4, load_id = $5, refused_at_writes = $6
           where (f.stamp, f.refused_by, f.load_id, f.refused_at_writes) is distinct from ($3, $4, $5, $6)""",
        *(delivery.path, delivery.size, delivery.stamp, refused_by, entry.result.load_id, refused_at_writes),
    )


def accept_alarms(ledger: Ledger, load_ids: Sequence[int]) -> None:
    ledger.query("update {ledger}.loads set accepted_at = now() where id = any ($1) and accepted_at is null", load_ids)


def mark_emptied(ledger: Ledger) -> None:
    """Record that all rows from before `ledger.emptied_before` are gone, those from before the feed too."""
    ledger.query(
        "update {ledger}.feeds set emptied_before = $1, baseline = null where id in ({table_feed_ids})",
        ledger.emptied_before,
    )
