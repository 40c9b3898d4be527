"""The temporary tables in which a file's rows wait to be compared with the table's.

`STAGE` has the rows to write, each with its line in the file. `PROTECTED_KEYS` has keys that must not be deleted
although no staged row has them: those of bad rows, with their line, and those that a later load holds, with none.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.orders_loader.plan import PlanColumn
from airflow_csv_ingest.postgres import copy_binary
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination
from airflow_csv_ingest.postgres.transaction import temporary
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import to_arrow

STAGE = temporary("stage")
PROTECTED_KEYS = temporary("protected_keys")
MOST_STAGED_COLUMNS = 1597  # PostgreSQL's 1,600, less the three that a change has of its own
FEW_ROWS = 4000  # not worth sorting or analysing


def create_sql(table: str, columns: Sequence[PlanColumn]) -> str:
    """Return the statement that creates `STAGE` or `PROTECTED_KEYS`, unless it is there."""
    if len(columns) > MOST_STAGED_COLUMNS:
        raise FeedError(f"rows can be compared in at most {MOST_STAGED_COLUMNS:,} columns; list fewer under `columns`")
    definitions = [f"{column.stage_name} {column.stage_type}" for column in columns]
    return f"create temp table if not exists {table} ({', '.join([*definitions, 'line bigint'])}) on commit drop"


def chunk_for(table: str, columns: Sequence[PlanColumn], rows: Rows) -> CopyChunk:
    """Encode these columns of some rows for `STAGE` or `PROTECTED_KEYS`."""
    values: list[pa.Array] = [rows.values[column.name] for column in columns]
    lines = to_arrow(rows.lines.astype(np.int64, copy=False))
    return CopyChunk(Destination(table, create_sql(table, columns)), copy_binary.encode([*values, lines]))
