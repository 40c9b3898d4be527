"""Periods, senders, holidays and `after`."""

from datetime import UTC, date, datetime

import pytest

from airflow_csv_ingest import FeedError
from airflow_csv_ingest.arrival.search import search_day
from airflow_csv_ingest.due.calendar import hours_of_run
from airflow_csv_ingest.due.slots import absent_slots
from airflow_csv_ingest.feed import Period
from airflow_csv_ingest.reporting.overview import overview
from tests.site import ID_AND_V, csv_ingest

DAY = date(2026, 10, 1)
ROW = "id,v\n1,a\n"
HOURLY = {"file": "t-{date}T{date:%H}.csv", "period": "hour", "ready": "rename"}


def state_of(site, day=DAY, now=datetime(2026, 12, 31, tzinfo=UTC)):
    [found] = overview(site.conn, site.feed, [day], now, until=day).days
    return found.state, found.why


def load_hours(site, hours, day=DAY):
    for hour in hours:
        site.load(f"id,v\n{hour},a\n", name=f"t-{day}T{hour:02}.csv")


@pytest.mark.parametrize("senders", [["north", "quay"], {"sql": "values ('north'), ('quay');"}])
def test_a_day_is_missing_until_each_sender_has_loaded(site, senders):
    site.define(ID_AND_V, source={"file": "{store}-{date}.csv", "senders": {"store": senders}})
    site.load(ROW, name=f"north-{DAY}.csv")
    assert state_of(site) == ("missing", "nothing has loaded for store quay")
    site.load("id,v\n2,a\n", name=f"quay-{DAY}.csv")
    assert state_of(site) == ("loaded", "")


def test_a_mistake_in_the_query_for_senders_is_a_feed_error(site):
    site.define(source={"file": "{store}-{date}.csv", "senders": {"store": {"sql": "select code from stoers"}}})
    with pytest.raises(FeedError, match=r"senders.store.*stoers"):
        state_of(site)


def test_a_day_names_its_absent_hours(site):
    load_hours(site.define(ID_AND_V, source=HOURLY), {*range(24)} - {13, 14})
    assert state_of(site) == ("missing", "nothing has loaded for hours 13, 14")


def test_hours_that_have_not_ended_are_not_missing(site):
    load_hours(site.define(ID_AND_V, schedule="5 * * * *", source=HOURLY | {"day_offset": "-1h"}), range(3))
    assert state_of(site, now=datetime(2026, 10, 1, 5, 30, tzinfo=UTC))[0] == "late"
    assert state_of(site, now=datetime(2026, 10, 1, 6, 30, tzinfo=UTC)) == ("missing", "nothing has loaded for hour 03")


@pytest.mark.parametrize(("day", "count"), [(date(2026, 3, 29), 23), (date(2026, 10, 25), 24)])
def test_a_day_has_the_hours_that_its_clock_shows(site, day, count):
    site.define(timezone="Europe/Berlin", source=HOURLY)
    assert len(absent_slots(site.conn, site.feed, [day])[day]) == count


def test_each_hour_is_a_delivery_of_its_own(site):
    source = HOURLY | {"file": "t-{date}T{date:%H}*.csv", "several": "versions"}
    load_hours(site.define(source=source, target={"mode": "append"}, columns={"id": "int", "v": "text"}), [2, 1, 3])
    site.load("id,v\n2,b\n", name=f"t-{DAY}T02-v2.csv")
    assert site.rows("select id, v from t") == [("1", "a"), ("2", "b"), ("3", "a")]


def test_a_late_hour_does_not_roll_a_snapshot_back(site):
    load_hours(site.define(ID_AND_V, source=HOURLY, target={"mode": "snapshot"}), [1, 3, 2])
    assert site.rows() == [("3", "a")]


def test_hours_are_ordered_by_hour_before_name(site):
    site.define(ID_AND_V, source=HOURLY | {"file": "{batch}-{date}T{date:%H}.csv"})
    site.load("id,v\n1,early\n", name=f"z-{DAY}T01.csv")
    site.load("id,v\n1,late\n", name=f"a-{DAY}T09.csv")
    assert site.rows() == [("1", "late")]


def test_a_second_file_for_the_hour_that_comes_twice_needs_a_person(site):
    source = HOURLY | {"file": "t-{date}T{date:%H}*.csv", "several": "versions"}
    site.define(timezone="Europe/Berlin", source=source, target={"mode": "append"}, columns={"id": "int", "v": "text"})
    site.load(ROW, name="t-2026-10-25T02+0200.csv")
    assert "comes twice" in site.refusal("id,v\n2,a\n", name="t-2026-10-25T02+0100.csv")
    site.load("id,v\n2,a\n", name="t-2026-10-25T02+0100.csv", accept=True)
    assert len(site.rows()) == 2


