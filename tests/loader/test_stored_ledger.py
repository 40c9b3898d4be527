"""Every release goes on from what format 1 stored: a dump of a ledger and its tables after `SECOND_DAY` was loaded."""

from pathlib import Path

import pytest

from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.reporting.rejects import read_rejects
from tests.site import counts

# The spelling of each kind of key is part of the format.
KEYS = {
    "by_integer": ("k", "7", "8"),
    "by_uuid": ("k", "0b6c1c3e-0000-4000-8000-000000000007", "0b6c1c3e-0000-4000-8000-000000000008"),
    "by_many": ("t,d,n,at,b", "é,2026-01-31,1.50,2026-01-31T10:00:00.5Z,true", "é,2026-01-31,2,2026-01-31T10:00Z,no"),
}
SECOND_DAY = "{0},v\n{1},2\n{2},oops\n"


def feed_of(table):
    source = {"root": "/incoming", "file": "t-{date}.csv"}
    return {"name": table, "source": source, "target": {"table": table}, "checks": {"max_bad_rows": 1}}


@pytest.mark.parametrize("table", KEYS)
def test_a_stored_ledger_still_knows_its_files_keys_and_rejects(site, table):
    site.sql(Path(__file__).with_name("ledger_format_1.sql").read_text("utf-8"))
    site.define(**feed_of(table))
    assert site.load(SECOND_DAY.format(*KEYS[table]), day=2).status == "already_loaded"
    assert counts(site.load("{},v\n{},1\n{},1\n".format(*KEYS[table]), day=1)) == {"superseded": 1, "inserted": 1}
    assert site.rows(f"select v from {table}") == [("1",), ("2",)]
    assert [(row.line, row.value) for row in read_rejects(Ledger.find(site.conn, site.feed))] == [(3, "oops")]
