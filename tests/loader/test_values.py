"""Each value is stored as the file meant it, or refused with the key that would accept it."""

from datetime import date

import pytest

BERLIN = {"format": {"timezone": "Europe/Berlin"}}
PACIFIC = {"format": {"timezone": "America/Los_Angeles"}}
COMMA, POINT = {"format": {"decimal": ","}}, {"format": {"decimal": "."}}


def column(**options):
    return {"columns": {"id": "int", "v": options}}


def file_of(values, delimiter=","):
    quoted = ('"' + value.replace('"', '""') + '"' for value in values)
    return f"id{delimiter}v\n" + "".join(f"{number}{delimiter}{value}\n" for number, value in enumerate(quoted))


STORED = [
    (
        "text",
        {},
        {"NA": "NA", "NULL": "NULL", "007": "007", r"\N": r"\N", r"\.": r"\.", r"C:\tmp": r"C:\tmp", "": None},
    ),
    ("text", {}, {"\u00a0 padded\t": "padded", "a\r\nb": "a\r\nb", 'say "hi"': 'say "hi"', "à\u00a0": "à"}),
    ("text", {"format": {"trim": False, "null_values": []}}, {" a ": " a ", "": ""}),
    ("text", {"format": {"null_values": ["-"]}}, {"-": None, "--": "--"}),
    ("text", {"format": {"strip_nul": True}}, {"a\0b": "ab"}),
    ("varchar(3)", {}, {"äöü": "äöü"}),
    ("int", column(null_values=["n/a"]), {"n/a": None, "": None, "5": "5"}),
    ("int", {}, {"1e3": "1000", "12.0": "12", "+7": "7", "-007": "-7", "−4": "-4", "1 000": "1000", "1'000": "1000"}),
    ("int", {}, {"1,234,567": "1234567", "1,260": "1260", "12,34,567": "1234567"}),
    ("int", COMMA, {"1.000": "1000"}),
    ("int", POINT, {"1.000": "1"}),
    ("int", column(round=True), {"2.5": "3", "-2.5": "-3", "0.05": "0", "2.49": "2", "0.5": "1"}),
    ("smallint", {}, {"-32768.0": "-32768", "32767": "32767"}),
    ("bigint", {}, {"9223372036854775807": "9223372036854775807", "-9223372036854775808.0": "-9223372036854775808"}),
    ("numeric", {}, {"1.50": "1.50", "0.000": "0.000", "-0": "0", "1e-7": "0.0000001", "12E+3": "12000", ".5": "0.5"}),
    ("numeric", {}, {f"{'9' * 60}.{'1' * 60}": f"{'9' * 60}.{'1' * 60}", "1.260": "1.260"}),
    ("numeric", {}, {"1,234.50": "1234.50", "1,260": "1260"}),
    ("numeric", {}, {"7,25": "7.25", "1.260": "1260", "1\u202f000,5": "1000.5"}),
    ("numeric", {}, {"0,125": "0.125", "1,260": "1.260"}),
    ("numeric", {"format": {"thousands": "."}}, {"1.260": "1260"}),
    ("numeric", {"format": {"negative": "parentheses"}}, {"(1,200.50)": "-1200.50", "-3": "-3"}),
    ("numeric", {"format": {"negative": "trailing"}}, {"12.50-": "-12.50"}),
    ("numeric(5,2)", {}, {"4.1000": "4.10", "999.99": "999.99", "0": "0.00"}),
    ("numeric(5,2)", column(round=True), {"4.125": "4.13"}),
    ("numeric(3,-2)", {}, {"1200": "1200", "0": "0"}),
    ("float8", {}, {"0.1": "0.1", "0.10000000000000001": "0.1", "1e308": "1e+308", "NaN": "NaN", "-inf": "-Infinity"}),
    ("real", {}, {"3.1415927": "3.1415927", "0.1": "0.1"}),
    ("real", column(round=True), {"16777217": "1.6777216e+07"}),
    ("money", {}, {"$1,200.50": "$1,200.50", "-3.5": "-$3.50"}),
    ("boolean", {}, {"Yes": "t", "N": "f", "1": "t", "FALSE": "f", "on": "t", "t": "t"}),
    ("uuid", {}, {"{A0EEBC999C0B4EF8BB6D6BB9BD380A11}": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}),
    (
        "date",
        {},
        dict.fromkeys(["2026-10-02", "2026/10/2", "20261002", "2.10.2026", "2026-10-02 00:00:00"], "2026-10-02"),
    ),
    ("date", {}, dict.fromkeys(["2 Oct 2026", "02-OCT-2026", "October 2nd, 2026", "Fri, 2 Oct 2026"], "2026-10-02")),
    ("date", {}, {"02/10/2026": "2026-02-10", "12/25/2026": "2026-12-25", "0001-01-01": "0001-01-01"}),
    ("date", {}, {"02-10-2026": "2026-10-02", "25-12-2026": "2026-12-25", "29-2-2024": "2024-02-29"}),
    ("date", {}, {"03/03/2026": "2026-03-03"}),
    ("date", {"format": {"date_order": "mdy"}}, {"02.10.2026": "2026-02-10"}),
    ("date", column(format=["%d.%m.%Y", "%d.%m.%y"]), {"02.10.26": "2026-10-02", "1.1.1970": "1970-01-01"}),
    (
        "timestamp",
        {},
        {"2026-10-02T23:59:59.123456000": "2026-10-02 23:59:59.123456", "2026-10-02": "2026-10-02 00:00:00"},
    ),
    (
        "timestamp",
        {},
        {"10/25/2026 12:05 AM": "2026-10-25 00:05:00", "10/25/2026 1:05:09\u202fpm": "2026-10-25 13:05:09"},
    ),
    ("timestamp(0)", column(round=True), {"1999-12-31 23:59:59.5": "2000-01-01 00:00:00"}),
    (
        "timestamptz",
        {},
        dict.fromkeys(["2026-10-02 12:00Z", "20261002T173000+0530", "2026-10-02 12:00 UTC"], "2026-10-02 12:00:00+00"),
    ),
    (
        "timestamptz",
        BERLIN,
        {"2050-07-01 12:00": "2050-07-01 10:00:00+00", "2026-03-29 03:00": "2026-03-29 01:00:00+00"},
    ),
    (
        "timestamptz",
        {"format": {"timezone": "Europe/Berlin", "dst": "earlier"}},
        {"2026-10-25 02:30": "2026-10-25 00:30:00+00"},
    ),
    (
        "timestamptz",
        {"format": {"timezone": "Europe/Berlin", "dst": "later"}},
        {"2026-10-25 02:30": "2026-10-25 01:30:00+00"},
    ),
    ("time", {}, {"7:05": "07:05:00", "11:59:59.5 PM": "23:59:59.5"}),
    ("numeric(4,1)[]", {}, {"{1.50,NULL}": "{1.5,NULL}", "{{1},{2}}": "{{1.0},{2.0}}"}),
    ("date[]", {}, {'{"2026-10-02"}': "{2026-10-02}", "{}": "{}"}),
    ("text[]", {}, {'{a,"b,c"}': '{a,"b,c"}'}),
    ("jsonb", {}, {'{"a": [1, "\\\\"]}': '{"a": [1, "\\\\"]}', "": None}),
    ("interval", {}, {"1 day 2 hours": "1 day 02:00:00"}),
    (
        "numeric",
        {},
        {"$14.20": "14.20", "$1,305.00": "1305.00", "-$8.75": "-8.75", "- $2": "-2", "$-3": "-3", "4": "4"},
    ),
    ("numeric", {}, {"1.234,50 €": "1234.50", "-7,25\u00a0€": "-7.25", "€ 3": "3"}),
    ("numeric", {}, {"EUR 5.5": "5.5", "6 EUR": "6", "EUR-7": "-7"}),
    ("numeric", {}, {"Rs.500": "500", "Rs. 2.5": "2.5"}),
    ("numeric", {"format": {"negative": "parentheses"}}, {"($5.00)": "-5.00", "$(6.00)": "-6.00", "$ (7.00)": "-7.00"}),
    ("numeric", {"format": {"negative": "trailing"}}, {"5,00- kr": "-5.00", "6,00 kr-": "-6.00"}),
    ("int", {}, {"¥500": "500", '="0042"': "42", "'-7": "-7"}),
    ("text", {}, {'="00417"': "00417", '=""': None, "=1+1": "=1+1", "'a": "'a", '="a"&"b"': '="a"&"b"'}),
    ("numeric", column(percent="fraction"), {"9.81%": "0.0981", "-150 %": "-1.50", "0": "0.00", "%5": "0.05"}),
    ("float8", column(percent="fraction"), {"9.81%": "0.0981"}),
    ("int", column(percent="points"), {"12%": "12", "7": "7"}),
    ("date", column(format="%d-%b-%y"), {"16-JUL-69": "1969-07-16", "01-Jan-30": "2030-01-01"}),
    ("date", column(format="%d.%m.%y", years_from=1930), {"16.07.64": "1964-07-16", "1.1.29": "2029-01-01"}),
    (
        "date",
        {"format": {"language": "de"}},
        dict.fromkeys(["3. März 2026", "03-MRZ-2026", "3 Mar 2026"], "2026-03-03"),
    ),
    ("date", {"format": {"language": "fr"}}, {"1er févr. 2026": "2026-02-01", "2 aout 2026": "2026-08-02"}),
    ("date", {"format": {"language": "es"}}, {"14 de mayo de 2026": "2026-05-14"}),
    ("date", {"format": {"language": "pl"}}, {"2 listopada 2026": "2026-11-02"}),
    ("date", {"format": {"language": "hr"}}, {"2. listopada 2026": "2026-10-02"}),
    ("date", {"format": {"language": "ru"}}, {"14 МАЯ 2026": "2026-05-14"}),
    ("timestamptz", BERLIN | column(format="%Y-%m-%dT%H:%MZ"), {"2026-07-01T10:00Z": "2026-07-01 10:00:00+00"}),
    ("timestamptz", column(format="%d.%m.%Y %H:%M UTC"), {"1.7.2026 10:00 UTC": "2026-07-01 10:00:00+00"}),
    ("timestamp", column(format="%Y-%m-%dT%H:%MZ"), {"2026-07-01T10:00Z": "2026-07-01 10:00:00"}),
    (
        "timestamptz",
        PACIFIC,
        {"2026-11-01 01:30 PDT": "2026-11-01 08:30:00+00", "2026-11-01 1:30 AM PST": "2026-11-01 09:30:00+00"},
    ),
    (
        "timestamptz",
        BERLIN | column(format="%s"),
        {"1790000000": "2026-09-21 14:13:20+00", "-1.25": "1969-12-31 23:59:58.75+00"},
    ),
    ("timestamp", column(round=True), {"9999-12-31 23:59:59.9999999": "9999-12-31 23:59:59.999999"}),
    ("timestamp(0)", column(round=True), {"9999-12-31 23:59:59.997": "9999-12-31 23:59:59"}),
    ("interval minute to second", {}, {"03:25": "00:03:25", "-3:25.5": "-00:03:25.5", "1:02:03": "01:02:03"}),
    ("interval hour", {}, {"5": "05:00:00"}),
    ("interval day to hour", {}, {"1 2": "1 day 02:00:00"}),
    (
        "interval",
        {},
        {"P1DT2H": "1 day 02:00:00", "-1 day, 23:34:00": "-1 days +23:34:00", "1.5 years": "1 year 6 mons"},
    ),
    ("interval", {}, {"-1 days -02:00:00": "-1 days -02:00:00", "-00:26:00": "-00:26:00", "1-2": "1 year 2 mons"}),
    ("bytea", {}, {"0x48690A": r"\x48690a", r"\x00ff": r"\x00ff", "hi": r"\x6869"}),
    ("timetz", {}, {"08:00+02": "08:00:00+02"}),
    ("cidr", {}, {"10.1/16": "10.1.0.0/16"}),
    ("daterange", {}, {"[2026-10-01,2026-10-03]": "[2026-10-01,2026-10-04)"}),
]


