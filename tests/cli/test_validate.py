"""`validate`: the columns of a feed, and samples read through it. The server's verdict is the measure."""

import gzip
import json
from dataclasses import replace

import pytest

from airflow_csv_ingest import FeedError, ValidationError, load_file
from airflow_csv_ingest.drafting.column_checks import check_columns
from airflow_csv_ingest.drafting.sample_check import SampleReport, check_samples
from airflow_csv_ingest.drafting.type_names import built_in_type, mistake_in
from airflow_csv_ingest.postgres import ddl
from tests.site import csv_ingest

COLUMNS = {"id": "int", "amount": "numeric(8,2)"}
GOOD = "id,amount\n1,4.10\n"
BAD = "id,amount\n1,4.10\n2,4.1x\n"


@pytest.fixture
def orders(site):
    return site.define(target={"key": ["id"]}, columns=COLUMNS)


def verdict_on(site, file):
    [(_, verdict)] = check_samples(site.feed, [file])
    return verdict


def test_a_good_sample_passes(orders):
    done = csv_ingest("validate", orders.feed_file, orders.write(GOOD))
    assert done.returncode == 0
    assert "valid: t-2026-10-01.csv: 1 row\n  not checked without a database: repeated keys" in done.stdout


def test_a_bad_sample_is_named_with_its_line_and_column_and_stops_no_other(orders):
    done = csv_ingest("validate", orders.feed_file, orders.write(BAD), orders.write(GOOD, day=2))
    assert done.returncode == 65
    assert "t-2026-10-01.csv: 1 of its 2 rows is bad" in done.stderr
    assert "line 3: column amount: '4.1x'" in done.stderr
    assert "valid: t-2026-10-02.csv" in done.stdout


def test_json_has_one_object_of_one_shape_for_the_feed_and_for_each_sample(orders):
    files = [orders.feed_file, orders.write(BAD), orders.write(GOOD, day=2)]
    reports = [json.loads(line) for line in csv_ingest("validate", *files, "--json").stdout.splitlines()]
    assert {tuple(report) for report in reports} == {("file", "feed", "status", "error")}
    assert [report["file"] for report in reports] == list(map(str, files))
    assert [report["status"] for report in reports] == ["valid", "invalid", "valid"]


def test_a_missing_sample_ends_as_its_load_would(orders):
    done = csv_ingest("validate", orders.feed_file, orders.root / "t-2026-10-09.csv")
    assert done.returncode == 75
    assert "t-2026-10-09.csv: cannot be read" in done.stderr


def test_samples_need_one_feed_file(orders):
    assert csv_ingest("validate", orders.folder, orders.write(GOOD)).returncode == 2
    assert csv_ingest("validate", orders.feed_file, orders.feed_file).returncode == 2


def test_each_mistake_in_the_columns_has_its_line_and_no_sample_is_read(site):
    site.feed_file.write_text(
        "name: t\nsource: {root: in, file: 't-{date}.csv'}\ntarget:\n  table: t\n  key: [emial]\n  version: sen\n"
        "columns:\n  email: txet\n  seen: {type: datetime}\n"
    )
    done = csv_ingest("validate", site.feed_file, site.write("email,seen\n"))
    assert (done.returncode, done.stdout) == (78, "")
    assert "t.yaml, line 5: target.key: 'emial' is not among `columns`; the nearest is 'email'" in done.stderr
    assert "t.yaml, line 6: target.version: 'sen' is not among `columns`" in done.stderr
    assert "t.yaml, line 8: columns.email.type: PostgreSQL has no type 'txet'; the nearest is 'text'" in done.stderr
    assert "t.yaml, line 9: columns.seen.type: PostgreSQL has no type 'datetime'" in done.stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"target": {"key": ["id"]}},
        {"target": {"key": ["id"]}, "columns": {"v": {"value": "x"}}},
        {"target": {"key": ["ID"]}, "columns": {"id": "int"}},
        {"target": {"key": ["id"]}, "columns": {"v": "text"}, "format": {"extra_columns": "add"}},
        {"target": {"key": ["id", "day"], "day_column": "day"}, "columns": {"id": "int"}},
        {"target": {"key": ["id"], "load_id_column": "load"}, "columns": {"id": "int"}},
    ],
    ids=["no columns", "only a constant", "another spelling", "added columns", "the day", "the load's id"],
)
def test_a_column_that_need_not_be_listed_passes_and_loads(site, keys):
    site.define("id int, v text, day date default current_date, load bigint default 0", **keys)
    assert check_columns(site.feed) == []
    assert verdict_on(site, site.write("id,v\n1,a\n")).rows == 1
    assert site.load("id,v\n1,a\n").inserted == 1


