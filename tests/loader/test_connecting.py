"""The settings of a connection, and DSNs that are refused."""

import threading
from datetime import timedelta

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from airflow_csv_ingest.orders_loader.database import CONNECTION_DEFAULTS, connect, tolerating_lock_waits
from tests.site import ID_AND_V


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
