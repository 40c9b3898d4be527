"""S3 and SFTP, on servers of our own."""

import os
import time
import uuid
from datetime import date

import pytest

from airflow_csv_ingest import FeedError, TemporaryError
from airflow_csv_ingest.arrival import Store
from airflow_csv_ingest.arrival.search import search_day
from devtools.stores import sftp_server
from tests.site import ID_AND_V, numbered

NAME = "t-2026-10-01.csv"


def test_an_object_is_finished_when_it_appears_and_is_downloaded_once(site, poll, bucket):
    site.define(ID_AND_V, source={"root": bucket.root})
    bucket.put(NAME, "id,v\n1,a\n1,a\n")
    assert poll() == [(NAME, "loaded")] and poll() == []
    assert (bucket.requests("GET", NAME), bucket.requests("PUT"), bucket.requests("DELETE")) == (1, 1, 0)
    bucket.put(NAME, "id,v\n1,b\n1,b\n")
    assert poll() == [(NAME, "loaded")] and site.rows() == [("1", "b")]


def test_objects_in_dated_folders_are_put_away_and_found_again(site, poll, inbox, bucket):
    source = {"root": bucket.root, "file": "{date:%Y/%m}/t-{date}.csv", "ready": "manifest"}
    site.define(ID_AND_V, source=source | {"archive": "archive", "failed": "failed"})
    for day, rows in ((1, 1), (2, 5)):
        bucket.put(f"2026/10/t-2026-10-0{day}.csv", "id,v\n1,a\n")
        assert poll() == []
        bucket.put(f"2026/10/t-2026-10-0{day}.manifest.json", f'{{"rows": {rows}}}')
        poll()
    assert bucket.contents() == [
        *(f"archive/2026/10/t-2026-10-01.{end}" for end in ("csv", "manifest.json")),
        *(f"failed/2026/10/t-2026-10-02.{end}" for end in ("csv", "csv.reason.txt", "manifest.json")),
    ]
    assert [found.place for found in search_day(inbox(), site.conn, date(2026, 10, 1)).finished] == [
        f"archive/2026/10/{NAME}"
    ]


def test_over_sftp_an_old_modification_time_proves_nothing(site, poll, sftp):
    site.define(ID_AND_V, source={"root": sftp.root, "stable_for": "1s", "archive": "done"})
    content = "id,v\n" + numbered(1, 1000)
    for day in (1, 2):
        os.utime(site.write(content + "\n" * day, day), (1e9, 1e9))
    assert poll() == []
    time.sleep(1)
    assert len(poll()) == 2 and sftp.bytes_read == 2 * len(content) + 3
    assert sorted(path.name for path in (site.root / "done").iterdir()) == [NAME, "t-2026-10-02.csv"]


def test_the_first_run_of_a_backfill_starts_the_window_for_all(site, inbox, sftp):
    site.define(ID_AND_V, source={"root": sftp.root, "stable_for": "500ms"})
    site.write("id,v\n1,a\n", day=1)
    site.write("id,v\n1,a\n", day=20)
    assert search_day(inbox(), site.conn, date(2026, 10, 1)).unfinished
    time.sleep(0.5)
    assert search_day(inbox(), site.conn, date(2026, 10, 20)).finished


def test_a_changed_host_key_is_refused_and_no_message_shows_the_password(site, poll, monkeypatch):
    monkeypatch.setenv("HOME", str(site.folder))
    with sftp_server(site.folder) as first:
        site.define(ID_AND_V, source={"root": f"sftp://vendor:{first.password}@127.0.0.1:{first.port}/in"})
        assert poll() == []
    with sftp_server(site.folder, first.port), pytest.raises(TemporaryError, match="Host key") as failure:
        poll()
    assert first.password not in str(failure.value) + site.feed.shown_yaml()


def test_any_fsspec_url_will_do(site, poll):
    import fsspec

    root = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").pipe_file(f"{root}/{NAME}", b"id,v\n1,a\n")
    site.define(ID_AND_V, source={"root": root, "ready": "rename"})
    assert poll() == [(NAME, "loaded")]
    site.define(source={"root": "nonesuch://x"})
    with pytest.raises(FeedError):
        poll()


@pytest.mark.parametrize("password", ["correct horse", "correct#horse", "correct/horse", "correct?horse"])
def test_a_wrong_or_awkward_password_needs_a_person_and_is_not_shown(site, monkeypatch, password):
    monkeypatch.setenv("HOME", str(site.folder))
    with sftp_server(site.folder) as server, pytest.raises(FeedError) as failure:
        Store.of(site.define(source={"root": f"sftp://vendor:{password}@127.0.0.1:{server.port}/in"}).feed)
    assert "correct" not in str(failure.value) + site.feed.shown_yaml()
