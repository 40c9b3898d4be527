import json
import re

import jsonschema
import pydantic
import pytest
import yaml

from airflow_csv_ingest import Feed, FeedError
from airflow_csv_ingest.feed import Checks, Format, Source, Target, read_feeds
from airflow_csv_ingest.feed.document import merged
from devtools.references import feed_reference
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
        ("  mode: history", 7, "needs target.key"),
        ("  window: 30d", 7, "no meaning in upsert; it is for replace_day"),
        ("  mode: append\n  version: n", 8, "it is for upsert"),
        ("  mode: snapshot\n  delete_when: op = 'D'", 8, "it is for upsert"),
        ("  deleted_column: gone", 7, "needs delete_when"),
        ("  key: id\n  version: id", 8, "outside the key"),
        ("  mode: replace_day\n  day_column: d\n  where: v > 0\n  window: rows", 10, "needs a length"),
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
        ("retries: -1", 7, "whole count"),
    ],
)
def test_a_fault_names_file_line_and_cause(tmp_path, more, line, cause):
    with pytest.raises(FeedError) as fault:
        feed_of(tmp_path, f"{MINIMAL}{more}\n")
    assert (fault.value.file, fault.value.line) == (str(tmp_path / "a.yaml"), line)
    assert cause in fault.value.cause


def test_defaults_merge_by_key(tmp_path):
    feed = feed_of(tmp_path, MINIMAL, "retries: 5\ntarget: {table: z, conn_id: warehouse}\n")
    assert (feed.retries, feed.target.table, feed.target.conn_id, feed.dag_id) == (5, "a", "warehouse", "load_a")


def test_a_fault_in_the_defaults_names_their_file(tmp_path):
    with pytest.raises(FeedError, match=r"_defaults\.yaml, line 2"):
        feed_of(tmp_path, MINIMAL, "retries: 5\nretry: 1\n")


def test_a_feed_is_frozen(tmp_path):
    feed = feed_of(tmp_path, MINIMAL)
    with pytest.raises(pydantic.ValidationError):
        feed.target.table = "b"


@pytest.mark.parametrize(("text", "size"), [("500MB", 500_000_000), ("1.5 kib", 1536), ("12", 12), (12, 12)])
def test_a_size(text, size):
    assert Source(root=".", file="*", max_size=text).max_size == size


@pytest.mark.parametrize("text", ["1,000MB", "5GB or so", "8bit", "-1"])
def test_a_text_that_only_starts_like_a_size_is_refused(text):
    with pytest.raises(pydantic.ValidationError, match="not a size such as 500MB"):
        Source(root=".", file="*", max_size=text)


def test_a_task_reads_only_the_files_that_hold_its_name(tmp_path):
    feed_of(tmp_path, MINIMAL.replace("name: a", "name: orders"))
    (tmp_path / "broken.yaml").write_text("name: [")
    feeds, errors = read_feeds(tmp_path, mentioning="load_orders")
    assert ([feed.name for feed in feeds], errors) == (["orders"], {})


def test_a_task_finds_a_feed_whose_file_does_not_hold_its_dag_id(tmp_path):
    feed_of(tmp_path, MINIMAL, defaults="dag_id: nightly\n")
    feeds, _ = read_feeds(tmp_path, mentioning="nightly")
    assert [feed.dag_id for feed in feeds] == ["nightly"]


LOOKS_TYPED = MINIMAL + "format: {null_values: [NULL, no, 0.0]}\ncolumns: {on: {value: 007}}\n"


def test_yaml_does_not_turn_text_into_something_else(tmp_path):
    feed = feed_of(tmp_path, LOOKS_TYPED)
    assert (feed.format.null_values, feed.values) == (("NULL", "no", "0.0"), {"on": "007"})


def test_the_shown_yaml_keeps_such_text(tmp_path):
    feed = feed_of(tmp_path, LOOKS_TYPED)
    assert Feed.from_text(feed.shown_yaml(), feed.path).config_hash == feed.config_hash


WITH_SECRETS = MINIMAL.replace("root: .", "root: ${DROP}/in") + "airflow: {params: {token: hunter2}}\n"


