"""Writing to the ledger."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import quoted
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.ledger.book import Ledger
from airflow_csv_ingest.orders_loader.result import COUNTS, LoadResult


@dataclass
class Entry:
    """A load's row in the ledger, filled in as the load goes."""

    feed: Feed
    delivery: Delivery
    result: LoadResult
    reload: bool = False
    accept: bool = False
    rank: str = ""
    scope: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()
    corrects: int | None = None
    started: float = field(default_factory=time.monotonic)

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
        *(ledger.table_schema, ledger.table_name, feed.name, feed.origin, quoted(ledger.schema, "load_ids")),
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
        "definition": entry.feed.definition,
        "path": delivery.path,
        "size": delivery.size,
        "scope": json.dumps(entry.scope),
        "constants": json.dumps(entry.constants),
        "arrival": result.load_id,
        "fixed_values": json.dumps({**entry.constants, **entry.scope}),
        "columns": list(entry.columns),
        "error": result.error and result.error.replace("\0", "␀"),
        **{name: getattr(entry, name) for name in ("rank", "corrects", "reload")},
        **{name: getattr(result, name) for name in ("feed", "day", "status", "sha256", "alarms", "notes", "seconds")},
        **{name: getattr(result, name) for name in COUNTS},
    }
    places = {name: f"${number}" for number, name in enumerate(row, 1)}
    with ledger.conn.pipeline():
        ledger.query(
            f"""with replaced as (update {{ledger}}.loads set replaced_by = $1 where id = {places["corrects"]})
                insert into {{ledger}}.loads ({", ".join(row)}, accepted_at)
                values ({", ".join(places.values())}, {"now()" if entry.accept and not result.error else "null"})""",
            *row.values(),
        )
        if result.status != "failed":
            remember_file(ledger, entry)


def remember_file(ledger: Ledger, entry: Entry) -> None:
    """Settle this version of the path, so that polls pass over it."""
    delivery, refused_by = entry.delivery, entry.feed.definition if entry.result.status == "refused" else None
    if not os.path.isabs(delivery.path):
        ledger.query(
            """with settled as (delete from {ledger}.sightings where feed_id = {feed_id} and path = $1)
               insert into {ledger}.files as f values ({feed_id}, $1, $2, $3, $4, $5)
               on conflict (feed_id, path) do update set size = $2, stamp = $3, refused_by = $4, load_id = $5
               where (f.stamp, f.refused_by, f.load_id) is distinct from ($3, $4, $5)""",
            *(delivery.path, delivery.size, delivery.stamp, refused_by, entry.result.load_id),
        )


def accept_alarms(ledger: Ledger, load_ids: Sequence[int]) -> None:
    ledger.query("update {ledger}.loads set accepted_at = now() where id = any ($1) and accepted_at is null", load_ids)


def mark_emptied(ledger: Ledger, load_id: int) -> Ledger:
    ledger.query(
        "update {ledger}.feeds set emptied_before = $3 where table_schema = $1 and table_name = $2",
        *(ledger.table_schema, ledger.table_name, load_id),
    )
    return replace(ledger, emptied_before=load_id)
