"""Airflow Connections and the triggers that use them, in this process."""

import asyncio
import gc
import json
import os

import asyncssh
import pytest

from airflow_csv_ingest import FeedError, load_file
from airflow_csv_ingest.postgres import CONNECTION_DEFAULTS
from devtools.postgres import as_url
from devtools.processes import free_port, wait_for
from devtools.stores import s3_client, s3_server, sftp_server
from tests.site import ID_AND_V

PASSPHRASE = "open sesame"


@pytest.fixture(scope="module", autouse=True)
def airflow_home(tmp_path_factory):
    """Airflow writes to its home folder when it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        yield


@pytest.fixture
def connections(site, monkeypatch):
    monkeypatch.setenv("HOME", str(site.folder))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("AIRFLOW_CONN_POSTGRES_DEFAULT", as_url(site.dsn, "postgres"))
    from airflow_csv_ingest.provider import connections

    return connections


@pytest.fixture
def triggers(connections):
    from airflow_csv_ingest.provider import triggers

    return triggers


@pytest.fixture
def sftp(site, monkeypatch):
    """A server, and the feed's Connection to it, which `configure` sets."""

    def configure(password=None, **extra):
        connection = {"conn_type": "sftp", "host": "127.0.0.1", "port": server.port, "login": "vendor"}
        monkeypatch.setenv("AIRFLOW_CONN_VENDOR", json.dumps(connection | {"password": password, "extra": extra}))

    site.define(ID_AND_V, source={"root": "sftp:///in", "conn_id": "vendor", "ready": "rename", "poll": "1s"})
    with sftp_server(site.folder, key_type="ssh-rsa") as server:
        server.client_key = asyncssh.generate_private_key("ssh-rsa")
        server.configure = configure
        yield server


