"""Three hand-written tasks around the usual recipe. The benchmark copies this file into Airflow's folder."""

import hashlib
import os
from datetime import datetime
from pathlib import Path

from airflow.sdk import dag, task


@dag(schedule="0 6 * * *", start_date=datetime(2020, 1, 1), catchup=False)
def by_hand():
    @task.sensor(mode="reschedule")
    def find_file(ds):
        return path_of(ds).exists()

    @task
    def load(ds):
        content = path_of(ds).read_bytes()
        names = content.partition(b"\n")[0].decode().split(",")
        settings = ", ".join(f"{name} = excluded.{name}" for name in names[1:])
        with connect() as conn:
            conn.execute("insert into loaded_files values (%s)", [hashlib.sha256(content).hexdigest()])
            conn.execute("create temp table stage (like by_hand)")
            with conn.cursor().copy("copy stage from stdin (format csv, header)") as copy:
                copy.write(content)
            conn.execute(f"insert into by_hand table stage on conflict (order_id) do update set {settings}")

    @task
    def check():
        with connect() as conn:
            assert conn.execute("select from by_hand limit 1").rowcount

    find_file() >> load() >> check()


def path_of(day):
    return Path(os.environ["BY_HAND_ROOT"], f"orders-{day}.csv")


def connect():
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    return PostgresHook().get_conn()


by_hand()
