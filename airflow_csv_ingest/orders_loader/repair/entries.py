"""A load's changes, read from the ledger into a temporary table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from airflow_csv_ingest.ledger import Ledger, journal
from airflow_csv_ingest.ledger.journal import JournalHeader
from airflow_csv_ingest.orders_loader.plan import JournalTables, Plan, PlanColumn, stage_names
from airflow_csv_ingest.orders_loader.write.journal import key_sql, store_sql
from airflow_csv_ingest.orders_loader.write.key_history import in_stored_order
from airflow_csv_ingest.orders_loader.write.key_sets import from_parquet, split_into_texts
from airflow_csv_ingest.postgres import copy_binary, run
from airflow_csv_ingest.postgres.catalog import TableColumn
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination, copy_chunks

ENTRIES = "pg_temp.csv_ingest_entries"
"""Has a row for each change: its `line`, its key under the stage's names, and its `old_row` and `new_row` as text.

`kind` is insert, update or delete. `waits` is true of a change that lies under one of a later load.
"""

_KEY = "pg_temp.csv_ingest_key_type"
_UPDATED = "pg_temp.csv_ingest_updated_type"
_DELETED = "pg_temp.csv_ingest_deleted_type"
_WRITTEN = "pg_temp.csv_ingest_written_type"
_DIRECT = "pg_temp.csv_ingest_direct"

_READ = f"""
    create temp table {ENTRIES} as
    select *, false as waits,
        case when line is null then 'delete' when old_row is null then 'insert' else 'update' end as kind,
        case when line is not null then old_row::{_UPDATED} end as updated,
        case when line is null then old_row::{_DELETED} end as deleted,
        new_row::{_WRITTEN} as written
    from (
        select {{key_values}} line, key_hash, key, old_row, new_row
        from {{changes}}, unnest(lines, key_hashes, keys, old_rows, new_rows) e (line, key_hash, key, old_row, new_row)
        where load_id = {{load_id}}
    ) e"""

_ADD_DIRECT = f"""
    insert into {ENTRIES} ({{names}}, line, key_hash, key, waits, kind)
    select {{names}}, line, {{key_hash_and_text}}, false, 'insert'
    from (select {{values}}, line from {_DIRECT}) s"""


@dataclass(frozen=True)
class Entries:
    """Gives SQL for the values of an entry `s`."""

    ledger: Ledger
    load_id: int
    header: JournalHeader
    plan: Plan

    def before_update(self, column: TableColumn) -> str:
        return _field("s.updated", self.header.loaded_columns, column)

    def before_delete(self, column: TableColumn) -> str:
        return _field("s.deleted", self.header.all_columns, column)

    def as_written(self, column: TableColumn) -> str:
        return _field("s.written", self.header.loaded_columns, column)

    @property
    def old_xmin(self) -> str:
        of_an_update = f"(s.updated).f{len(self.header.loaded_columns)}"
        return f"coalesce({of_an_update}, (s.deleted).f{len(self.header.all_columns)})::xid"

    @contextmanager
    def read(self) -> Iterator[None]:
        """Fill `ENTRIES` for the block, in which values read as they did for the load."""
        conn = self.ledger.conn
        widths = {
            _KEY: len(self.header.key),
            _UPDATED: len(self.header.loaded_columns) + 1,
            _DELETED: len(self.header.all_columns) + 1,
            _WRITTEN: len(self.header.loaded_columns),
        }
        for name, width in widths.items():
            run(conn, f"create type {name} as ({', '.join(f'f{place} text' for place in range(width))})")
        key_values = "".join(
            f"(key::{_KEY}).f{place}::{column.base_type}::{column.stage_type} as {column.stage_name}, "
            for place, column in enumerate(self.plan.key)
        )
        with journal.reading_values_of(self.ledger, self.load_id):
            changes = self.ledger.sql_name("changes")
            run(conn, _READ.format(key_values=key_values, changes=changes, load_id=self.load_id))
            self._add_direct_keys()
            run(conn, f"analyze {ENTRIES} ({', '.join(['kind', 'waits', *(it.stage_name for it in self.plan.key)])})")
            yield
        run(conn, f"drop table {ENTRIES}; drop type {', '.join(widths)}")

    def keep_only_waiting(self) -> bool:
        """Put the entries that wait in place of the load's changes, and tell whether there are any."""
        ledger = self.ledger
        ledger.run("drop_changes", load_id=self.load_id)
        tables = JournalTables(self.load_id, ledger.sql_name("changes"), ledger.sql_name("own_writes"))
        waiting = f"select line, key_hash, key, old_row, new_row from {ENTRIES} where waits"
        return run(ledger.conn, store_sql(tables, [waiting])).rowcount > 0

    def _add_direct_keys(self) -> None:
        key = in_stored_order(self.plan.key)
        if not key:
            return
        conn = self.ledger.conn
        run(conn, f"create temp table {_DIRECT} ({''.join(f'{it.stage_name} text, ' for it in key)} line bigint)")
        for part in journal.inserted_keys(self.ledger, self.load_id):
            columns = [*split_into_texts(from_parquet(part.keys), len(key)), from_parquet(part.lines)]
            copy_chunks(conn, [CopyChunk(Destination(_DIRECT), copy_binary.encode(columns))])
        add = _ADD_DIRECT.format(
            names=stage_names(key),
            values=", ".join(f"{it.stage_name}::{it.stage_type}" for it in key),
            key_hash_and_text=key_sql(self.plan.key, PlanColumn.staged),
        )
        run(conn, f"{add}; drop table {_DIRECT}")


def _field(record: str, names: Sequence[str], column: TableColumn) -> str:
    return f"({record}).f{names.index(column.name)}::{column.base_type}"
