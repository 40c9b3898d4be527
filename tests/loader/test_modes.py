"""What a file means, given those before it."""

from datetime import date

import pytest

from airflow_csv_ingest import load_file
from tests.site import ID_AND_V, counts, numbered

APPEND = {"mode": "append", "load_id_column": "_load_id"}
ANY_SUFFIX = "t-{date}*.csv"


def test_a_rerun_loads_nothing(site):
    first = site.define(ID_AND_V).load("id,v\n1,a\n")
    again = site.load("id,v\n1,a\n")
    assert (again.status, again.load_id, again.rows) == ("already_loaded", first.load_id, 0)


def test_a_rerun_adds_nothing_to_the_ledger(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.load("id,v\n1,a\n")
    assert site.sql("select file, day, inserted from csv_ingest.loads") == [("t-2026-10-01.csv", date(2026, 10, 1), 1)]


@pytest.mark.parametrize("key", ["int", "text"])
def test_a_late_day_leaves_alone_even_a_key_that_a_later_day_left_unchanged(site, key):
    site.define(f"id {key} primary key, v text")
    for day, rows in ((1, "1,a\n2,a\n"), (3, "1,a\n"), (4, "3,d\n")):
        site.load(f"id,v\n{rows}", day)
    assert counts(site.load("id,v\n1,b\n2,b\n3,b\n", day=2)) == {"updated": 1, "superseded": 2}
    assert site.rows() == [("1", "a"), ("2", "b"), ("3", "d")]


@pytest.fixture
def shorter_correction(site):
    """The result of a correction that lacks the keys 3 and 4, and has the key 2 in a bad row."""
    site.define(ID_AND_V, checks={"max_bad_rows": 1}).load("id,v\n1,a\n2,a\n3,a\n4,a\n", day=2)
    return site.load("id,v\n1,b\n2,\0\n", day=2)


def test_a_correction_counts_the_keys_that_it_withdrew(shorter_correction):
    assert "withdrew 2 keys" in shorter_correction.alarms[0]


def test_a_late_file_leaves_a_withdrawn_key_alone(site, shorter_correction):
    assert counts(site.load("id,v\n3,monday\n", day=1)) == {"superseded": 1}


def test_a_late_file_fills_only_the_columns_that_later_days_lack(site):
    site.define(f"{ID_AND_V}, w text default ''").load("id,v\n1,b\n", day=3)
    assert site.load("id,v,w\n1,a,x\n", day=2).alarms == []
    assert site.rows() == [("1", "b", "x")]


def test_a_column_that_a_late_file_filled_is_safe_from_an_older_file(site):
    site.define(f"{ID_AND_V}, w text default ''").load("id,v\n1,b\n", day=3)
    site.load("id,v,w\n1,a,x\n", day=2)
    assert counts(site.load("id,v,w\n1,older,older\n", day=1)) == {"superseded": 1}
    assert site.rows() == [("1", "b", "x")]


def test_parts_of_a_day_are_in_natural_order(site):
    site.define(ID_AND_V, source={"file": ANY_SUFFIX})
    for part in ("-part10", "-part2", ""):
        site.load(f"id,v\n1,x{part}\n", name=f"t-2026-10-01{part}.csv")
    assert site.rows() == [("1", "x-part10")]


@pytest.mark.parametrize("days", [range(1, 11), range(10, 0, -1)])
@pytest.mark.parametrize("stores", [[""], ["north", "south", "west"]])
def test_the_same_keys_every_day_are_stored_about_once(site, days, stores):
    site.define("id text primary key, v text", source={"file": ANY_SUFFIX})
    for day in days:
        for store in stores:
            site.load("id,v\n" + numbered(day, 999 + day, store + "{},a\n"), name=f"t-2026-10-{day:02}{store}.csv")
    assert site.value("select sum(count) from csv_ingest.keys") == 1009 * len(stores)


def test_a_late_day_behind_another_key_is_not_guessed(site):
    site.define("id int, v text", target={"key": "id"}).load("id,v\n1,b\n", day=2)
    assert "another key" in site.define(target={"key": "v"}).refusal("id,v\n1,a\n", day=1)


@pytest.fixture
def three_snapshots(site):
    """The results of the days 1, 3 and 4. The last has the bytes of the first."""
    site.define(ID_AND_V, target={"mode": "snapshot"})
    return [site.load(f"id,v\n{rows}", day) for day, rows in ((1, "1,a\n2,a\n"), (3, "1,b\n"), (4, "1,a\n2,a\n"))]


def test_a_snapshot_may_return_to_an_earlier_state(site, three_snapshots):
    assert [result.alarms for result in three_snapshots] == [[], [], []]
    assert site.rows() == [("1", "a"), ("2", "a")]


def test_a_correction_of_an_earlier_snapshot_is_superseded_each_time(site, three_snapshots):
    assert [site.load("id,v\n9,late\n", day=3).status for _ in range(2)] == ["superseded"] * 2
    assert site.rows() == [("1", "a"), ("2", "a")]


def test_a_snapshot_that_repeats_the_one_before_raises_an_alarm(site, three_snapshots):
    assert "just before it" in site.load("id,v\n1,a\n2,a\n", day=5).alarms[0]


def test_without_a_key_equal_rows_are_kept_and_unchanged_ones_not_written(site):
    site.define("n serial primary key, v text", target={"mode": "snapshot"}).load("v\na\na\na\nb\n")
    assert counts(site.load("v\na\na\nc\n", day=2)) == {"inserted": 1, "unchanged": 2, "deleted": 2}
    assert site.rows("select v from t") == [("a",), ("a",), ("c",)]


@pytest.fixture
def two_replaced_days(site):
    site.define(target={"mode": "replace_day", "day_column": "day"}, columns={"v": "text"})
    site.load("v\nb\n", day=2)
    site.load("v,day\na,1.10.2026\n")


def test_replace_day_refuses_a_row_of_another_day(site, two_replaced_days):
    assert "line 3: column day" in site.refusal("v,day\nc,2026-10-01\nc,2026-10-02\n")


def test_replace_day_replaces_only_its_day(site, two_replaced_days):
    site.load("v\nc\n")
    assert site.rows() == [("b", "2026-10-02"), ("c", "2026-10-01")]


@pytest.fixture
def two_appended_days(site):
    site.define(target={"mode": "append"}, columns={"v": "text"})
    site.load("v\na\na\n")
    site.load("v\nb\n", day=2)


def test_an_append_table_that_we_create_can_be_corrected(site, two_appended_days):
    assert counts(site.load("v\nc\n")) == {"inserted": 1, "deleted": 2}
    assert site.rows("select v from t") == [("b",), ("c",)]


def test_a_reload_in_append_replaces_its_own_rows(site, two_appended_days):
    site.load("v\nc\n")
    assert counts(site.load("v\nc\n", reload=True)) == {"inserted": 1, "deleted": 1}
    assert site.rows("select v from t") == [("b",), ("c",)]


@pytest.fixture
def repeated_append(site):
    """The result of a day 2 with the bytes of day 1, in a table without a column for the load's id."""
    site.define("v text", target={"mode": "append"}).load("v\na\n")
    return site.load("v\na\n", day=2)


def test_append_skips_the_bytes_of_another_day_with_an_alarm(repeated_append):
    assert repeated_append.status == "already_loaded"
    assert "same bytes" in repeated_append.alarms[0]


def test_accept_clears_the_alarm_of_a_repeat_for_good(site, repeated_append):
    assert site.load("v\na\n", day=2, accept=True).alarms == []
    assert site.load("v\na\n", day=2).alarms == []


def test_a_correction_in_append_needs_a_load_id_column(site, repeated_append):
    assert "load_id_column" in site.refusal("v\nb\n")


@pytest.mark.parametrize("day", [1, 2])
def test_a_reload_in_append_needs_a_load_id_column(site, repeated_append, day):
    site.load("v\na\n", day=2, accept=True)
    assert "load_id_column" in site.refusal("v\na\n", day, reload=True)


def test_a_load_id_column_that_is_added_later_cannot_correct_earlier_rows(site, repeated_append):
    site.sql("alter table t add _load_id bigint")
    assert "load_id_column" in site.define(target=APPEND).refusal("v\nb\n")


def test_a_file_without_rows_is_no_repeat(site):
    site.define("v text", target={"mode": "append"}, checks={"min_rows": 0})
    results = [site.load("v\n", day) for day in (1, 2)]
    assert [(result.status, result.alarms) for result in results] == [("loaded", [])] * 2


@pytest.fixture(params=[("", "-v2"), ("-v2", "")], ids=["in order", "reversed"])
def second_file(site, request):
    """Load one file of a day, and give the content, day and name of another."""
    site.define("v text, _load_id bigint", source={"file": ANY_SUFFIX}, target=APPEND)
    first, second = ((f"v\nx{suffix}\n", 1, f"t-2026-10-01{suffix}.csv") for suffix in request.param)
    site.load(*first)
    return second


def test_a_second_file_of_a_day_needs_several(site, second_file):
    assert "several" in site.refusal(*second_file)


@pytest.mark.parametrize(("several", "kept"), [("versions", [("x-v2",)]), ("parts", [("x",), ("x-v2",)])])
def test_several_says_what_a_refused_second_file_does(site, second_file, several, kept):
    site.refusal(*second_file)
    site.define(source={"file": ANY_SUFFIX, "several": several}, target=APPEND).load(*second_file)
    assert site.rows("select v from t") == kept


@pytest.fixture
def two_undated_files(site):
    site.define(ID_AND_V, source={"file": "*.csv"})
    site.load("id,v\n1,old\n", name="z.csv")
    site.load("id,v\n1,new\n", name="a.csv")


def test_undated_names_are_ordered_by_arrival(site, two_undated_files):
    assert site.rows() == [("1", "new")]


def test_an_earlier_undated_file_is_already_loaded(site, two_undated_files):
    assert site.load("id,v\n1,old\n", name="z.csv").status == "already_loaded"
    assert site.rows() == [("1", "new")]


def test_a_reloaded_undated_file_keeps_its_place(site, two_undated_files):
    assert site.load("id,v\n1,old\n", name="z.csv", reload=True).superseded == 1
    assert site.rows() == [("1", "new")]


def test_old_bytes_under_a_new_undated_name_are_skipped_with_an_alarm(site, two_undated_files):
    assert "same bytes" in site.load("id,v\n1,old\n", name="copy of z.csv").alarms[0]
    assert site.rows() == [("1", "new")]


@pytest.fixture
def three_days_of_a_fixed_name(site):
    """Their results. The last day has the bytes of the first."""
    site.define(ID_AND_V, source={"file": "stock.csv"}, target={"mode": "snapshot"})
    return [site.load(f"id,v\n1,{v}\n", name="stock.csv", on=date(2026, 10, day)) for day, v in enumerate("aba", 1)]


def test_a_fixed_name_may_return_to_earlier_bytes(three_days_of_a_fixed_name):
    assert [result.status for result in three_days_of_a_fixed_name] == ["loaded"] * 3


def test_a_fixed_name_with_its_latest_bytes_is_already_loaded(site, three_days_of_a_fixed_name):
    assert site.load("id,v\n1,a\n", name="stock.csv").status == "already_loaded"


def test_a_second_version_of_a_fixed_name_on_one_day_needs_several(site, three_days_of_a_fixed_name):
    assert "several" in site.refusal("id,v\n1,c\n", name="stock.csv", on=date(2026, 10, 3))


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("{date:%Y/%m}/t-{date}.csv", "2026/10/t-2026-10-01.csv"), ("**/t-{date}.csv", "a/b/t-2026-10-01.csv")],
)
def test_a_copy_from_another_folder_is_the_same_delivery(site, pattern, name):
    site.define("v text, _load_id bigint", source={"file": pattern}, target=APPEND).load("v\na\n", name=name)
    (copy := site.folder / "t-2026-10-01.csv").write_text("v\nb\n")
    assert load_file(site.feed, copy, site.conn).file == name
    assert site.rows("select v from t") == [("b",)]


