"""Creating and changing the target table."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import psycopg

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.postgres.catalog import ADDED_COMMENT, Table, TableColumn, describe
from airflow_csv_ingest.postgres.statements import Connection, has_rows, literal, quoted, run

LONGEST_WAIT_FOR_READERS = "100ms"
SECONDS_BETWEEN_TRIES = 0.9


def create_table(conn: Connection, schema: str, name: str, types: Mapping[str, str]) -> Table:
    """Create a table with these columns and no key, and its schema if need be."""
    if not has_rows(conn, f"pg_namespace where nspname = {literal(schema)}"):
        run(conn, "select pg_advisory_xact_lock(hashtextextended($1, 0))", f"csv_ingest schema {schema}")
        # Querying a table refreshes the catalog cache, so that `if not exists` sees a schema that was just created.
        run(conn, "select from pg_catalog.pg_language limit 0")
        run(conn, f"create schema if not exists {quoted(schema)}")
    definitions = ", ".join(f"{quoted(column)} {type}" for column, type in types.items())
    try:
        run(conn, f"create table {quoted(schema, name)} ({definitions})")
    except (psycopg.DataError, psycopg.ProgrammingError) as error:
        raise FeedError(f"cannot create {schema}.{name} from `columns`: {error.diag.message_primary}") from None
    return _describe_new(conn, schema, name)


def describe_types(conn: Connection, types: Mapping[str, str]) -> Mapping[str, TableColumn]:
    """Describe columns that no table has, as a table would have them."""
    definitions = ", ".join(f"{quoted(column)} {type}" for column, type in types.items())
    try:
        with conn.transaction(force_rollback=True):
            create = (
                f"create temp table csv_ingest_types ({definitions}); select pg_my_temp_schema()::regnamespace::text"
            )
            [(schema,)] = run(conn, create).set_result(-1)
            return _describe_new(conn, schema, "csv_ingest_types").columns
    except (psycopg.DataError, psycopg.ProgrammingError) as error:
        raise FeedError(f"columns: {error.diag.message_primary}") from None


def drop_table(conn: Connection, table: Table) -> None:
    run(conn, f"drop table {table.sql}")


def add_primary_key(conn: Connection, table: Table, names: Sequence[str]) -> None:
    run(conn, f"alter table {table.sql} add primary key ({', '.join(map(quoted, names))})")


def add_index(conn: Connection, table: Table, names: Sequence[str]) -> None:
    run(conn, f"create index on {table.sql} ({', '.join(map(quoted, names))})")


def add_index_of_current_rows(conn: Connection, table: Table, names: Sequence[str], valid_to: str) -> None:
    columns = ", ".join(map(quoted, names))
    run(conn, f"create unique index on {table.sql} ({columns}) where {quoted(valid_to)} is null")


def use_full_replica_identity(conn: Connection, table: Table) -> None:
    """Let rows be updated and deleted beside a publication, although the table has no key."""
    run(conn, f"alter table {table.sql} replica identity full")


def add_columns_to_new_table(conn: Connection, table: Table, names: Sequence[str]) -> Table:
    """Add text columns to a table that nobody else can see yet, and return its new description."""
    _add_text_columns(conn, table, names)
    return _describe_new(conn, table.schema, table.name)


def add_columns_between_readers(conn: Connection, table: Table, names: Sequence[str], patience: timedelta) -> None:
    """Add text columns at a moment when no reader is in the way. The transaction should end soon after.

    `alter table` shuts readers out while it waits for its lock, so it waits only briefly, and tries again.
    """
    deadline = time.monotonic() + patience.total_seconds()
    run(conn, f"set local lock_timeout = '{LONGEST_WAIT_FOR_READERS}'")
    while True:
        try:
            with conn.transaction():
                _add_text_columns(conn, table, names)
            return
        except psycopg.errors.LockNotAvailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(SECONDS_BETWEEN_TRIES)


def _add_text_columns(conn: Connection, table: Table, names: Sequence[str]) -> None:
    additions = ", ".join(f"add {quoted(name)} text" for name in names)
    comments = [f"comment on column {table.sql}.{quoted(name)} is {literal(ADDED_COMMENT)}" for name in names]
    run(conn, "; ".join([f"alter table {table.sql} {additions}", *comments]))


def _describe_new(conn: Connection, schema: str, name: str) -> Table:
    table = describe(conn, schema, name)
    assert table
    return replace(table, is_new=True)
