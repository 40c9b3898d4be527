import threading

import pytest

from airflow_csv_ingest.arrival import Inbox, LedgerMemory, Store
from airflow_csv_ingest.arrival.watching import Loading


@pytest.fixture
def poll(site):
    """One look by a watcher that starts afresh, as under cron. Gives the loads that it added to the ledger."""

    def poll():
        ledger = "select file, status from csv_ingest.loads order by id"
        before = site.sql(ledger) if site.value("select to_regclass('csv_ingest.loads')") else []
        Loading(lambda feed: site.conn)(site.feed, Store.of(site.feed), threading.Event())
        return site.sql(ledger)[len(before) :] if site.value("select to_regclass('csv_ingest.loads')") else []

    return poll


@pytest.fixture
def inbox(site):
    return lambda: Inbox(site.feed, Store.of(site.feed), LedgerMemory(site.conn, site.feed))
