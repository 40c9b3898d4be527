"""`make celery`: two 30-day backfills on two Celery workers that share no folder, one of which is killed mid-load."""

import json
import shutil
import signal
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg

from devtools.airflow import Airflow
from devtools.postgres import fresh_database, server
from devtools.processes import end, free_port, running, unwinding_on_sigterm, wait_for
from devtools.programs import program
from devtools.stores import s3_client, s3_server

TICK = datetime.now(UTC) - timedelta(hours=1)
DAYS = [TICK.date() - timedelta(back) for back in range(30, -1, -1)]  # the last is the scheduled run's
FEEDS = {"forwards": [], "backwards": ["--run-backwards"]}
FEED = """
name: {name}
schedule: "0 {hour} * * *"
source: {{root: "s3://drops/{name}", conn_id: drops, file: "{{date}}.csv", archive: done}}
target: {{table: {name}, key: id}}
columns: {{id: int, v: text}}
"""
HELD_BEFORE_COMMIT = """
    select application_name from pg_stat_activity
    where datname = current_database() and wait_event = 'relation' and query like '%insert into%loads%'"""


def rows_of(day):
    """Half of the keys are also the day before's."""
    first = 1000 * DAYS.index(day)
    return {id: f"{day} {id}" for id in [0, *range(first, first + 2000)]}


def deliver(airflow, s3_url):
    s3 = s3_client(s3_url)
    s3.create_bucket(Bucket="drops")
    keys = {"conn_type": "aws", "login": "dummy", "password": "dummy", "extra": {"endpoint_url": s3_url}}
    airflow.run("connections", "add", "drops", "--conn-json", json.dumps(keys))
    for name in FEEDS:
        (airflow.dags / "feeds" / f"{name}.yaml").write_text(FEED.format(name=name, hour=TICK.hour))
        for day in DAYS:
            text = "id,v\n" + "".join(f"{id},{v}\n" for id, v in rows_of(day).items())
            s3.put_object(Bucket="drops", Key=f"{name}/{day}.csv", Body=text.encode())


def start_worker(airflow, name):
    home = Path(tempfile.mkdtemp(prefix=name, dir=airflow.home.parent))
    shutil.copytree(airflow.dags, home / "dags")
    own = {"AIRFLOW_HOME": home, "TMPDIR": home, "AIRFLOW__CORE__DAGS_FOLDER": home / "dags", "PGAPPNAME": name}
    options = ["--celery-hostname", home.name, "--concurrency", 2, "--skip-serve-logs"]
    return airflow.enter_context(airflow.component("celery", "worker", *options, log=name, env=own))


def loaded(conn):
    if not conn.execute("select to_regclass('csv_ingest.loads')").fetchone()[0]:
        return []
    return conn.execute("select feed, day from csv_ingest.loads where status = 'loaded' order by id").fetchall()


def kill_one_mid_load(conn, workers):
    """The ledger is locked, so a load stands still with its rows written and not committed."""
    with psycopg.connect(conn.info.dsn, password=conn.info.password) as holder:

        def held():
            holder.rollback()  # other tasks wait for this lock too, and may have filled the workers
            holder.execute("lock csv_ingest.loads in share mode")
            time.sleep(3)
            return conn.execute(HELD_BEFORE_COMMIT).fetchone()

        (name,) = wait_for(held, "a load to reach its ledger entry", 300)
        end(workers[name], signal.SIGKILL)
    return name


def verify(airflow, conn):
    by_date = {id: v for day in DAYS for id, v in rows_of(day).items()}
    for name in FEEDS:
        states = [run["state"] for run in airflow.finished_runs(f"load_{name}", len(DAYS), timeout=1800)]
        assert states == ["success"] * len(DAYS), states
        days = [day for feed, day in loaded(conn) if feed == name]
        assert sorted(days) == DAYS, days
        assert dict(conn.execute(f"select id, v from {name}").fetchall()) == by_date
        late = sum(day < max(days[: index + 1]) for index, day in enumerate(days))
        print(f"{name}: {len(days)} days loaded once, {late} after a later one; the table equals loading by date")
    retried = airflow.api("GET", "dags/~/dagRuns/~/taskInstances", params={"task_id": "load", "try_number": 2})
    assert retried["total_entries"], "the killed load should have been retried"


def main():
    with unwinding_on_sigterm(), ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="csv-ingest-celery-"))), free_port()
        dsn = stack.enter_context(server())
        warehouse = stack.enter_context(fresh_database(dsn))
        conn = stack.enter_context(psycopg.connect(warehouse, autocommit=True))
        redis = [program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
        stack.enter_context(running(redis, folder / "redis.log", port, cwd=folder))
        s3_url = stack.enter_context(s3_server(folder / "s3.log"))
        settings = {
            "core__executor": "CeleryExecutor",
            "core__parallelism": 4,
            "celery__broker_url": f"redis://127.0.0.1:{port}/0",
            "celery__sync_parallelism": 1,
            "dag_processor__min_file_process_interval": 600,
            "scheduler__task_instance_heartbeat_timeout": 60,
            "scheduler__task_queued_timeout": 90,
        }
        airflow = stack.enter_context(Airflow(folder / "airflow", dsn, warehouse, **settings))
        deliver(airflow, s3_url)
        airflow.start("api-server", "scheduler", "dag-processor")
        workers = {name: start_worker(airflow, name) for name in ("one", "two")}
        dates = ["--from-date", f"{DAYS[0]}T00:00:00+00:00", "--to-date", f"{DAYS[-2]}T23:59:59+00:00"]
        for name, order in FEEDS.items():
            airflow.unpause(f"load_{name}")
            airflow.run("backfill", "create", "--dag-id", f"load_{name}", *dates, *order)
        print("Two backfills and two scheduled runs are under way", flush=True)
        wait_for(lambda: len(loaded(conn)) >= 20, "the first loads", 900, 1)
        killed = kill_one_mid_load(conn, workers)
        print(f"Killed worker {killed} in the middle of a load, and started another", flush=True)
        start_worker(airflow, killed)
        verify(airflow, conn)


if __name__ == "__main__":
    main()
