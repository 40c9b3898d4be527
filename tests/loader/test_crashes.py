"""Whatever dies, and whoever else is at work, no row is lost or doubled."""

import itertools
import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest

from airflow_csv_ingest import TemporaryError, load_file
from airflow_csv_ingest.orders_loader import load_delivery
from airflow_csv_ingest.orders_loader.delivery import PartFile
from airflow_csv_ingest.orders_loader.local_file import delivery_of_local_file
from airflow_csv_ingest.postgres import connect
from devtools.postgres import Cluster, fresh_database, pgbouncer
from devtools.processes import free_port, wait_for
from devtools.proxy import proxy_to
from tests.site import ID_AND_V, Site, counts, numbered

MODES = {
    "upsert": {"key": "id"},
    "snapshot": {"key": "id"},
    "append": {},
    "replace_day": {"key": "id", "day_column": "day"},
    "history": {"key": "id"},
    "snapshot in parts": {"key": "id"},
}
IN_PARTS = {"file": "t-{date}*.csv", "several": "parts", "ready": "marker", "marker": "_SUCCESS"}
DAYS, ROWS, SHIFT = range(1, 7), 4000, 200


class Worker(closing):
    def __init__(self):
        command = [sys.executable, Path(__file__).with_name("crash_worker.py")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        super().__init__(self)

    def start(self, site, day, dsn=None, undo=False):
        task = f"2026-10-{day:02}" if undo else site.root / f"t-2026-10-{day:02}.csv"
        print(site.feed_file, task, dsn or site.dsn, sep="\t", file=self.process.stdin, flush=True)

    def answer(self):
        return self.process.stdout.readline().strip()

    def close(self):
        self.process.kill()
        self.process.communicate()


def ids_of(day):
    return range(day * SHIFT, day * SHIFT + ROWS)


def prepare(site, mode):
    target = {"mode": mode.split()[0], **MODES[mode]}
    source = IN_PARTS if mode.endswith("parts") else {}
    site.define(source=source, target=target, columns={"id": "int", "v": "int"}, checks={"max_delete": "50%"})
    endings = ["", "-b", "-c", "-d"] if source else [""]
    for day in DAYS:
        for number, ending in enumerate(endings):
            rows = "".join(f"{id},{day}\n" for id in ids_of(day)[number :: len(endings)])
            site.write("id,v\n" + rows, name=f"t-2026-10-{day:02}{ending}.csv")


def assert_table_is_what_the_ledger_says(site, mode, loaded=None, or_without=None):
    """In one snapshot, since a killed client's server process may still be committing.

    With `loaded`, the ledger must have those days, or all of them but one that is being undone.
    """
    mode = mode.split()[0]
    with psycopg.connect(site.dsn) as conn:
        conn.execute("set transaction isolation level repeatable read")
        tables = {name for (name,) in conn.execute("select relname from pg_class where relname in ('t', 'loads')")}
        query = """select extract(day from day)::int, inserted - deleted from csv_ingest.loads
                   where status = 'loaded' and replaced_by is null"""
        loads = sorted(conn.execute(query)) if "loads" in tables else []
        has_undone = bool(loads and conn.execute("select from csv_ingest.loads where status = 'undone'").rowcount)
        table = Counter(conn.execute("select id, v from t") if "t" in tables else [])
        if mode == "history" and loads:
            assert_versions_meet(conn, [day for day, _ in loads])
    days = [day for day, _ in loads]
    rows = [(id, day) for day in (days[-1:] if mode == "snapshot" else days) for id in ids_of(day)]
    assert table == Counter(dict(rows).items() if mode == "upsert" else rows)
    assert len(set(days)) == len(days)
    assert mode == "history" or has_undone or sum(added for _, added in loads) == table.total()
    if loaded:
        expected = [day for day in loaded if not (has_undone and day == or_without)]
        assert days[-1] == expected[-1] if mode == "snapshot" else days == expected


def assert_versions_meet(conn, days):
    query = "select distinct v, extract(day from valid_from)::int, extract(day from valid_to)::int from t order by 1"
    assert conn.execute(query).fetchall() == list(zip(days, days, [*days[1:], None], strict=True))


class Saboteur(closing):
    """Has a worker start a task, and causes a fault under it."""

    def __init__(self, cluster, dice):
        self.cluster, self.dice, self.worker = cluster, dice, None
        super().__init__(self)

    def ready_worker(self):
        if self.worker is None:
            self.worker = Worker()
            assert self.worker.answer() == "ready"
        return self.worker

    def disturb(self, site, day, undo):
        worker = self.ready_worker()
        fault = self.dice.choice(["kill", "cut", "cut at commit", "restart"])
        with proxy_to(site.dsn) as proxy:
            most_bytes = 30_000 if undo else 120_000
            proxy.cut_after_bytes = int(self.dice.triangular(0, most_bytes, 0)) if fault == "cut" else None
            proxy.cut_at_commit = fault == "cut at commit"
            worker.start(site, day, proxy.dsn, undo)
            time.sleep(self.dice.uniform(0, 0.2 if undo else 0.06))
            if fault == "kill":
                self.close()
                return fault
            if fault == "restart":
                self.cluster.crash()
                self.cluster.start()
            assert worker.answer() in ("temporary", "loaded", "superseded", "undone")
        return fault

    def retry(self, site, day, undo):
        self.ready_worker().start(site, day, undo=undo)
        return self.worker.answer()

    def close(self):
        self.worker = self.worker and self.worker.close()


@pytest.mark.slow
def test_random_faults(tmp_path):
    wanted, dice, outcomes = int(os.environ.get("CSV_INGEST_FAULTS", 42)), random.Random(7), Counter()
    modes = itertools.cycle(MODES)
    with Cluster() as cluster, closing(Saboteur(cluster, dice)) as saboteur:
        while outcomes.total() < wanted:
            mode = next(modes)
            with fresh_database(cluster.dsn) as dsn, Site(dsn, tmp_path) as site:
                prepare(site, mode)
                undone = dice.choice([*DAYS, *[DAYS[-1]] * 3])
                tasks = [*((day, False) for day in dice.sample(DAYS, len(DAYS))), (undone, True)]
                for day, undo in tasks:
                    fault = saboteur.disturb(site, day, undo)
                    assert_table_is_what_the_ledger_says(site, mode, loaded=DAYS if undo else None, or_without=undone)
                    outcomes[fault, saboteur.retry(site, day, undo)] += 1
                assert_table_is_what_the_ledger_says(site, mode, loaded=[day for day in DAYS if day != undone])
    print("\nfault, and what the retry found:", *sorted(outcomes.items()), sep="\n")
    assert {found for _, found in outcomes} <= {"loaded", "already_loaded", "superseded", "undone", "undone before"}
    assert outcomes["cut at commit", "already_loaded"] and outcomes["kill", "loaded"] and outcomes["restart", "loaded"]


@pytest.mark.parametrize("pooled", [False, pytest.param(True, marks=pytest.mark.system)])
def test_eight_processes_at_once_from_the_first_use_of_the_ledger(server, tmp_path, pooled):
    dice = random.Random(3)
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker()) for _ in range(8)]
        assert [worker.answer() for worker in workers] == ["ready"] * 8
        for mode in MODES:
            dsn = stack.enter_context(fresh_database(server))
            site = stack.enter_context(Site(stack.enter_context(pgbouncer(dsn)) if pooled else dsn, tmp_path))
            prepare(site, mode)
            for worker in workers:
                for day in dice.sample(DAYS, len(DAYS)):
                    worker.start(site, day)
            answers = {worker.answer() for worker in workers for _ in DAYS}
            assert answers <= {"loaded", "already_loaded", "superseded"}
            assert_table_is_what_the_ledger_says(site, mode, loaded=DAYS)


