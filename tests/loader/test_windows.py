"""`replace_day` with a window: one file restates several days."""

import pytest

from tests.site import counts

KEYED = "day date, id int, v text, primary key (day, id)"
KEYLESS = "day date, id int, v text"
QUERY = "select extract(day from day)::int, id, v from t order by 1, 2, 3"


def define(site, table=KEYED, window="rows", **keys):
    return site.define(table, target={"mode": "replace_day", "day_column": "day", "window": window}, **keys)


def report(*rows):
    return "day,id,v\n" + "".join(f"2026-10-{day:02},{id},{value}\n" for day, id, value in rows)


@pytest.mark.parametrize("table", [KEYED, KEYLESS])
def test_a_file_replaces_the_days_from_its_first_row_to_its_last(site, table):
    define(site, table).load(report((1, 1, "a"), (2, 1, "a"), (3, 1, "a"), (4, 1, "a")), 4)
    site.load(report((2, 1, "b"), (4, 1, "a"), (5, 1, "b")), 5)
    assert site.sql(QUERY) == [(1, 1, "a"), (2, 1, "b"), (4, 1, "a"), (5, 1, "b")]


def test_equal_rows_of_overlapping_statements_are_kept_once_each(site):
    define(site, KEYLESS).load(report((1, 1, "a"), (2, 1, "a"), (2, 1, "a")), 2)
    result = site.load(report((2, 1, "a"), (2, 1, "a"), (3, 1, "a")), 3)
    assert counts(result) == {"inserted": 1, "unchanged": 2}


def test_a_fixed_window_clears_a_day_that_has_no_rows(site):
    define(site, window="3d").load(report((1, 1, "a"), (2, 1, "a"), (3, 1, "a")), 3)
    site.load(report((4, 1, "b")), 4)
    assert site.sql(QUERY) == [(1, 1, "a"), (4, 1, "b")]


@pytest.mark.parametrize("day", [1, 5])
def test_a_row_outside_a_fixed_window_is_a_bad_row(site, day):
    message = define(site, window="3d").refusal(report((3, 1, "a"), (day, 1, "a")), 4)
    assert "line 3" in message and "2026-10-02" in message and "2026-10-04" in message


def test_a_late_file_fills_only_the_days_around_a_later_window(site):
    define(site).load(report((3, 1, "new"), (4, 1, "new")), 9)
    result = site.load(report((2, 1, "old"), (3, 2, "old"), (5, 1, "old")), 8)
    assert counts(result) == {"inserted": 2, "superseded": 1}
    assert site.sql(QUERY) == [(2, 1, "old"), (3, 1, "new"), (4, 1, "new"), (5, 1, "old")]


def test_a_window_that_deletes_far_more_than_it_brings_meets_the_guard(site):
    define(site).load(report(*[(day, id, "a") for day in range(1, 21) for id in range(5)]), 20)
    assert "max_delete" in site.refusal(report((1, 1, "a"), (21, 1, "a")), 21)


def test_the_days_of_a_timestamp_are_those_of_the_feeds_zone(site):
    define(site, "day timestamptz, id int, v text", timezone="America/New_York")
    site.load("day,id,v\n2026-10-01T23:30-04:00,1,a\n2026-10-02T00:30-04:00,2,a\n", 2)
    site.load("day,id,v\n2026-10-02T12:00-04:00,3,a\n", 3)
    assert site.sql("select id from t order by id") == [(1,), (3,)]


def test_a_correction_with_fewer_days_raises_an_alarm_for_the_others(site):
    define(site).load(report((1, 1, "a"), (2, 1, "a")), 2)
    assert "2026-10-01" in site.load(report((2, 1, "b")), 2).alarms[0]


def test_a_bad_row_does_not_widen_a_window(site):
    define(site, "day date, id int, v int", checks={"max_bad_rows": 5}).load(report((1, 1, 1), (3, 1, 1)), 3)
    assert "only bad rows are of 2016-10-04" in site.refusal(report((4, 1, 6)) + "2016-10-04,1,x\n", 4)


def test_a_bad_row_inside_a_window_is_set_aside(site):
    define(site, "day date, id int, v int", checks={"max_bad_rows": 5})
    assert counts(site.load(report((1, 1, 1), (2, 1, "x"), (3, 1, 1)), 3)) == {"inserted": 2, "rejected": 1}


def test_a_later_file_without_rows_covers_no_day(site):
    define(site, checks={"min_rows": 0}).load(report((1, 1, "a")), 1)
    site.load(report(), 3)
    site.load(report((2, 1, "a"), (3, 1, "a")), 2)
    assert site.sql(QUERY) == [(1, 1, "a"), (2, 1, "a"), (3, 1, "a")]
