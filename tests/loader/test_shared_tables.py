"""Order and ownership where several feeds, modes or stores meet in one table."""

import pytest

from airflow_csv_ingest.feed import read_feeds
from tests.site import ID_AND_V, counts

BY_STORE = {
    "source": {"file": "{store}-{date}.csv"},
    "columns": {"store": {"value": "{store}"}, "id": "int", "v": "text"},
}


def deliver(site, feed, day, content, **target):
    site.define(name=feed, source={"file": feed + "-{date}.csv"}, target=target)
    return site.load(content, name=f"{feed}-2026-10-{day:02}.csv")


def test_a_full_feed_and_a_delta_feed_keep_their_order(site):
    site.define(ID_AND_V)
    deliver(site, "full", 5, "id,v\n1,day5\n", mode="snapshot")
    assert deliver(site, "delta", 3, "id,v\n1,day3\n2,day3\n").status == "superseded"
    deliver(site, "delta", 9, "id,v\n3,day9\n")
    assert site.rows() == [("1", "day5"), ("3", "day9")]


@pytest.mark.parametrize("key", ["int", "uuid", "char(32)"])
def test_a_snapshot_behind_another_feeds_upserts_leaves_their_keys_alone(site, key):
    def rows(value, *ids):
        return "id,v\n" + "".join(f"{id:032},{value}\n" for id in ids)

    site.define(f"id {key} primary key, v text")
    deliver(site, "full", 1, rows("day1", 1, 2, 3, 4), mode="snapshot")
    deliver(site, "delta", 9, rows("day9", 1, 2))
    result = deliver(site, "full", 7, rows("day7", 1, 3), mode="snapshot")
    assert counts(result) == {"superseded": 1, "updated": 1, "deleted": 1}
    assert site.sql("select v from t order by id") == [("day9",), ("day9",), ("day7",)]


@pytest.mark.parametrize("first", ["snapshot", "append"])
@pytest.mark.parametrize("step", [1, -1])
def test_on_one_day_an_upsert_comes_after_another_feeds_file(site, first, step):
    site.define(ID_AND_V)
    for feed, mode, rows in [("z", first, "1,first\n2,first\n"), ("a", "upsert", "1,last\n3,last\n")][::step]:
        deliver(site, feed, 1, f"id,v\n{rows}", mode=mode)
    assert site.rows() == [("1", "last"), ("2", "first"), ("3", "last")]


def test_the_order_of_a_keys_parts_does_not_matter(site):
    site.define("a int, b int, v text, primary key (a, b)")
    deliver(site, "x", 5, "a,b,v\n1,2,day5\n")
    assert counts(deliver(site, "y", 3, "a,b,v\n1,2,day3\n", key=["b", "a"])) == {"superseded": 1}


def test_a_late_file_that_shares_some_columns_with_another_feed_writes_only_the_others(site):
    site.define("id int primary key, a text default '', b text")
    deliver(site, "x", 5, "id,b\n1,day5\n")
    assert deliver(site, "y", 3, "id,a,b\n1,day3,day3\n").alarms == []
    assert site.rows() == [("1", "day3", "day5")]


@pytest.fixture
def behind_a_narrower_snapshot(site):
    """The result of a late file with the column `a`, which the later snapshot lacks."""
    site.define("id int primary key, a text default '', b text default ''")
    deliver(site, "x", 5, "id,b\n1,day5\n", mode="snapshot")
    return deliver(site, "y", 3, "id,a\n1,day3\n")


def test_a_late_file_with_columns_that_a_later_snapshot_lacks_raises_an_alarm(behind_a_narrower_snapshot):
    assert "lack a" in behind_a_narrower_snapshot.alarms[0]


def test_a_late_file_with_columns_that_a_later_snapshot_lacks_can_be_forced(site, behind_a_narrower_snapshot):
    site.load("id,a\n1,day3\n", name="y-2026-10-03.csv", force=True)
    assert site.rows() == [("1", "day3", "day5")]


@pytest.mark.parametrize("table", [None, "store text, id int, v text, primary key (store, id)"])
def test_an_upserts_key_counts_per_scope(site, table):
    site.define(table, **BY_STORE, target={"key": "id", "scope": "store"})
    for store, day in (("a", 2), ("b", 1), ("c", 3)):
        site.load(f"id,v\n1,{day}\n", name=f"{store}-2026-10-0{day}.csv")
    assert site.rows() == [("a", "1", "2"), ("b", "1", "1"), ("c", "1", "3")]


