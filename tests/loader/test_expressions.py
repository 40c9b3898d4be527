"""`sql`, `store: false` and `where`."""

from contextlib import suppress

import pytest

from airflow_csv_ingest import FeedError, ValidationError
from airflow_csv_ingest.reading import reader
from tests.site import ID_AND_V, counts, numbered

CENTS = {"id": "int", "cents": {"type": "bigint", "store": False}, "amount": {"sql": "cents / 100.0"}}
BY_EMAIL = {"address": {"from": "email", "store": False}, "email": {"sql": "lower(address)"}, "v": "text"}


def derived(site, type, sql, input="text", **keys):
    columns = {"id": "int", "x": {"type": input, "store": False}, "v": {"sql": sql, **keys.pop("options", {})}}
    return site.define(f"id int primary key, v {type}", columns=columns, **keys)


def test_a_new_table_gets_the_derived_column_and_not_its_input(site):
    site.define(target={"key": "id"}, columns=CENTS | {"amount": {"type": "numeric(8,2)", "sql": "cents / 100.0"}})
    site.load("id,cents\n1,250\n")
    assert site.rows() == [("1", "2.50")]


def test_an_unchanged_derived_row_is_not_written(site):
    site.define("id int primary key, amount numeric(8,2)", columns=CENTS).load("id,cents\n1,250\n2,7\n")
    before = site.value("select xmin::text from t where id = 1")
    assert counts(site.load("id,cents\n1,250\n2,8\n", day=2)) == {"unchanged": 1, "updated": 1}
    assert site.value("select xmin::text from t where id = 1") == before


@pytest.mark.parametrize(
    ("type", "sql", "input", "keys", "text", "stored"),
    [
        ("text", "x || '%' -- a comment", "text", {}, "a", "a%"),
        ("text", "''", "text", {}, "a", ""),
        ("text", "' ' || x", "text", {}, "a", " a"),
        ("int", "x * 2", "numeric", {}, "1,5", "3"),
        ("numeric(4,2)", "1.0 / x", "int", {"options": {"round": True}}, "3", "0.33"),
        ("numeric", "x / 8.0::float8", "int", {"format": {"decimal": ","}}, "9", "1.125"),
        ("numeric", "replace(x, ' CR', '')", "text", {"format": {"decimal": ","}}, "1.260,5 CR", "1260.5"),
        ("numeric", "x ->> 'n'", "jsonb", {"format": {"decimal": ","}}, '{"n": 7.25}', "7.25"),
        ("boolean", "x = 'J'", "text", {}, "J", "t"),
        ("date", "date '1899-12-30' + x", "int", {}, "46297", "2026-10-02"),
        ("timestamptz", "to_timestamp(x / 1000.0)", "bigint", {}, "1790000000123", "2026-09-21 14:13:20.123+00"),
        (
            "timestamptz",
            "x + time '12:00'",
            "date",
            {"format": {"timezone": "Asia/Tokyo"}},
            "2.10.2026",
            "2026-10-02 03:00:00+00",
        ),
        ("int", "(x ->> 'n')::int", "jsonb", {}, '{"n": 5}', "5"),
        ("bytea", "decode(x, 'base64')", "text", {}, "SGk=", r"\x4869"),
        ("text", "coalesce(x, 'none')", "text", {}, "", "none"),
        ("text", "(select relname from pg_class where relname = file.x)", "text", {}, "t", "t"),
    ],
)
def test_a_result_is_stored_as_meant(site, type, sql, input, keys, text, stored):
    quoted = text.replace('"', '""')
    derived(site, type, sql, input, **keys).load(f'id;x\n1;"{quoted}"\n')
    assert site.rows() == [("1", stored)]


def test_a_result_does_not_depend_on_the_session(site):
    site.sql("set timezone = 'Asia/Tokyo'; set datestyle = 'SQL, MDY'")
    derived(site, "date", "x::date", "timestamptz").load("id,x\n1,2026-10-02 23:00Z\n")
    assert site.value("show timezone") == "Asia/Tokyo"
    site.sql("reset all")
    assert site.rows() == [("1", "2026-10-02")]


