"""Finding one feed's part of the ledger."""

from dataclasses import dataclass
from typing import Any, Self

import psycopg

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, quoted, run
from airflow_csv_ingest.orders_loader.ledger.schema import require_known_format

# The table as spelled, else as PostgreSQL would fold it, else where it would be created. Takes $1 and $2.
RESOLVED_TABLE = """
    select coalesce(n.nspname, $1::text, current_schema()) as table_schema, coalesce(c.relname, $2::text) as table_name
    from (select concat_ws('.', quote_ident($1::text), quote_ident($2::text)) as spelled) given
    left join pg_class c on c.oid = coalesce(to_regclass(spelled), to_regclass(lower(spelled)))
    left join pg_namespace n on n.oid = c.relnamespace"""
HAS_LEDGER = """exists (
    select from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where n.nspname = $3 and c.relname = 'format')"""


@dataclass(frozen=True)
class Ledger:
    conn: Connection
    schema: str
    version: int
    feed_id: int | None
    """None until the feed's first attempt is recorded."""
    table_schema: str
    table_name: str
    emptied_before: int
    """Loads with a lower id lost their rows when the table was emptied or dropped."""

    @classmethod
    def find(cls, conn: Connection, feed: Feed) -> Self | None:
        """For readers: creates nothing, and is None where the feed has no loads yet."""
        target = feed.target
        query = f"select *, {HAS_LEDGER} as has_ledger from ({RESOLVED_TABLE}) t"
        [found] = run(conn, query, *target.schema_and_name, target.ledger_schema)
        ledger = cls.open(conn, feed, found.table_schema, found.table_name) if found.has_ledger else None
        return ledger if ledger and ledger.feed_id else None

    @classmethod
    def open(cls, conn: Connection, feed: Feed, table_schema: str, table_name: str) -> Self:
        schema = feed.target.ledger_schema
        [found] = run(
            conn,
            f"""select version, id, emptied_before from {quoted(schema)}.format left join (
                    select * from {quoted(schema)}.feeds
                    where table_schema = $1 and table_name = $2 and (name = $3 or origin = $4)
                    order by name = $3 desc, id limit 1) feed on true""",
            *(table_schema, table_name, feed.name, feed.origin),
        )
        require_known_format(schema, found.version)
        return cls(conn, schema, found.version, found.id, table_schema, table_name, found.emptied_before or 0)

    def query(self, template: str, *values: Any, binary: bool = False) -> psycopg.RawCursor[Any]:
        """Run SQL in which `{ledger}` is the ledger's schema and `{feed_id}` this feed's id."""
        statement = template.format(ledger=quoted(self.schema), feed_id=self.feed_id or 0)
        return run(self.conn, statement, *values, binary=binary)
