"""S3, SFTP and FTP, on servers of our own."""

import os
import time
import uuid
from datetime import date

import fsspec
import pytest

from airflow_csv_ingest import FeedError, IngestError, TemporaryError
from airflow_csv_ingest.arrival import Store
from airflow_csv_ingest.arrival.search import search_day
from airflow_csv_ingest.arrival.store import MissingRootError, timeouts
from devtools.processes import free_port, wait_for
from devtools.proxy import proxy_to_port
from devtools.stores import ftp_server, s3_server, sftp_server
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
    assert [file.current_path for file in search_day(inbox(), date(2026, 10, 1)).finished] == [
        f"archive/2026/10/{NAME}"
    ]


def test_over_sftp_an_old_modification_time_proves_nothing(site, poll, sftp):
    site.define(ID_AND_V, source={"root": sftp.root, "stable_for": "1s"})
    content = "id,v\n" + numbered(1, 1000)
    for day in (1, 2):
        os.utime(site.write(content + "\n" * day, day), (1e9, 1e9))
    assert poll() == []
    time.sleep(1)
    assert len(poll()) == 2 and sftp.bytes_read == 2 * len(content) + 3
    site.define(source={"root": sftp.root, "stable_for": "1s", "archive": "done"})
    assert poll() == []
    assert sorted(path.name for path in (site.root / "done").iterdir()) == [NAME, "t-2026-10-02.csv"]


def test_the_first_run_of_a_backfill_starts_the_window_for_all(site, inbox, sftp):
    site.define(ID_AND_V, source={"root": sftp.root, "stable_for": "500ms"})
    site.write("id,v\n1,a\n", day=1)
    site.write("id,v\n1,a\n", day=20)
    assert search_day(inbox(), date(2026, 10, 1)).unfinished
    time.sleep(0.5)
    assert search_day(inbox(), date(2026, 10, 20)).finished


def test_any_fsspec_url_will_do(site, poll):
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


def test_wrong_s3_keys_need_a_person(site, poll, monkeypatch):
    site.define(ID_AND_V, source={"root": "s3://vendor/drop", "file": "{date}/t.csv"})
    with s3_server(site.folder / "log", checks_keys=True) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        with pytest.raises(FeedError, match="s3://vendor/drop"):
            poll()


def test_a_wrong_ftp_password_needs_a_person_and_is_not_shown(site, ftp):
    with pytest.raises(FeedError, match="530") as failure:
        Store.of(site.define(source={"root": ftp.root.replace(ftp.password, "horse")}).feed)
    assert "horse" not in str(failure.value)


@pytest.mark.parametrize("kind", ["local", "sftp", "ftp"])
def test_a_missing_root_is_told_from_an_empty_one(site, request, kind):
    root = request.getfixturevalue(kind).root
    Store.of(site.define(source={"root": root}).feed).require_root()
    with pytest.raises(MissingRootError):
        Store.of(site.define(source={"root": f"{root}/typo"}).feed).require_root()


def test_a_missing_bucket_is_told_from_an_empty_prefix(site, bucket):
    Store.of(site.define(source={"root": bucket.root}).feed).require_root()
    with pytest.raises(MissingRootError):
        Store.of(site.define(source={"root": "s3://typo/drop"}).feed).require_root()


@pytest.mark.parametrize("kind", ["ftp", "ftp_without_mlsd"])
def test_over_ftp_a_correction_of_the_same_size_in_the_same_minute_loads(site, poll, request, kind):
    site.define(ID_AND_V, source={"root": request.getfixturevalue(kind).root, "ready": "rename"})
    site.write("", name=os.fsdecode(b"K\xf6ln.txt"))
    for second, value in ((1, "a"), (2, "b")):
        os.utime(site.write(f"id,v\n1,{value}\n"), (1.7e9 + second, 1.7e9 + second))
        assert poll() == [(NAME, "loaded")] and poll() == []
        assert site.rows() == [("1", value)]
    assert Store.of(site.feed).info(NAME).changed == 1.7e9 + 2


def test_an_ftp_server_without_exact_times_is_refused(site, poll):
    site.write("id,v\n1,a\n")
    with ftp_server(site.folder, without=["MLSD", "MLST", "MDTM"]) as server:
        site.define(ID_AND_V, source={"root": f"ftp://vendor:{server.password}@127.0.0.1:{server.port}/in"})
        with pytest.raises(FeedError, match="MDTM"):
            poll()


@pytest.fixture
def impatience(monkeypatch):
    monkeypatch.setattr(timeouts, "CONNECT_TIMEOUT", 3)
    monkeypatch.setattr(timeouts, "SILENCE_TIMEOUT", 1)
    monkeypatch.setattr(timeouts, "CALL_TIMEOUT", 3)


def test_a_silent_sftp_server_is_given_up(site, sftp, impatience):
    with proxy_to_port(sftp.port) as proxy:
        store = Store.of(site.define(source={"root": sftp.root.replace(str(sftp.port), str(proxy.port))}).feed)
        proxy.silent = True
        with pytest.raises(TemporaryError):
            store.list("")
        with pytest.raises(TemporaryError, match="no answer"):
            Store.of(site.feed)
        wait_for(lambda: not sftp.connections, "both connections to be closed", 10)


def test_an_sftp_server_that_answers_only_keepalives_is_given_up(site, poll, sftp, impatience):
    site.define(ID_AND_V, source={"root": sftp.root, "ready": "rename"})
    for day in (1, 2, 3):
        site.write("id,v\n1,a\n", day)
    sftp.disk_hangs = True
    with pytest.raises(TemporaryError):
        poll()
    [(error,)] = site.sql("select error from csv_ingest.loads")
    assert "no answer" in error
    sftp.disk_hangs = False
    assert len(poll()) == 3


def test_a_silent_ftp_server_is_given_up(site, ftp, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "ftp", {"timeout": 1})
    with proxy_to_port(ftp.port) as proxy:
        store = Store.of(site.define(source={"root": ftp.root.replace(str(ftp.port), str(proxy.port))}).feed)
        proxy.silent = True
        with pytest.raises(TemporaryError, match="timed out"):
            store.list("")


def test_a_silent_object_store_is_given_up(site, s3, bucket, impatience, monkeypatch):
    with proxy_to_port(int(s3[0].rpartition(":")[2])) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        proxy.silent = True
        with pytest.raises(TemporaryError, match="no answer"):
            Store.of(site.define(source={"root": bucket.root}).feed).list("")


@pytest.mark.parametrize("password", ["correct-horse", "correct/horse"])
def test_a_login_name_with_an_at_sign_does_not_show_the_password(site, password):
    site.define(source={"root": f"ftp://me@corp.example:{password}@127.0.0.1:{free_port()}/in"})
    with pytest.raises(IngestError) as failure:
        Store.of(site.feed).require_root()
    assert "correct" not in str(failure.value) + site.feed.shown_yaml()
