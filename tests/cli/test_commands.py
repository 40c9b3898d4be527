import csv
import io
import json
import os
import pty
import subprocess
from datetime import UTC, date, datetime, timedelta

import pytest

from airflow_csv_ingest.due.calendar import last_days
from airflow_csv_ingest.reporting.overview import overview
from devtools.processes import free_port
from tests.site import CSV_INGEST, ID_AND_V, csv_ingest, numbered

FIELDS = "status feed file day sha256 load_id rows inserted updated unchanged superseded duplicates rejected"
FIELDS += " filtered deleted"


def test_load_gives_one_json_object_a_file_and_goes_on_after_a_refusal(site):
    files = site.define(ID_AND_V).write("id,v\nx,a\n"), site.write("id,v\n1,a\n", day=2)
    done = csv_ingest("load", site.feed_file, *files, "--json", env=os.environ | {"CSV_INGEST_DSN": site.dsn})
    refused, loaded = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 65 and list(loaded) == [*FIELDS.split(), "alarms", "notes", "error", "seconds", "files"]
    assert (refused["status"], loaded["status"], loaded["day"]) == ("refused", "loaded", "2026-10-02")
    assert refused["error"] in done.stderr


def test_load_prints_a_summary_and_sends_alarms_to_standard_error(site):
    files = site.define(ID_AND_V).write("id,v\n1,a\n"), site.write("id,v\n1,a\n", day=2)
    done = csv_ingest("load", site.feed_file, *files, "--dsn", site.dsn)
    assert done.returncode == 0 and "1 inserted" in done.stdout and done.stderr.startswith("alarm: ")


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        pytest.param(["{feed}", "{file}", "--day", "yesterday"], 2, id="a bad option"),
        pytest.param(["{feed}", "{file}", "--dsn", "postgresql://u:hunter2@127.0.0.1:{port}/db"], 75, id="no server"),
        pytest.param(["{feed}", "{file}.absent", "--dsn", "{dsn}"], 75, id="no file"),
        pytest.param(["{feed}", "{file}", "--dsn", "{dsn}"], 78, id="no table"),
        pytest.param(["{feed}", "{file}", "--dsn", "postgres//u:hunter2@nowhere"], 78, id="a bad DSN"),
        pytest.param(["{feed}", "{file}"], 78, id="no DSN"),
        pytest.param(["{feed}.absent.yaml", "{file}", "--dsn", "{dsn}"], 78, id="no feed file"),
    ],
)
def test_a_failure_has_its_exit_code_and_shows_no_password(site, arguments, exit_code):
    values = {"feed": site.feed_file, "file": site.write("id,v\n1,a\n"), "dsn": site.dsn, "port": free_port()}
    done = csv_ingest("load", *(argument.format(**values) for argument in arguments))
    assert done.returncode == exit_code
    assert "hunter2" not in done.stdout + done.stderr