def test_a_second_stores_file_is_not_advised_to_correct_the_first(site):
    site.define(**BY_STORE, target={"mode": "snapshot"}).load("id,v\n1,a\n", name="a-2026-10-01.csv")
    assert "target.scope" in site.refusal("id,v\n1,b\n", name="b-2026-10-01.csv")


def test_two_feeds_may_not_fill_one_table_from_different_columns_of_the_same_files(site):
    (site.folder / "u.yaml").write_text(site.feed_file.read_text().replace("name: t", "name: u") + "columns: {b: text}")
    feeds, errors = read_feeds(site.folder)
    assert len(feeds) == 1
    assert "same files" in str(errors[site.folder / "u.yaml"])


def test_the_advice_for_a_second_file_says_what_it_would_delete(site):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv"}, target={"mode": "snapshot"}).load("id,v\n1,a\n2,a\n")
    assert "deletes each of the 2 rows of t-2026-10-01.csv" in site.refusal("id,v\n3,a\n", name="t-2026-10-01-b.csv")


def test_a_snapshot_is_not_superseded_by_a_file_that_replaces_only_its_day(site):
    site.define("id int, day date")
    deliver(site, "daily", 5, "id\n1\n", mode="replace_day", day_column="day")
    site.define(name="full", source={"file": "full-{date}.csv"}, target={"mode": "snapshot", "day_column": "day"})
    assert "force" in site.refusal("id\n2\n", name="full-2026-10-05.csv")


@pytest.fixture(params=["append", "upsert", "snapshot"])
def renamed_and_moved(site, request):
    """The feed `t` has loaded a day, and is now `a` in another root."""
    target = {"mode": request.param, "key": "id"}
    site.define(target=target, columns={"id": "int", "v": "text"}).load("id,v\n1,wrong\n")
    site.root = site.folder / "moved"
    keys = {"source": {"root": "moved"}, "target": target, "columns": {"id": "int", "v": "text"}}
    site.define(name="a", **keys)
    return keys


def test_a_correction_is_refused_after_a_change_of_both_name_and_root(site, renamed_and_moved):
    assert "give this feed the name t again" in site.refusal("id,v\n1,right\n")


def test_such_a_correction_loads_under_the_old_name(site, renamed_and_moved):
    site.refusal("id,v\n1,right\n")
    site.define(**renamed_and_moved).load("id,v\n1,right\n")
    assert site.rows("select id, v from t") == [("1", "right")]


def test_a_second_sender_with_the_same_file_names_is_accepted_once(site):
    site.define("id int, v text")
    for day in (1, 2):
        for sender in "ab":
            site.define(name=sender, source={"root": sender}, target={"mode": "append"})
            site.root = site.folder / sender
            site.load(f"id,v\n{day},{sender}\n", day, accept=(day, sender) == (1, "b"))
    assert len(site.rows()) == 4


@pytest.mark.parametrize(
    ("source", "name", "columns"),
    [
        ({"root": "moved", "file": "t-{date}*.csv", "several": "versions"}, "t-2026-10-01-v2.csv", {}),
        ({"root": "moved", "file": "acme/t-{date}.csv"}, "acme/t-2026-10-01.csv", {}),
        ({"root": "moved"}, "t-2026-10-01.csv", {"sender": {"value": "acme"}}),
    ],
)
def test_a_renamed_feed_is_suspected_although_more_has_changed(site, source, name, columns):
    site.define("id int, sender text", target={"mode": "append"}, columns={"id": "int"}).load("id\n1\n")
    site.root = site.folder / "moved"
    site.define(name="a", source=source, target={"mode": "append"}, columns={"id": "int", **columns})
    assert "the name t again" in site.refusal("id\n2\n", name=name)


def test_a_second_sender_is_not_advised_to_accept_where_that_would_delete(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,a\n")
    site.root = site.folder / "b"
    message = site.define(name="b", source={"root": "b"}, target={"mode": "snapshot"}).refusal("id,v\n2,b\n")
    assert "target.scope" in message and "accept" not in message
