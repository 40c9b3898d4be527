"""A live scheduler, triggerer and API server, with LocalExecutor."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from airflow_csv_ingest.arrival.announcing import FILES_PER_RUN
from devtools.processes import running, wait_for
from tests.site import CSV_INGEST, csv_ingest

pytestmark = pytest.mark.slow

BURST = FILES_PER_RUN + 20
NOW = datetime.now(UTC)
TICK = NOW - timedelta(hours=1)
YESTERDAY = TICK.date() - timedelta(1)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    events = tmp_path_factory.mktemp("lineage") / "events.json"
    transport = {"type": "file", "log_file_path": str(events), "append": True}
    return {
        "openlineage__disabled": False,
        "openlineage__transport": json.dumps(transport),
        "api_auth__jwt_expiration_time": 5,
        "api_auth__jwt_leeway": 1,
    }


@pytest.fixture(scope="module")
def live(deployment):
    deployment.feed("daily", f'schedule: "0 {TICK.hour} * * *"')
    deployment.feed("tardy", f'schedule: "0 {TICK.hour} * * *"', source="ready: rename, wait: 0s")
    deployment.feed("events", "schedule: on_arrival", file="{date}*.csv")
    deployment.feed("lost", "schedule: on_arrival")
    deployment.feed("filled", f'schedule: "0 {TICK.hour} * * *"', source="ready: rename, wait: 0s, optional: true")
    nightly = f'schedule: "0 {TICK.hour} * * *"'
    by_hour = "ready: rename, wait: 0s, period: hour, day_offset: -1"
    deployment.feed("hourly", nightly, source=by_hour, file="{date}T{date:%H}.csv")
    by_store = "ready: rename, wait: 0s, senders: {store: [north, quay]}, day_offset: -1"
    deployment.feed("stores", nightly, source=by_store, file="{store}-{date}.csv")
    deployment.feed("agent", "schedule: on_request")
    # This one is switched on from the start, so that its runs go on beside the other tests.
    catchup = f"catchup: true\nstart_date: {YESTERDAY}\nairflow: {{is_paused_upon_creation: false}}"
    deployment.feed("behind", f'schedule: "0 {TICK.hour} * * *"\n{catchup}', source="ready: rename, lookback: 0s")
    for day in (YESTERDAY - timedelta(1), YESTERDAY, TICK.date()):
        deployment.drop("behind", f"{day}.csv", f"1,{day}\n")
    deployment.airflow.start("api-server", "scheduler", "dag-processor")
    return deployment


@pytest.fixture(scope="module")
def backfilled_days(live):
    """Five days of the feed `daily`: three for a backfill, and two for a scheduled run that looks back."""
    days = [TICK.date() - timedelta(back) for back in (22, 21, 20, 3, 0)]
    for day in days:
        live.drop("daily", f"{day}.csv", f"0,{day}\n{day.toordinal()},x\n")
    live.airflow.unpause("load_daily")
    dates = ["--from-date", f"{days[0]}T00:00:00+00:00", "--to-date", f"{days[2]}T23:59:59+00:00"]
    live.airflow.run("backfill", "create", "--dag-id", "load_daily", *dates, "--run-backwards")
    live.airflow.finished_runs("load_daily", 4)
    return days


def test_a_backfill_beside_a_scheduled_run_loads_each_day_once(live, backfilled_days):
    assert [run["state"] for run in live.airflow.runs("load_daily")] == ["success"] * 4
    assert sorted(live.loads("daily")) == [(f"{day}.csv", "loaded") for day in backfilled_days]


def test_a_backfill_leaves_the_latest_days_row(live, backfilled_days):
    assert live.site.sql("select v from daily where id = 0") == [(str(backfilled_days[-1]),)]


def test_lineage_names_the_file_and_the_table(live, backfilled_days, settings):
    today = backfilled_days[-1]
    with open(json.loads(settings["openlineage__transport"])["log_file_path"]) as log:
        events = [event for event in map(json.loads, log) if event["job"]["name"] == "load_daily.load"]
    assert str(live.site.root / "daily" / f"{today}.csv") in {it["name"] for event in events for it in event["inputs"]}
    assert {it["name"].split(".", 1)[1] for event in events for it in event["outputs"]} == {"public.daily"}


def test_catchup_runs_and_loads_each_day_from_the_start_date_on(live):
    runs = live.airflow.finished_runs("load_behind", 2)
    days = [str(YESTERDAY), str(TICK.date())]
    assert sorted((run["logical_date"][:10], run["state"]) for run in runs) == [(day, "success") for day in days]
    assert sorted(live.loads("behind")) == [(f"{day}.csv", "loaded") for day in days]


def test_a_run_that_misses_its_file_loads_yesterdays_before_it_fails(live):
    name = f"{YESTERDAY}.csv"
    live.drop("tardy", name, "1,a\n")
    live.airflow.unpause("load_tardy")
    assert [run["state"] for run in live.airflow.finished_runs("load_tardy", 1)] == ["failed"]
    assert live.loads("tardy") == [(name, "loaded")]
    logs = (live.airflow.home / "logs" / "dag_id=load_tardy").rglob("*.log")
    assert any(f"No file came for {TICK.date()}" in log.read_text() for log in logs)


def test_a_backfill_does_not_make_the_first_load_of_a_filled_table(live):
    airflow, day = live.airflow, TICK.date() - timedelta(20)
    live.site.sql("create table filled (id int primary key, v text); insert into filled values (1, 'shipped')")
    live.drop("filled", f"{day}.csv", "1,old\n")
    airflow.unpause("load_filled")
    dates = ["--from-date", f"{day}T00:00:00+00:00", "--to-date", f"{day}T23:59:59+00:00"]
    airflow.run("backfill", "create", "--dag-id", "load_filled", *dates)
    assert sorted(run["state"] for run in airflow.finished_runs("load_filled", 2)) == ["failed", "success"]
    assert any("adopt" in log.read_text() for log in (airflow.home / "logs" / "dag_id=load_filled").rglob("*.log"))
    assert live.site.rows("select v from filled") == [("shipped",)]


@pytest.fixture(scope="module")
def burst(live):
    """More files than one run takes, of which one is bad. Gives the runs, and the rows that they loaded."""
    for number in range(BURST):
        live.drop("events", f"2026-10-01-{number}.csv", f"{number if number != 7 else 'bad'},a\n")
    live.airflow.unpause("load_events")
    with live.airflow.component("triggerer"):
        runs = live.airflow.finished_runs("load_events", 2)
    return SimpleNamespace(runs=runs, rows=live.site.value("select count(*) from events"))


@pytest.fixture(scope="module")
def after_a_restart(live, burst):
    """A second triggerer meets a missing root and a correction. Gives the runs and the new loads of `events`."""
    live.airflow.unpause("load_lost")
    with live.airflow.component("triggerer"):
        live.airflow.finished_runs("load_lost", 1)
        live.drop("events", "2026-10-01-8.csv", "8,corrected\n")
        runs = live.airflow.finished_runs("load_events", 3)
    return SimpleNamespace(runs=runs, loads=live.loads("events")[BURST:])


def test_a_burst_is_cut_into_runs_and_a_bad_file_fails_only_its_own(burst):
    assert sorted(run["state"] for run in burst.runs) == ["failed", "success"]


def test_a_bad_file_holds_up_no_other_of_its_burst(burst):
    assert burst.rows == BURST - 1


def test_a_restarted_triggerer_announces_only_what_is_new(after_a_restart):
    assert len(after_a_restart.runs) == 3
    assert after_a_restart.loads == [("2026-10-01-8.csv", "loaded")]


def test_a_missing_root_starts_a_run_that_fails_with_the_cause(live, after_a_restart):
    assert [run["state"] for run in live.airflow.runs("load_lost")] == ["failed"]
    assert any("is not there" in it.read_text() for it in (live.airflow.home / "logs/dag_id=load_lost").rglob("*.log"))


def test_the_good_loads_of_a_failed_run_are_published_by_a_later_one(live, after_a_restart):
    assert live.site.value("select count(*) from csv_ingest.loads where feed = 'events' and published_at is null") == 1


def test_a_person_can_run_one_day_of_an_on_arrival_feed(live, after_a_restart):
    live.drop("events", "2026-10-02.csv", "1000,a\n")
    live.airflow.api("POST", "dags/load_events/dagRuns", json={"logical_date": None, "conf": {"day": "2026-10-02"}})
    assert live.airflow.finished_runs("load_events", 4)[-1]["state"] == "success"
    assert live.loads("events")[-1] == ("2026-10-02.csv", "loaded")


def test_two_agents_start_one_run_and_renew_their_token(live):
    airflow = live.airflow
    command = ["watch", airflow.dags / "feeds" / "agent.yaml", "--airflow", airflow.url]
    env = os.environ | {
        "CSV_INGEST_AIRFLOW_USERNAME": "admin",
        "CSV_INGEST_AIRFLOW_PASSWORD": airflow.passwords["admin"],
    }
    airflow.unpause("load_agent")
    live.drop("agent", "2026-10-01.csv", "1,a\n")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: csv_ingest(*command, "--once", env=env, check=True), range(2)))
    assert [run["state"] for run in airflow.finished_runs("load_agent", 1)] == ["success"]

    log, expired = live.site.folder / "agent.log", airflow.login()
    wrong = os.environ | {"CSV_INGEST_AIRFLOW_TOKEN": expired}
    wait_for(lambda: csv_ingest(*command, "--once", env=wrong).returncode == 78, "the token to expire")
    with running([CSV_INGEST, *command], log, env=env | wrong):
        live.drop("agent", "2026-10-02.csv", "2,a\n")
        runs = airflow.finished_runs("load_agent", 2)
    assert [run["conf"]["files"] for run in runs] == [["2026-10-01.csv"], ["2026-10-02.csv"]]
    assert len(live.loads("agent")) == 2 and expired not in log.read_text()


@pytest.mark.parametrize(
    ("feed", "names", "absent"),
    [
        ("hourly", [f"{YESTERDAY}T{hour % 24:02}.csv" for hour in range(14, 38)], "hour 13"),
        ("stores", [f"north-{YESTERDAY}.csv", f"quay-{YESTERDAY}.csv"], "store quay"),
    ],
    ids=["hourly", "stores"],
)
def test_an_incomplete_day_fails_naming_what_is_absent_and_is_published_once_it_has_come(live, feed, names, absent):
    def events():
        return live.airflow.api("GET", "assets/events", params={"source_dag_id": f"load_{feed}"})["asset_events"]

    for number, name in enumerate(names[:-1]):
        live.drop(feed, name, f"{number},a\n")
    live.airflow.unpause(f"load_{feed}")
    [run] = live.airflow.finished_runs(f"load_{feed}", 1)
    log = live.airflow.api("GET", f"dags/load_{feed}/dagRuns/{run['dag_run_id']}/taskInstances/check/logs/1")
    assert run["state"] == "failed" and f"Absent: {absent}" in str(log)
    assert len(live.loads(feed)) == len(names) - 1 and events() == []

    live.drop(feed, names[-1], "99,a\n")
    live.airflow.api("POST", f"dags/load_{feed}/dagRuns", json={"logical_date": None, "conf": {"day": str(YESTERDAY)}})
    assert live.airflow.finished_runs(f"load_{feed}", 2)[1]["state"] == "success"
    assert [event["extra"]["rows"] for event in events()] == [len(names)]