def test_a_variable_that_is_not_set_fails_when_the_root_is_used(tmp_path):
    feed = feed_of(tmp_path, WITH_SECRETS)
    with pytest.raises(FeedError, match=r"line 3.*DROP"):
        _ = feed.root


def test_the_root_expands_when_used(tmp_path, monkeypatch):
    feed = feed_of(tmp_path, WITH_SECRETS)
    monkeypatch.setenv("DROP", "sftp://me:hunter2@host")
    assert feed.root == "sftp://me:hunter2@host/in"


def test_the_shown_yaml_has_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("DROP", "sftp://me:hunter2@host")
    assert "hunter2" not in feed_of(tmp_path, WITH_SECRETS).shown_yaml()


def test_validate_passes_a_good_folder(tmp_path):
    feed_of(tmp_path, MINIMAL)
    assert csv_ingest("validate", tmp_path).returncode == 0


def test_validate_reports_every_broken_file(tmp_path):
    feed_of(tmp_path, MINIMAL)
    (tmp_path / "b.yaml").write_text(MINIMAL)
    (tmp_path / "c.yml").write_text("name: c\n")
    done = csv_ingest("validate", tmp_path, "--json")
    assert done.returncode == 78 and "already that of a.yaml" in done.stderr and "source: this key" in done.stderr
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["valid", "invalid", "invalid"]


def test_the_json_schema_takes_a_feed():
    schema = json.loads(csv_ingest("schema").stdout)
    more = "  key: id\ncolumns: {id: int, v: {from: [V], optional: true}}\n"
    more += "checks: {max_bad_rows: 1%}\nformat: {footer: false}"
    jsonschema.validate(yaml.safe_load(MINIMAL + more), schema)


def test_the_json_schema_refuses_a_wrong_key():
    schema = json.loads(csv_ingest("schema").stdout)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(MINIMAL + "  mod: append"), schema)


def feed_with(**keys):
    return Feed.model_validate(merged(yaml.safe_load(MINIMAL), keys))


def test_writing_each_default_of_the_reference_changes_nothing(tmp_path):
    keys = yaml.safe_load(MINIMAL)
    sections = {"Top level": Feed, "source": Source, "format": Format, "target": Target, "checks": Checks}
    for title, model in sections.items():
        table = feed_reference().split(f"## {title}\n")[1].split("\n## ")[0]
        shown = dict(re.findall(r"(?m)^\| `(\w+)` \| `(.+?)` \|", table))
        empty = {name: it.default for name, it in model.model_fields.items() if it.default in (None, (), {})}
        own = keys if model is Feed else keys.setdefault(title, {})
        own |= empty | {name: json.loads(text) if text[0] == "[" else text for name, text in shown.items()}
    assert (keys["retries"], keys["source"]["max_size"], keys["checks"]["min_volume"]) == ("auto", "50GB", "auto")
    written = feed_of(tmp_path, yaml.safe_dump(keys))
    assert written.model_dump() == feed_with().model_dump()
    assert written.config_hash == feed_with().config_hash


def test_a_feed_built_in_python_can_be_read_back_from_its_yaml(tmp_path):
    feed = feed_with(retries=2, columns={"id": None}, checks={"min_volume": None}, format={"quote": None})
    assert Feed.from_text(feed.shown_yaml(), tmp_path / "a.yaml").model_dump() == feed.model_dump()


def test_the_digests_are_the_same_in_every_release():
    feed = feed_with(
        source={"root": "/in", "max_size": "1GB"},
        format={"delimiter": ";", "null_values": ["", "NA"]},
        target={"mode": "snapshot"},
        columns={"id": "int", "v": {"from": "V"}},
        checks={"max_bad_rows": "1%"},
    )
    assert (feed.config_hash, feed.source_hash) == ("649ef07bf923df3e", "8dfe2b85caf9734d")


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({"target": {"lock_timeout": "5s"}}, False),
        ({"checks": {"min_volume": "10%"}}, False),
        ({"source": {"poll": "1s", "archive": "done"}, "retries": 9}, False),
        ({"format": {"encoding": "UTF8"}}, False),
        ({"source": {"max_compression_ratio": None}}, True),
        ({"source": {"ready": "rename"}}, True),
        ({"format": {"quote": None}}, True),
        ({"target": {"duplicates": "last"}}, True),
        ({"columns": {"id": None}}, True),
        ({"checks": {"max_bad_rows": 1}}, True),
    ],
)
def test_the_definition_changes_only_with_what_can_change_a_verdict(keys, changes):
    assert (feed_with(**keys).config_hash != feed_with().config_hash) is changes