@pytest.mark.parametrize("period", ["hour", "week", "month"])
@pytest.mark.parametrize("order", [list, reversed], ids=["gained", "lost"])
def test_a_change_of_period_does_not_double_a_correction(site, period, order):
    first, second = ({"file": HOURLY["file"], "period": it} for it in order([None, period]))
    keys = {"target": {"mode": "append"}, "columns": {"id": "int", "v": "text"}}
    site.define(source=first, **keys).load(ROW, name="t-2026-10-15T01.csv")
    assert site.define(source=second, **keys).load(ROW, name="t-2026-10-15T01.csv").status == "already_loaded"
    assert "another source.period" in site.refusal("id,v\n1,b\n", name="t-2026-10-15T01.csv")


def test_each_sender_has_its_own_set_of_parts(site, poll):
    source = {"file": "{date}/{store}-*.csv", "several": "parts", "ready": "marker", "marker": "_SUCCESS"}
    site.define(ID_AND_V, source=source | {"senders": {"store": ["north", "quay"]}})
    for name, text in [("north-0.csv", ROW), ("quay-0.csv", "id,v\n2,a\n"), ("_SUCCESS", "")]:
        site.write(text, name=f"{DAY}/{name}")
    assert len(poll()) == 2 and state_of(site) == ("loaded", "")


@pytest.mark.parametrize(
    ("schedule", "hour", "hours"),
    [("0 * * * *", 14, [13]), ("0 * * * *", 0, [23]), ("0 */6 * * *", 6, [0, 1, 2, 3, 4, 5]), ("0 6 * * *", 6, None)],
)
def test_a_run_waits_for_the_hours_since_the_run_before(site, schedule, hour, hours):
    site.define(schedule=schedule, source=HOURLY | {"day_offset": "-1h"})
    assert hours_of_run(site.feed, datetime(2026, 10, 1, hour, tzinfo=UTC)) == hours


@pytest.mark.parametrize(
    ("offset", "day"), [(-1, "2026-03-30"), ("-1h", "2026-03-30"), ("-2w", "2026-03-17"), ("-1mo", "2026-02-28")]
)
def test_an_offset_may_have_a_unit(site, offset, day):
    site.define(source={"day_offset": offset})
    assert str(Period.of_run(datetime(2026, 3, 31, tzinfo=UTC), site.feed.source.offset)) == day


def test_a_weekly_file_is_found_under_any_date_of_its_week(site, inbox):
    site.define(ID_AND_V, source={"file": "{date}/t.csv", "period": "week", "ready": "rename"})
    assert site.load(ROW, name=f"{DAY}/t.csv").day == date(2026, 9, 28)
    assert [file.path for file in search_day(inbox(), date(2026, 9, 28)).finished] == [f"{DAY}/t.csv"]


@pytest.mark.parametrize(("holidays", "state"), [("US", "none"), (date(2026, 12, 25), "none"), ("IL", "missing")])
def test_nothing_is_due_on_a_holiday(site, holidays, state):
    site.define(start_date=DAY, source={"holidays": holidays})
    assert state_of(site, date(2026, 12, 25))[0] == state


def define_parent(site, more=""):
    (site.folder / "parent.yaml").write_text(
        f"name: parent\nsource: {{root: in, file: 'p-{{date}}.csv', ready: rename, {more}}}\n"
        "target: {table: parent, key: id}\ncolumns: {id: int}"
    )
    site.define(ID_AND_V, after="parent", source={"ready": "rename"}).write(ROW)


def test_a_file_waits_for_the_feed_that_it_comes_after(site, poll, inbox):
    define_parent(site)
    assert poll() == []
    assert "waits for the feed parent" in inbox().scan().files[0].waiting.reason
    csv_ingest("load", site.folder / "parent.yaml", site.write("id\n1\n", name=f"p-{DAY}.csv"), "--dsn", site.dsn)
    assert poll() == [(f"t-{DAY}.csv", "loaded")]


def test_a_file_does_not_wait_for_a_feed_that_has_a_holiday(site, poll):
    define_parent(site, f"holidays: {DAY}")
    assert poll() == [(f"t-{DAY}.csv", "loaded")]


@pytest.mark.parametrize(("after", "cause"), [("nobody", "no valid feed"), ("t", "wait for each other")])
def test_validate_checks_after(site, after, cause):
    assert cause in csv_ingest("validate", site.define(after=after).feed_file).stderr


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"source": {"period": "hour"}}, "needs the day and the hour"),
        ({"source": {"file": "t.csv", "period": "week"}}, "needs a {date}"),
        ({"source": {"file": "{date:%Y-%m}.csv", "period": "day"}}, "names a month"),
        ({"source": {"file": "{date:%Y-W%V}.csv"}}, "needs %G"),
        ({"source": {"senders": {"store": ["a"]}}}, "no field {store}"),
        ({"source": {"file": "{a}{date}", "senders": {"a": "x"}, "several": "versions"}}, "list it in target.scope"),
        ({"source": {"holidays": "Narnia"}}, "a calendar such as"),
        ({"source": {"day_offset": "-1m"}}, "-1mo"),
        ({"source": HOURLY, "target": {"mode": "history", "key": "id"}}, "replaces whole days"),
    ],
)
def test_keys_that_make_no_sense_together_are_refused(site, keys, cause):
    with pytest.raises(FeedError) as refused:
        site.define(**keys)
    assert cause in str(refused.value)
