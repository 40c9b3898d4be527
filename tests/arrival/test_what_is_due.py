"""Which files a watcher or a run takes by itself: not too early, not too old, and refused ones when it is worth it."""

import os
from datetime import date, timedelta

import pytest

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.arrival.search import search_day
from airflow_csv_ingest.arrival.selection import select_files
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.options import LoadOptions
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
    search = search_day(inbox(), date(2026, 10, 5), look_back=True)
    assert (len(search.finished), search.late_files) == (1, [])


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
    files = select_files(inbox(), inbox().inspect(["2.csv"]), "event", LoadOptions())
    assert [file.path for file in files] == ["1.csv", "2.csv"]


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


def states(site, *days):
    return [day.state for day in overview(site.conn, site.feed, [date(2026, 10, day) for day in days]).days]


@pytest.mark.parametrize("cause", ["event", "catch-up"])
def test_a_run_makes_no_first_load_of_a_filled_table_while_an_old_file_is_there(site, inbox, cause):
    site.define(ID_AND_V, source=RENAME).sql("insert into t values (1, 'shipped')")
    site.write("id,v\n1,old\n")
    site.write("id,v\n2,new\n", name=named(site, 0))
    with pytest.raises(ValidationError, match="adopt"):
        select_files(inbox(), inbox().inspect([named(site, 0)]), cause, LoadOptions(accept=True))


def test_a_scheduled_run_does_not_take_old_undated_files_for_its_own(site, inbox):
    site.define(ID_AND_V, source=RENAME | {"file": "*.csv"}).sql("insert into t values (1, 'shipped')")
    os.utime(site.write("id,v\n1,old\n", name="a.csv"), (1e9, 1e9))
    with pytest.raises(ValidationError, match="adopt"):
        select_files(inbox(), inbox().scan().ready, "schedule", LoadOptions())


def test_each_feed_of_a_filled_table_is_adopted_by_itself(site, poll):
    site.define("v text", source=RENAME, target=APPEND).sql("insert into t values ('of t'), ('of u')")
    adopt(site, "2026-10-05")
    site.define(name="u", source=RENAME | {"file": "u-{date}.csv"}, target=APPEND)
    assert "adopt" in site.refusal("v\nof u\n", name="u-2026-10-05.csv")
    site.write("v\nof u, too\n", name="u-2026-10-04.csv")
    with pytest.raises(ValidationError, match="adopt"):
        poll()


def test_adopt_writes_nothing_even_for_a_name_that_has_loaded(site):
    site.define("v text", source=RENAME | {"file": "t.csv"}, target=APPEND).load("v\na\n", name="t.csv")
    site.write("v\nb\n", name="t.csv")
    adopt(site, site.feed.today())
    assert site.load("v\nb\n", name="t.csv").status == "already_loaded"
    assert site.rows() == [("a",)]


@pytest.mark.parametrize("table", ["v text", "v text, _load_id bigint"])
def test_an_adopted_file_that_grows_adds_only_its_new_rows(site, poll, table):
    site.define(table, source={"file": "t.csv", "stable_for": "0s"}, target=APPEND).sql("insert into t values ('a')")
    site.write("v\na\n", name="t.csv")
    adopt(site, site.feed.today())
    for content in ("v\na\nb\n", "v\na\nb\nc\n"):
        site.write(content, name="t.csv")
        poll()
    assert site.rows("select v from t") == [("a",), ("b",), ("c",)]


def test_a_copy_of_an_adopted_file_is_not_appended(site):
    site.define("v text", source=RENAME | {"file": "*.csv", "several": "parts"}, target=APPEND)
    site.write("v\na\n", name="t.csv")
    adopt(site, site.feed.today())
    assert "same bytes" in site.load("v\na\n", name="t (1).csv").alarms[0]


def test_adopting_an_earlier_day_frees_the_files_after_it(site, poll):
    site.define(ID_AND_V, source=RENAME, start_date="2026-10-01")
    adopt(site, "2026-10-02")
    assert site.load("id,v\n1,a\n", day=2).status == "already_loaded"
    adopt(site, "2026-10-01")
    assert states(site, 2) == ["missing"]
    assert poll() == [("t-2026-10-02.csv", "loaded")]


def test_adopt_does_not_hide_that_the_table_was_emptied(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,a\n", day=4)
    site.sql("truncate t")
    adopt(site, "2026-10-01")
    assert "emptied" in site.load("id,v\n1,a\n").alarms[0]
    assert site.load("id,v\n1,b\n", day=3).inserted == 1


def test_a_refusal_of_an_undated_file_shows_on_an_adopted_day(site):
    site.define(ID_AND_V, source={"file": "t.csv"})
    adopt(site, site.feed.today())
    site.refusal("id,v\nx,a\n", name="t.csv")
    assert overview(site.conn, site.feed, [site.feed.today()]).days[0].state == "refused"


@pytest.mark.parametrize("mode", ["upsert", "snapshot"])
def test_a_day_loses_its_tick_with_its_rows(site, mode):
    site.define(ID_AND_V, target={"mode": mode}).load("id,v\n1,a\n")
    site.sql("truncate t")
    site.load("id,v\n2,a\n", day=2, accept=True)
    assert states(site, 1, 2) == ["none", "loaded"]


def test_status_names_a_file_that_is_passed_over_or_too_old_to_be_looked_for(site):
    site.define("v text", source=RENAME | {"file": "t-{date}*.csv", "several": "parts", "wait": "0s"}, target=APPEND)
    site.sql("insert into t values ('old')")
    site.load("v\na\n", day=2)
    site.write("v\nb\n", name="t-2026-10-02-more.csv")
    site.write("v\nc\n", day=1)
    said = csv_ingest("status", site.feed_file, "--dsn", site.dsn, "--until", "2026-10-02").stdout
    assert "t-2026-10-01.csv is taken to be in the table" in said
    assert "missing: t-2026-10-02-more.csv is there" in said


def test_a_file_that_is_refused_again_for_the_same_conflict_adds_no_row(site, poll):
    site.sql("create table parent (id int primary key)")
    site.define("id int primary key, p int references parent", source=RENAME).write("id,p\n1,8\n")
    poll()
    load_a_parent(site)
    assert poll() == []
    assert site.value("select refused_at_writes from csv_ingest.files where path like 't-%'") == 1
