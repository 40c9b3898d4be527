"""The one list of problems: what is on it, when it ends, and `dismiss`."""

import csv
import getpass
import io
import json
import threading
import uuid
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import psycopg
import pytest
from croniter import croniter

from airflow_csv_ingest import FeedError
from airflow_csv_ingest.arrival.watch import FileLoader
from airflow_csv_ingest.due.calendar import due_times, last_days
from airflow_csv_ingest.due.slots import is_settled
from airflow_csv_ingest.feed import Period
from airflow_csv_ingest.reporting.dismiss import dismiss
from airflow_csv_ingest.reporting.overview import overview
from tests.site import ID_AND_V, csv_ingest, numbered

GOOD = "id,v\n1,a\n"
BAD = "id,v\nx,a\n"


def october(day):
    return date(2026, 10, day)


def problems(site, until=5):
    """The days of October that need a person, seen from the end of the year."""
    report = overview(site.conn, site.feed, now=datetime(2027, 12, 31, tzinfo=UTC), until=october(until))
    return {day.day.day: day.state for day in report.problems}


def run(site, command, *arguments):
    return csv_ingest(command, site.feed_file, "--dsn", site.dsn, *arguments)


def look(site):
    """One visit of a watcher."""
    loading = FileLoader(lambda feed: site.conn)
    with closing(loading.open_store(site.feed)) as store:
        loading(site.feed, store, threading.Event())


