import json

import jsonschema
import pydantic
import pytest
import yaml

from airflow_csv_ingest import Feed, FeedError
from tests.site import csv_ingest

MINIMAL = "name: a\nsource:\n  root: .\n  file: a.csv\ntarget:\n  table: a\n"


def feed_of(folder, text, defaults=None):
    if defaults:
        (folder / "_defaults.yaml").write_text(defaults)
    (folder / "a.yaml").write_text(text)
    return Feed.from_yaml(folder / "a.yaml")


@pytest.mark.parametrize(
    ("more", "line", "cause"),
    [
        ("  mod: append", 7, "the nearest is 'mode'"),
        ("  mode: replace_day", 7, "day_column"),
        ("  table: b", 7, "twice"),
        ("  lock_timeout: 60", 7, "such as 30s"),
        ("  scope: [store]", 7, "`value`"),
        ("schedule: daily", 7, "cron"),
        ("timezone: Mars/Base", 7, "time zone"),
        ("format:\n  encoding: hex", 8, "encoding"),
        ("format:\n  footer: '(?P<row>1)'", 8, "check nothing"),
        ("format: [", 8, "not valid YAML"),
        ("columns:\n  a: {type: numeric(12,2)}", 8, "quotes"),
        ("columns:\n  a: int); drop table b; --", 8, "not a type"),
        ("columns:\n  a: {value: {store}}", 8, "columns.a.value"),
        ("columns:\n  a: {value: '{store}'}", 8, "no field {store}"),
        ("columns:\n  a: {format: '%Q'}", 8, "%Q"),
        (f"columns:\n  {'é' * 32}: int", 8, "63 bytes"),
        ("checks: {max_bad_rows: 0.5}", 7, "whole count"),
    ],
)
def test_a_fault_names_file_line_and_cause(tmp_path, more, line, cause):
    with pytest.raises(FeedError) as fault:
        feed_of(tmp_path, f"{MINIMAL}{more}\n")
    assert (fault.value.file, fault.value.line) == (str(tmp_path / "a.yaml"), line) and cause in fault.value.cause


def test_defaults_merge_by_key_and_their_faults_name_their_own_file(tmp_path):
    feed = feed_of(tmp_path, MINIMAL, "retries: 5\ntarget: {table: z, conn_id: warehouse}\n")
    assert (feed.retries, feed.target.table, feed.target.conn_id, feed.dag_id) == (5, "a", "warehouse", "load_a")
    with pytest.raises(FeedError, match=r"_defaults\.yaml, line 2"):
        feed_of(tmp_path, MINIMAL, "retries: 5\nretry: 1\n")
    with pytest.raises(pydantic.ValidationError):
        feed.target.table = "b"


def test_yaml_does_not_turn_text_into_something_else(tmp_path):
    feed = feed_of(tmp_path, MINIMAL + "format: {null_values: [NULL, no, 0.0]}\ncolumns: {on: {value: 007}}\n")
    assert (feed.format.null_values, feed.values) == (("NULL", "no", "0.0"), {"on": "007"})
    assert Feed.from_text(feed.shown_yaml(), feed.path).definition == feed.definition


def test_the_root_expands_when_used_and_is_never_shown_expanded(tmp_path, monkeypatch):
    feed = feed_of(tmp_path, MINIMAL.replace("root: .", "root: ${DROP}/in") + "airflow: {params: {token: hunter2}}\n")
    with pytest.raises(FeedError, match=r"line 3.*DROP"):
        _ = feed.root
    monkeypatch.setenv("DROP", "sftp://me:hunter2@host")
    assert feed.root == "sftp://me:hunter2@host/in" and "hunter2" not in feed.shown_yaml()


def test_validate_reports_every_broken_file(tmp_path):
    feed_of(tmp_path, MINIMAL)
    assert csv_ingest("validate", tmp_path).returncode == 0
    (tmp_path / "b.yaml").write_text(MINIMAL)
    (tmp_path / "c.yml").write_text("name: c\n")
    done = csv_ingest("validate", tmp_path, "--json")
    assert done.returncode == 78 and "already that of a.yaml" in done.stderr and "source: this key" in done.stderr
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["valid", "invalid", "invalid"]


def test_the_json_schema_takes_a_feed_and_refuses_a_wrong_key():
    schema = json.loads(csv_ingest("schema").stdout)
    more = "  key: id\ncolumns: {id: int, v: {from: [V], optional: true}}\n"
    more += "checks: {max_bad_rows: 1%}\nformat: {footer: false}"
    jsonschema.validate(yaml.safe_load(MINIMAL + more), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(MINIMAL + "  mod: append"), schema)
