"""The entry to `write`: take the fast path if it will do, and else the staged path."""

from collections.abc import Sequence

from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write import limitations, new_table
from airflow_csv_ingest.orders_loader.write.held_rows import Holders
from airflow_csv_ingest.orders_loader.write.high_water_mark import HighWaterMark
from airflow_csv_ingest.orders_loader.write.scan import RowSource
from airflow_csv_ingest.orders_loader.write.shortcuts import fast_path
from airflow_csv_ingest.orders_loader.write.staged_path import staged_path
from airflow_csv_ingest.orders_loader.write.statements import Statements
from airflow_csv_ingest.orders_loader.write.written import Written
from airflow_csv_ingest.postgres import run


def write_rows(
    ledger: Ledger,
    plan: Plan,
    source: RowSource,
    statements: Statements,
    mark: HighWaterMark,
    holders: Sequence[Holders],
) -> Written:
    """Write the good rows to the table, except where `holders` have newer ones, and the bad rows to the ledger."""
    conn = ledger.conn
    limitations.require_sortable_key(conn, plan)
    if plan.matches_by_key and not plan.key_is_unique_within_bounds and not plan.table.is_new:
        # No index would stop another writer from adding one of our keys, so writers must wait. Readers need not.
        run(conn, f"lock table {plan.table.sql} in share row exclusive mode")
        mark = HighWaterMark.find(conn, plan.table, plan.key_names)
    mark = mark.for_plan(conn, plan)

    with limitations.explained(plan.table):
        written = None
        if fast_path.applies(plan, holders):
            written = fast_path.fast_path(ledger, plan, source, statements, mark, holders)
        if written is None:
            written = staged_path(ledger, plan, source, statements, mark.no_rows_can_match, holders)
    new_table.finish(conn, plan)
    return written
