"""The settings of a connection, and DSNs that are refused."""

import threading
import traceback
from datetime import timedelta

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from airflow_csv_ingest import FeedError
from airflow_csv_ingest.postgres import CONNECTION_DEFAULTS, connect
from airflow_csv_ingest.postgres.connection import tolerating_lock_waits
from airflow_csv_ingest.postgres.dsn import parse_dsn
from tests.site import ID_AND_V, csv_ingest


def test_the_defaults_apply_unless_the_dsn_sets_them(dsn):
    with connect(make_conninfo(dsn, keepalives_idle=7)) as conn:
        used = {option.keyword.decode(): option.val for option in conn.pgconn.info}
    for name, value in (CONNECTION_DEFAULTS | {"keepalives_idle": 7}).items():
        assert used[name].decode() == str(value)


def copy_behind_a_lock(site, conn):
    """Send more than the sockets hold, while the first row waits three seconds for another writer."""
    site.sql("truncate t")
    site.sql("begin; insert into t values (0, 'other')")
    release = threading.Timer(3, site.sql, ["rollback"])
    release.start()
    try:
        with conn.cursor().copy("copy t from stdin") as copy:
            for number in range(20_000):
                copy.write_row((number, "x" * 1000))
    finally:
        release.join()


def test_a_copy_that_waits_for_a_lock_outlasts_the_tcp_timeout(site):
    site.define(ID_AND_V)
    with connect(make_conninfo(site.dsn, tcp_user_timeout=500)) as conn:
        with tolerating_lock_waits(conn, timedelta(seconds=60)):
            copy_behind_a_lock(site, conn)
        assert site.value("select count(*) from t") == 20_000
        with pytest.raises(psycopg.OperationalError):
            copy_behind_a_lock(site, conn)


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://me:front@tail@127.0.0.1/db",
        "postgres://me:front@tail/more@127.0.0.1/db",
        "postgresql://me:front/tail@127.0.0.1/db",
        "postgresql://me:12/tail@127.0.0.1/db",
        "postgresql://me:front@tail?more@127.0.0.1/db",
        "postgresql://me:front@tail#more@127.0.0.1/db",
        "postgresql://me:front%tail@127.0.0.1/db",
        "postgresql://me:front%fftail@127.0.0.1/db",
        "postgresql://me@work:tail@127.0.0.1/db",
        "postgresql://me:tail/db",
        "postgresql://127.0.0.1?password=front@tail",
        "postgresql://127.0.0.1/db?password=front&tail",
        " postgresql://me:tail@127.0.0.1/db?sslmode=prefer",
        "postgresql+psycopg://me:tail@127.0.0.1/db",
        "host=127.0.0.1 password=front tail",
        "host=127.0.0.1 password=front tail=more",
        "host=127.0.0.1 user= password=tail",
        "host=127.0.0.1;user=me;password=tail",
        "host=127.0.0.1 dbname=postgresql://me:tail@127.0.0.1/db",
    ],
)
def test_a_dsn_that_would_show_its_password_is_refused(dsn):
    with pytest.raises(FeedError, match="%40") as refused:
        parse_dsn(dsn)
    assert "tail" not in "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize(
    ("dsn", "password"),
    [
        ("postgresql://me:a%40b%2Fc%25d%20e@127.0.0.1:1,[::1]:2/db", "a@b/c%d e"),
        ("postgresql://me:a?b#c:d=e@127.0.0.1/db", "a?b#c:d=e"),
        ("postgresql://127.0.0.1/db?user=me@work&password=a@b", "a@b"),
        ("host=127.0.0.1 user=me@work password='a @b password=c'", "a @b password=c"),
    ],
)
def test_a_dsn_with_an_unusual_password_is_taken(dsn, password):
    assert parse_dsn(dsn)["password"] == password


def test_the_cli_refuses_such_a_dsn_before_connecting(site):
    done = csv_ingest("load", site.feed_file, site.write("id\n1\n"), "--dsn", "postgresql://me:front/tail@127.0.0.1/db")
    assert done.returncode == 78 and "%40" in done.stderr
    assert "front" not in done.stderr + done.stdout and "tail" not in done.stderr + done.stdout