@pytest.mark.parametrize(
    ("type", "sql", "cause"),
    [
        ("numeric(4,2)", "1.0 / (id + 1)", "more digits"),
        ("int", "1 / (2 - id)", "division by zero"),
        ("int", "id * 1.5 + 0.5", "fraction"),
        ("varchar(1)", "id * 5", "longer than"),
        ("int not null", "nullif(id, 2)", "NOT NULL"),
        ("int", "(select generate_series(1, id))", "more than one row"),
    ],
)
def test_a_row_whose_result_fails_or_would_change_is_bad(site, type, sql, cause):
    message = derived(site, type, sql).refusal("id,x\n1,\n2,\n")
    assert "1 of its 2 rows" in message and "line 3: column v" in message and cause in message


def test_results_stay_with_their_rows_over_many_batches(site, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 7)
    keys = {"target": {"where": "id % 3 <> 0"}, "checks": {"max_bad_rows": "100%"}}
    rows = "".join(f"{id},{'bad' if id % 10 == 1 else id % 5}\n" for id in range(100))
    derived(site, "int", "id * 12 / x", "int", **keys).load("id,x\n" + rows)
    expected = [(id, id * 12 // (id % 5)) for id in range(100) if id % 3 and id % 5 and id % 10 != 1]
    assert site.sql("select * from t order by id") == expected


@pytest.mark.parametrize(
    "sql",
    ["centz / 100", "cents +", "sum(cents)", "row_number() over ()", "generate_series(1, 2)", "1; select 2", "$1"],
)
def test_a_mistake_is_a_feed_error_with_its_line_before_any_row_is_read(site, sql):
    site.define("id int primary key, amount numeric", columns=CENTS | {"amount": {"sql": sql}})
    line = next(number for number, text in enumerate(site.feed_file.read_text().splitlines(), 1) if "sql:" in text)
    assert f"t.yaml, line {line}: columns.amount.sql" in site.refusal('id,cents\n"open', kind=FeedError)


def test_where_must_be_a_condition(site):
    assert "target.where" in site.define(ID_AND_V, target={"where": "id"}).refusal("id,v\n1,a\n", kind=FeedError)


def test_a_derived_key_keeps_the_order_of_days(site):
    site.define("email text primary key, v text", columns=BY_EMAIL).load("email,v\nKim@a.b,new\n", day=2)
    assert counts(site.load("email,v\nKIM@a.b,old\nlee@a.b,old\n")) == {"superseded": 1, "inserted": 1}


def test_a_derived_key_finds_duplicates(site):
    site.define("email text primary key, v text", columns=BY_EMAIL)
    assert "repeats" in site.refusal("email,v\nKim@a.b,1\nKIM@a.b,2\n")


def test_an_expression_may_use_a_field_of_the_name_and_the_day(site):
    columns = {"id": "int", "shop": {"value": "{shop}", "store": False}, "v": {"sql": "upper(shop) || day"}}
    keys = {"source": {"file": "{shop}-{date}.csv"}, "target": {"day_column": "day"}, "columns": columns}
    site.define(f"{ID_AND_V}, day date", **keys).load("id\n1\n", name="n-2026-10-01.csv")
    assert site.rows("select v from t") == [("N2026-10-01",)]


def test_a_derived_column_keeps_its_value_where_its_optional_input_is_absent(site):
    columns = CENTS | {"cents": {"type": "bigint", "store": False, "optional": True}}
    site.define("id int primary key, amount numeric(8,2)", columns=columns).load("id,cents\n1,250\n")
    site.load("id\n1\n", day=2)
    assert site.rows() == [("1", "2.50")]


@pytest.mark.parametrize("allowed", [0, 9])
@pytest.mark.parametrize(
    ("input", "type", "sql", "content"),
    [
        ("text", "text", "md5(x)", "id,x\nbad,900-00-0001\n"),
        ("int", "int", "x", "id,x\n1,900-00-0001\n"),
        ("text", "int", "x", "id,x\n1,900-00-0001\n"),
        ("text", "int", "x::int", "id,x\n1,900-00-0001\n"),
        ("text", "inet", "x", "id,x\n1,900-00-0001\n"),
        ("numeric", "int", "1", 'id,x\n1,"900,001"\n'),
        ("text", "text", "md5(x)", "id,x\n1,900-00-0001,more\n"),
        ("text", "text", "md5(x)", "1,900-00-0001\n"),
    ],
)
def test_a_value_that_is_not_stored_is_never_shown(site, input, type, sql, content, allowed):
    derived(site, type, sql, input, checks={"max_bad_rows": allowed, "min_rows": 0})
    try:
        result = site.load(content)
    except ValidationError as error:
        result = error.result
    assert result.error or result.rejected
    shown = [result.error, result.notes, site.sql("table csv_ingest.rejects")]
    assert "900" not in str([*shown, site.sql("select error, error_for_sender, notes from csv_ingest.loads")])


def test_filtered_rows_are_counted_also_in_the_ledger(site):
    result = site.define(ID_AND_V, target={"where": "v <> 'test'"}).load("id,v\n1,sale\n2,test\n")
    assert counts(result) == {"inserted": 1, "filtered": 1}
    assert site.value("select filtered from csv_ingest.loads") == 1


def test_a_note_counts_the_rows_for_which_where_is_null(site):
    result = site.define(ID_AND_V, target={"where": "v <> 'test'"}).load("id,v\n1,sale\n2,\n")
    assert "null for 1" in result.notes[0]


def test_a_filtered_row_is_neither_bad_nor_a_duplicate(site):
    site.define("id int primary key, v text not null, n int", target={"where": "v = 'keep'"})
    assert counts(site.load("id,v,n\n1,keep,1\n1,drop,oops\n,,\n2,,3\n")) == {"inserted": 1, "filtered": 2}


def test_a_row_for_which_where_cannot_be_worked_out_is_bad(site):
    site.define("id int primary key, n int", target={"where": "10 / n > 1"}, checks={"max_bad_rows": 2})
    assert counts(site.load("id,n\n1,2\n2,0\n3,x\n4,20\n")) == {"inserted": 1, "rejected": 2, "filtered": 1}


def test_a_filtered_row_holds_no_key(site):
    site.define(ID_AND_V, target={"where": "v <> 'test'"}).load("id,v\n1,test\n2,b\n", day=2)
    site.load("id,v\n1,a\n")
    assert site.rows() == [("1", "a"), ("2", "b")]


def test_a_snapshot_deletes_a_row_that_is_now_filtered(site):
    site.define(ID_AND_V, target={"mode": "snapshot", "where": "v <> 'test'"}).load("id,v\n" + numbered(1, 3))
    assert site.load("id,v\n1,a\n2,test\n3,a\n", day=2).deleted == 1


def test_control_totals_count_the_filtered_rows(site):
    footer = r"^END,(?P<rows>\d+),(?P<sum_n>\d+)"
    site.define("id int primary key, n int", target={"where": "n < 5"}, format={"footer": footer})
    assert counts(site.load("id,n\n1,2\n2,7\n3,\nEND,3,9\n")) == {"inserted": 1, "filtered": 2}


@pytest.mark.parametrize(
    ("sql", "distinct"), [("(12 / x)::text", 3), ("coalesce(x::text, 'none')", 5), ("x || random()::text", 8000)]
)
def test_a_column_of_few_values_gives_each_row_its_own_result(site, sql, distinct):
    rows = "".join(f"{id},{['', 0, 1, 2, 3][id % 5]}\n" for id in range(10_000))
    derived(site, "text", sql, "int", checks={"max_bad_rows": "20%"}).load("id,x\n" + rows)
    assert site.value("select count(distinct v) from t") == distinct
    assert site.value("select count(distinct (v, id % 5)) from t where v is not null") == distinct


def test_a_text_result_is_not_read_by_the_files_decimal_comma(site):
    derived(site, "numeric", "x ->> 'n'", "jsonb", format={"decimal": ","})
    assert "to give a number" in site.refusal('id;x\n1;{"n": 1.125}\n')


@pytest.mark.parametrize("constraint", ["check (v < '9')", "unique", "references parent"])
@pytest.mark.parametrize("allowed", [0, 9])
def test_a_constraint_does_not_quote_what_comes_from_a_column_that_is_not_stored(site, constraint, allowed):
    site.sql("create table parent (v text primary key)")
    derived(site, f"text {constraint}", "x", checks={"max_bad_rows": allowed, "min_rows": 0})
    with suppress(ValidationError):
        site.load("id,x\n1,900-00\n2,900-00\n")
    shown = site.sql("select error from csv_ingest.loads union all select r::text from csv_ingest.rejects r")
    assert any(shown[-1]) and "900" not in str(shown)
