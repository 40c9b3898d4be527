import os
import signal
import subprocess
from contextlib import contextmanager

import psycopg
import pytest

from airflow_csv_ingest.arrival.watch.visit import MAX_VISITS
from airflow_csv_ingest.arrival.watch.watcher import MAX_IDLE_STORES, STORE_PATIENCE_ON_STOP
from devtools.postgres import Cluster, fresh_database
from devtools.processes import free_port, running, wait_for
from devtools.stores import sftp_server
from tests.site import CSV_INGEST, ID_AND_V, Site, csv_ingest


@contextmanager
def watcher(site, name="watch"):
    log = site.folder / f"{name}.log"
    with running([CSV_INGEST, "watch", site.folder, "--dsn", site.dsn], log, env=at_home(site)) as process:
        process.said = lambda words: wait_for(lambda: words in log.read_text(), log.read_text, 30)
        process.said("watching")
        yield process
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0 and log.read_text().endswith("stopped\n")


def at_home(site):
    return os.environ | {"HOME": str(site.folder)}


def add_feed(site, name, root="in", table=None):
    """Write a feed that loads `<name>-<date>.csv`, by default into a table of its own, and give it a file."""
    site.sql(f"create table if not exists {table or name} ({ID_AND_V})")
    (site.folder / f"{name}.yaml").write_text(
        f"name: {name}\n"
        f"source: {{root: '{root}', file: '{name}-{{date}}.csv', ready: rename, poll: 1s}}\n"
        f"target: {{table: {table or name}}}\n"
    )
    site.write("id,v\n1,a\n", name=f"{name}-2026-10-01.csv")


@pytest.fixture
def sftp(site):
    with sftp_server(site.folder) as server:
        server.root = f"sftp://vendor:{server.password}@127.0.0.1:{server.port}/in"
        yield server


def drop(site, content, day):
    site.write(content, name="upload.part").rename(site.root / f"t-2026-10-{day:02}.csv")


def test_events_wake_it_long_before_the_poll_and_a_bad_file_does_not_stop_it(site):
    site.define("id int primary key, v numeric", source={"ready": "rename", "poll": "1h"})
    drop(site, "id;v\n1;1.260\n", 1)
    with watcher(site) as watch:
        watch.said("refused: t-2026-10-01.csv, line 2")
        drop(site, "id;v\n2;2\n", 2)
        watch.said("t-2026-10-02.csv: loaded")
        site.define(source={"ready": "rename", "poll": "1h"}, format={"decimal": "."})
        watch.said("t-2026-10-01.csv: loaded")


def test_it_outlasts_the_database(tmp_path):
    with Cluster() as cluster, fresh_database(cluster.dsn) as dsn, Site(dsn, tmp_path) as site:
        drop(site.define(ID_AND_V, source={"ready": "rename"}), "id,v\n1,a\n", 1)
        with watcher(site) as watch:
            watch.said("t-2026-10-01.csv: loaded")
            cluster.crash()
            drop(site, "id,v\n2,a\n", 2)
            watch.said("ERROR")
            cluster.start()
            watch.said("t-2026-10-02.csv: loaded")


def test_two_watchers_load_and_archive_each_file_once(site):
    site.define("v text", source={"ready": "rename", "archive": "done", "poll": "1s"}, target={"mode": "append"})
    with watcher(site, "one"), watcher(site, "two"):
        for day in range(1, 31):
            drop(site, f"v\n{day}\n", day)
        wait_for(lambda: not list(site.root.glob("*.csv")), "an empty folder")
    assert site.value("select count(*) from t") == len(list((site.root / "done").iterdir())) == 30
    assert site.sql("select distinct status from csv_ingest.loads") == [("loaded",)]


def test_once_exits_with_what_happened(site):
    site.define(ID_AND_V, source={"ready": "rename"})
    drop(site, "id,v\nx,a\n", 1)
    drop(site, "id,v\n2,a\n", 2)
    assert [csv_ingest("watch", site.feed_file, "--dsn", site.dsn, "--once").returncode for _ in range(2)] == [65, 0]
    assert site.rows() == [("2", "a")]


def test_once_exits_75_without_a_database(site):
    assert csv_ingest("watch", site.feed_file, "--dsn", f"host=127.0.0.1 port={free_port()}", "--once").returncode == 75


def test_a_root_that_is_not_there_does_not_look_healthy(site):
    done = csv_ingest("watch", site.define(source={"root": "typo"}).feed_file, "--once", "--dsn", site.dsn)
    assert done.returncode == 75 and "typo is not there" in done.stdout + done.stderr


@pytest.mark.parametrize("once", [False, True])
def test_a_hung_server_holds_up_neither_other_feeds_nor_the_end(site, sftp, once):
    drop(site.define(ID_AND_V, source={"ready": "rename"}), "id,v\n1,a\n", 1)
    for number in range(MAX_VISITS + 2):
        add_feed(site, f"remote{number}", sftp.root)
    sftp.disk_hangs = True
    log = site.folder / "log"
    command = [CSV_INGEST, "watch", site.folder, "--dsn", site.dsn, *(["--once"] if once else [])]
    with running(command, log, env=at_home(site)) as process:
        wait_for(lambda: site.rows() and sftp.hung_reads, log.read_text, 30)
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == (75 if once else 0)
    assert "not waiting for its store" in log.read_text()
    assert "Traceback" not in log.read_text()


def test_a_lock_wait_holds_up_no_other_feed_and_its_load_is_finished_on_sigterm(site):
    site.define(ID_AND_V, source={"ready": "rename"})
    add_feed(site, "locked")
    waiting = "select count(*) from pg_locks where not granted and relation = 'locked'::regclass"
    with psycopg.connect(site.dsn) as other:
        other.execute("lock table locked in share mode")
        with watcher(site) as watch:
            wait_for(lambda: site.value(waiting), "the load to wait")
            drop(site, "id,v\n1,a\n", 1)
            watch.said("t-2026-10-01.csv: loaded")
            watch.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                watch.wait(STORE_PATIENCE_ON_STOP + 1)
            other.commit()
            watch.wait(20)
    assert site.rows("select * from locked") == [("1", "a")]


def test_many_feeds_share_a_few_connections(site, sftp):
    site.define(ID_AND_V)
    count = MAX_IDLE_STORES + 16
    for number in range(count):
        add_feed(site, f"f{number}", sftp.root if number % 8 else "in")
    sessions = """select count(*) from pg_stat_activity
                  where datname = current_database() and application_name = 'csv-ingest'"""
    seen = []

    def all_are_loaded():
        seen.append((site.value(sessions), len(sftp.connections)))
        return (site.folder / "watch.log").read_text().count(": loaded") == count

    with watcher(site):
        wait_for(all_are_loaded, "all feeds to load", 120)
    assert 1 < max(database for database, _ in seen) <= MAX_VISITS
    assert max(store for _, store in seen) <= MAX_IDLE_STORES + MAX_VISITS
    assert not (site.folder / ".ssh").exists()
