"""An SFTP server's key is trusted on first use, and on all workers from then on."""

import re
import uuid

import pytest

from airflow_csv_ingest import FeedError
from airflow_csv_ingest.arrival.store.opening import open_store
from devtools.processes import free_port
from devtools.stores import Sftp, sftp_server


@pytest.fixture
def port(site):
    port = free_port()
    site.define(source={"root": f"sftp://vendor:{Sftp.password}@127.0.0.1:{port}/in"})
    return port


@pytest.fixture
def fresh_home(site, monkeypatch):
    def move_in():
        home = site.folder / uuid.uuid4().hex
        home.mkdir()
        monkeypatch.setenv("HOME", str(home))
        return home

    move_in()
    return move_in


def remembered(site):
    return site.sql("select host, key from csv_ingest.host_keys")


@pytest.mark.parametrize("new_type", ["ssh-ed25519", "ecdsa-sha2-nistp256"])
def test_a_fresh_worker_refuses_a_changed_key_until_the_advice_is_followed(site, port, fresh_home, new_type):
    with sftp_server(site.folder, port) as first:
        open_store(site.feed, site.conn).close()
    assert remembered(site) == [(f"[127.0.0.1]:{port}", first.host_key)]
    fresh_home()
    with sftp_server(site.folder, port, new_type) as second:
        with pytest.raises(FeedError, match=r"host key .* has changed.*SHA256:") as failure:
            open_store(site.feed, site.conn)
        assert first.password not in str(failure.value)
        [statement] = re.findall("`(.*?)`", str(failure.value))
        site.sql(statement)
        open_store(site.feed, site.conn).close()
    assert remembered(site) == [(f"[127.0.0.1]:{port}", second.host_key)]


def test_without_a_database_the_key_is_kept_in_known_hosts(site, port, fresh_home):
    with sftp_server(site.folder, port):
        open_store(site.feed).close()
        open_store(site.feed).close()
    with sftp_server(site.folder, port):
        for conn in (None, site.conn):
            with pytest.raises(FeedError, match=rf"ssh-keygen -f \S+known_hosts -R '\[127.0.0.1\]:{port}'"):
                open_store(site.feed, conn)


def test_a_key_in_known_hosts_is_passed_on_to_the_ledger(site, port, fresh_home):
    with sftp_server(site.folder, port) as server:
        open_store(site.feed).close()
        open_store(site.feed, site.conn).close()
    assert remembered(site) == [(f"[127.0.0.1]:{port}", server.host_key)]


def test_a_reader_checks_the_key_and_writes_nothing(site, port, fresh_home):
    home = fresh_home()
    with sftp_server(site.folder, port):
        open_store(site.feed, site.conn, read_only=True).close()
        assert site.value("select to_regnamespace('csv_ingest')") is None
        assert not list(home.iterdir())
        open_store(site.feed, site.conn).close()
    site.sql("set default_transaction_read_only = on")
    with sftp_server(site.folder, port), pytest.raises(FeedError, match="has changed"):
        open_store(site.feed, site.conn, read_only=True)