@pytest.mark.parametrize(("type", "keys", "values"), STORED)
def test_stored_as_meant(site, type, keys, values):
    site.define(f"id int primary key, v {type}", **keys).load(file_of(values))
    assert site.rows("select id, v from t") == sorted((str(n), value) for n, value in enumerate(values.values()))


@pytest.mark.parametrize(("type", "keys", "values"), STORED)
def test_seen_as_unchanged_when_sent_again(site, type, keys, values):
    site.define(f"id int primary key, v {type}", **keys).load(file_of(values))
    assert site.load(file_of(values) + "\n", day=2).unchanged == len(values)


REFUSED = [
    ("int", {}, "12.5", "make the column numeric"),
    ("int", {}, "NaN", "not a number"),
    ("int", {}, "0x1F", "not a number"),
    ("int", {}, "1_000", "not a number"),
    ("int", {}, "-", "null_values"),
    ("bigint", {}, "4.00638E+12", "lost its last digits"),
    ("date", column(format="%m%d%Y"), "1122026", "not a real date"),
    ("interval", {}, "1.23456789 s", "round"),
    ("name", {}, "x" * 64, "unchanged"),
    ('"char"', {}, "abc", "unchanged"),
    ("int", {}, "2147483648", "out of range"),
    ("int", {}, "1.000", "format.decimal"),
    ("bigint", {}, "9223372036854775808", "out of range"),
    ("bigint", {}, "1e400", "out of range"),
    ("numeric", {}, "1,260", "format.decimal"),
    ("numeric", {}, "Infinity", "not a number"),
    ("numeric", {}, "12%", "`percent`"),
    ("numeric", {}, "1,23.5", "not a number"),
    ("numeric", {}, "(5)", "parentheses"),
    ("numeric", {}, "5-", "trailing"),
    ("numeric", COMMA, "1.5", "decimal mark"),
    ("numeric", {"format": {"decimal": ".", "thousands": ""}}, "1,500", "not a number"),
    ("numeric(5,2)", {}, "0.001", "round"),
    ("numeric(5,2)", {}, "1000", "out of range"),
    ("numeric(5,2)", column(round=True), "999.999", "out of range"),
    ("money", {}, "1.0051", "round"),
    ("real", {}, "16777217", "round"),
    ("float8", {}, "9007199254740993", "round"),
    ("float8", {}, "1e-400", "out of range"),
    ("varchar(3)", {}, "abcd", "longer than"),
    ("varchar(3)", {"format": {"trim": False}}, "abc  ", "longer than"),
    ("text", {}, "a\0b", "strip_nul"),
    ("text not null", {}, "", "NOT NULL"),
    ("boolean", {}, "maybe", "not a boolean"),
    ("uuid", {}, "123", "not a uuid"),
    ("date", {}, "today", "not a real date"),
    ("date", {}, "2026-02-29", "not a real date"),
    ("date", {}, "0000-00-00", "not a real date"),
    ("date", {}, "02/10/26", "`format`"),
    ("date", {}, "02/10/2026", "date_order"),
    ("date", {}, "2026-10-02 08:00", "time of day"),
    ("date", column(format=["%d/%m/%Y", "%m/%d/%Y"]), "02/10/2026", "two of the column's formats"),
    ("timestamp", {}, "now", "not a real date"),
    ("timestamp", {}, "2026-10-02 08:00Z", "offset"),
    ("timestamp", {}, "2026-10-02 23:59:60", "not a real date"),
    ("timestamp", {}, "2026-10-02 08:00:00.1234567", "round"),
    ("timestamp(0)", {}, "2026-10-02 08:00:00.5", "round"),
    ("timestamptz", {}, "2026-10-02 08:00", "format.timezone"),
    ("timestamptz", {}, "2026-10-02 08:00 CST", "format.timezone"),
    ("timestamptz", BERLIN, "2026-03-29 02:30", "skipped"),
    ("timestamptz", BERLIN, "2026-10-25 02:30", "repeated"),
    ("time", {}, "08:00+02", "offset"),
    ("timetz", {}, "08:00", "offset"),
    ("numeric(4,1)[]", {}, "{1.25}", "more digits"),
    ("varchar(2)[]", {}, "{abc}", "unchanged"),
    ("date[]", {}, "{02/10/2026}", "ISO"),
    ("timestamp[]", {}, '{"2026-10-02 08:00+02"}', "offset"),
    ("tstzrange", {}, "[2026-10-02 08:00,)", "offset"),
    ("bit(3)", {}, "1010", "unchanged"),
    ("interval(0)", {}, "1.5 seconds", "unchanged"),
    ("jsonb", {}, "{oops", "not a valid jsonb"),
    ("inet", {}, "300.1.1.1", "not a valid inet"),
    ("numeric", {}, "50¢", "not a number"),
    ("numeric", {}, "5 k€", "not a number"),
    ("numeric", {}, "100 CR", "`sql`"),
    ("numeric", column(percent="fraction"), "0.5", "no % sign"),
    ("numeric", column(percent="points"), "$5", "not a percentage"),
    ("numeric(4,2)", column(percent="fraction"), "9.81%", "more digits"),
    ("date", column(format="%d-%b-%y"), "16-JUL-64", "years_from"),
    ("date", {}, "03-Okt-2026", "format.language"),
    ("date", {"format": {"language": "fi"}}, "3 mar 2026", "not a real date"),
    ("date", {}, "46297", "`sql`"),
    ("timestamptz", {}, "1790000000", '"%s"'),
    ("timestamptz", column(format="%s"), "1790000000000", "`sql`"),
    ("timestamp", column(format="%s"), "1790000000", "timestamptz"),
    ("timestamp", PACIFIC, "2026-07-01 10:00 PDT", "timestamptz"),
    ("timestamptz", PACIFIC, "2026-07-01 10:00 PST", "does not use"),
    ("timestamptz", BERLIN | column(format="%Y-%m-%d %H:%M PST"), "2026-01-01 10:00 PST", "does not use"),
    ("interval", {}, "-000000000 00:26:00.000000", "minus"),
    ("interval", {}, "-1 day 2 hours", "minus"),
    ("interval", {}, "1,5 hours", "not an interval"),
    ("interval", {}, "1.3 years", "round"),
    ("interval hour", {}, "1:30", "unchanged"),
    ("interval[]", {}, '{"-1 02:00"}', "minus"),
    ("bytea", {}, "48690A", "decode"),
    ("bytea", {}, "SGk=", "decode"),
    ("bytea[]", {}, "{0x41}", "not spelled"),
    ("timetz", {}, "2026-10-02 08:00+02", "not a time of day"),
    ("timetz", {}, "08:00:00.1234567+02", "round"),
    ("cidr", {}, "10.1", "mask"),
    ("oid", {}, "-1", "whole number"),
    ("int[]", {}, "{1.5}", "not a valid integer[]"),
]


