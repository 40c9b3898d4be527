"""Tables that cannot be written as they are, and what their owner can do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.catalog import Table

# TimescaleDB gives this no SQLSTATE of its own. Either way the load fails; these words only add the advice.
_COMPRESSED_CHUNK = "only supports tableoid system column"


def require_sortable_key(conn: Connection, plan: Plan) -> None:
    """Refuse a key of a type that PostgreSQL cannot sort, such as json or point."""
    for column in plan.key:
        if column.type.kind != "other":
            continue
        try:
            run(conn, f"select null::{column.base_type} order by 1")
        except psycopg.errors.UndefinedFunction:
            raise FeedError(
                f"the key column {column.name} is of type {column.base_type}, whose values PostgreSQL cannot compare. "
                "Set target.key to other columns, or give it a type such as text or jsonb"
            ) from None


@contextmanager
def explained(table: Table) -> Iterator[None]:
    """Turn the server's errors about how the table is stored or published into advice."""
    try:
        yield
    except psycopg.Error as error:
        if error.diag.source_function == "CheckCmdReplicaIdentity" and not table.primary_key:
            raise FeedError(
                f"{table} is in a publication, and its rows cannot be replaced without a replica identity. "
                f"Have its owner run this, also for any partitions: alter table {table.sql} replica identity full "
                f"[{error.diag.message_primary}]"
            ) from None
        if _COMPRESSED_CHUNK in (error.diag.message_primary or ""):
            raise FeedError(
                f"{table} has compressed TimescaleDB chunks, whose rows have no ctid, and only append or an upsert "
                "by a unique index can do without. Run decompress_chunk() on the chunks that this file stands for, "
                "and compress them only once no correction is expected"
            ) from None
        raise
