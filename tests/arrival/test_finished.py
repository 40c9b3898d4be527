"""A file cut between rows is valid CSV, so only the `ready` rule keeps it out of the table."""

import gzip
import hashlib
import json
import os
import threading
import time

import pytest

from airflow_csv_ingest.arrival.loading import load_files
from tests.site import ID_AND_V, numbered

NAME, WINDOW = "t-2026-10-01.csv", 1.0
LOADED = [(NAME, "loaded")]
TICK = 0.02  # longer than a step of the filesystem's clock


class Upload:
    """A vendor who writes in place, except under `rename`, and sets the modification time back after each part."""

    def __init__(self, site, ready, value="a", back_dated=False):
        self.site, self.ready, self.back_dated = site, ready, back_dated
        self.parts = ["id,v\n" + numbered(1, 10, f"{{}},{value}\n"), *(f"{n},{value}\n" for n in range(11, 16))]
        time.sleep(TICK)
        self.file = site.write("", name=NAME + ".filepart" * (ready == "rename"))

    def write(self, part):
        with self.file.open("a") as file:
            file.write(part)
        if self.back_dated:
            os.utime(self.file, (1e9, 1e9))

    def finish(self):
        if self.ready == "rename":
            self.file.rename(self.file.with_name(NAME))
        elif self.ready == "marker":
            self.site.write("", name="t-2026-10-01.done")
        elif self.ready == "manifest":
            self.site.write(json.dumps({"rows": 15}), name="t-2026-10-01.manifest.json")
        else:
            time.sleep(WINDOW + TICK)


@pytest.mark.parametrize("back_dated", [False, True])
@pytest.mark.parametrize("ready", ["rename", "marker", "manifest", "stable"])
def test_a_slow_upload_and_its_slow_correction_load_only_when_whole(site, poll, ready, back_dated):
    site.define(ID_AND_V, source={"ready": ready, "stable_for": f"{WINDOW}s"})
    for value in "ab":
        upload = Upload(site, ready, value, back_dated)
        for number, part in enumerate(upload.parts):
            upload.write(part)
            stalls = number == 2 and ready != "stable"
            time.sleep(WINDOW + TICK if stalls else 0.2 * (ready == "stable"))
            assert poll() == []
        upload.finish()
        assert poll() == LOADED and poll() == []
        assert site.rows("select v, count(*) from t group by v") == [(value, "15")]


def test_a_pause_longer_than_the_window_raises_the_alarm_and_is_then_corrected(site, poll):
    site.define(ID_AND_V, source={"stable_for": "100ms"})
    for day in (5, 6, 7):
        site.load("id,v\n" + numbered(day, day + 99), day)
    file = site.write("id,v\n" + numbered(1001, 1010), day=8)
    time.sleep(0.15)
    poll()
    file.write_text("id,v\n" + numbered(1001, 1100))
    time.sleep(0.15)
    poll()
    partial, whole = site.sql(
        "select id, rows, alarms, corrects from csv_ingest.loads where day = '2026-10-08' order by id"
    )
    assert "usual" in partial[2][0] and whole[1:] == (100, [], partial[0])


@pytest.mark.parametrize("ready", ["rename", "marker", "manifest", "stable"])
def test_an_overwrite_during_the_load_commits_nothing_and_moves_nothing(site, inbox, ready):
    site.define(ID_AND_V, source={"ready": ready, "stable_for": f"{WINDOW}s", "archive": "done", "failed": "bad"})
    upload = Upload(site, ready)
    upload.write("".join(upload.parts))
    upload.finish()
    site.sql(
        """create function slow() returns trigger language plpgsql as
               $$ begin perform pg_sleep(0.6); return null; end $$;
           create trigger slow after insert on t execute function slow()"""
    )
    found = inbox().scan().ready
    (overwrite := threading.Timer(0.4, site.write, ["id,v\n1,partial\n"])).start()
    [outcome] = load_files(inbox(), found, site.conn)
    overwrite.join()
    assert "changed" in outcome.result.error and site.rows() == [] and (site.root / NAME).exists()