def test_feeds_of_different_tables_may_all_be_the_ledgers_first_user(site):
    def load(number):
        folder = site.folder / str(number)
        folder.mkdir()
        with Site(site.dsn, folder) as own:
            return (
                own.define(target={"table": f"new.t{number}", "key": "id"}, columns={"id": "int"})
                .load("id\n1\n")
                .inserted
            )

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(load, range(8))) == [1] * 8


def test_a_refused_connection_is_temporary():
    with pytest.raises(TemporaryError) as failure:
        connect(f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db")
    assert "hunter2" not in str(failure.value)


def test_a_lock_timeout_is_temporary_and_recorded_while_readers_go_on(site):
    site.define(ID_AND_V, target={"lock_timeout": "100ms"}).load("id,v\n1,a\n")
    with psycopg.connect(site.dsn) as other, other.transaction():
        load_file(site.feed, site.write("id,v\n1,b\n", day=2), other)
        assert "lock_timeout" in site.refusal("id,v\n1,c\n", day=3, kind=TemporaryError)
        assert site.rows() == [("1", "a")]
    assert site.sql("select status from csv_ingest.loads order by id") == [("loaded",), ("loaded",), ("failed",)]


def beside_a_writer(site, statement, content, then="commit"):
    """Load while another transaction has made a change, which it follows up once the load waits for it."""
    with psycopg.connect(site.dsn) as writer, connect(site.dsn) as conn, ThreadPoolExecutor(1) as pool:
        writer.execute("set deadlock_timeout = '20s'")
        writer.execute(statement)
        load = pool.submit(load_file, site.feed, site.write(content, day=2), conn)
        wait_for(lambda: site.value(f"select pg_blocking_pids({conn.info.backend_pid})"), "the load to wait")
        writer.execute(then)
        return load.result()


@pytest.mark.parametrize("statement", ["insert into t values (9, 'theirs')", "update t set v = 'theirs' where id = 1"])
def test_another_writers_change_does_not_lose_ours(site, statement):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    assert not beside_a_writer(site, statement, "id,v\n1,b\n9,b\n").rejected
    assert site.rows() == [("1", "b"), ("9", "b")]


def test_a_row_deleted_under_the_load_makes_it_try_again(site):
    site.define(ID_AND_V).load("id,v\n1,a\n2,a\n")
    with pytest.raises(TemporaryError, match="another writer"):
        beside_a_writer(site, "delete from t where id = 1", "id,v\n1,b\n")
    assert counts(site.load("id,v\n1,b\n", day=2)) == {"inserted": 1}


def test_a_deadlock_is_temporary(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    with pytest.raises(TemporaryError, match="deadlock"):
        beside_a_writer(site, "update t set v = 'x'", "id,v\n1,b\n9,b\n", then="insert into t values (9, 'x')")


@pytest.mark.parametrize("new_content", ["id,v\n1,b\n", 'id,v\n1,"\n'])
def test_a_file_that_changes_under_the_load_is_a_temporary_failure(site, new_content):
    file = site.define(ID_AND_V).write("id,v\n" + numbered(1, 300_000))
    with pytest.raises(TemporaryError, match="changed"):
        load_file(site.feed, file, site.conn, progress=lambda share: file.write_text(new_content))
    assert site.rows() == []


def test_the_bytes_loaded_are_the_bytes_hashed_even_if_size_and_time_say_nothing(site):
    file, other = site.define(ID_AND_V).write("id,v\n1,a\n"), site.write("id,v\n1,b\n", day=2)
    versions = iter([file, file])  # one look at its start, and the pass that hashes it
    delivery = delivery_of_local_file(site.feed, file)
    content = PartFile(file.name, lambda: next(versions, other).open("rb"))
    delivery = replace(delivery, file=replace(delivery.file, contents=[content]))
    with pytest.raises(TemporaryError, match="changed"):
        load_delivery(site.feed, delivery, site.conn)
    assert site.rows() == []