@pytest.mark.parametrize(("type", "keys", "value", "cause"), REFUSED)
def test_refused_with_line_column_and_cause(site, type, keys, value, cause):
    message = site.define(f"id int primary key, v {type}", **keys).refusal(file_of([value]))
    assert "t-2026-10-01.csv" in message and "line 2" in message and "column v" in message and cause in message


@pytest.fixture
def with_a_domain(site):
    site.sql("create domain price as numeric(6,2) check (value > 0); create domain net as price not null")
    return site.define("id int primary key, v net")


def test_a_domain_refuses_what_its_base_type_and_its_constraints_do(with_a_domain):
    message = with_a_domain.refusal("id,v\n1,1.005\n2,-1\n3,\n4,5\n")
    assert all(part in message for part in ("line 2", "round", "line 3", "price_check", "line 4", "NOT NULL"))


def test_a_domain_takes_a_value_of_its_base_type(with_a_domain):
    assert with_a_domain.load("id,v\n1,1.50\n").inserted == 1


@pytest.mark.parametrize("delimiter", ";|\t")
def test_a_point_is_ambiguous_where_commas_do_not_part_the_fields(site, delimiter):
    assert "format.decimal" in site.define("id int primary key, v numeric").refusal(file_of(["1.260"], delimiter))


def test_a_point_that_is_proved_among_semicolons_gets_a_note(site):
    result = site.define("id int primary key, v numeric").load(file_of(["1.260", "2.5"], ";"))
    assert 'format.decimal: "."' in result.notes[0]