def test_types_of_the_users_own_pass_with_a_note_and_load(site):
    site.sql("create type mood as enum ('ok'); create domain rate as numeric; create domain number as int")
    site.define(target={"key": ["id"]}, columns={"id": "public.number", "mood": "mood", "rate": "rate"})
    done = csv_ingest("validate", site.feed_file, site.write("id,mood,rate\n1,ok,2\n"))
    assert done.returncode == 0
    assert "the type mood must be in the database" in done.stdout
    assert "the values of id, mood, rate, whose type only the database knows" in done.stdout
    assert site.load("id,mood,rate\n1,ok,2\n").inserted == 1


def test_a_misspelt_type_does_not_stop_the_loads_of_a_table_that_exists(site):
    site.define("id int primary key, v text", columns={"id": "int", "v": "txet"})
    assert site.load("id,v\n1,a\n").inserted == 1


@pytest.mark.parametrize(
    "type",
    ["txet", "tex", "textt", "intger", "bigimt", "timestampz", "boolen[]", "string", "double", "int(11)", "numeric(a)"],
)
def test_a_mistaken_type_is_one_that_the_server_refuses(site, type):
    assert mistake_in(type)
    with pytest.raises(FeedError):
        ddl.describe_types(site.conn, {"a": type})


@pytest.mark.parametrize("type", ["citext", "hstore", "ltree", "vector(3)", "geometry(Point,4326)", "email", '"txet"'])
def test_an_extensions_type_is_no_mistake(type):
    assert mistake_in(type) is None


def test_built_in_types_are_read_as_the_catalog_describes_them(site):
    def without_names(type):
        return type and replace(type, name="", element=without_names(type.element))

    spellings = """smallint; INT; int8; serial; real; float; float(10); float(40); double precision; numeric; money;
        numeric(8); decimal(8, 2); numeric(5,-2); text; varchar; character varying(5); char; char(3); bpchar; bool;
        date; timestamp; timestamp(0); timestamp (3) with time zone; timestamp without time zone; timestamptz; time(2);
        time with time zone; uuid; jsonb; bytea; bit(3); interval day to second(2); inet; name; int[]; numeric(4,1)[][];
        daterange; tstzmultirange"""
    types = {spelling.strip(): spelling.strip() for spelling in spellings.split(";")}
    described = ddl.describe_types(site.conn, types)
    assert {type: without_names(built_in_type(type)) for type in types} == {
        type: without_names(column.type) for type, column in described.items()
    }
    assert not any(map(mistake_in, types))


BY_DAY = {"mode": "replace_day", "day_column": "day"}
FOOTER = {"footer": r"^END (?P<rows>\d+) (?P<sum_amount>\S+)"}
CASES = {
    "an empty file": ({}, "", "the file is empty"),
    "no rows": ({}, "id,amount\n", "min_rows"),
    "no rows, allowed": ({"checks": {"min_rows": 0}}, "id,amount\n", None),
    "a missing column": ({}, "id\n1\n", "amount"),
    "an optional column": ({"columns": {"note": {"optional": True}}}, GOOD, None),
    "an unknown column": ({"format": {"extra_columns": "refuse"}}, "id,amount,x\n1,2,3\n", "'x'"),
    "another encoding": ({}, b"id,amount,x\n1,2,\xe9\n", "format.encoding"),
    "too many digits": ({}, "id,amount\n1,4.105\n", "line 2: column amount"),
    "out of range": ({}, "id,amount\n3000000000,1\n", "line 2: column id"),
    "an empty key": ({}, "id,amount\n,1\n", "line 2: column id"),
    "a short row": ({}, "id,amount\n1,2\n3\n", "line 3"),
    "bad rows, allowed": ({"checks": {"max_bad_rows": 1}}, BAD, None),
    "a total": ({"columns": {"id": "text"}}, "id,amount\na,1\nb,2\nTotal,3\n", "line 4"),
    "a right footer": ({"format": FOOTER}, GOOD + "END 1 4.10\n", None),
    "a wrong footer": ({"format": FOOTER}, GOOD + "END 1 4.20\n", "sums to 4.10"),
    "no header": ({"format": {"header": False}, "target": BY_DAY}, "1,4.10\n", None),
    "its own day": ({"target": BY_DAY}, "id,amount,day\n1,2,2026-10-01\n", None),
    "another day": ({"target": BY_DAY}, "id,amount,day\n1,2,2026-10-05\n", "is not this file's day"),
    "outside the window": ({"target": BY_DAY | {"window": "3d"}}, "id,amount,day\n1,2,2026-09-05\n", "target.window"),
    "a history": ({"target": {"mode": "history"}}, GOOD, None),
    "a field of the name": ({"columns": {"sent": {"type": "date", "value": "{date}"}}}, GOOD, None),
    "an expression as key": ({"columns": {"id": {"type": "int", "sql": "amount::int"}}}, "amount\n4\n", None),
    "a filtered bad row": ({"target": {"where": "id < 2"}}, BAD, None),
    "a bad input of where": ({"target": {"where": "amount > 0"}}, BAD, "line 3: column amount"),
    "a short row beside where": ({"target": {"where": "id < 2"}}, "id,amount\n1,2\n3\n", "line 3"),
    "a deleting bad row": ({"target": {"delete_when": "id = 2"}}, BAD, None),
}


