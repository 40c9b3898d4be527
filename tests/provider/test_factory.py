"""DAGs as they are parsed, and the day that a run stands for."""

import json
import os
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest

from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.provider.runs import RunRequest

os.environ["AIRFLOW_HOME"] = (_home := tempfile.TemporaryDirectory()).name

from airflow.sdk import CronTriggerTimetable
from airflow.sdk.exceptions import AirflowFailException
from airflow.serialization.serialized_objects import DagSerialization

from airflow_csv_ingest import Feed, build_dags
from airflow_csv_ingest.provider.board.feeds import feeds_of
from airflow_csv_ingest.provider.runs import request_of
from airflow_csv_ingest.provider.sensor import FindFileSensor

FEED = "name: {0}\nsource: {{root: '{1}', file: '{{date}}.csv'}}\ntarget: {{table: t}}\n"


def write(folder, name, more="", root="."):
    (folder / f"{name}.yaml").write_text(FEED.format(name, root) + more)


@pytest.fixture
def dags(tmp_path):
    """The DAGs of a good feed and two broken ones, by id."""
    write(
        tmp_path, "good", "timezone: Asia/Tokyo\nretries: 4\nairflow: {tags: [sales], default_args: {retry_delay: 90s}}"
    )
    write(tmp_path, "typo", "scedule: x")
    write(tmp_path, "refused", "airflow: {no_such_option: 1}")
    return {dag.dag_id: dag for dag in build_dags(tmp_path, on_failure_callback=print, default_args={"owner": "data"})}


def test_a_feed_gets_three_tasks_in_a_row(dags):
    edges = [(task.task_id, *task.downstream_task_ids) for task in dags["load_good"].tasks]
    assert edges == [("find_file", "load"), ("load", "check"), ("check",)]


def test_a_feed_runs_at_the_ticks_of_its_cron(dags):
    assert isinstance(dags["load_good"].timetable, CronTriggerTimetable)


def test_a_dated_feed_has_several_runs_at_a_time_but_one_load(dags):
    assert dags["load_good"].max_active_runs > 1
    limits = {task.task_id: task.max_active_tis_per_dag for task in dags["load_good"].tasks}
    assert limits == {"find_file": None, "load": 1, "check": None}


@pytest.mark.parametrize("schedule", ["0 6 * * *", "on_arrival", "on_request"])
def test_an_undated_feed_has_one_run_at_a_time(tmp_path, schedule):
    (tmp_path / "a.yaml").write_text(FEED.format("a", ".").replace("{date}", "stock") + f"schedule: {schedule}")
    [dag] = build_dags(tmp_path)
    assert dag.max_active_runs == 1


def test_one_feed_can_defer(tmp_path):
    write(tmp_path, "a", "airflow: {default_args: {deferrable: true}}")
    [dag] = build_dags(tmp_path)
    assert dag.get_task("find_file").deferrable


def test_a_feed_can_set_its_own_limits(tmp_path):
    write(tmp_path, "a", "airflow: {max_active_runs: 2, default_args: {max_active_tis_per_dag: 3}}")
    [dag] = build_dags(tmp_path)
    assert (dag.max_active_runs, dag.get_task("load").max_active_tis_per_dag) == (2, 3)


def test_a_dag_has_the_params_for_a_run_by_hand(dags):
    assert list(dags["load_good"].params) == ["day", "reload", "accept", "force"]


def test_the_feeds_options_are_merged_with_those_for_all_dags(dags):
    good = dags["load_good"]
    assert good.tags == {"csv-ingest", "sales"}
    assert {(task.retries, task.retry_delay, task.owner) for task in good.tasks} == {(4, timedelta(seconds=90), "data")}
    assert good.on_failure_callback is print


def test_a_broken_feed_shows_its_error_in_a_dag_of_its_own(dags):
    assert "typo.yaml, line 4: scedule: unknown key; the nearest is 'schedule'" in dags["broken_feed_typo"].doc_md


def test_an_option_that_airflow_refuses_fails_a_dag_of_its_own(dags):
    with pytest.raises(AirflowFailException, match=r"refused\.yaml, line 4.*no_such_option"):
        dags["broken_feed_refused"].tasks[0].execute({})


@pytest.fixture
def dag_with_secrets(tmp_path):
    write(tmp_path, "a", "schedule: on_arrival\nairflow: {params: {token: hunter2}}", root="sftp://me:hunter2@host/in")
    [dag] = build_dags(tmp_path)
    return dag


def test_a_dag_shows_its_feed_and_no_secret(dag_with_secrets):
    assert "sftp://me:***@host/in" in dag_with_secrets.doc_md
    assert "hunter2" not in dag_with_secrets.doc_md


def test_the_triggerer_is_sent_no_secret(dag_with_secrets):
    [asset] = dag_with_secrets.timetable.asset_condition.objects
    assert "hunter2" not in json.dumps(asset.watchers[0].trigger.serialize())


def test_the_board_is_sent_the_feed_without_its_secrets(dag_with_secrets):
    sent = dag_with_secrets.get_task("load").doc_yaml
    assert "sftp://me:***@host/in" in sent and "hunter2" not in sent


def test_the_board_finds_the_feed_whatever_the_dags_docs_say(tmp_path):
    write(tmp_path, "a")
    [dag] = build_dags(tmp_path, default_args={"doc_yaml": "other: text"})
    dag.doc_md = "Rewritten by a cluster policy"
    assert [feed.name for feed in feeds_of(DagSerialization.to_dict(dag))] == ["a"]