@pytest.mark.parametrize(
    ("type", "doubtful", "proof", "stored", "key"),
    [("numeric", "1.260", "7,25", "1260", "decimal"), ("date", "04/07/2031", "07/25/2031", "2031-04-07", "date_order")],
)
def test_proof_may_come_many_batches_later(site, type, doubtful, proof, stored, key):
    result = site.define(f"id int primary key, v {type}").load(file_of([doubtful] * 120_000 + [proof]))
    assert site.value(f"select count(*) from t where v = '{stored}'") == 120_000
    assert f"format.{key}" in result.notes[0]


@pytest.mark.parametrize(
    ("type", "values"), [("numeric", ["1.5", "1.260", "7,25"]), ("date", ["25/07/2031", "04/07/2031", "07/25/2031"])]
)
def test_a_column_that_proves_both_readings_is_never_guessed(site, type, values):
    site.define(f"id int primary key, v {type}", checks={"max_bad_rows": 5})
    message = site.refusal(file_of(values))
    assert "line 2" in message and "line 3" in message and "line 4" in message


def test_dots_do_not_decide_the_order_where_another_column_goes_against_it(site):
    message = site.define("id int primary key, a date, b date").refusal("id,a,b\n1,10.25.2026,10.02.2026\n")
    assert "column b" in message and "column a" in message and "format.date_order" in message