@pytest.fixture(scope="module")
def s3_url(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3") / "log") as url:
        s3_client(url).create_bucket(Bucket="vendor")
        yield url


@pytest.fixture
def s3(s3_url, monkeypatch):
    connection = {"conn_type": "aws", "login": "dummy", "password": "dummy", "extra": {"endpoint_url": s3_url}}
    monkeypatch.setenv("AIRFLOW_CONN_VENDOR", json.dumps(connection))


def test_postgres_gets_the_defaults_that_its_connection_does_not_set(site, connections, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", as_url(site.dsn, "postgres") + "?keepalives_idle=7")
    environment = dict(os.environ)
    with connections.connect("warehouse") as conn:
        parameters = conn.info.get_parameters()
    expected = {name: str(value) for name, value in CONNECTION_DEFAULTS.items()} | {"keepalives_idle": "7"}
    assert {name: parameters.get(name) for name in expected} == expected
    assert not [name for name in os.environ if name.startswith("PG") and name not in environment]


def test_each_form_of_a_private_key_logs_in(site, connections, sftp):
    plain = sftp.client_key.export_private_key("openssh").decode()
    locked = sftp.client_key.export_private_key("pkcs1-pem", PASSPHRASE).decode()
    (site.folder / "plain").write_text(plain)
    (site.folder / "locked").write_bytes(sftp.client_key.export_private_key("openssh", PASSPHRASE))
    forms = [
        {"private_key": plain},
        {"private_key": plain.replace("\n", "\r\n")},
        {"private_key": plain.replace("\n", "\\n")},
        {"private_key": plain, "password": "unused"},
        {"private_key": locked, "private_key_passphrase": PASSPHRASE},
        {"key_file": "~/plain"},
        {"key_file": str(site.folder / "locked"), "private_key_passphrase": PASSPHRASE},
        {"key_file": str(site.folder / "locked"), "password": PASSPHRASE},
        {"password": sftp.password + "\n", "look_for_keys": "false", "conn_timeout": "20"},
    ]
    site.write("", name="a.csv")
    for form in forms:
        sftp.configure(**form)
        with connections.open_inbox(site.feed) as (inbox, _):
            assert list(inbox.store.list("").files) == ["a.csv"]
    wait_for(lambda: not sftp.connections, "the connections to be closed", 10)


def test_a_login_that_fails_needs_a_person_and_shows_no_secret(site, connections, sftp, caplog):
    locked = sftp.client_key.export_private_key("pkcs8-pem", PASSPHRASE).decode()
    other = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()
    forms = [
        {"private_key": locked},
        {"private_key": locked, "private_key_passphrase": "wrong sesame"},
        {"private_key": other[:200]},
        {"private_key": other.replace("\n", " ")},
        {"private_key": other},
        {"key_file": other},
        {"password": sftp.password, "host_key": other},
        {"password": "wrong sesame"},
    ]
    for form in forms:
        sftp.configure(**form)
        with pytest.raises(FeedError) as failure:
            connections.open_store(site.feed)
        shown = str(failure.value) + caplog.text
        assert not [it for it in ("sesame", sftp.password, locked.split()[4], other.split()[4]) if it in shown]


def test_each_form_of_a_host_key_is_checked(site, connections, sftp):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    for form in ("{1}", " {0} {1} root@vendor\n", "vendor.example {0} {1}"):
        sftp.configure(sftp.password, host_key=form.format(*sftp.host_key.split()))
        connections.open_store(site.feed).close()
        sftp.configure(sftp.password, host_key=form.format(*other.split()))
        with pytest.raises(FeedError, match=r"has changed.*extra host_key"):
            connections.open_store(site.feed)


def test_a_task_keeps_the_host_key_in_the_ledger_unless_the_check_is_off(site, connections, sftp):
    sftp.configure(sftp.password, no_host_key_check=True)
    with connections.open_inbox(site.feed):
        assert site.value("select to_regnamespace('csv_ingest')") is None
    sftp.configure(sftp.password)
    with connections.open_inbox(site.feed):
        assert site.value("select key from csv_ingest.host_keys") == sftp.host_key


def test_looks_at_s3_keep_no_filesystem(site, connections, s3):
    import s3fs

    def filesystems():
        gc.collect()
        return sum(type(it) is s3fs.S3FileSystem for it in gc.get_objects())

    site.define(source={"root": "s3://vendor/drop", "conn_id": "vendor"})
    before = filesystems()
    for _ in range(5):
        with connections.open_inbox(site.feed) as (inbox, _):
            assert inbox.scan().files == []
    assert filesystems() <= before + 1


class EnoughPausesError(Exception):
    pass


def events_and_pauses(triggers, feed, monkeypatch, in_each_pause=lambda: None):
    """Let an `on_arrival` trigger scan three times, without really pausing."""
    events = []
    pauses = []

    class Asyncio:
        def __getattr__(self, name):
            return getattr(asyncio, name)

        async def sleep(self, seconds):
            pauses.append(seconds)
            in_each_pause()
            if len(pauses) == 3:
                raise EnoughPausesError

    async def listen():
        async for event in triggers.ArrivalTrigger(**triggers.serialize_feed(feed)).run():
            events.append(event.payload)

    monkeypatch.setattr(triggers, "asyncio", Asyncio())
    with pytest.raises(EnoughPausesError):
        asyncio.run(listen())
    return events, pauses


@pytest.mark.parametrize("source", [{"root": "typo"}, {"root": "s3://typo/drop", "conn_id": "vendor"}])
def test_on_arrival_reports_a_missing_root_once(site, triggers, s3, monkeypatch, source):
    [event], pauses = events_and_pauses(triggers, site.define(source=source).feed, monkeypatch)
    assert "typo" in event["problem"] and "is not there" in event["problem"]
    assert pauses == [site.feed.source.poll.total_seconds()] * 3


@pytest.fixture
def arriving(site):
    """One file is there. Gives a function that delivers a second."""
    site.define(ID_AND_V, source={"ready": "rename"}).write("id,v\n1,a\n")
    second = site.root / "t-2026-10-02.csv"
    return lambda: second.exists() or site.write("id,v\n2,a\n", day=2)


def test_on_arrival_holds_a_new_file_back_while_its_last_event_may_be_queued(site, triggers, arriving, monkeypatch):
    assert events_and_pauses(triggers, site.feed, monkeypatch, arriving)[0] == [{"files": ["t-2026-10-01.csv"]}]


def test_on_arrival_goes_on_once_a_file_of_its_last_event_has_a_verdict(site, triggers, arriving, monkeypatch):
    def deliver_and_load_the_first():
        arriving()
        load_file(site.feed, site.root / "t-2026-10-01.csv", site.conn)

    events, _ = events_and_pauses(triggers, site.feed, monkeypatch, deliver_and_load_the_first)
    assert events == [{"files": ["t-2026-10-01.csv"]}, {"files": ["t-2026-10-02.csv"]}]


def test_on_arrival_goes_on_if_a_run_gives_no_verdict_in_time(site, triggers, arriving, monkeypatch):
    monkeypatch.setattr(triggers, "WAIT_FOR_A_RUN", 0)
    events, _ = events_and_pauses(triggers, site.feed, monkeypatch, arriving)
    assert events == [{"files": ["t-2026-10-01.csv"]}, {"files": ["t-2026-10-02.csv"]}]


def test_on_arrival_says_nothing_of_an_empty_root(site, triggers, monkeypatch):
    assert events_and_pauses(triggers, site.feed, monkeypatch)[0] == []


def test_on_arrival_reports_a_wrong_password_and_seldom_tries_it_again(site, triggers, sftp, monkeypatch):
    sftp.configure("wrong sesame")
    [event], pauses = events_and_pauses(triggers, site.feed, monkeypatch)
    assert "Permission denied" in event["problem"]
    assert pauses == [600] * 3


def test_on_arrival_reports_an_outage_only_when_it_lasts(site, triggers, monkeypatch):
    site.define(source={"root": f"ftp://127.0.0.1:{free_port()}/in"})
    assert events_and_pauses(triggers, site.feed, monkeypatch)[0] == []
    monkeypatch.setattr(triggers, "REPORT_OUTAGE_AFTER", 0)
    assert len(events_and_pauses(triggers, site.feed, monkeypatch)[0]) == 1
