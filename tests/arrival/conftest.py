import threading
import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest

from airflow_csv_ingest.arrival import Inbox, LedgerMemory, Store
from airflow_csv_ingest.arrival.watch import FileLoader
from devtools.stores import ftp_server, s3_client, s3_server, sftp_server


@pytest.fixture
def poll(site):
    """One look by a watcher that starts afresh, as under cron. Gives the loads that it added to the ledger."""

    def poll():
        ledger = "select file, status from csv_ingest.loads order by id"
        before = site.sql(ledger) if site.value("select to_regclass('csv_ingest.loads')") else []
        loading = FileLoader(lambda feed: site.conn)
        with closing(loading.open_store(site.feed)) as store:
            loading(site.feed, store, threading.Event())
        return site.sql(ledger)[len(before) :] if site.value("select to_regclass('csv_ingest.loads')") else []

    return poll


@pytest.fixture
def inbox(site):
    return lambda: Inbox(site.feed, Store.of(site.feed), LedgerMemory(site.conn, site.feed))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    log = tmp_path_factory.mktemp("s3") / "log"
    with s3_server(log) as url:
        yield url, log


@pytest.fixture
def bucket(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3[0])
    name, client = uuid.uuid4().hex, s3_client(s3[0])
    client.create_bucket(Bucket=name)

    class Bucket:
        root = f"s3://{name}/drop"

        def put(self, key, text):
            client.put_object(Bucket=name, Key=f"drop/{key}", Body=text.encode())

        def contents(self):
            return [item["Key"].removeprefix("drop/") for item in client.list_objects_v2(Bucket=name)["Contents"]]

        def requests(self, method, key=""):
            return s3[1].read_text().count(f"{method} /{name}/drop/{key}")

    return Bucket()


@pytest.fixture
def sftp(site, monkeypatch):
    monkeypatch.setenv("HOME", str(site.folder))
    with sftp_server(site.folder) as server:
        server.root = f"sftp://vendor:{server.password}@127.0.0.1:{server.port}/in"
        yield server


@pytest.fixture
def ftp(site):
    with ftp_server(site.folder) as server:
        server.root = f"ftp://vendor:{server.password}@127.0.0.1:{server.port}/in"
        yield server


@pytest.fixture
def ftp_without_mlsd(site):
    with ftp_server(site.folder, without=["MLSD", "MLST"]) as server:
        server.root = f"ftp://vendor:{server.password}@127.0.0.1:{server.port}/in"
        yield server


@pytest.fixture
def local(site):
    return SimpleNamespace(root=str(site.root))
