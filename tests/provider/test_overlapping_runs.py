"""Several runs of one feed at a time, under a live scheduler."""

from datetime import UTC, datetime, timedelta

import pytest

from devtools.processes import wait_for

pytestmark = pytest.mark.slow

TICK = datetime.now(UTC) - timedelta(hours=1)
TODAY = TICK.date()
OLD_DAY = TODAY - timedelta(20)


@pytest.fixture(scope="module")
def settings():
    return {"operators__default_deferrable": True}


@pytest.fixture(scope="module")
def live(deployment):
    deployment.feed("daily", f'schedule: "0 {TICK.hour} * * *"', source="ready: rename, wait: 6h")
    deployment.feed("trickle", "schedule: on_arrival", file="stock-*.csv")
    deployment.feed("dated", "schedule: on_request")
    deployment.feed("undated", "schedule: on_request", file="stock-*.csv")
    deployment.airflow.start("api-server", "scheduler", "dag-processor", "triggerer")
    return deployment


def trigger(live, feed, **conf):
    live.airflow.api("POST", f"dags/load_{feed}/dagRuns", json={"logical_date": None, "conf": conf})


def states(live, feed):
    return [run["state"] for run in live.airflow.runs(f"load_{feed}")]


def is_waiting(live, feed):
    tasks = live.airflow.api("GET", f"dags/load_{feed}/dagRuns/~/taskInstances", params={"state": "deferred"})
    return tasks["total_entries"] > 0


def test_an_old_day_loads_while_todays_run_waits_for_its_file(live):
    live.drop("daily", f"{OLD_DAY}.csv", "1,old\n2,old\n")
    live.airflow.unpause("load_daily")
    wait_for(lambda: is_waiting(live, "daily"), "today's run to wait for its file", 120, 0.5)

    trigger(live, "daily", day=str(OLD_DAY))
    wait_for(lambda: states(live, "daily") == ["running", "success"], "the old day to load", 120, 0.5)

    live.drop("daily", f"{TODAY}.csv", "1,new\n")
    assert [run["state"] for run in live.airflow.finished_runs("load_daily", 2)] == ["success"] * 2
    assert live.site.rows("select * from daily") == [("1", "new"), ("2", "old")]


@pytest.mark.parametrize(
    ("feed", "earlier", "later"),
    [("dated", f"{OLD_DAY}.csv", f"{TODAY}.csv"), ("undated", "stock-b.csv", "stock-a.csv")],
    ids=["by date", "by arrival"],
)
def test_runs_that_name_their_files_out_of_order_leave_the_later_files_row(live, feed, earlier, later):
    live.drop(feed, earlier, "1,earlier\n2,earlier\n")
    live.airflow.unpause(f"load_{feed}")
    live.drop(feed, later, "1,later\n")
    trigger(live, feed, files=[later])
    trigger(live, feed, files=[earlier])
    assert [run["state"] for run in live.airflow.finished_runs(f"load_{feed}", 2)] == ["success"] * 2
    assert live.site.rows(f"select * from {feed}") == [("1", "later"), ("2", "earlier")]


def test_undated_files_that_arrive_during_a_run_all_load_in_the_order_of_arrival(live):
    names = ["stock-c.csv", "stock-b.csv", "stock-a.csv"]
    live.drop("trickle", names[0], "1,first\n")
    live.airflow.unpause("load_trickle")
    wait_for(lambda: states(live, "trickle"), "the first run", 120, 0.5)
    live.drop("trickle", names[1], "1,second\n")
    wait_for(lambda: live.loads("trickle"), "the first load", 120, 0.5)
    live.drop("trickle", names[2], "1,third\n")
    wait_for(lambda: len(live.loads("trickle")) == len(names), "the other loads", 120, 0.5)
    assert live.loads("trickle") == [(name, "loaded") for name in names]
    assert live.site.rows("select v from trickle") == [("third",)]
