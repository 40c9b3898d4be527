"""Asking where a row came from, and erasing what the ledger keeps of old rows."""

from datetime import date

import pytest

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.ledger.purging import purge
from airflow_csv_ingest.orders_loader.repair.why import why
from tests.site import ID_AND_V, csv_ingest


def explained(site, **key):
    return why(site.feed, site.conn, key).describe()


def whole_ledger(site):
    tables = site.sql("select tablename from pg_tables where schemaname = 'csv_ingest'")
    return repr([site.sql(f"table csv_ingest.{name}") for (name,) in tables])


def test_why_gives_each_loads_line_and_values(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,fig\n7,yam\n")
    site.load("id,v\n1,fig\n2,nut\n7,\n", day=2)
    site.load("id,v\n1,fig\n", day=3)
    site.load('id,v\n7,"a\x1b[2J"\n', day=4)

    done = csv_ingest("why", site.feed_file, "ID=007", "--dsn", site.dsn)
    assert done.stdout.splitlines() == [
        "2026-10-01  load 1  t-2026-10-01.csv, line 3: inserted",
        "2026-10-02  load 2  t-2026-10-02.csv, line 4: updated",
        "  v: yam -> null",
        "2026-10-03  load 3  t-2026-10-03.csv: deleted",
        "  id: 7",
        "  v: null",
        "2026-10-04  load 4  t-2026-10-04.csv, line 2: inserted",
        "now",
        "  id: 7",
        "  v: 'a\\x1b[2J'",
    ]


@pytest.mark.parametrize(
    ("type", "in_the_file", "asked"),
    [
        ("text", "O'Neil %s", "O'Neil %s"),
        ("uuid", "A" * 32, "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
        ("numeric(6,2)", "1.5", "1.50"),
        ("timestamptz", "2026-10-01T02:00+02:00", "2026-10-01 00:00Z"),
        ("char(4)", "ab", "ab"),
        ("inet", "10.0.0.1", "10.0.0.1"),
    ],
)
def test_why_finds_a_key_in_any_spelling(site, type, in_the_file, asked):
    site.define(f"id {type}, part int, v text, primary key (part, id)")
    for day in (1, 2):
        site.load(f"id,part,v\n{in_the_file},1,{day}\n{in_the_file},2,x\n", day=day)
    site.sql("set timezone = 'Asia/Tokyo'")
    text = explained(site, id=asked, part="1")
    assert "line 2: inserted" in text and "v: 1 -> 2" in text and "line 3" not in text
    with pytest.raises(ValidationError, match="part=… id=…"):
        explained(site, id=asked)


def test_why_names_the_part_and_leaves_out_an_undone_load(site):
    source = {"file": "{date}/*.csv", "several": "parts", "ready": "marker", "marker": "_SUCCESS"}
    site.define(ID_AND_V, source=source).write("id,v\n1,a\n2,a\n", name="2026-10-01/a.csv")
    site.load("id,v\n3,a\n", name="2026-10-01/b.csv")
    assert "2026-10-01/b.csv, line 2: inserted" in explained(site, id="3")
    site.undo(1)
    assert explained(site, id="3").startswith("The ledger keeps no change")


def test_purge_erases_all_values_of_old_days_and_no_file_loads_twice(site):
    site.define("id text primary key, v text, n int", checks={"max_bad_rows": 1})
    site.load("id,v,n\nkey,secret-old,1\nother,secret-rejected,x\n")
    site.load("id,v,n\nkey,secret-new,1\n", day=2)
    site.refusal("id,v,n\na,,secret-bad\nb,,secret-bad\n", day=3)
    site.load("id,v,n\nlater,kept,1\nlast,kept,x\n", day=5)
    assert "secret" in whole_ledger(site)

    done = csv_ingest("purge", site.feed_file, "--before", "2026-10-05", "--dsn", site.dsn)
    assert done.stdout == "t: purged 3 loads from before 2026-10-05\n"
    assert "secret" not in whole_ledger(site) and "kept" in whole_ledger(site)
    assert site.sql("select distinct load_id from csv_ingest.keys") == [
        (site.value("select max(id) from csv_ingest.loads"),)
    ]
    assert site.load("id,v,n\nkey,secret-new,1\n", day=2).status == "already_loaded"
    with pytest.raises(ValidationError, match="purged"):
        site.undo(2)


def test_a_file_that_purged_keys_would_decide_is_refused_until_forced(site):
    site.define(ID_AND_V).load("id,v\n1,b\n", day=2)
    purge(site.feed, site.conn, date(2026, 10, 3))
    assert "purged" in site.refusal("id,v\n1,a\n", day=1)
    assert site.load("id,v\n1,c\n", day=3).updated == 1
    assert site.load("id,v\n1,a\n", day=1, force=True).updated == 1


def test_a_purged_delete_still_keeps_a_stale_row_out(site):
    target = {"version": "n", "delete_when": "v = 'gone'"}
    site.define("id text primary key, v text, n int", target=target).load("id,v,n\nsecret,gone,5\n")
    purge(site.feed, site.conn, date(2026, 10, 2))
    assert "secret" not in whole_ledger(site)
    assert site.load("id,v,n\nsecret,stale,4\n", day=2).superseded == 1


def test_a_load_cannot_be_undone_once_what_lay_under_it_is_purged(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.load("id,v\n1,wrong\n", day=2)
    site.load("id,v\n1,c\n", day=3)
    site.undo(2)
    purge(site.feed, site.conn, date(2026, 10, 3))
    with pytest.raises(ValidationError, match="purged"):
        site.undo(3)