def test_a_marker_with_a_fixed_name_vouches_for_what_was_there_before_it(site, poll):
    site.define(ID_AND_V, source={"file": "{date}/*", "ready": "marker", "marker": "_SUCCESS"})
    site.write("id,v\n1,a\n", name="2026-10-01/part1")
    site.write("", name="2026-10-01/_SUCCESS")
    time.sleep(TICK)
    site.write("id,v\n2,a\n", name="2026-10-01/part2")
    assert poll() == [("2026-10-01/part1", "loaded")]


def test_a_manifest_that_comes_first_waits_for_its_bytes(site, poll):
    content = b"id,v\n1,a\n2,a\n"
    site.define(ID_AND_V, source={"ready": "manifest", "stable_for": "0s"})
    site.write(
        json.dumps({"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}),
        name="t-2026-10-01.manifest.json",
    )
    time.sleep(TICK)
    site.write(content[:-4])
    assert poll() == []
    site.write(content)
    assert poll() == LOADED


def test_a_mended_manifest_earns_a_refused_file_another_try(site, poll):
    site.define(ID_AND_V, source={"ready": "manifest"}).write("id,v\n1,a\n")
    for promise, outcome in (('{"rows": 20}', [(NAME, "refused")]), ('{"rows": 1}', LOADED)):
        site.write(promise, name="t-2026-10-01.manifest.json")
        assert poll() == outcome and poll() == []


def test_a_refusal_is_remembered_until_the_file_or_the_feed_changes(site, poll):
    site.define("id int primary key, v numeric", source={"ready": "rename"}).write("id;v\n1;1.260\n")
    assert poll() == [(NAME, "refused")] and poll() == []
    site.define(source={"ready": "rename"}, format={"decimal": ","})
    assert poll() == LOADED


def test_an_idle_poll_opens_no_file(site, poll, monkeypatch):
    site.define(ID_AND_V, source={"ready": "rename"}).write("id,v\n1,a\n")
    assert poll() == LOADED
    monkeypatch.setattr("airflow_csv_ingest.arrival.store.LocalStore.fetched", lambda *_: pytest.fail("opened"))
    assert poll() == []


@pytest.fixture
def marked(site):
    """A finished file and its marker."""
    site.define(ID_AND_V, source={"ready": "marker", "stable_for": "0s"})
    file = site.write("id,v\n1,a\n2,a\n")
    marker = site.write("", name="t-2026-10-01.done")
    time.sleep(TICK)
    return file, marker


def test_a_chmod_of_a_file_does_not_spoil_its_marker(marked, poll):
    file, _ = marked
    file.chmod(0o640)
    assert poll() == LOADED


def test_a_chmod_does_not_renew_a_marker(site, marked, poll):
    _, marker = marked
    poll()
    site.write("id,v\n1,b\n")
    time.sleep(TICK)
    marker.chmod(0o640)
    assert poll() == []


def test_a_chmod_of_a_loaded_file_and_its_marker_leaves_it_finished(marked, poll, inbox):
    poll()
    for path in marked:
        path.chmod(0o640)
    assert [file.waiting for file in inbox().scan().files] == [None]


def test_a_chmod_does_not_make_a_stale_packed_copy_a_correction(site, poll):
    packed = site.define(ID_AND_V, source={"ready": "rename"}).write(gzip.compress(b"id,v\n1,old\n"), name=f"{NAME}.gz")
    poll()
    site.write("id,v\n1,new\n")
    poll()
    time.sleep(TICK)
    packed.chmod(0o640)
    assert poll() == [] and site.rows() == [("1", "new")]


@pytest.mark.parametrize("archive", [None, "done"])
def test_the_rest_of_a_stalled_upload_under_a_fixed_name_is_not_appended_as_a_new_part(site, poll, archive):
    source = {"file": "t.csv", "stable_for": "0s", "several": "parts", "archive": archive}
    site.define(source=source, target={"mode": "append"}, columns={"id": "int"})
    with site.write("id\n1\n", name="t.csv").open("a") as upload:
        poll()
        upload.write("2\n")
    poll()
    site.write("id\n3\n", name="t.csv")
    poll()
    assert site.rows("select id from t") == [("1",), ("2",), ("3",)]
