"""A backfill of small files under a live scheduler: our DAG against a hand-written one."""

import shutil
import time
from datetime import date, timedelta
from pathlib import Path

import psycopg

from devtools.airflow import Airflow
from devtools.processes import wait_for

DAYS = 90
FIRST_DAY = date.today() - timedelta(DAYS + 10)
ROWS = 1000
USUAL_PARALLELISM = 32


def backfill(bench):
    """The two take turns, a third of the days at a time. Each has first loaded one day, to warm up."""
    bench.conn.execute("create table by_hand (like orders including all); create table loaded_files (sha256 text)")
    for day in range(DAYS + 1):
        bench.orders.write(bench.root / f"orders-{FIRST_DAY + timedelta(day)}.csv", day * ROWS, ROWS)
    seconds = {"load_orders": 0.0, "by_hand": 0.0}
    with Airflow(bench.folder / "airflow", bench.server, bench.dsn, core__parallelism=USUAL_PARALLELISM) as airflow:
        airflow.env["BY_HAND_ROOT"] = str(bench.root)
        (airflow.dags / "feeds" / "orders.yaml").write_text(bench.feed_file.read_text())
        shutil.copy(Path(__file__).with_name("by_hand_dag.py"), airflow.dags)
        airflow.start("api-server", "scheduler", "dag-processor")
        for dag_id in seconds:
            airflow.unpause(dag_id)
            _seconds_of_a_backfill(airflow, dag_id, 0, 1)
        for first in range(1, DAYS, DAYS // 3):
            for dag_id in seconds:
                seconds[dag_id] += _seconds_of_a_backfill(airflow, dag_id, first, DAYS // 3)
    assert bench.value("select count(*) from (table orders intersect table by_hand) same") == (DAYS + 1) * ROWS
    ours, theirs = seconds.values()
    yield f"A backfill of {DAYS} days of {ROWS:,} rows", f"{ours:.0f} s, against {theirs:.0f} s for a hand-written DAG"


def _seconds_of_a_backfill(airflow, dag_id, first, days):
    start = FIRST_DAY + timedelta(first)
    end = start + timedelta(days - 1)
    dates = ["--from-date", f"{start}T00:00:00+00:00", "--to-date", f"{end}T23:59:59+00:00"]
    airflow.run("backfill", "create", "--dag-id", dag_id, *dates)
    started = time.perf_counter()
    with psycopg.connect(airflow.metadata, autocommit=True) as conn:
        unfinished = (
            "select from dag_run where dag_id = %s and run_type = 'backfill' and state in ('queued', 'running')"
        )
        wait_for(lambda: not conn.execute(unfinished, [dag_id]).rowcount, f"the backfill of {dag_id}", 1200, 0.2)
        seconds = time.perf_counter() - started
        wait_for(lambda: not conn.execute("select from backfill where completed_at is null").rowcount, "its end", 120)
    return seconds
