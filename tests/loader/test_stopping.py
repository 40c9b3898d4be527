"""A load that is stopped from outside must neither go on in the server nor keep the table's lock."""

import signal
import subprocess

import psycopg
import pytest

from airflow_csv_ingest import load_file
from devtools.processes import wait_for
from tests.site import CSV_INGEST, ID_AND_V

SLEEPING = "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
LOCKS = """select count(*) from pg_locks
           where locktype = 'advisory'
             and database = (select oid from pg_database where datname = current_database())"""


class Timeout(BaseException):
    """As Airflow's, which a signal handler raises."""


def test_an_interrupted_statement_is_cancelled(site):
    def interrupt(*_):
        if site.value(SLEEPING):
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise Timeout

    site.define(ID_AND_V, checks={"sql": "select pg_sleep(600)"})
    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    try:
        with psycopg.connect(site.dsn) as conn:
            with pytest.raises(Timeout):
                load_file(site.feed, site.write("id,v\n1,a\n"), conn)
            wait_for(lambda: not site.value(LOCKS), "the lock to be free")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert site.rows() == []


def test_a_killed_client_loses_the_lock_in_the_middle_of_a_statement(site):
    site.define(ID_AND_V, checks={"sql": "select pg_sleep(600)"})
    with subprocess.Popen([CSV_INGEST, "load", site.feed_file, site.write("id,v\n1,a\n"), "--dsn", site.dsn]) as load:
        wait_for(lambda: site.value(SLEEPING), "the guard to run")
        load.kill()
    wait_for(lambda: not site.value(LOCKS), "the lock to be free")
    assert site.rows() == []


def test_the_server_probes_a_silent_client_during_a_load(site):
    unprobed = "select 1 where current_setting('tcp_keepalives_idle')::int not between 1 and 60"
    assert site.define(ID_AND_V, checks={"sql": unprobed}).load("id,v\n1,a\n").inserted == 1
