"""`make demo`: the example DAG on a throwaway PostgreSQL."""

import tempfile

import psycopg
from rich.console import Console
from rich.table import Table

from devtools.airflow import DAG_FILE, Airflow
from devtools.postgres import fresh_database, server
from devtools.processes import unwinding_on_sigterm

DAYS = ["2026-10-01", "2026-10-03", "2026-10-02", "2026-10-02"]
REMARKS = ["", "", "  (late: it must not undo 3 October)", "  (again: it must load nothing)"]
LEDGER = "select id, file, status, rows, inserted, updated, unchanged, superseded from csv_ingest.loads order by id"


def show(conn, title, query):
    cursor = conn.execute(query)
    table = Table(*(column.name for column in cursor.description), title=title)
    for row in cursor:
        table.add_row(*map(str, row))
    Console(width=120).print(table)


def main():
    print("Starting PostgreSQL and setting up Airflow", flush=True)
    with (
        unwinding_on_sigterm(),
        server() as dsn,
        fresh_database(dsn) as warehouse,
        tempfile.TemporaryDirectory() as home,
        Airflow(home, dsn, warehouse, dags=DAG_FILE.parent) as airflow,
    ):
        for day, remark in zip(DAYS, REMARKS, strict=True):
            print(f"airflow dags test load_daily_orders {day}{remark}", flush=True)
            airflow.run("dags", "test", "load_daily_orders", day)
        with psycopg.connect(warehouse, options="-c timezone=UTC") as conn:
            show(conn, "public.orders", "select * from orders order by order_id")
            show(conn, "csv_ingest.loads", LEDGER)


if __name__ == "__main__":
    main()
