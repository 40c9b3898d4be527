"""Giving a table that the load has created what later loads need. Any other table is left as it is."""

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.postgres import Connection, ddl


def add_primary_key(conn: Connection, plan: Plan) -> None:
    """Add the key. That is faster after the rows are in, but an error then names no line."""
    if plan.table.is_new and plan.key:
        valid_from = [column.name for column in plan.validity[:1]]
        ddl.add_primary_key(conn, plan.table, [*plan.identifying_names, *valid_from])


def finish(conn: Connection, plan: Plan) -> None:
    """Let later loads find and replace the rows."""
    table = plan.table
    if not table.is_new:
        return
    if not plan.key and not table.primary_key:
        ddl.use_full_replica_identity(conn, table)
    bounds_lead_the_key = bool(plan.key) and set(plan.key_names).isdisjoint(plan.bounds)
    if plan.deletes and plan.bounds and not bounds_lead_the_key:
        ddl.add_index(conn, table, list(plan.bounds))