@pytest.mark.parametrize(("keys", "content", "cause"), CASES.values(), ids=CASES)
def test_a_sample_gets_the_verdict_of_a_load(site, keys, content, cause):
    target = {"key": ["id"]} | keys.get("target", {})
    site.define(**keys | {"target": target, "columns": COLUMNS | keys.get("columns", {})})
    verdict = verdict_on(site, site.write(content))
    if cause:
        assert isinstance(verdict, ValidationError)
        assert cause in str(verdict)
        assert cause in site.refusal(content)
    else:
        assert verdict.rows == site.load(content).rows


def test_a_bad_row_that_where_may_filter_is_shown(site):
    site.define(target={"key": ["id"], "where": "id < 2"}, columns=COLUMNS)
    [note] = verdict_on(site, site.write(BAD)).notes
    assert "bad, unless target.where filters them:\n  line 3: column amount" in note


def test_what_needs_the_database_is_named(site):
    columns = {"id": "int", "amount": None, "doc": "jsonb", "twice": {"sql": "amount * 2"}}
    site.define(target={"where": "id > 0"}, columns=columns, format=FOOTER, checks={"sql": ["select 1"]})
    assert verdict_on(site, site.write("id,amount,doc\n1,2,{}\nEND 1 2\n")).unchecked[:3] == [
        "the values of amount, whose type only the database knows",
        "the values of doc, which the server parses",
        "the SQL of columns.twice.sql, target.where, checks.sql",
    ]


def test_a_feed_without_columns_has_the_shape_and_the_key_of_its_sample_checked(site):
    site.define(target={"key": ["id"]})
    assert "the feed has no `columns`" in verdict_on(site, site.write("ID;v\n1;a\n")).unchecked[0]
    assert "line 3" in str(verdict_on(site, site.write("ID;v\n1;a\n2;b;c\n")))
    assert isinstance(verdict_on(site, site.write("no;v\n1;a\n")), ValidationError)


def test_a_sample_without_header_or_columns_cannot_be_read(site):
    site.define(format={"header": False})
    verdict = verdict_on(site, site.write("1,a\n"))
    assert isinstance(verdict, FeedError)
    assert "--dry-run" in str(verdict)


def test_the_value_of_an_unstored_column_is_not_shown(site):
    site.define(columns={"id": "int", "pin": {"type": "int", "store": False}})
    message = str(verdict_on(site, site.write("id,pin\n1,hunter2\n")))
    assert "line 2: column pin" in message
    assert "hunter2" not in message


def test_a_sample_of_another_name_may_be_of_any_day_unless_one_is_given(site):
    site.define(target=BY_DAY, columns=COLUMNS)
    sample = site.write(gzip.compress(b"id,amount,day\n1,2,2026-10-05\n"), name="sample.csv.gz")
    done = csv_ingest("validate", site.feed_file, sample)
    assert done.returncode == 0
    assert "its name does not fit t-{date}.csv" in done.stdout
    assert csv_ingest("validate", site.feed_file, sample, "--day", "2026-10-06").returncode == 65


def test_the_parts_of_a_set_are_read_once_and_together(site):
    source = {"file": "{date}/part-*.csv", "several": "parts", "ready": "marker", "marker": "_SUCCESS"}
    site.define(source=source, target={"key": ["id"]}, columns=COLUMNS)
    parts = [site.write(f"id,amount\n{number},1\n", name=f"2026-10-01/part-{number}.csv") for number in (1, 2)]
    [(_, report)] = check_samples(site.feed, parts)
    assert isinstance(report, SampleReport)
    assert report.rows == load_file(site.feed, parts[0], site.conn).rows == 2
    site.write(BAD, name="2026-10-01/part-2.csv")
    assert "part-2.csv, line 3: column amount" in str(verdict_on(site, parts[0]))
