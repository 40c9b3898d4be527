"""The entry to `write`: take the fast path if it will do, and else the staged path."""

from dataclasses import replace

from airflow_csv_ingest.orders_loader.write import limitations, new_table
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.high_water_mark import HighWaterMark
from airflow_csv_ingest.orders_loader.write.shortcuts import fast_path
from airflow_csv_ingest.orders_loader.write.staged_path import staged_path
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import run


def write_rows(context: WriteContext) -> WriteResult:
    """Write the good rows to the table, except where later loads have newer ones, and the bad rows to the ledger."""
    conn = context.conn
    plan = context.plan
    mark = context.mark
    limitations.require_sortable_key(conn, plan)
    if plan.matches_by_key and not plan.key_is_unique_within_bounds and not plan.table.is_new:
        # No index would stop another writer from adding one of our keys, so writers must wait. Readers need not.
        run(conn, f"lock table {plan.table.sql} in share row exclusive mode")
        mark = HighWaterMark.find(conn, plan.table, plan.key_names)
    context = replace(context, mark=mark.for_plan(conn, plan))

    with limitations.explained(plan.table):
        written = None
        if fast_path.applies(plan, context.holders):
            written = fast_path.fast_path(context)
        if written is None:
            written = staged_path(context)
    new_table.finish(conn, plan)
    return written