def test_a_task_builds_only_its_own_dag_and_parsing_imports_no_data_library(tmp_path):
    for name in ("a", "ab"):
        write(tmp_path, name)
    code = f"""import sys, airflow_csv_ingest as it
print([dag.dag_id for dag in it.build_dags({str(tmp_path)!r})], {{'pyarrow', 'numpy', 'pandas'}} & set(sys.modules))"""
    environment = os.environ | {"_AIRFLOW_PARSING_CONTEXT_DAG_ID": "load_a"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).endswith(
        "['load_a'] set()\n"
    )


@pytest.mark.parametrize(("more", "retries"), [("", 7), ("retries: auto", 7), ("retries: 2", 2)])
def test_retries_come_from_the_feed_or_else_from_default_args(tmp_path, more, retries):
    write(tmp_path, "a", more)
    assert build_dags(tmp_path, default_args={"retries": 7})[0].tasks[0].retries == retries
    assert build_dags(tmp_path)[0].tasks[0].retries == 2


def test_callbacks_are_imported_and_a_wrong_path_breaks_only_its_feed(tmp_path):
    more = "airflow: {on_success_callback: json.dumps, default_args: {on_retry_callback: [json.dumps, json.loads]}}"
    write(tmp_path, "good", more)
    write(tmp_path, "wrong", "airflow:\n  tags: [a]\n  on_failure_callback: nowhere.alert")
    good, broken = build_dags(tmp_path)
    assert good.on_success_callback is json.dumps and good.tasks[0].on_retry_callback == [json.dumps, json.loads]
    assert "wrong.yaml, line 6: airflow.on_failure_callback: 'nowhere.alert' cannot be imported" in broken.doc_md


def context(kind, logical=None, run_after="2026-12-31T20:00Z", **conf):
    run = SimpleNamespace(run_type=kind, run_after=datetime.fromisoformat(run_after), start_date=None, conf=conf)
    return {"dag_run": run} | ({"logical_date": datetime.fromisoformat(logical)} if logical else {})


def feed(zone="UTC", **source):
    source = {"root": ".", "file": "{date}.csv"} | source
    return Feed.model_validate({"name": "a", "timezone": zone, "source": source, "target": {"table": "t"}})


@pytest.mark.parametrize(
    ("feed", "context", "day"),
    [
        (feed("Asia/Tokyo"), context("scheduled", "2026-10-01T21:00Z"), "2026-10-02"),
        (feed("America/New_York"), context("scheduled", "2026-10-03T02:00Z"), "2026-10-02"),
        (feed("America/New_York"), context("backfill", "2026-10-03T00:00Z"), "2026-10-02"),
        (feed("America/New_York"), context("manual", "2026-10-02T00:00Z"), "2026-10-02"),
        (feed("Asia/Tokyo"), context("manual"), "2027-01-01"),
        (feed(day_offset=-1), context("scheduled", "2026-10-03T06:00Z"), "2026-10-02"),
        (feed(day_offset=-1), context("manual", day="2026-10-02"), "2026-10-02"),
        (feed(file="{date:%Y%m}.csv"), context("scheduled", "2026-10-05T06:00Z"), "2026-10-01"),
    ],
)
def test_the_day_of_a_run(feed, context, day):
    assert request_of(feed, context).day == date.fromisoformat(day)


@pytest.mark.parametrize(
    ("feed", "context", "cause"),
    [
        (feed(), context("manual", files=["../2026-10-01.csv"]), "not a path under"),
        (feed(), context("manual", files="2026-10-01.csv"), "list of paths"),
        (feed(), context("manual", day="tomorrow"), "not a date"),
        (feed(file="stock.csv"), context("backfill", "2026-10-01T06:00Z"), "cannot be backfilled"),
    ],
)
def test_a_run_that_asks_for_the_impossible_fails_for_good(feed, context, cause):
    with pytest.raises(AirflowFailException, match=cause):
        FindFileSensor(task_id="find_file", feed=feed).poke(context)


@pytest.mark.parametrize(
    ("kind", "catchup", "days_late", "cause"),
    [("scheduled", True, 5, "catch-up"), ("scheduled", True, 0, "schedule"), ("scheduled", False, 5, "schedule")],
)
def test_only_an_overdue_run_of_a_feed_with_catchup_is_a_catch_up(site, kind, catchup, days_late, cause):
    feed, now = site.define(catchup=catchup, start_date="2026-10-01").feed, datetime.now(UTC)
    request = RunRequest(now.date(), now - timedelta(days_late), now, kind, None, LoadOptions())
    assert request.cause(feed) == cause


@pytest.mark.parametrize(("only_feed", "accepts"), [(None, True), ("t", True), ("another", False)])
def test_accept_can_be_for_one_feed_of_a_dag(only_feed, accepts):
    feed = Feed.model_validate({"name": "t", "source": {"root": ".", "file": "t.csv"}, "target": {"table": "t"}})
    now = datetime.now(UTC)
    run = SimpleNamespace(
        conf={"accept": True, "only_feed": only_feed}, run_type="manual", run_after=now, start_date=now
    )
    assert request_of(feed, {"dag_run": run}).options.accept is accepts