@pytest.mark.parametrize("delimiter", ";|\t")
@pytest.mark.parametrize("type", ["numeric", "int"])
@pytest.mark.parametrize(("proof", "stored"), [("7,25", 2000), ("7.25", 2)])
def test_another_column_proves_the_decimal_mark(site, delimiter, type, proof, stored):
    site.define(f"id int primary key, a {type}, b numeric").load(f"id;a;b\n1;2.000;{proof}\n".replace(";", delimiter))
    assert site.value("select a from t") == stored


def test_two_columns_that_disagree_prove_nothing_for_a_third(site):
    site.define("id int primary key, a numeric, b numeric, c numeric")
    assert "b and c disagree" in site.refusal("id;a;b;c\n1;1.260;7,25;7.25\n")


def test_a_late_file_takes_the_proof_for_its_key_from_another_column(site):
    site.define("id int primary key, n numeric").load("id;n\n1260;9\n", day=2)
    assert site.load("id;n\n1.260;7,25\n").superseded == 1


def test_a_second_currency_is_a_bad_row(site):
    site.define("id int primary key, v numeric", checks={"max_bad_rows": 1}).load("id,v\n1,€3\n2,$14.20\n3,€5\n4,6\n")
    assert site.rows() == [("1", "3"), ("3", "5"), ("4", "6")]


