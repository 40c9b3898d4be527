"""Copying rows that are surely new straight into the table, which spares writing them twice."""

import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.stage import FEW_ROWS
from airflow_csv_ingest.postgres import copy_binary
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination
from airflow_csv_ingest.reading import Rows


def applies(plan: Plan) -> bool:
    """Tell whether COPY does what INSERT would.

    It ignores rules, is refused under row-level security, and would fire a statement trigger once for each batch.
    """
    has_binary_form = all(it.stage_type == it.base_type or it.base_type in ("json", "jsonb") for it in plan.columns)
    is_plain_table = not plan.table.has_triggers_or_rules and not plan.table.has_row_security
    return has_binary_form and is_plain_table and all(column.stored for column in plan.columns)


def chunk_for_table(plan: Plan, rows: Rows) -> CopyChunk:
    """Encode rows for the table itself. Many rows are sorted by key, which fills an index page by page."""
    order = None
    if len(rows) > FEW_ROWS and plan.inserts_in_key_order and plan.table.indexes:
        order = _key_order([rows.values[name] for name in plan.key_names])
    destination = Destination(f"{plan.table.sql} ({', '.join(column.sql for column in plan.columns)})")
    jsonb = {place for place, column in enumerate(plan.columns) if column.base_type == "jsonb"}
    return CopyChunk(destination, copy_binary.encode([rows.values[name] for name in plan.names], jsonb, order))


def _key_order(key_columns: list[pa.Array]) -> pa.Array | None:
    """Return the order that sorts the rows by key, or None if they are in order already or Arrow cannot tell."""
    first = key_columns[0]
    if pa.types.is_struct(first.type) or pc.all(pc.less(first[:-1], first[1:])).as_py():
        return None
    return pc.sort_indices(copy_binary.end_to_end(key_columns))