def test_status_lists_problems_from_before_the_days_that_it_shows(site):
    today = site.define(ID_AND_V, source={"optional": True}).feed.today()
    site.refusal(BAD, name=f"t-{today - timedelta(400)}.csv")
    site.load(GOOD, name=f"t-{today - timedelta(19)}.csv")
    site.load(GOOD, name=f"t-{today - timedelta(18)}.csv")
    done = run(site, "status", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and {day["state"] for day in report["days"]} == {"none"}
    assert [day["state"] for day in report["problems"]] == ["refused", "alarm"]
    assert f"{today - timedelta(400)} refused" in run(site, "status").stdout


def test_a_monthly_file_that_never_came_stays_missing_until_its_month_is_dismissed(site):
    site.define(ID_AND_V, schedule="0 6 3 * *", source={"file": "{date:%Y-%m}.csv"})
    site.load(GOOD, name="2026-07.csv")
    site.load("id,v\n2,a\n", name="2026-09.csv")
    assert "2026-08-01 missing" in run(site, "status", "--until", "2026-09-30").stdout
    run(site, "dismiss", "--day", "2026-08-17", "--why", "no sales")
    assert run(site, "status", "--until", "2026-09-30").returncode == 0


def test_a_long_silence_is_one_line(site):
    site.define(ID_AND_V).load(GOOD)
    said = run(site, "status", "--until", "2026-12-31", "--days", 2).stdout
    assert "2026-10-02 to 2026-12-29 missing: 89 of these days" in said and said.count("missing:") == 3


@pytest.mark.parametrize(("catchup", "missing"), [(False, [4, 5]), (True, [1, 2, 4, 5])])
def test_no_day_before_the_first_load_is_missing_without_catchup(site, catchup, missing):
    site.define(ID_AND_V, start_date="2026-10-01", catchup=catchup).load(GOOD, day=3)
    assert problems(site) == dict.fromkeys(missing, "missing")


def test_a_mistyped_year_does_not_make_centuries_of_missing_days(site):
    site.define(ID_AND_V).load(GOOD, name="t-1026-10-01.csv")
    assert overview(site.conn, site.feed, until=october(1)).problems[0].day.year == 2006


def test_a_feed_that_has_never_loaded_misses_only_its_latest_due_day(site):
    site.define(ID_AND_V, schedule="0 6 * * 1-5", start_date="2026-09-01")
    assert problems(site, until=4) == {2: "missing"}


def test_a_weekday_stays_missing_after_the_vendor_has_given_it_up(site):
    site.define(ID_AND_V, schedule="on_arrival")
    days = last_days(91, date(2026, 11, 30))
    for day in days:
        if day.weekday() == 0 or (day.weekday() == 3 and day < october(1)):
            site.load(f"id,v\n1,{day}\n", name=f"t-{day}.csv")
    missing = overview(site.conn, site.feed, until=days[-1]).problems
    assert [day.day for day in missing] == [october(day) for day in (1, 8, 15, 22)]


@pytest.mark.parametrize("schedule", ["0 6 * * *", "30 6,18 * * 1-5", "15 23 1,15 * 0", "*/20 3 l * *", "0 0 * * 2#1"])
@pytest.mark.parametrize("offset", [0, -1, "-1mo"])
def test_due_times_are_those_of_croniter(site, schedule, offset):
    feed = site.define(schedule=schedule, timezone="America/New_York", source={"day_offset": offset}).feed
    days = last_days(90, date(2026, 12, 1))
    ticks = croniter(schedule, datetime(2026, 8, 1, tzinfo=ZoneInfo(feed.timezone)))
    expected = {}
    while (tick := ticks.get_next(datetime)) < datetime(2027, 2, 1, tzinfo=UTC):
        expected.setdefault(Period.of_run(tick, feed.source.offset).start, tick)
    due = due_times(feed, days, ())
    assert due and due.items() <= expected.items()
    assert offset == "-1mo" or due.keys() == expected.keys() & set(days)


@pytest.mark.parametrize(
    ("keys", "second", "is_cleared"),
    [
        ({"source": {"several": "versions"}}, "-v2", True),
        ({"source": {"several": "versions"}}, "_new", True),
        ({}, "-v2", True),
        ({"target": {"mode": "snapshot"}}, "-other", True),
        ({}, "-other", False),
        ({"source": {"several": "parts"}}, "-2", False),
    ],
)
def test_a_refusal_ends_with_a_later_version_but_not_with_another_part(site, keys, second, is_cleared):
    site.define(ID_AND_V, **keys | {"source": keys.get("source", {}) | {"file": "t-{date}*.csv"}}).refusal(BAD)
    site.load(GOOD, name=f"t-2026-10-01{second}.csv")
    assert problems(site, until=1) == ({} if is_cleared else {1: "refused"})


def test_a_refusal_ends_with_neither_an_earlier_version_nor_another_senders_file(site):
    source = {"file": "{store}-{date}*.csv", "several": "versions"}
    columns = {"id": "int", "store": {"type": "text", "value": "{store}"}}
    site.define(source=source, target={"mode": "append", "scope": "store"}, columns=columns)
    site.refusal("id\nx\n", name="north-2026-10-01-v2.csv")
    site.load("id\n1\n", name="north-2026-10-01.csv")
    site.load("id\n2\n", name="south-2026-10-01-v3.csv")
    assert problems(site, until=1) == {1: "refused"}


@pytest.mark.parametrize("folders", [{}, {"archive": "done", "failed": "failed"}])
def test_a_refused_correction_ends_when_the_original_is_put_back(site, folders):
    site.define(ID_AND_V, source={"ready": "rename"} | folders)
    states = []
    for content in (GOOD, BAD, GOOD, BAD):
        site.write(content)
        look(site)
        look(site)
        states.append(problems(site, until=1))
    assert states == [{}, {1: "refused"}, {}, {1: "refused"}]


def test_dismiss_closes_an_alarm_whose_file_is_gone_and_records_who_and_why(site):
    site.define(ID_AND_V).load(GOOD)
    site.load(GOOD, day=2)
    (site.root / "t-2026-10-02.csv").unlink()
    assert "1 alarm" in run(site, "dismiss", "--day", "2026-10-02", "--why", "it's a quiet day").stdout
    assert problems(site, until=2) == {}
    assert site.sql("select who, why from csv_ingest.dismissals") == [(getpass.getuser(), "it's a quiet day")]
    assert site.value("select accepted_at from csv_ingest.loads where day = '2026-10-02'")


def test_dismiss_through_leaves_later_days(site):
    site.define(ID_AND_V).load(GOOD)
    site.refusal(BAD, day=3)
    assert "2 missing, 1 refused" in run(site, "dismiss", "--through", "2026-10-04", "--why", "old").stdout
    assert problems(site) == {5: "missing"}
    assert "2026-10-03 dismissed: old" in run(site, "status", "--until", "2026-10-04").stdout


def test_dismiss_needs_a_reason_and_cannot_hide_the_future(site):
    assert run(site, "dismiss", "--day", "2026-10-01", "--why", " ").returncode == 2
    with pytest.raises(FeedError, match="has not come"):
        dismiss(site.conn, site.feed, site.feed.today() + timedelta(30), "me", "why", and_earlier=True)


def test_what_goes_wrong_after_a_dismissal_is_open_again(site):
    site.define(ID_AND_V).load(GOOD)
    dismiss(site.conn, site.feed, october(5), "me", "old", and_earlier=True)
    site.load(GOOD, day=2)
    site.refusal(BAD, day=3)
    site.load("id,v\n4,a\n", day=4)
    assert run(site, "undo", "--day", "2026-10-04").returncode == 0
    assert problems(site) == {2: "alarm", 3: "refused", 4: "missing"}


def test_an_undone_day_is_missing_and_has_no_alarm_even_if_it_was_the_first(site):
    site.define(ID_AND_V).load(GOOD)
    assert site.load(GOOD, day=2).alarms
    for day in (2, 1):
        assert run(site, "undo", "--day", october(day)).returncode == 0
    site.load(GOOD, day=2)
    assert problems(site, until=3) == dict.fromkeys([1, 2, 3], "missing")
    assert not is_settled(site.conn, site.feed, october(2))


def test_a_dismissed_day_holds_up_no_feed_that_comes_after_it(site):
    assert not is_settled(site.conn, site.feed, october(1))
    dismiss(site.conn, site.feed, october(1), "me", "closed")
    assert is_settled(site.conn, site.feed, october(1)) and not is_settled(site.conn, site.feed, october(2))


def test_the_ledger_has_what_a_watcher_saw_until_that_changes(site):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv", "ready": "marker"}).load(GOOD)
    more = site.write("id,v\n2,a\n", name="t-2026-10-01b.csv")
    look(site)
    assert overview(site.conn, site.feed, until=october(1)).problems == []  # it has source.wait to finish
    assert problems(site, until=1) == {1: "missing"}
    more.unlink()
    look(site)
    assert problems(site, until=1) == {}


def test_an_unloaded_correction_that_status_has_seen_is_known_without_the_files(site):
    site.define(ID_AND_V, source={"ready": "rename", "wait": "0s", "optional": True}).load(GOOD)
    site.write("id,v\n1,corrected\n")
    assert "t-2026-10-01.csv is there, but has not been loaded" in run(site, "status").stdout
    site.root.rename(site.folder / "unmounted")
    assert run(site, "status").returncode == 1 and problems(site) == {1: "missing"}
    (site.folder / "unmounted").rename(site.root)
    dismiss(site.conn, site.feed, october(1), "me", "not wanted")
    assert run(site, "status").returncode == 0
    site.write("id,v\n1,corrected again\n")
    assert run(site, "status").returncode == 1
    look(site)
    assert problems(site) == {}


def test_a_misspelt_name_that_status_has_seen_is_known_without_the_files(site):
    site.define(ID_AND_V).load(GOOD)
    site.write(GOOD, name="t_2026-10-02.csv")
    run(site, "status", "--until", "2026-10-02")
    assert "'t_2026-10-02.csv' is close" in overview(site.conn, site.feed, until=october(2)).problems[0].why


def test_old_files_in_a_new_feeds_folder_are_no_problem(site):
    site.define(ID_AND_V, source={"ready": "rename", "wait": "0s"}).write(GOOD)
    site.load(GOOD, day=2)
    done = run(site, "status", "--until", "2026-10-02")
    assert done.returncode == 0 and "t-2026-10-01.csv is there" in done.stdout


def test_status_works_for_a_role_that_may_only_read(site):
    site.define(ID_AND_V, source={"ready": "rename", "wait": "0s"}).load(GOOD)
    site.write("id,v\n1,corrected\n")
    role = f"reader_{uuid.uuid4().hex}"
    site.sql(f"create role {role} in role pg_read_all_data")
    try:
        dsn = psycopg.conninfo.make_conninfo(site.dsn, options=f"-c role={role}")
        done = csv_ingest("status", site.feed_file, "--dsn", dsn, "--until", "2026-10-02")
    finally:
        site.sql(f"drop role {role}")
    assert "has not been loaded" in done.stdout and "2026-10-02 missing" in done.stdout


def test_status_does_not_wait_for_a_locked_table(site):
    site.define(ID_AND_V).load(GOOD)
    with psycopg.connect(site.dsn) as other:
        other.execute("alter table t add w int")
        done = run(site, "status", "--until", "2026-10-01")
    assert done.returncode == 0 and "is locked" in done.stdout


def bad_values(site, *arguments):
    return [row["value"] for row in csv.DictReader(io.StringIO(run(site, "rejects", *arguments).stdout))]


@pytest.mark.parametrize("correction", ["t-2026-10-01.csv", "t-2026-10-01-v2.csv"])
def test_rejects_gives_a_refused_corrections_rows_and_not_the_earlier_versions(site, correction):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv", "several": "versions"}, checks={"max_bad_rows": 1})
    first = site.load(GOOD + "earlier,a\n")
    site.refusal("id,v\n" + numbered(1, 60, "bad{},a\n"), name=correction)
    assert bad_values(site, "--day", "2026-10-01") == bad_values(site) == [f"bad{n}" for n in range(1, 61)]
    assert bad_values(site, "--load", first.load_id) == ["earlier"]
    site.load("id,v\n1,b\nlatest,a\n", name="t-2026-10-01-v3.csv")
    assert bad_values(site, "--day", "2026-10-01") == ["latest"]


def test_rejects_says_when_the_ledger_has_only_some_of_the_rows(site):
    site.define(ID_AND_V).refusal("id,v\n" + numbered(1, 10_050, "bad{},a\n"))
    assert "has 10,000 of its 10,050" in run(site, "rejects").stderr


def test_rejects_gives_no_load_of_another_feed(site):
    other = site.define(ID_AND_V, checks={"max_bad_rows": 1}).load(GOOD + "theirs,a\n")
    site.define(name="u", source={"file": "u-{date}.csv"}).load("id,v\n2,a\n", name="u-2026-10-02.csv")
    done = run(site, "rejects", "--load", other.load_id)
    assert done.returncode == 78 and "theirs" not in done.stdout


def test_dismiss_refuses_a_day_that_has_not_begun(site):
    with pytest.raises(FeedError, match="has not begun"):
        dismiss(site.conn, site.feed, site.feed.today() + timedelta(30), "me", "closed")


HOURLY = {"file": "t-{date:%Y%m%d%H}.csv", "period": "hour", "ready": "rename"}


def test_a_dismissal_does_not_cover_the_hours_that_were_due_after_it(site):
    site.define(ID_AND_V, schedule="on_arrival", source=HOURLY).load(GOOD, name="t-2026100100.csv")
    dismiss(site.conn, site.feed, october(1), "me", "the first hours are lost")
    assert problems(site, until=1) == {}
    site.sql("update csv_ingest.dismissals set dismissed_at = '2026-10-01 04:00Z'")
    assert problems(site, until=1) == {1: "missing"}


def test_hours_that_are_still_to_come_do_not_hide_an_unloaded_correction(site):
    site.define(ID_AND_V, schedule="on_arrival", source=HOURLY).load(GOOD, name="t-2026100100.csv")
    site.write("id,v\n1,corrected\n", name="t-2026100100.csv")
    assert run(site, "status").returncode == 1
    site.sql("update csv_ingest.unloaded_files set changed_at = '2026-09-30'")
    [day] = overview(site.conn, site.feed, now=datetime(2026, 10, 1, 2, tzinfo=UTC)).problems
    assert "has not been loaded" in day.why


def test_status_beside_an_empty_folder_clears_no_problem(site):
    site.define(ID_AND_V, source={"ready": "rename", "wait": "0s", "optional": True}).load(GOOD)
    correction = site.write("id,v\n1,corrected\n")
    assert run(site, "status").returncode == 1
    correction.unlink()
    assert run(site, "status").returncode == 1
    site.load("id,v\n1,corrected again\n")
    assert run(site, "status").returncode == 0


def test_a_refused_reload_of_an_adopted_day_is_a_problem(site):
    site.define(ID_AND_V).sql("insert into t values (1, 'a')")
    assert run(site, "adopt", "--through", "2026-10-01").returncode == 0
    site.refusal(BAD, reload=True)
    assert problems(site, until=1) == {1: "refused"}


def test_rejects_takes_any_day_of_a_month(site):
    site.define(ID_AND_V, source={"file": "t-{date:%Y-%m}.csv"}).refusal(BAD, name="t-2026-10.csv")
    assert "t-2026-10.csv" in run(site, "rejects", "--day", "2026-10-15").stdout