def test_the_caller_gives_the_day_of_a_name_without_one(site):
    site.define(ID_AND_V)
    assert site.load("id,v\n1,a\n", name="fixed.csv", on=date(2026, 10, 5)).day == date(2026, 10, 5)


def test_the_caller_may_not_contradict_the_day_in_the_name(site):
    assert "name says 2026-10-01" in site.define(ID_AND_V).refusal("id,v\n3,a\n", on=date(2026, 10, 2))


@pytest.fixture
def snapshots_by_store(site):
    site.define(
        source={"file": "t-{store}-{date}.csv"},
        target={"mode": "snapshot", "scope": "store", "key": "sku"},
        columns={"store": {"value": "{store}"}, "sku": "text"},
    )


def test_each_store_has_its_own_order_and_deletes(site, snapshots_by_store):
    for store, day, skus in (("it's", 2, "a\nb"), ("007", 1, "a\nb"), ("it's", 3, "b"), ("it's", 1, "z")):
        assert site.load(f"sku\n{skus}\n", name=f"t-{store}-2026-10-0{day}.csv").alarms == []
    assert site.rows() == sorted([("007", "a"), ("007", "b"), ("it's", "b")], key=str)


def test_a_name_that_gives_no_store_is_refused(site, snapshots_by_store):
    assert "gives no store" in site.refusal("sku\na\n", name="other.csv", on=date(2026, 10, 4))


