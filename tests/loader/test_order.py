"""A file is written only where the ledger shows that nothing newer is there. Otherwise it is refused."""

from datetime import date, timedelta
from itertools import permutations

import pytest

from airflow_csv_ingest import FeedError, ValidationError, load_file
from airflow_csv_ingest.orders_loader import load_orders
from tests.site import ID_AND_V, counts

THIRD = date(2026, 10, 3)
REFUSE_ALL = {"sql": "select 1"}


def test_a_name_that_does_not_fit_is_refused_without_a_day(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,tue\n", day=2)
    assert "--day" in site.refusal("id,v\n1,mon\n", name="t-2026-10-01 (1).csv")


def test_a_refused_name_does_not_make_the_next_day_late(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,tue\n", day=2)
    site.refusal("id,v\n1,mon\n", name="t-2026-10-01 (1).csv")
    assert site.load("id,v\n1,wed\n", day=3).updated == 1


def test_load_orders_takes_a_name_that_does_not_fit_as_todays(site):
    site.sql(f"create table orders ({ID_AND_V})")
    assert load_orders(site.write("id,v\n1,a\n", name="export.csv"), site.conn) == 1
    assert site.value("select day from csv_ingest.loads") == site.feed.today()


@pytest.fixture(params=["a-fix.csv", "z-fix.csv"])
def fix_by_hand(site, request):
    """The name of a file that was loaded by hand over the vendor's file of the 3rd."""
    site.define(ID_AND_V).load("id,v\n1,wrong\n", day=3)
    site.load("id,v\n1,by hand\n", name=request.param, on=THIRD)
    return request.param


def test_a_fix_by_hand_outlasts_a_reload_of_the_vendors_file(site, fix_by_hand):
    site.load("id,v\n1,wrong\n", day=3, reload=True)
    assert site.rows() == [("1", "by hand")]


def test_the_vendors_correction_outlasts_a_reload_of_a_fix_by_hand(site, fix_by_hand):
    site.load("id,v\n1,corrected\n", day=3)
    site.load("id,v\n1,by hand\n", name=fix_by_hand, on=THIRD, reload=True)
    assert site.rows() == [("1", "corrected")]


@pytest.mark.parametrize("mode", ["snapshot", "append"])
def test_the_vendors_file_replaces_one_made_by_hand_for_its_day(site, mode):
    site.define(target={"mode": mode}, columns={"v": "text"}).load("v\nby hand\n", name="typed.csv", on=THIRD)
    site.load("v\nvendor\n", day=3)
    assert site.rows("select v from t") == [("vendor",)]


LAST_DUE_DAYS = [(0, 1), (-5, 1), (3, 4)]  # `day_offset`, and how many days ahead a file may then be


def name_ahead(site, days):
    return f"t-{site.feed.today() + timedelta(days)}.csv"


@pytest.mark.parametrize(("offset", "last_due"), LAST_DUE_DAYS)
def test_tomorrow_plus_a_positive_offset_is_due(site, offset, last_due):
    site.define(ID_AND_V, source={"day_offset": offset})
    assert site.load("id,v\n1,a\n", name=name_ahead(site, last_due)).inserted == 1


@pytest.mark.parametrize(("offset", "last_due"), LAST_DUE_DAYS)
def test_a_future_day_is_refused_until_accepted(site, offset, last_due):
    site.define(ID_AND_V, source={"day_offset": offset})
    name = name_ahead(site, last_due + 1)
    assert "accept" in site.refusal("id,v\n2,a\n", name=name)
    assert site.load("id,v\n2,a\n", name=name, accept=True).inserted == 1


@pytest.fixture(
    params=[
        ({"mode": "append"}, {"mode": "upsert"}),
        ({"mode": "append"}, {"mode": "snapshot"}),
        ({"mode": "replace_day", "day_column": "day"}, {"mode": "upsert"}),
        ({"mode": "upsert", "key": "v"}, {"mode": "upsert"}),
    ],
    ids=lambda targets: "{1[mode]} behind {0[mode]}".format(*targets),
)
def later_day_of_unknown_keys(site, request):
    later, late = request.param
    columns = {"id": "int", "v": "text"}
    site.define(f"{ID_AND_V}, day date", target=later, columns=columns).load("id,v\n1,new\n", day=5)
    site.define(target=late, columns=columns)


def test_a_late_file_behind_unknown_keys_is_refused_despite_accept(site, later_day_of_unknown_keys):
    assert "force" in site.refusal("id,v\n1,old\n", accept=True)


def test_force_writes_a_late_file_behind_unknown_keys(site, later_day_of_unknown_keys):
    site.refusal("id,v\n1,old\n")
    site.load("id,v\n1,old\n", force=True)
    assert site.rows("select v from t") == [("old",)]


def test_a_note_and_the_ledger_say_that_a_load_was_forced(site, later_day_of_unknown_keys):
    assert "forced" in site.load("id,v\n1,old\n", force=True).notes[0]
    assert site.sql("select day::text from csv_ingest.loads where forced") == [("2026-10-01",)]


@pytest.mark.parametrize("mode", ["upsert", "snapshot"])
def test_only_force_writes_over_a_later_day(site, mode):
    site.define(ID_AND_V, target={"mode": mode}).load("id,v\n1,new\n", day=2)
    assert site.load("id,v\n1,old\n", reload=True, accept=True).superseded == 1
    assert site.load("id,v\n1,old\n", force=True).updated == 1


def test_a_row_that_a_later_day_supersedes_is_not_faulted_by_the_table(site):
    site.define("id int primary key, n int check (n > 0)", checks={"max_bad_rows": 1}).load("id,n\n1,5\n", day=2)
    assert counts(site.load("id,n\n1,-1\n2,-1\n3,1\n")) == {"superseded": 1, "rejected": 1, "inserted": 1}


@pytest.mark.parametrize(("checks", "kind"), [(REFUSE_ALL, ValidationError), ({"sql": "select nothing"}, FeedError)])
def test_an_undated_file_that_is_tried_again_keeps_its_day_and_place(site, checks, kind):
    site.define(ID_AND_V, source={"file": "*.csv"}, checks=checks).refusal("id,v\n1,old\n", name="z.csv", kind=kind)
    site.sql("update csv_ingest.loads set day = day - 1")
    site.define(source={"file": "*.csv"}).load("id,v\n1,new\n", name="a.csv")
    result = site.load("id,v\n1,old\n", name="z.csv")
    assert (result.superseded, result.day) == (1, site.feed.today() - timedelta(1))


@pytest.fixture
def two_versions_of_a_fixed_name(site):
    site.define(ID_AND_V, source={"file": "t.csv", "archive": "done"})
    for value in ("old", "new"):
        site.load(f"id,v\n1,{value}\n", name="t.csv")


def test_an_archived_copy_of_a_fixed_name_does_not_come_back_as_new(site, two_versions_of_a_fixed_name):
    assert site.load("id,v\n1,old\n", name="done/t.csv").status == "already_loaded"


def test_a_reload_of_an_old_archived_copy_needs_force(site, two_versions_of_a_fixed_name):
    assert "force" in site.refusal("id,v\n1,old\n", name="done/t.csv", reload=True, accept=True)


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_versions_that_return_to_earlier_bytes_end_at_the_last(site, order):
    site.define(
        source={"file": "t-{date}-v*.csv", "several": "versions"}, target={"mode": "append"}, columns={"v": None}
    )
    for version in order:
        site.load(f"v\n{'ABA'[version - 1]}\n", name=f"t-2026-10-01-v{version}.csv")
    assert site.rows("select v from t") == [("A",)]


@pytest.mark.parametrize("mode", ["upsert", "snapshot"])
def test_loads_from_before_the_table_was_emptied_hold_nothing(site, mode):
    site.define(ID_AND_V, target={"mode": mode}).load("id,v\n1,tue\n", day=2)
    site.sql("truncate t")
    assert site.load("id,v\n1,mon\n").inserted == 1


def test_a_table_that_a_snapshot_has_emptied_stays_empty(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}, checks={"min_rows": 0}).load("id,v\n1,a\n")
    site.load("id,v\n", day=3)
    assert site.load("id,v\n1,b\n", day=2).status == "superseded"


@pytest.fixture(
    params=[("rename to u", "u"), ("set schema other", "other.t"), ("rename to u; create table t ()", "u")],
    ids=lambda case: case[0],
)
def renamed_table(site, request):
    change, table = request.param
    site.define(ID_AND_V).load("id,v\n1,tue\n", day=2)
    site.sql(f"create schema other; alter table t {change}")
    site.define(target={"table": table})


def test_a_loaded_file_stays_loaded_in_a_renamed_table(site, renamed_table):
    assert site.load("id,v\n1,tue\n", day=2).status == "already_loaded"


def test_an_earlier_file_is_late_in_a_renamed_table(site, renamed_table):
    assert site.load("id,v\n1,mon\n").superseded == 1


def test_a_new_table_under_the_old_name_keeps_the_names_history(site):
    site.define(ID_AND_V).load("id,v\n1,tue\n", day=2)
    site.sql("alter table t rename to old; create table t (like old including all); insert into t table old")
    assert site.load("id,v\n1,mon\n").superseded == 1


@pytest.mark.parametrize(
    "change",
    [
        "create table u (like t including all); insert into u table t; drop table t",
        "create table u (like t including all); insert into u table t",
        "alter table t rename to u; update csv_ingest.feeds set ledger_oid = 1",  # as after a restore
    ],
)
def test_a_table_that_may_be_the_old_one_is_refused_until_adopted(site, change):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.sql(change)
    site.define(target={"table": "u"})
    for _ in range(2):
        with pytest.raises(ValidationError, match=r"has loaded public\.t, .*adopt"):
            site.load("id,v\n1,a\n")


def test_a_name_that_is_not_text_is_refused(site):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv"})
    with pytest.raises(ValidationError, match="UTF-8"):
        load_file(site.feed, site.write("id,v\n1,a\n", name="t-2026-10-01-K\udcf6ln.csv"), site.conn)


def test_a_late_file_does_not_overwrite_a_column_that_was_renamed(site):
    site.define(ID_AND_V).load("id,v\n1,new\n", day=3)
    site.sql("alter table t rename v to w")
    assert "lack w" in site.load("id,w\n1,old\n", day=2).alarms[0]
    assert site.rows() == [("1", "new")]


def test_rows_that_are_put_back_are_held_again(site):
    site.define(ID_AND_V).load("id,v\n1,new\n", day=3)
    site.sql("create table backup as table t; truncate t")
    assert "emptied" in site.load("id,v\n1,new\n", day=3).alarms[0]
    site.sql("insert into t table backup")
    assert site.load("id,v\n1,old\n", day=2).superseded == 1


def test_a_fix_by_hand_does_not_let_an_earlier_part_overwrite_a_later_one(site):
    site.define(ID_AND_V, source={"file": "t-{date}-*.csv"}).load("id,v\n1,part2\n", name="t-2026-10-03-2.csv")
    site.load("id,v\n1,fix\n", name="fix.csv", on=THIRD)
    assert site.load("id,v\n1,part1\n", name="t-2026-10-03-1.csv").superseded == 1


def test_a_file_by_hand_among_appended_parts_must_say_what_it_is(site):
    site.define("v text", source={"file": "t-{date}-*.csv", "several": "parts"}, target={"mode": "append"})
    assert "a part or adds one" in site.refusal("v\na\n", name="fix.csv", on=THIRD)
    assert site.load("v\na\n", name="fix.csv", on=THIRD, accept=True).inserted == 1


def test_a_scope_that_ignores_case_is_one_scope(site):
    site.sql("create extension citext")
    site.define(
        "store citext, id int, v text, primary key (store, id)",
        source={"file": "{store}-{date}.csv"},
        target={"scope": "store"},
        columns={"store": {"value": "{store}"}, "id": None, "v": None},
    )
    site.load("id,v\n1,new\n", name="NORTH-2026-10-03.csv")
    assert site.load("id,v\n1,old\n", name="north-2026-10-02.csv").superseded == 1
