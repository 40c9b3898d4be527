import signal
from contextlib import contextmanager

from devtools.postgres import Cluster, fresh_database
from devtools.processes import free_port, running, wait_for
from tests.site import CSV_INGEST, ID_AND_V, Site, csv_ingest


@contextmanager
def watcher(site, name="watch"):
    log = site.folder / f"{name}.log"
    with running([CSV_INGEST, "watch", site.folder, "--dsn", site.dsn], log) as process:
        process.said = lambda words: wait_for(lambda: words in log.read_text(), log.read_text, 30)
        process.said("watching")
        yield process
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0 and log.read_text().endswith("stopped\n")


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
    assert csv_ingest("watch", site.feed_file, "--dsn", f"host=127.0.0.1 port={free_port()}", "--once").returncode == 75


def test_a_root_that_is_not_there_does_not_look_healthy(site):
    done = csv_ingest("watch", site.define(source={"root": "typo"}).feed_file, "--once", "--dsn", site.dsn)
    assert done.returncode == 75 and "typo is not there" in done.stdout + done.stderr
