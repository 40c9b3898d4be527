"""`version`, `delete_when` and `deleted_column`."""

from itertools import permutations

import psycopg
import pytest

from airflow_csv_ingest import Feed, FeedError, load_file
from tests.site import ID_AND_V, counts, numbered

TABLE = "id int primary key, v text not null, n int"
HEADER = "op,id,v,n\n"


def define(site, table=TABLE, **target):
    columns = {"op": {"type": "text", "store": False}, "id": "int", "v": "text", "n": "int"}
    return site.define(table, columns=columns, target={"delete_when": "op = 'D'", **target})


def test_the_higher_version_wins_in_a_file(site):
    result = define(site, version="n").load(HEADER + "U,1,new,10\nU,1,old,9\n")
    assert counts(result) == {"inserted": 1, "duplicates": 1}
    assert site.rows() == [("1", "new", "10")]


def test_the_higher_version_wins_over_a_later_file(site):
    define(site, version="n").load(HEADER + "U,1,new,10\n", 1)
    assert counts(site.load(HEADER + "U,1,old,9\n", 2)) == {"superseded": 1}
    assert site.rows() == [("1", "new", "10")]


@pytest.mark.parametrize("days", [(1, 2), (2, 1)])
def test_the_later_file_wins_between_equal_versions(site, days):
    define(site, version="n")
    for day in days:
        site.load(HEADER + f"U,1,day {day},5\n", day)
    assert site.rows() == [("1", "day 2", "5")]


def test_a_row_without_a_version_is_a_bad_row(site):
    assert "line 2" in define(site, version="n").refusal(HEADER + "U,1,a,\n")


def test_a_deleting_row_needs_only_its_key(site):
    define(site).load(HEADER + "I,1,a,1\nI,2,a,1\n", 1)
    assert counts(site.load(HEADER + "D,1,,\nD,3,,\n", 2)) == {"deleted": 1, "unchanged": 1}
    assert site.rows() == [("2", "a", "1")]


def test_a_late_row_does_not_bring_a_deleted_key_back(site):
    define(site).load(HEADER + "D,1,,\nI,2,a,1\n", 2)
    assert counts(site.load(HEADER + "I,1,a,1\n", 1)) == {"superseded": 1}


@pytest.mark.parametrize("order", list(permutations(["I,1,a,9\n", "D,1,,10\n", "U,1,b,2\n"])))
def test_a_stale_row_does_not_bring_a_deleted_key_back(site, order):
    define(site, version="n").load(HEADER + "I,2,a,1\n", 1)
    for day, row in enumerate(order, 2):
        site.load(HEADER + row, day)
    assert site.rows() == [("2", "a", "1")]


def test_a_file_that_deletes_most_rows_meets_the_guard(site):
    define(site).load(HEADER + numbered(1, 40, "I,{},a,1\n"), 1)
    assert "max_delete" in site.refusal(HEADER + numbered(1, 39, "D,{},,\n"), 2)


def test_a_deleting_row_only_marks_its_key_where_there_is_a_deleted_column(site):
    define(site, TABLE + ", gone date", deleted_column="gone").load(HEADER + "I,1,a,1\n", 1)
    site.load(HEADER + "D,1,,\n", 2)
    assert site.rows() == [("1", "a", "1", "2026-10-02")]


def test_a_snapshot_marks_a_row_once_and_clears_the_mark_on_return(site):
    site.define(ID_AND_V + ", gone date", target={"mode": "snapshot", "deleted_column": "gone"})
    site.load("id,v\n1,a\n2,a\n", 1)
    assert site.load("id,v\n2,a\n", 2).deleted == 1
    assert site.load("id,v\n2,b\n", 3).deleted == 0
    assert site.rows() == [("1", "a", "2026-10-02"), ("2", "b", None)]
    site.load("id,v\n1,a\n2,b\n", 4)
    assert site.rows() == [("1", "a", None), ("2", "b", None)]


def test_a_deleted_column_needs_one_row_for_each_key(site):
    define(site, "id int, v text, n int, gone date", key="id", deleted_column="gone")
    assert "unique index" in site.refusal(HEADER + "U,1,a,1\n", kind=FeedError)


def test_a_filter_keeps_a_deleting_row_unless_it_is_false(site):
    define(site, where="n > 0").load(HEADER + "I,1,a,1\nI,2,a,1\n", 1)
    assert counts(site.load(HEADER + "D,1,,\nD,2,,0\nI,3,a,\n", 2)) == {"deleted": 1, "filtered": 2}


def test_a_correction_that_lacks_a_version_raises_an_alarm(site):
    define(site, version="n").load(HEADER + "U,1,a,1\nU,2,a,1\n", 1)
    site.load(HEADER + "U,1,b,2\nU,2,b,2\n", 2)
    assert "withdrew 1 key" in site.load(HEADER + "U,2,c,2\n", 2).alarms[0]


def test_force_mends_a_version_that_was_too_high(site):
    define(site, version="n").load(HEADER + "U,1,a,99\n")
    site.load(HEADER + "U,1,a,2\n", force=True)
    assert site.rows() == [("1", "a", "2")]


def test_a_deleted_key_is_remembered_when_its_type_changes(site):
    site.define(TABLE, columns={"id": {}, "v": {}, "n": {}}, target={"version": "n", "delete_when": "v is null"})
    site.load("id,v,n\n1,,5\n2,a,1\n", 1)
    site.sql("alter table t alter id type text")
    assert counts(site.load("id,v,n\n1,a,4\n", 2)) == {"superseded": 1}


def load_child_then_parent(site, parents):
    site.sql("create table parent (id int primary key)")
    site.define("id int primary key, parent int references parent deferrable initially deferred")
    feed_text = "name: parent\nsource: {root: in, file: 'parent-{date}.csv'}\ntarget: {table: parent}"
    parent_feed = Feed.from_text(feed_text, site.folder / "parent.yaml")
    with site.conn.transaction():
        site.load("id,parent\n1,7\n")
        load_file(parent_feed, site.write(parents, name="parent-2026-10-01.csv"), site.conn)


def test_a_deferred_foreign_key_waits_for_the_callers_commit(site):
    load_child_then_parent(site, "id\n7\n")
    assert site.rows() == [("1", "7")]


def test_a_deferred_foreign_key_that_stays_broken_fails_the_callers_commit(site):
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        load_child_then_parent(site, "id\n8\n")
    assert site.rows() == []