def test_a_terminal_gets_a_progress_bar(site):
    file = site.define(ID_AND_V).write("id,v\n" + numbered(1, 1000))
    ours, theirs = pty.openpty()
    command = [CSV_INGEST, "load", site.feed_file, file, "--dsn", site.dsn]
    subprocess.run(command, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    assert b"100%" in os.read(ours, 1 << 16)


def test_rejects_are_safe_in_a_spreadsheet(site):
    site.define("id int primary key, n int", checks={"max_bad_rows": 5})
    site.load('id,n\n1,1\n2,=cmd|x\n@3,"a;+1"\n')
    site.load("id,n\n1,1\n2,other day\n", day=2)
    done = csv_ingest("rejects", site.feed_file, "--dsn", site.dsn, "--day", "2026-10-01")
    rows = [(row["line"], row["value"], row["raw"]) for row in csv.DictReader(io.StringIO(done.stdout))]
    assert rows == [("3", "'=cmd|x", "2,=cmd|x"), ("4", "'@3", "'@3,\"a;'+1\"")]


@pytest.fixture
def status(site):
    """Runs `status` on five days: loaded, corrected, with an alarm, refused, and without a marker."""
    site.define(ID_AND_V, source={"ready": "marker"}).load("id,v\n1,a\n", day=1)
    site.load("id,v\n1,b\n", day=2)
    site.load("id,v\n1,c\n", day=2)
    site.load("id,v\n1,c\n", day=3)
    site.refusal("id,v\nx,a\n", day=4)
    site.write("id,v\n1,d\n", day=5)
    return lambda until, *more: csv_ingest("status", site.feed_file, "--dsn", site.dsn, "--until", until, *more)


def test_status_shows_each_state_and_why(status):
    days = json.loads(status("2026-10-05", "--days", 6, "--json").stdout)["days"]
    assert [day["state"] for day in days] == ["none", "loaded", "corrected", "alarm", "refused", "missing"]
    assert "line 2" in days[4]["why"] and "has no marker" in days[5]["why"]


def test_status_lists_the_troubled_days_under_its_table(status):
    assert "2026-10-04 refused" in status("2026-10-05").stdout


@pytest.mark.parametrize(("until", "exit_code"), [("2026-10-02", 0), ("2026-10-05", 1)])
def test_status_exits_1_only_when_a_day_needs_a_person(status, until, exit_code):
    assert status(until).returncode == exit_code


def test_status_says_that_the_table_was_emptied(site, status):
    site.sql("truncate t")
    assert "is empty" in status("2026-10-02").stdout


def test_status_says_when_it_cannot_see_the_files(site):
    site.define(ID_AND_V, source={"root": f"ftp://127.0.0.1:{free_port()}/in"}, start_date="2026-10-01")
    done = csv_ingest("status", site.feed_file, "--dsn", site.dsn, "--until", "2026-10-01")
    assert "2026-10-01 missing" in done.stdout and "cannot be seen from here" in done.stdout


@pytest.mark.parametrize(("now", "state"), [("2026-02-28T23:00Z", "none"), ("2026-03-01T01:00Z", "late")])
def test_a_monthly_file_without_a_schedule_is_due_when_its_month_ends(site, now, state):
    site.define(ID_AND_V, source={"file": "{date:%Y-%m}.csv"}, schedule="on_arrival", start_date="2026-02-01")
    [day] = overview(site.conn, site.feed, [date(2026, 2, 1)], now=datetime.fromisoformat(now)).days
    assert day.state == state


@pytest.mark.parametrize(
    ("keys", "hour", "states"),
    [
        ({"schedule": "0 6 * * 1-5"}, 5, "none none none"),
        ({"schedule": "0 6 * * 1-5"}, 7, "none none late"),
        ({"schedule": "0 6 * * 1-5", "timezone": "Asia/Tokyo"}, 0, "none none missing"),
        ({"source": {"day_offset": -1}}, 7, "missing late none"),
        ({"source": {"optional": True}}, 23, "none none none"),
        ({"schedule": "on_arrival"}, 23, "none none none"),
        ({"schedule": "on_arrival"}, 27, "none none missing"),
        ({"schedule": "on_arrival", "source": {"expected": "0 9 * * 6"}}, 23, "missing none none"),
    ],
)
def test_when_a_file_is_due_after_two_working_weeks(site, keys, hour, states):
    site.define(ID_AND_V, **keys)
    for day in (1, 2, 5, 6, 7, 8, 9):
        site.load(f"id,v\n1,{day}\n", day)
    monday = datetime(2026, 10, 12, tzinfo=UTC) + timedelta(hours=hour)
    report = overview(site.conn, site.feed, last_days(3, date(2026, 10, 12)), now=monday)
    assert [day.state for day in report.days] == states.split()


def test_status_sees_files_that_were_left_behind(site):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv", "ready": "marker", "wait": "0s", "optional": True})
    site.load("id,v\n1,a\n")
    for name in ("t-2026-10-01b.csv", "t-2026-10-02.csv", "t-2026-10-02.done"):
        site.write("id,v\n2,a\n", name=name)
    done = csv_ingest("status", site.feed_file, "--dsn", site.dsn, "--until", "2026-10-03")
    assert done.returncode == 1 and "01b.csv has no marker" in done.stdout and "has not been loaded" in done.stdout
