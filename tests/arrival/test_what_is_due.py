"""Which files a watcher or a run takes by itself: not too early, not too old, and refused ones when it is worth it."""

import os
from datetime import date, timedelta

import pytest

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.arrival.search import search_day, with_those_left_behind
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.reporting.overview import overview
from tests.site import ID_AND_V, csv_ingest

RENAME = {"ready": "rename"}
APPEND = {"mode": "append"}


def named(site, days_ahead):
    return f"t-{site.feed.today() + timedelta(days_ahead)}.csv"


def adopt(site, through):
    done = csv_ingest("adopt", site.feed_file, "--through", through, "--dsn", site.dsn)
    assert done.returncode == 0, done.stderr


def test_a_future_day_is_left_until_it_is_due_even_after_a_try_by_hand(site, poll, monkeypatch):
    site.define(ID_AND_V, source=RENAME | {"failed": "failed"})
    name = named(site, 5)
    site.refusal("id,v\n1,a\n", name=name)
    assert poll() == []
    later = site.feed.today() + timedelta(4)
    monkeypatch.setattr(Feed, "today", lambda feed: later)
    assert poll() == [(name, "loaded")]


def test_a_day_over_a_month_ahead_is_refused(site, poll):
    site.define(ID_AND_V, source=RENAME).write("id,v\n1,a\n", name=named(site, 40))
    assert poll() == [(named(site, 40), "refused")]


def test_files_before_the_start_date_are_passed_over(site, poll):
    site.define(ID_AND_V, source=RENAME, start_date="2026-10-02")
    for day in (1, 2):
        site.write(f"id,v\n{day},a\n", day)
    assert poll() == [("t-2026-10-02.csv", "loaded")]


def test_a_day_before_the_first_load_of_a_filled_table_is_refused_until_adopted(site):
    site.define(ID_AND_V).sql("insert into t values (1, 'shipped')")
    site.load("id,v\n2,a\n", day=20)
    assert "adopt" in site.refusal("id,v\n1,old\n", day=5, accept=True)
    adopt(site, "2026-10-04")
    assert site.load("id,v\n1,day5\n", day=5).updated == 1
    assert site.load("id,v\n3,a\n", day=4).status == "already_loaded"
    assert site.load("id,v\n3,a\n", day=4, reload=True).inserted == 1


def test_a_watcher_loads_nothing_into_a_filled_table_until_it_is_adopted(site, poll):
    site.define("v text", source=RENAME, target=APPEND).sql("insert into t values ('mon')")
    site.write("v\nmon\n", day=5)
    site.write("v\ntue\n", day=6)
    site.write("v\ntoday\n", name=named(site, 0))
    with pytest.raises(ValidationError, match="adopt"):
        poll()
    adopt(site, "2026-10-05")
    poll()
    assert site.rows() == [("mon",), ("today",), ("tue",)]


def test_a_watcher_goes_on_from_a_filled_table_with_yesterdays_file(site, poll):
    site.define("v text", source=RENAME, target=APPEND).sql("insert into t values ('old')")
    site.write("v\nnew\n", name=named(site, -1))
    assert poll() == [(named(site, -1), "loaded")]
    site.write("v\nold\n", name=named(site, -9))
    assert poll() == []


def test_undated_files_are_adopted_by_when_they_were_written(site, poll):
    site.define("v text", source=RENAME | {"file": "*.csv"}, target=APPEND).sql("insert into t values ('old')")
    os.utime(old := site.write("v\nold\n", name="a.csv"), (1e9, 1e9))
    with pytest.raises(ValidationError, match="adopt"):
        poll()
    adopt(site, site.feed.today())
    old.chmod(0o600)
    os.utime(site.write("v\nnew\n", name="b.csv"), (1e9, 1e9))
    poll()
    assert site.rows() == [("new",), ("old",)]


def test_a_scheduled_run_brings_no_earlier_day_into_a_filled_table(site, inbox):
    site.define(ID_AND_V, source=RENAME).sql("insert into t values (1, 'shipped')")
    for day in (4, 5):
        site.write("id,v\n1,a\n", day)
    search = search_day(inbox(), site.conn, date(2026, 10, 5), look_back=True)
    assert (len(search.finished), search.brought_along) == (1, [])


def test_adopted_days_are_not_missing(site):
    site.define(ID_AND_V, start_date="2026-10-01")
    adopt(site, "2026-10-01")
    days = overview(site.conn, site.feed, [date(2026, 10, 1), date(2026, 10, 2)]).days
    assert [day.state for day in days] == ["none", "missing"]


def test_an_accepted_repeat_of_another_day_does_not_show_as_loaded(site):
    site.define("v text", target=APPEND).load("v\na\n")
    site.load("v\na\n", day=2, accept=True)
    [day] = overview(site.conn, site.feed, [date(2026, 10, 2)]).days
    assert day.state == "missing" and "reload" in day.why


def load_a_parent(site):
    child = site.feed
    site.define(name="parent", source={"file": "p-{date}.csv"}, target={"table": "parent"})
    site.load("id\n7\n", name="p-2026-10-01.csv")
    site.feed = child


@pytest.mark.parametrize(
    ("column", "guard"), [("references parent", []), ("", ["select from t where p not in (select id from parent)"])]
)
def test_a_refusal_that_depends_on_the_database_stays_and_is_tried_after_a_load(site, poll, column, guard):
    site.sql("create table parent (id int primary key)")
    site.define(f"id int primary key, p int {column}", source=RENAME | {"failed": "failed"}, checks={"sql": guard})
    site.write("id,p\n1,7\n")
    assert poll() == [("t-2026-10-01.csv", "refused")] and poll() == []
    assert not (site.root / "failed").exists()
    load_a_parent(site)
    assert poll() == [("t-2026-10-01.csv", "loaded")]


def test_a_refused_file_that_is_tried_again_does_not_undo_its_mended_copy(site, poll):
    site.sql("create table parent (id int primary key)")
    site.define("id int primary key, p int references parent", source=RENAME).write("id,p\n1,7\n")
    poll()
    site.load("id,p\n1,\n", name="../t-2026-10-01.csv")
    load_a_parent(site)
    poll()
    assert site.rows() == [("1", None)]


def test_a_run_for_an_undated_file_first_takes_those_that_came_before(site, inbox):
    site.define(ID_AND_V, source=RENAME | {"file": "*.csv"})
    for name in ("1.csv", "2.csv", "3.csv"):
        site.write("id,v\n1,a\n", name=name)
    files = with_those_left_behind(inbox().look(), inbox().inspect(["2.csv"]))
    assert [found.path for found in files] == ["1.csv", "2.csv"]


@pytest.mark.parametrize("ready", ["rename", "manifest"])
def test_a_watcher_verifies_a_manifest_as_a_load_by_hand_does(site, poll, ready):
    site.define(ID_AND_V, source={"ready": ready}).write("id,v\n1,a\n")
    site.write('{"rows": 5}', name="t-2026-10-01.manifest.json")
    assert poll() == [("t-2026-10-01.csv", "refused")] and poll() == []
    site.write('{"rows": 1} ', name="t-2026-10-01.manifest.json")
    assert poll() == [("t-2026-10-01.csv", "loaded")]


def test_a_failure_that_repeats_adds_one_row_to_the_ledger(site, poll):
    site.define(ID_AND_V, source=RENAME, checks={"sql": "select nothing"}).write("id,v\n1,a\n")
    assert poll() == [("t-2026-10-01.csv", "failed")] and poll() == []