def test_a_renamed_feed_keeps_its_history(site):
    site.define("v text, _load_id bigint", target=APPEND).load("v\na\n")
    assert site.define(name="renamed", target=APPEND).load("v\na\n").status == "already_loaded"


def test_a_feed_whose_root_moves_after_a_rename_keeps_its_history(site):
    site.define("v text, _load_id bigint", target=APPEND).load("v\na\n")
    site.define(name="renamed", target=APPEND).load("v\na\n")
    site.define(name="renamed", source={"root": "moved"}, target=APPEND).load("v\nb\n")
    assert site.rows("select v from t") == [("b",)]


def test_a_feed_with_a_new_name_and_a_new_root_does_not_append_a_file_again(site):
    site.define("v text, _load_id bigint", target=APPEND).load("v\na\n")
    site.load("v\nb\n")
    assert site.define(name="both", source={"root": "again"}, target=APPEND).load("v\nb\n").status == "already_loaded"
    assert site.rows("select v from t") == [("b",)]


def test_two_feeds_order_each_other_only_where_they_write_the_same_columns(site):
    def feed(name, *columns):
        return site.define(name=name, source={"file": f"{name}-{{date}}.csv"}, columns=dict.fromkeys(("id", *columns)))

    site.sql("create table t (id int primary key, price int, stock int)")
    feed("prices", "price").load("id,price\n1,20\n", name="prices-2026-10-02.csv")
    assert feed("stock", "stock").load("id,stock\n1,5\n", name="stock-2026-10-01.csv").updated == 1
    assert feed("offers", "price").load("id,price\n1,10\n", name="offers-2026-10-01.csv").superseded == 1
    assert site.rows() == [("1", "20", "5")]


