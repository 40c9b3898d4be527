"""`airflow dags test`, on real Airflow."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from airflow_csv_ingest import Feed
from airflow_csv_ingest.reporting.overview import overview
from devtools.pgp_keys import PASSPHRASE
from devtools.postgres import as_url
from devtools.processes import free_port, wait_for
from devtools.stores import sftp_server
from tests.site import csv_ingest


def dags_test(deployment, feed, *arguments, **env):
    """Gives the run's output, and each task's state and tries."""
    done = deployment.airflow.run("dags", "test", f"load_{feed}", *arguments, check=False, env=env)
    query = """select task_id, state || ' ' || try_number from task_instance where (dag_id, run_id) = (
                   select dag_id, run_id from dag_run where dag_id = %s order by id desc limit 1)
               order by try_number"""
    tasks = dict(metadata(deployment, query, f"load_{feed}"))
    assert (done.returncode == 0) == (not any(state.startswith("failed") for state in tasks.values())), done.stdout
    return done.stdout, [tasks[name] for name in ("find_file", "load", "check")]


def metadata(deployment, query, *values):
    with psycopg.connect(deployment.airflow.metadata) as conn:
        return conn.execute(query, values).fetchall()


def published(deployment, feed):
    query = "select e.extra from asset_event e join asset a on a.id = asset_id where a.name = %s order by e.id"
    return [extra for (extra,) in metadata(deployment, query, f"postgres_default/{feed}")]


def test_the_provider_is_listed(deployment):
    assert "airflow-csv-ingest" in deployment.airflow.run("providers", "list", "-o", "plain").stdout


@pytest.fixture(scope="module")
def first_run(deployment):
    """One day of the feed `york`. Gives the states of the tasks, and the metrics that they sent."""
    deployment.feed("york", "timezone: America/New_York", "ready: rename, archive: done")
    deployment.drop("york", "2026-10-02.csv", "1,secret-value\n")
    metrics = b""
    with socket.socket(type=socket.SOCK_DGRAM) as statsd:
        statsd.bind(("127.0.0.1", 0))
        settings = {"STATSD_ON": "True", "STATSD_HOST": "127.0.0.1", "STATSD_PORT": str(statsd.getsockname()[1])}
        env = {f"AIRFLOW__METRICS__{key}": value for key, value in settings.items()}
        _, tasks = dags_test(deployment, "york", "2026-10-02", **env)
        statsd.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                metrics += statsd.recv(4096)
    return SimpleNamespace(tasks=tasks, metrics=metrics)


def test_a_day_loads(first_run):
    assert first_run.tasks == ["success 1"] * 3


def test_a_load_reports_metrics(first_run):
    assert b"csv_ingest.inserted:1|c" in first_run.metrics


def test_a_run_reports_how_many_problems_its_feed_has(deployment, first_run):
    feed_file = deployment.airflow.dags / "feeds" / "york.yaml"
    count = len(overview(deployment.site.conn, Feed.from_yaml(feed_file)).problems)
    assert count > 1 and f"csv_ingest.problems.york:{count}|g".encode() in first_run.metrics


def test_a_run_leaves_the_way_to_its_log_in_the_ledger(deployment, first_run):
    runs = deployment.site.sql("select day::text, task_id from csv_ingest.runs where dag_id = 'load_york'")
    assert runs[0] == ("2026-10-02", "load")


def test_no_value_of_a_file_gets_into_an_xcom(deployment, first_run):
    tables = metadata(deployment, "select tablename from pg_tables where tablename ~ '^xcom(_v[0-9]+)?$'")
    xcoms = str([metadata(deployment, f"select value from {table}") for (table,) in tables])
    assert "2026-10-02.csv" in xcoms and "secret-value" not in xcoms


def test_a_day_is_published_once(deployment, first_run):
    assert dags_test(deployment, "york", "2026-10-02")[1] == ["success 1", "success 1", "skipped 1"]
    [event] = published(deployment, "york")
    assert (event["days"], event["inserted"]) == (["2026-10-02"], 1)


def test_the_next_event_tells_of_an_undone_load(deployment, first_run):
    feed = deployment.airflow.dags / "feeds" / "york.yaml"
    csv_ingest("undo", feed, "--day", "2026-10-02", "--dsn", deployment.site.dsn, check=True)
    deployment.drop("york", "2026-10-03.csv", "2,a\n3,a\n")
    dags_test(deployment, "york", "2026-10-03")
    first, second = published(deployment, "york")
    assert second["undone_load_ids"] == first["load_ids"] and len(second["load_ids"]) == 1
    assert (second["days"], second["inserted"]) == (["2026-10-02", "2026-10-03"], 2)


def test_a_bad_file_fails_on_its_first_try(deployment):
    deployment.feed("bad")
    deployment.drop("bad", "2026-10-02.csv", "x,a\n")
    output, tasks = dags_test(deployment, "bad", "2026-10-02")
    assert tasks[1] == "failed 1" and "line 2: column id" in output


@pytest.mark.slow
def test_a_missing_file_of_a_past_day_fails_at_once(deployment):
    deployment.feed("absent")
    output, tasks = dags_test(deployment, "absent", "2026-10-03")
    assert tasks[0] == "failed 1" and "Looked for 2026-10-03.csv" in output
    feed = Feed.from_yaml(deployment.airflow.dags / "feeds" / "absent.yaml")
    [problem] = overview(deployment.site.conn, feed, until=date(2026, 10, 3)).problems
    assert "Looked for 2026-10-03.csv" in problem.why
    assert deployment.site.sql("select task_id from csv_ingest.runs where dag_id = 'load_absent'") == [("find_file",)]


@pytest.mark.slow
def test_an_unreachable_database_is_retried_and_its_password_not_logged(deployment):
    deployment.feed("down", "retries: 1")
    down = f"postgres://user:hunter2pw@127.0.0.1:{free_port()}/db"
    output, tasks = dags_test(deployment, "down", "2026-10-02", AIRFLOW_CONN_POSTGRES_DEFAULT=down)
    assert tasks[0] == "failed 2" and "hunter2pw" not in output


@pytest.mark.slow
def test_an_alarm_fails_check_until_it_is_accepted(deployment):
    deployment.feed("alarm")
    for day in (1, 2):
        deployment.drop("alarm", f"2026-10-0{day}.csv", "1,a\n")
    feed = deployment.airflow.dags / "feeds" / "alarm.yaml"
    csv_ingest("load", feed, deployment.site.root / "alarm/2026-10-01.csv", "--dsn", deployment.site.dsn, check=True)
    output, tasks = dags_test(deployment, "alarm", "2026-10-02")
    assert tasks[2] == "failed 1" and "same bytes" in output and published(deployment, "alarm") == []
    assert dags_test(deployment, "alarm", "--conf", '{"day": "2026-10-02", "accept": true}')[1][2] == "success 1"
    assert len(published(deployment, "alarm")) == 1


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.slow
def test_find_file_waits_for_a_file(deployment, deferred):
    name, env = f"wait_{deferred}".lower(), {"AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE": str(deferred)}
    deployment.feed(name, source="stable_for: 3s", file="stock.csv")
    # `dags test` runs a trigger in line, so a deferral shows only in the method that the task will resume with.
    query = """select next_method is not null from task_instance
               where dag_id = %s and (next_method is not null or state = 'up_for_reschedule')"""

    def upload_until_the_sensor_waits():
        deployment.drop(name, "stock.csv", "1,a\n")
        return metadata(deployment, query, f"load_{name}")

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(wait_for, upload_until_the_sensor_waits, "the sensor to wait", 120)
        output, tasks = dags_test(deployment, name, **env)
    assert waiting.result() == [(deferred,)]
    assert tasks == ["success 1"] * 3 and "still growing" in output


@pytest.mark.slow
def test_a_deferred_sensor_keeps_its_own_deadline(deployment):
    deployment.feed("never", source="optional: true, wait: 12s", file="never.csv")
    assert dags_test(deployment, "never", AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE="True")[1][0] == "skipped 1"


@pytest.mark.slow
def test_connections_stored_in_airflow_serve_the_dag_and_the_command(deployment):
    airflow, site = deployment.airflow, deployment.site
    with sftp_server(site.folder) as sftp:
        vendor = {"conn_type": "sftp", "host": "127.0.0.1", "port": sftp.port, "login": "vendor"}
        vendor |= {"password": sftp.password, "extra": {"host_key": sftp.host_key}}
        stored = site.folder / "connections.json"
        stored.write_text(json.dumps({"vendor": vendor, "warehouse": as_url(site.dsn, "postgres")}))
        airflow.run("connections", "import", stored)
        feed = airflow.dags / "feeds" / "remote.yaml"
        feed.write_text(
            "name: remote\nsource: {root: 'sftp:///in/remote', conn_id: vendor, file: '{date}.csv', ready: rename}\n"
            "target: {table: remote, key: id, conn_id: warehouse}\ncolumns: {id: int, v: text}"
        )
        deployment.drop("remote", "2026-10-01.csv", "1,a\n")
        output, tasks = dags_test(deployment, "remote", "2026-10-01")
        assert tasks == ["success 1"] * 3 and sftp.password not in output
        deployment.drop("remote", "2026-10-02.csv", "2,a\n")
        csv_ingest("watch", feed, "--once", env=airflow.env, check=True)
    done = csv_ingest("load", feed, site.root / "remote/2026-10-02.csv", "--json", env=airflow.env)
    assert json.loads(done.stdout)["status"] == "already_loaded"


@pytest.mark.slow
def test_a_part_without_its_marker_fails_the_run_after_the_others_have_loaded(deployment):
    deployment.feed("parts", "retries: 0", source="ready: marker", file="{date}-*.csv")
    for name in ("2026-10-01-1.csv", "2026-10-01-2.csv", "2026-10-01-1.done"):
        deployment.drop("parts", name, "1,a\n")
    output, tasks = dags_test(deployment, "parts", "2026-10-01")
    assert tasks[1] == "failed 1" and "2026-10-01-2.csv: has no marker" in output
    assert deployment.loads("parts") == [("2026-10-01-1.csv", "loaded")]


def slow_table(deployment, name):
    """A table whose insert takes a minute. Gives a function that counts the statements which are in it."""
    deployment.site.sql(
        f"""create table {name} (id int primary key, v text);
            create or replace function slow() returns trigger language plpgsql as
                $$ begin perform pg_sleep(60); return new; end $$;
            create trigger slow before insert on {name} for each row execute function slow()"""
    )
    sleeping = "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    return lambda: deployment.site.value(sleeping)


@pytest.mark.slow
def test_a_timeout_cancels_the_statement(deployment):
    running_statements = slow_table(deployment, "timed")
    deployment.feed("timed", "retries: 0\nairflow: {default_args: {execution_timeout: 15s}}")
    deployment.drop("timed", "2026-10-02.csv", "1,a\n")
    output, tasks = dags_test(deployment, "timed", "2026-10-02")
    assert tasks[1] == "failed 1" and "AirflowTaskTimeout" in output
    assert running_statements() == 0 and deployment.site.rows("select * from timed") == []


@pytest.mark.slow
def test_a_killed_task_stops_its_load(deployment):
    running_statements = slow_table(deployment, "killed")
    deployment.feed("killed", "retries: 0")
    deployment.drop("killed", "2026-10-02.csv", "1,a\n")
    with deployment.airflow.component("dags", "test", "load_killed", "2026-10-02") as task:
        wait_for(running_statements, "the load to write", 120)
        task.terminate()
        task.wait(30)
    assert running_statements() == 0 and deployment.site.rows("select * from killed") == []


@pytest.mark.slow
def test_the_param_force_writes_over_a_later_day(deployment):
    deployment.feed("forced")
    for day in (2, 1):
        deployment.drop("forced", f"2026-10-0{day}.csv", f"1,day{day}\n")
    later = deployment.site.root / "forced/2026-10-02.csv"
    csv_ingest("load", deployment.airflow.dags / "feeds/forced.yaml", later, "--dsn", deployment.site.dsn, check=True)
    dags_test(deployment, "forced", "2026-10-01", "--conf", '{"force": true}')
    assert deployment.site.rows("select v from forced") == [("day1",)]


@pytest.mark.system
@pytest.mark.slow
def test_pgp_keys_come_from_a_connection_and_reach_no_log(deployment, keyring):
    deployment.feed("staff", source="ready: rename, pgp: {conn_id: hr_pgp}")
    deployment.site.write(keyring.encrypt("id,v\n1,a\n"), name="staff/2026-10-02.csv.pgp")
    key = Path(keyring.export("curve", "--armor")).read_text()
    connection = json.dumps({"conn_type": "generic", "password": PASSPHRASE, "extra": {"private_key": key}})
    output, tasks = dags_test(deployment, "staff", "2026-10-02", AIRFLOW_CONN_HR_PGP=connection)
    assert tasks == ["success 1"] * 3
    assert "pass phrase" not in output and key.splitlines()[3] not in output


@pytest.mark.slow
def test_a_run_loads_a_set_of_parts_and_reloads_it_from_the_archive(deployment):
    source = "ready: marker, marker: _SUCCESS, several: parts, archive: done"
    deployment.feed("spark", source=source, file="{date}/part-*.csv")
    for name, text in [("part-0.csv", "id,v\n1,a\n"), ("part-1.csv", "id,v\n2,a\n"), ("_SUCCESS", "")]:
        deployment.site.write(text, name=f"spark/2026-10-02/{name}")
    for conf in ("{}", '{"reload": true}'):
        assert dags_test(deployment, "spark", "2026-10-02", "--conf", conf)[1] == ["success 1"] * 3
    assert deployment.loads("spark") == [("2026-10-02/part-*.csv", "loaded")] * 2
    assert [event["rows"] for event in published(deployment, "spark")] == [2, 2]


@pytest.mark.slow
def test_a_holiday_without_a_file_is_skipped(deployment):
    deployment.feed("festive", source="ready: rename, holidays: US")
    deployment.drop("festive", "2026-12-24.csv", "1,a\n")
    assert dags_test(deployment, "festive", "2026-12-25")[1][0] == "skipped 1"
