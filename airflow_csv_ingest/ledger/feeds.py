"""Finding a feed's table, and what the ledger knows of that table, also after either was renamed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import psycopg
from psycopg.rows import class_row

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed, Target
from airflow_csv_ingest.ledger.queries import query
from airflow_csv_ingest.ledger.schema import require_known_format
from airflow_csv_ingest.postgres import Connection, quoted


@dataclass(frozen=True)
class TableLocation:
    """Where a feed's table is or would be, and the state of its ledger."""

    schema: str
    name: str
    oid: int | None
    """None if there is no such table."""
    ledger_state: Literal["missing", "older", "current"]
    is_locked: bool | None

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return quoted(self.schema, self.name)


@dataclass(frozen=True)
class FeedState:
    """What the ledger says of a feed and its table as a whole."""

    feed_id: int | None
    """None until the feed's first attempt is recorded."""
    table_feed_ids: tuple[int, ...]
    """All feeds of the table, this one too."""
    knows_table: bool
    """Whether any feed has loaded or adopted the table."""
    knows_feed: bool
    """Whether this feed has."""
    expects_rows: bool
    """Whether the last load left rows in the table."""
    emptied_at_load_id: int
    """Loads with a lower id lost their rows when the table was emptied or dropped."""
    baseline: date | None
    """A file of an earlier day could overwrite rows from before the first load."""
    adopted_through: date | None
    """This feed's files up to this day count as loaded."""
    former_table: str | None
    """Another table that this feed has loaded, of which this one may be a copy."""
    write_counter: int
    """Rises with each load or adoption, of any table in this ledger."""

    def emptied_since(self, load_id: int) -> bool:
        """Tell whether the table was emptied or dropped after a load, so that its rows are gone."""
        return load_id < self.emptied_at_load_id


@dataclass(frozen=True)
class _FeedRow:
    """A row of the query `related_feeds`. All but the first two are null if no feed is related."""

    version: int
    all_writes: int
    id: int
    name: str
    table_schema: str
    table_name: str
    emptied_before: int
    baseline: date | None
    adopted_through: date | None
    expects_rows: bool
    writes: int
    is_this_feed: bool
    has_this_name: bool
    has_this_oid: bool
    name_is_gone: bool


def locate(conn: Connection, target: Target, lock: bool = False) -> TableLocation:
    """Resolve the table's name. With `lock`, also wait for other loads of the table, and hold them off."""
    schema, name = target.schema_and_name
    values = {"schema": schema, "name": name, "ledger_schema": target.ledger_schema, "lock": lock}
    cursor = psycopg.Cursor(conn, row_factory=class_row(TableLocation))
    [location] = cursor.execute(query("locate_table", target.ledger_schema), values, prepare=False)
    if not location.schema:
        raise FeedError(f"no schema on the search path can hold {target.table}; name one in target.table")
    return location


def read_state(conn: Connection, feed: Feed, table: TableLocation) -> FeedState:
    """Read what the ledger knows of a feed and its table. Raises `FeedError` for a ledger of a later release."""
    ledger_schema = feed.target.ledger_schema
    values = {
        "schema": table.schema,
        "name": table.name,
        "oid": table.oid,
        "feed": feed.name,
        "source_hash": feed.source_hash,
    }
    cursor = psycopg.Cursor(conn, row_factory=class_row(_FeedRow))
    rows = cursor.execute(query("related_feeds", ledger_schema), values, prepare=False).fetchall()
    require_known_format(ledger_schema, rows[0].version)

    feeds = _feeds_of_table(rows)
    own = next((row for row in feeds if row.is_this_feed), None)
    adopted_through = own.adopted_through if own else None
    baseline = max((row.baseline for row in feeds if row.baseline), default=None)
    elsewhere = [row for row in rows if row.is_this_feed and row.writes and row not in feeds]
    former = next((row for row in elsewhere if row.name == feed.name or row.name_is_gone), None)
    return FeedState(
        feed_id=own.id if own else None,
        table_feed_ids=tuple(row.id for row in feeds),
        knows_table=any(row.writes for row in feeds),
        knows_feed=bool(own and own.writes),
        expects_rows=any(row.expects_rows for row in feeds),
        emptied_at_load_id=max((row.emptied_before for row in feeds), default=0),
        baseline=None if adopted_through else baseline,
        adopted_through=adopted_through,
        former_table=f"{former.table_schema}.{former.table_name}" if former else None,
        write_counter=rows[0].all_writes,
    )


def _feeds_of_table(rows: Sequence[_FeedRow]) -> list[_FeedRow]:
    """Pick the feeds whose history is this table's: those of its name, and those that a rename has left behind.

    If a table was renamed and a new one took its name, the history stays with the name, until one of its feeds
    names the renamed table.
    """
    named = [row for row in rows if row.has_this_name]
    if any(row.is_this_feed for row in named):
        return named
    taken = {row.name for row in named}
    left_behind = [row for row in rows if row.has_this_oid and row.name not in taken]
    if any(row.is_this_feed or row.name_is_gone for row in left_behind):
        return named + left_behind
    return named
