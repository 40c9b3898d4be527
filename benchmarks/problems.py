"""`status` and the board, with 200 feeds that each have a year of history."""

import json
import resource
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil

from airflow_csv_ingest import Feed, load_file
from airflow_csv_ingest.arrival import Store
from devtools.airflow import Airflow

CSV_INGEST = Path(sys.executable).with_name("csv-ingest")
FEEDS = 200
DAYS = 365
STORES = ["north", "south", "quay"]

# Loading it all would take an hour, so each feed's first loads are copied to the other days.
COPY_LOADS = """
insert into csv_ingest.loads
select (jsonb_populate_record(loads, jsonb_build_object(
    'id', nextval('csv_ingest.load_ids'), 'day', later, 'file', replace(file, day::text, later::text),
    'path', replace(path, day::text, later::text),
    'status', case when (n + feed_id) %% 200 = 0 then 'refused' else 'loaded' end,
    'error', case when (n + feed_id) %% 200 = 0 then 'a bad row' end))).*
from csv_ingest.loads, generate_series(1, %(days)s - 1) n, lateral (select day + n as later) shifted
where (n + feed_id) %% 100 <> 50 and not (feed like '%%weekdays' and extract(isodow from later) > 5)
order by n
"""


def problems(bench):
    """Each feed has a schedule of its own. One day in a hundred is missing, and one in two hundred refused."""
    with Airflow(bench.folder / "airflow", bench.server, bench.dsn) as airflow:
        folder = airflow.dags / "feeds"
        feeds = [_add_feed(bench, folder, number) for number in range(FEEDS)]
        bench.conn.execute(COPY_LOADS, {"days": DAYS})
        bench.conn.execute("vacuum analyze")
        case = f"{FEEDS} feeds of {DAYS} days"
        yield f"`status`, {case}, files archived", _status(bench, folder)
        _leave_files_in_roots(bench, feeds)
        yield f"`status`, {case}, all files still in their roots", _status(bench, folder)
        airflow.run("dags", "reserialize")
        yield f"The board, {case}", _board(airflow)


def _add_feed(bench, folder, number):
    """Of ten feeds, three come on weekdays, one on arrival, and one from three senders."""
    kind = (["weekdays"] * 3 + ["arrival", "stores"] + ["daily"] * 5)[number % 10]
    name = f"feed_{number}_{kind}"
    schedule = f"{number % 60} {number // 60} * * {'1-5' if kind == 'weekdays' else '*'}"
    source = {"root": str(bench.root / name), "file": "{store}-{date}.csv", "ready": "rename"}
    if kind == "stores":
        source["senders"] = {"store": STORES}
    keys = {
        "name": name,
        "schedule": "on_arrival" if kind == "arrival" else schedule,
        "source": source,
        "target": {"table": name, "key": "id"},
        "columns": {"id": "int"},
    }
    (folder / f"{name}.yaml").write_text(json.dumps(keys))
    feed = Feed.from_yaml(folder / f"{name}.yaml")
    (bench.root / name).mkdir()
    for id, store in enumerate(STORES if kind == "stores" else STORES[:1]):
        file = bench.root / name / f"{store}-{datetime.now(UTC).date() - timedelta(DAYS - 1)}.csv"
        file.write_text(f"id\n{id}\n")
        load_file(feed, file, bench.conn)
        file.unlink()
    return feed


def _leave_files_in_roots(bench, feeds):
    bench.conn.execute("truncate csv_ingest.files")
    for feed in feeds:
        loads = bench.conn.execute("select feed_id, path, id from csv_ingest.loads where feed = %s", [feed.name])
        loads = loads.fetchall()
        for _, path, _ in loads:
            (bench.root / feed.name / path).write_text("x")
        files = Store.of(feed).list("").files
        with bench.conn.cursor().copy("copy csv_ingest.files (feed_id, path, size, stamp, load_id) from stdin") as copy:
            for feed_id, path, load_id in loads:
                copy.write_row([feed_id, path, files[path].size, files[path].version, load_id])
    bench.conn.execute("vacuum analyze csv_ingest.files")


def _status(bench, folder):
    def children_cpu():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def status():
        done = subprocess.run([CSV_INGEST, "status", folder, "--dsn", bench.dsn], capture_output=True, text=True)
        assert done.stdout.count(" refused: ") > FEEDS, done.stderr

    return _measured(status, children_cpu, rounds=5)


def _board(airflow):
    with airflow.component("api-server") as server:
        headers = {"Authorization": f"Bearer {airflow.login()}"}
        processes = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]

        def server_cpu():
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        def board():
            page = httpx.get(f"{airflow.url}/csv-ingest/", headers=headers, timeout=60).text
            assert f"{FEEDS} of {FEEDS} feeds need a person" in page and ">unknown<" not in page

        first = _measured(board, server_cpu, rounds=1)
        return f"{_measured(board, server_cpu, rounds=5)}. The first time: {first}"


def _measured(action, cpu_so_far, rounds):
    """The CPU is that of our own process. The time on the clock includes PostgreSQL's."""
    cpu = []
    clock = []
    for _ in range(rounds):
        cpu_before = cpu_so_far()
        started = time.perf_counter()
        action()
        clock.append(time.perf_counter() - started)
        cpu.append(cpu_so_far() - cpu_before)
    return f"{statistics.median(cpu):.2f} s of CPU, {statistics.median(clock):.2f} s in all"
