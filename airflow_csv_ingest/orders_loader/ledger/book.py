"""Finding one feed's part of the ledger."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from typing import Any, Self

import psycopg

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed, Target
from airflow_csv_ingest.orders_loader.database import Connection, holds_unicode, quoted, run, storable, unescaped
from airflow_csv_ingest.orders_loader.ledger.schema import LEDGER_STATE, migrate, require_known_format

# The table as spelled, else as PostgreSQL would fold it, else where it would be created.
_LOCATE = f"""
    select *, {LEDGER_STATE} as ledger_state, {{lock}} from (
        select coalesce(n.nspname, $1::text, current_schema()) as schema, coalesce(c.relname, $2::text) as name, c.oid
        from (select concat_ws('.', quote_ident($1::text), quote_ident($2::text)) as spelled) given
        left join pg_class c on c.oid = coalesce(to_regclass(spelled), to_regclass(lower(spelled)))
        left join pg_namespace n on n.oid = c.relnamespace) t"""
_TABLE_LOCK = "pg_advisory_xact_lock(hashtextextended(lower(concat_ws('.', 'csv_ingest', schema, name)), 0))"
_FEEDS = (files(__package__) / "feeds.sql").read_text("utf-8")


@dataclass(frozen=True)
class Location:
    """Where a feed's table is or would be, and whether its ledger is `missing`, `older` or `current`."""

    schema: str
    name: str
    oid: int | None
    ledger_state: str


def locate(conn: Connection, target: Target, lock: bool = False) -> Location:
    """Resolve the table's name. With `lock`, also wait for other loads of the table."""
    query = _LOCATE.format(lock=_TABLE_LOCK if lock else "null")
    [found] = run(conn, query, *target.schema_and_name, target.ledger_schema)
    if found.schema is None:
        raise FeedError(f"no schema on the search path can hold {target.table}; name one in target.table")
    return Location(found.schema, found.name, found.oid, found.ledger_state)


@dataclass(frozen=True)
class Ledger:
    conn: Connection
    schema: str
    feed_id: int | None
    """None until the feed's first attempt is recorded."""
    table_feed_ids: tuple[int, ...]
    """All feeds of the table, this one too."""
    table_schema: str
    table_name: str
    knows_table: bool
    """Whether any feed has loaded or adopted the table."""
    knows_feed: bool
    """Whether this feed has."""
    expects_rows: bool
    """Whether the last load left rows in the table."""
    emptied_before: int
    """Loads with a lower id lost their rows when the table was emptied or dropped."""
    baseline: date | None
    """A file of an earlier day could overwrite rows from before the first load."""
    adopted_through: date | None
    """This feed's files up to this day count as loaded."""
    former_table: str | None
    """Another table that this feed has loaded, of which this one may be a copy."""
    writes: int
    """Changes with each load or adoption, of whichever table."""

    @classmethod
    def find(cls, conn: Connection, feed: Feed) -> Self | None:
        """Open the ledger for reading. Gives None where the feed has made no attempt yet."""
        ledger = cls.find_table(conn, feed)
        return ledger if ledger and ledger.feed_id else None

    @classmethod
    def find_table(cls, conn: Connection, feed: Feed) -> Self | None:
        """Open the ledger if there is one, also for a feed that it does not know. An older one is upgraded."""
        location = locate(conn, feed.target)
        if location.ledger_state == "missing":
            return None
        if location.ledger_state == "older":
            with conn.transaction():
                migrate(conn, feed.target.ledger_schema)
        return cls.open(conn, feed, location)

    @classmethod
    def open(cls, conn: Connection, feed: Feed, table: Location) -> Self:
        schema = feed.target.ledger_schema
        query = _FEEDS.format(ledger=quoted(schema))
        rows = run(conn, query, table.schema, table.name, table.oid, feed.name, feed.source_hash).fetchall()
        require_known_format(schema, rows[0].version)
        feeds = _feeds_of_table(rows)
        own = next((row for row in feeds if row.is_this_feed), None)
        adopted_through = own.adopted_through if own else None
        elsewhere = [row for row in rows if row.is_this_feed and row.writes and row not in feeds]
        former = [row for row in elsewhere if row.name == feed.name or row.name_is_gone]
        return cls(
            conn=conn,
            schema=schema,
            feed_id=own.id if own else None,
            table_feed_ids=tuple(row.id for row in feeds),
            table_schema=table.schema,
            table_name=table.name,
            knows_table=any(row.writes for row in feeds),
            knows_feed=bool(own and own.writes),
            expects_rows=any(row.expects_rows for row in feeds),
            emptied_before=max((row.emptied_before for row in feeds), default=0),
            baseline=None if adopted_through else max((it.baseline for it in feeds if it.baseline), default=None),
            adopted_through=adopted_through,
            former_table=f"{former[0].table_schema}.{former[0].table_name}" if former else None,
            writes=rows[0].all_writes,
        )

    @property
    def table(self) -> str:
        return f"{self.table_schema}.{self.table_name}"

    def query(self, template: str, *values: Any, binary: bool = False) -> psycopg.RawCursor[Any]:
        """Run SQL in which `{ledger}` is the schema, `{feed_id}` this feed and `{table_feed_ids}` the table's feeds."""
        statement = template.format(
            ledger=quoted(self.schema),
            feed_id=self.feed_id or 0,
            table_feed_ids=", ".join(map(str, self.table_feed_ids or [0])),
        )
        if not holds_unicode(self.conn):
            values = tuple(map(self._storable, values))
        return run(self.conn, statement, *values, binary=binary)

    def json(self, values: Mapping[str, str]) -> str:
        return json.dumps({name: storable(self.conn, value) for name, value in values.items()}, ensure_ascii=False)

    def paths(self, stored: list[str]) -> list[str]:
        """Turn paths as the ledger holds them back into those of the files."""
        return stored if holds_unicode(self.conn) else list(map(unescaped, stored))

    def _storable(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._storable, value))
        return storable(self.conn, value) if isinstance(value, str) else value


def _feeds_of_table(rows: Sequence[Any]) -> list[Any]:
    """Pick the feeds whose history is this table's: those of its name, and those that a rename has left behind.

    Where a new table has taken the old name, the history stays with the name until one of its feeds follows the table.
    """
    named = [row for row in rows if row.has_this_name]
    if any(row.is_this_feed for row in named):
        return named
    taken = {row.name for row in named}
    left_behind = [row for row in rows if row.has_this_oid and row.name not in taken]
    if any(row.is_this_feed or row.name_is_gone for row in left_behind):
        return named + left_behind
    return named
