"""`history`: each version of a row, with the days on which it held."""

import pytest

from airflow_csv_ingest.errors import ConflictError
from tests.site import counts, numbered

QUERY = "select id, v, extract(day from valid_from)::int, extract(day from valid_to)::int from t order by 1, 3"


def define(site, table=None, **target):
    return site.define(table, columns={"id": "int", "v": "text"}, target={"mode": "history", "key": "id", **target})


def test_a_change_ends_one_version_and_begins_the_next(site):
    define(site).load("id,v\n1,a\n2,a\n3,a\n", 1)
    result = site.load("id,v\n1,a\n2,b\n4,a\n", 5)
    assert counts(result) == {"inserted": 1, "updated": 1, "unchanged": 1, "deleted": 1}
    assert site.sql(QUERY) == [(1, "a", 1, None), (2, "a", 1, 5), (2, "b", 5, None), (3, "a", 1, 5), (4, "a", 5, None)]


def test_a_late_day_holds_until_the_next_loaded_one(site):
    define(site).load("id,v\n1,a\n", 1)
    site.load("id,v\n1,a\n", 5)
    site.load("id,v\n1,b\n", 3)
    assert site.sql(QUERY) == [(1, "a", 1, 3), (1, "b", 3, 5), (1, "a", 5, None)]


def test_a_correction_joins_equal_neighbours(site):
    define(site)
    for day, value in [(1, "a"), (2, "typo"), (3, "a"), (2, "a")]:
        site.load(f"id,v\n1,{value}\n", day)
    assert site.sql(QUERY) == [(1, "a", 1, None)]


def test_the_columns_can_have_other_names(site):
    define(site, valid_from="since", valid_to="until").load("id,v\n1,a\n")
    assert site.rows("select since, until from t") == [("2026-10-01", None)]


def test_a_new_version_gets_its_own_generated_id(site):
    define(site, "n int generated always as identity primary key, id int, v text, valid_from date, valid_to date")
    site.load("id,v\n1,a\n", 1)
    site.load("id,v\n1,b\n", 2)
    assert site.sql("select count(distinct n) from t") == [(2,)]


def test_a_file_that_ends_most_rows_meets_the_guard(site):
    define(site).load("id,v\n" + numbered(1, 40), 1)
    assert "max_delete" in site.refusal("id,v\n1,a\n", 2)


def test_a_far_date_for_current_rows_is_refused(site):
    define(site).load("id,v\n1,a\n", 1)
    site.sql("update t set valid_to = '9999-12-31'")
    assert "set it to null" in site.refusal("id,v\n1,b\n", 2, kind=ConflictError)


@pytest.mark.parametrize(
    "where", ["valid_to is null", "valid_from <= '2026-10-02' and (valid_to > '2026-10-02' or valid_to is null)"]
)
def test_a_new_table_has_an_index_for_the_usual_queries(site, where):
    define(site).load("id,v\n1,a\n")
    site.sql("set enable_seqscan = off")
    assert "Seq Scan" not in str(site.sql(f"explain select * from t where {where}"))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("(1, 'a', null)", "without valid_from"), ("(1, 'a', '2026-01-01'), (1, 'a', '2026-02-01')", "two versions")],
)
def test_a_table_that_is_no_history_is_refused(site, rows, cause):
    define(site, "id int, v text, valid_from date, valid_to date").sql(f"insert into t values {rows}")
    assert cause in site.refusal("id,v\n1,b\n")


@pytest.mark.parametrize("mode", ["snapshot", "upsert", "append"])
def test_another_mode_does_not_write_over_a_history(site, mode):
    define(site).load("id,v\n1,a\n", 1)
    assert "would destroy" in define(site, mode=mode).refusal("id,v\n1,b\n", 2)


def test_a_late_day_with_a_column_that_a_later_one_lacks_is_refused(site):
    site.define(columns={"id": "int", "v": {"optional": True}}, target={"mode": "history", "key": "id"})
    site.load("id,v\n1,a\n", 1)
    site.load("id\n1\n", 3)
    assert "lacks v" in site.refusal("id,v\n1,b\n", 2)


def test_a_late_day_is_refused_before_one_with_bad_rows(site):
    site.define(
        columns={"id": "int", "n": "int"}, target={"mode": "history", "key": ["id"]}, checks={"max_bad_rows": 1}
    )
    site.load("id,n\n1,1\n2,1\n", day=1)
    site.load("id,n\n1,oops\n2,1\n", day=3)
    assert "had bad rows" in site.refusal("id,n\n1,2\n2,1\n", day=2)

    site.load("id,n\n1,3\n2,1\n", day=3)
    assert site.load("id,n\n1,2\n2,1\n", day=2).updated == 1