@pytest.fixture(params=["truncate t", "drop table t"])
def two_lost_days(site, request):
    site.define(target={"mode": "append"}, columns={"v": "text"})
    site.load("v\na\n")
    site.load("v\nb\n", day=2)
    site.sql(request.param)


def test_a_rerun_into_an_emptied_table_raises_an_alarm(site, two_lost_days):
    assert "emptied or dropped" in site.load("v\na\n").alarms[0]


def test_a_reload_ends_the_alarm_of_an_emptied_table(site, two_lost_days):
    site.load("v\na\n")
    assert site.load("v\na\n", reload=True).alarms == []
    assert site.load("v\na\n").alarms == []


def test_a_reload_leaves_the_alarm_of_another_lost_day(site, two_lost_days):
    site.load("v\na\n")
    site.load("v\na\n", reload=True)
    assert "emptied or dropped" in site.load("v\nb\n", day=2).alarms[0]


def test_only_the_first_new_day_into_an_emptied_table_raises_an_alarm(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.sql("delete from t")
    assert "emptied" in site.load("id,v\n2,a\n", day=2).alarms[0]
    assert site.load("id,v\n3,a\n", day=3).alarms == []


def test_replace_day_by_a_generated_day_column(site):
    table = "id int primary key, at timestamp, day date generated always as (at::date) stored"
    site.define(table, target={"mode": "replace_day", "day_column": "day"})
    site.sql("insert into t values (1, '2026-10-01 09:00'), (2, '2026-10-02 09:00')")
    site.load("id,at\n3,2026-10-02 11:00\n", day=2)
    assert site.rows("select id from t") == [("1",), ("3",)]


@pytest.mark.parametrize("type", ["timestamp", "timestamptz"])
def test_a_row_in_the_last_hour_of_a_day_is_not_left_beside_its_replacement(site, type):
    site.define(f"id int, day {type}", target={"mode": "replace_day", "day_column": "day"})
    site.sql("insert into t values (1, '2026-10-01 23:30Z')")
    assert "would not be replaced" in site.refusal("id\n2\n")


def test_a_further_version_of_a_day_is_refused_after_a_change_of_zone(site):
    keys = {"source": {"file": "t-{date}*.csv", "several": "versions"}}
    keys["target"] = {"mode": "replace_day", "day_column": "day"}
    site.define("id int, day timestamptz", timezone="Europe/Berlin", **keys).load("id\n1\n")
    assert "would not be replaced" in site.define(**keys).refusal("id\n2\n", name="t-2026-10-01-v2.csv")


@pytest.mark.parametrize(
    ("type", "target"),
    [("bigint", {"mode": "append", "load_id_column": "mark"}), ("date", {"mode": "replace_day", "day_column": "mark"})],
)
def test_a_correction_is_refused_where_the_column_that_marks_its_rows_was_blanked(site, type, target):
    site.define(f"id int, mark {type}", target=target).load("id\n1\n")
    site.sql("update t set mark = null")
    assert "mark" in site.refusal("id\n2\n")


def test_a_key_of_a_composite_type_may_have_a_null_field(site):
    site.sql("create type pair as (a int, b int)")
    site.define("id pair primary key, v text")
    site.load('id,v\n"(3,)",a\n', day=1)
    assert site.load('id,v\n"(3,)",b\n', day=2).updated == 1
