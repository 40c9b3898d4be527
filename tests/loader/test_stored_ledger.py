"""Every release goes on from what format 1 stored: a dump of a ledger and its tables after `SECOND_DAY` was loaded."""

import uuid
from datetime import date
from pathlib import Path

import pytest

from airflow_csv_ingest import FeedError
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.reporting.overview import overview
from airflow_csv_ingest.reporting.rejects import read_rejects
from tests.site import counts, csv_ingest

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
    restore(site, table)
    assert site.load(SECOND_DAY.format(*KEYS[table]), day=2).status == "already_loaded"
    assert counts(site.load("{},v\n{},1\n{},1\n".format(*KEYS[table]), day=1)) == {"superseded": 1, "inserted": 1}
    assert site.rows(f"select v from {table}") == [("1",), ("2",)]
    assert [(row.line, row.value) for row in read_rejects(Ledger.find(site.conn, site.feed))] == [(3, "oops")]


def restore(site, table="by_integer"):
    site.sql(Path(__file__).with_name("ledger_format_1.sql").read_text("utf-8"))
    site.define(**feed_of(table))


def test_a_reader_opens_a_stored_ledger(site):
    restore(site)
    assert [day.state for day in overview(site.conn, site.feed, [date(2026, 10, 2)]).days] == ["loaded"]


def test_the_migration_keeps_every_stored_value(site):
    restore(site)
    tables = ["feeds", "loads", "keys", "rejects"]
    for table in tables:
        site.sql(f"create table old_{table} as select to_jsonb(t) as row from csv_ingest.{table} t")
    Ledger.find(site.conn, site.feed)
    for table in tables:
        kept = f"select bool_and(exists (select from csv_ingest.{table} t where to_jsonb(t) @> row)) from old_{table}"
        assert site.value(kept) is True


def test_a_stored_ledger_follows_a_table_that_is_renamed_after_the_upgrade(site):
    restore(site)
    Ledger.find(site.conn, site.feed)
    site.sql("alter table by_integer rename to u")
    site.define(**feed_of("by_integer") | {"target": {"table": "u"}})
    assert site.load("k,v\n7,1\n").superseded == 1


def test_a_role_that_may_not_upgrade_the_ledger_is_told_what_to_have_run(site):
    restore(site)
    role = f"loader_{uuid.uuid4().hex}"
    site.sql(f"create role {role}; grant usage on schema csv_ingest to {role}")
    site.sql(f"grant all on all tables in schema csv_ingest, public to {role}")
    site.sql(f"grant usage on all sequences in schema csv_ingest to {role}; set role {role}")
    assert "ledger-sql --from-format 1" in site.refusal("k,v\n9,1\n", kind=FeedError)
    site.sql("reset role")
    site.sql(csv_ingest("ledger-sql", "--from-format", "1").stdout)
    site.sql(f"set role {role}")
    assert site.load("k,v\n9,1\n").inserted == 1
    assert site.value("select count(*) from csv_ingest.host_keys") == 0


def test_the_ledger_is_set_up_and_upgraded_beside_a_publication_of_all_tables(site):
    restore(site)
    site.sql("create publication everything for all tables")
    assert site.load("k,v\n9,1\n", day=3).inserted == 1
    site.define("id int primary key", target={"ledger_schema": "fresh"})
    assert site.load("id\n1\n").inserted == 1


def test_a_late_file_leaves_alone_the_columns_whose_keys_format_1_may_have_lost(site):
    restore(site)
    site.sql("delete from csv_ingest.keys")  # as if a later load without `v` had taken them over
    site.define(**feed_of("by_integer"), columns={"k": None, "v": {"optional": True}}).load("k\n7\n", day=3)
    assert "lack v" in site.load("k,v\n7,1\n").alarms[0]
    assert site.rows("select v from by_integer") == [("2",)]


def test_a_table_whose_first_load_met_rows_gets_a_baseline(site):
    restore(site)
    site.sql("update csv_ingest.loads set updated = 1")
    assert "adopt" in site.refusal("k,v\n9,1\n")