def test_the_order_of_the_columns_is_part_of_the_definition():
    assert (
        feed_with(columns={"a": None, "b": None}).config_hash != feed_with(columns={"b": None, "a": None}).config_hash
    )


CALLBACKS = "print('imported')\nNUMBER = 1\nclass Notifier: pass\ndef alert(context): pass\n"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("team.alert", None),
        ("[team.alert, plugged.alert]", None),
        ("null", None),
        ("nowhere.alert", "No module named 'nowhere'"),
        ("[team.alert, team.alret]", "'team.alret' cannot be imported"),
        ("quits.alert", "SystemExit"),
        ("team.NUMBER", "not callable"),
        ("team.Notifier", "is a class"),
        ("{callback: team.alert}", "dotted path"),
    ],
)
def test_validate_imports_callbacks_from_where_airflow_would(tmp_path, value, cause):
    feeds = tmp_path / "dags" / "sales" / "feeds"
    feeds.mkdir(parents=True)
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "plugged.py").write_text(CALLBACKS)
    (tmp_path / "dags" / "team.py").write_text(CALLBACKS)
    (tmp_path / "dags" / "quits.py").write_text("raise SystemExit(0)")
    feed_of(feeds, f"{MINIMAL}airflow:\n  default_args:\n    on_retry_callback: {value}\n")
    done = csv_ingest("validate", feeds, "--json")
    [report] = map(json.loads, done.stdout.splitlines())
    if cause:
        assert done.returncode == 78 and "a.yaml, line 9" in report["error"] and cause in report["error"]
    else:
        assert done.returncode == 0 and report["status"] == "valid"


def test_validate_takes_another_dags_folder(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "team.py").write_text(CALLBACKS)
    feed_of(tmp_path, MINIMAL + "airflow: {on_failure_callback: team.alert}\n")
    assert csv_ingest("validate", tmp_path).returncode == 78
    assert csv_ingest("validate", tmp_path, "--dags-folder", tmp_path / "code").returncode == 0


@pytest.fixture
def with_a_missing_callback(site):
    airflow = {"on_failure_callback": "nowhere.alert"}
    return site.define("id int primary key", airflow=airflow, source={"ready": "rename"})


def test_load_needs_no_callback(site, with_a_missing_callback):
    assert csv_ingest("load", site.feed_file, site.write("id\n1\n"), "--dsn", site.dsn).returncode == 0
    assert site.rows() == [("1",)]


def test_watch_needs_no_callback(site, with_a_missing_callback):
    site.write("id\n2\n")
    assert csv_ingest("watch", site.feed_file, "--once", "--dsn", site.dsn).returncode == 0
    assert site.rows() == [("2",)]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("format:\n\tdecimal: ','\n", "has a tab"),
        ("format:\n\u00a0\u00a0decimal: ','\n", "no-break space"),
        ("format:\n  decimal:\u00a0','\n", "no-break space"),
        ("format: {skip: '.*'}", "only the lines to pass over"),
        ("format: {language: german}", "code of a language"),
        ("format: {delimiter: comma}", "not a delimiter"),
        ("columns: {a: {sql: b, from: c}}", "cannot stand beside"),
        ("columns: {a: {sql: b, store: false}}", "beside sql"),
        ("columns: {a: {years_from: 1930}}", "%y"),
    ],
)
def test_the_advice_fits_the_mistake(tmp_path, more, cause):
    with pytest.raises(FeedError, match=cause) as refused:
        feed_of(tmp_path, MINIMAL + more)
    assert "Put quotes" not in str(refused.value)