def test_a_two_digit_year_may_be_ten_years_ahead_and_no_more(site):
    year = date.today().year + 10
    site.define("id int primary key, v date", **column(format="%d.%m.%y")).load(f"id,v\n1,01.02.{year % 100}\n")
    assert site.value("select v from t") == date(year, 2, 1)
    assert "years_from" in site.refusal(f"id,v\n1,01.02.{year % 100 + 1}\n", day=2)


@pytest.fixture
def with_a_composite(site):
    site.sql("create type priced as (amount numeric(6,2), since date, note text)")
    return site.define("id int primary key, v priced")


@pytest.mark.parametrize("value", ["(1.005,2026-10-02,a)", "(1,02/10/2026,a)"])
def test_a_field_of_a_composite_is_neither_rounded_nor_guessed(with_a_composite, value):
    assert "unchanged" in with_a_composite.refusal(file_of([value]))


def test_a_composite_in_the_servers_spelling_loads(with_a_composite):
    with_a_composite.load(file_of(["(1.5,2026-10-02,a b)", "(10,,)"]))
    assert with_a_composite.rows("select v from t") == [('(1.50,2026-10-02,"a b")',), ("(10.00,,)",)]


def test_session_settings_change_nothing(site):
    site.define("id int primary key, d date, at timestamptz, v text")
    site.sql("set datestyle = 'SQL, MDY'; set timezone = 'Asia/Tokyo'; set client_encoding = 'LATIN1'")
    site.load("id,d,at,v\n1,02.10.2026,2026-10-02 00:00Z,€\n")
    site.sql("reset all")
    assert site.rows() == [("1", "2026-10-02", "2026-10-02 00:00:00+00", "€")]
