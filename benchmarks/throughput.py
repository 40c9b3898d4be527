"""Large files: the contenders take turns on copies of one database, and their tables must come out equal."""

import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from airflow_csv_ingest.ledger.schema import administrator_sql
from benchmarks.contenders import ours
from devtools.postgres import fresh_database
from devtools.proxy import proxy_to


def create_orders(conn, orders):
    columns = ", ".join(f"{name} {type}" for name, type in orders.columns.items())
    conn.execute(f"create table orders ({columns}, primary key ({', '.join(orders.key)}))")
    conn.execute(administrator_sql("csv_ingest", None))


def write(folder, orders, file):
    Path(folder).mkdir(exist_ok=True)
    return orders.write(Path(folder, f"orders-2026-10-{file.day:02}.csv"), file.first, file.count, file.changed)


@contextmanager
def connected(dsn, far_away):
    if not far_away:
        with psycopg.connect(dsn, autocommit=True) as conn:
            yield conn
        return
    with proxy_to(dsn) as proxy, psycopg.connect(proxy.dsn, autocommit=True) as conn:
        proxy.delay = 0.02
        proxy.bits_per_second = 100e6
        yield conn


def measure(server, case, rounds):
    """The median seconds of each contender, ours first."""
    contenders = [ours, *case.rivals]
    seconds, tables = {contender.__name__: [] for contender in contenders}, set()
    with tempfile.TemporaryDirectory() as folder, fresh_database(server) as template:
        with psycopg.connect(template, autocommit=True) as conn:
            create_orders(conn, case.orders)
            conn.execute(case.setup or "select")
            for earlier in case.before:
                ours(case, path := write(folder, case.orders, earlier), conn)
                path.unlink()
            conn.execute(case.edit or "select")
            conn.execute("vacuum analyze")
        file = write(folder, case.orders, case.file)
        rival_file = write(f"{folder}/clean", case.rival_orders, case.file) if case.rival_orders else file
        for turn in range(rounds * len(contenders)):
            contender = contenders[(turn + turn // len(contenders)) % len(contenders)]
            copy = f"template {conninfo_to_dict(template)['dbname']} strategy file_copy"
            with fresh_database(server, copy) as dsn, connected(dsn, case.far_away) as conn:
                conn.execute("checkpoint")
                started = time.perf_counter()
                own_time = contender(case, file if contender is ours else rival_file, conn)
                seconds[contender.__name__].append(own_time or time.perf_counter() - started)
                if turn < len(contenders):
                    tables.add(
                        conn.execute("select count(*), sum(hash_record_extended(t, 0)) from orders t").fetchone()
                    )
    if case.same_table and len(tables) != 1:
        raise AssertionError(f"{case.name}: the contenders' tables differ: {tables}")
    return {name: statistics.median(times) for name, times in seconds.items()}
