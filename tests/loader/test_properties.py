"""Random tables come back exactly, and damaged files are never misread."""

import csv
import io
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch
from zoneinfo import ZoneInfo

from babel.dates import format_date
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.reading import splitter
from airflow_csv_ingest.reading.raw_text import Redaction
from airflow_csv_ingest.reading.records import Dialect
from airflow_csv_ingest.reading.splitter import Splitter

TEXTS = st.text(st.sampled_from("ab \t,;|\"'\\\r\nN.é€😀\u00a0"), min_size=1, max_size=8)
MOMENTS = st.datetimes(datetime(1000, 1, 2), datetime(9999, 12, 30))
TYPES = {
    "smallint": st.integers(-(2**15), 2**15 - 1),
    "bigint": st.integers(-(2**63), 2**63 - 1),
    "numeric(12,3)": st.decimals(-(10**8), 10**8, places=3),
    "numeric": st.builds(lambda n, e: Decimal(f"{n}e{e}"), st.integers(-(10**45), 10**45), st.integers(-50, 20)),
    "float8": st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
    "date": MOMENTS.map(datetime.date),
    "timestamp": MOMENTS,
    "timestamptz": MOMENTS.map(lambda moment: moment.replace(tzinfo=UTC)),
    "time": st.times(),
    "uuid": st.uuids(),
    "text": TEXTS,
}
DATES = {"%Y-%m-%d": "dmy", "%d.%m.%Y": "dmy", "%d/%m/%Y": "dmy", "%m/%d/%Y": "mdy", "%d %b %Y": "mdy"}


@st.composite
def tables(draw):
    types = draw(st.lists(st.sampled_from(sorted(TYPES)), min_size=1, max_size=6))
    return types, draw(st.lists(st.tuples(*(st.none() | TYPES[type] for type in types)), min_size=1, max_size=12))


def spelled(value, decimal, grouped, dates):
    if isinstance(value, int | Decimal | float) and not isinstance(value, bool):
        text = repr(value) if isinstance(value, float) else format(Decimal(value), ",f" if grouped else "f")
        return text.translate(str.maketrans(".,", ",.")) if decimal == "," else text
    if hasattr(value, "year"):
        return value.strftime(dates + (" %H:%M:%S.%f%z" if isinstance(value, datetime) else ""))
    return "" if value is None else str(value)


@given(
    table=tables(),
    delimiter=st.sampled_from([*",;\t|", "~|~", "¦"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    always_quoted=st.booleans(),
    escape=st.sampled_from([None, "\\"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    spelling=st.tuples(st.sampled_from(".,"), st.booleans(), st.sampled_from(sorted(DATES))),
)
def test_every_value_comes_back(site, table, delimiter, line_end, always_quoted, escape, encoding, spelling):
    def field(text):
        if not always_quoted and not set(text) & set(f'{delimiter}"\r\n\\'):
            return text
        return '"' + (text.replace("\\", "\\\\").replace('"', '\\"') if escape else text.replace('"', '""')) + '"'

    types, rows = table
    names = ["id", *(f"c{number}" for number in range(len(types)))]
    lines = [names, *([str(id), *(spelled(value, *spelling) for value in row)] for id, row in enumerate(rows))]
    format = {"encoding": encoding, "escape": escape, "trim": False, "footer": False}
    format |= {"delimiter": None if delimiter in ",;\t|" else delimiter}
    format |= {"decimal": spelling[0], "date_order": DATES[spelling[2]]}
    with site.conn.transaction(force_rollback=True):
        site.sql("set local timezone = 'UTC'")
        site.define(", ".join(map(" ".join, zip(names, ["int primary key", *types], strict=True))), format=format)
        content = "".join(delimiter.join(map(field, line)) + line_end for line in lines)
        site.load(content.encode(encoding))
        assert site.sql("select * from t order by id") == [(id, *row) for id, row in enumerate(rows)]
        assert site.load((content + line_end).encode(encoding), day=2).unchanged == len(rows)


@st.composite
def amounts_of_money(draw):
    currency = draw(st.sampled_from(["$", "€", "£", "US$", "EUR", "CHF", "kr", "zł"]))
    layout = draw(st.sampled_from(["{s}{c}{n}", "{s} {c}{n}", "{c}{s}{n}", "{c} {s}{n}", "{s}{n} {c}", "'{s}{n}{c}"]))
    values = draw(st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=8))
    signed = [("-" if value < 0 else "", f"{abs(value):,}") for value in values]
    texts = [layout.format(s=sign, c=currency, n=number) for sign, number in signed]
    return "numeric(12,2)", {}, {}, texts, values


@st.composite
def percentages(draw):
    values = draw(st.lists(st.decimals(-1000, 1000, places=2), min_size=1, max_size=8))
    percent, divisor = draw(st.sampled_from([("fraction", 100), ("points", 1)]))
    return "numeric", {}, {"percent": percent}, [f"{it}%" for it in values], [it / divisor for it in values]


@st.composite
def dates_in_a_language(draw):
    language = draw(st.sampled_from(["de", "fr", "es", "it", "nl", "pt", "pl", "sv", "ru", "tr"]))
    layout = draw(st.sampled_from(["d MMMM y", "dd-MMM-y", "d. MMM y"]))
    days = draw(st.lists(MOMENTS.map(datetime.date), min_size=1, max_size=8))
    return "date", {"language": language}, {}, [format_date(day, layout, language) for day in days], days


@st.composite
def two_digit_years(draw):
    first = draw(st.integers(1900, 2000))
    days = draw(st.lists(st.dates(date(first, 1, 1), date(first + 99, 12, 31)), min_size=1, max_size=8))
    return "date", {}, {"format": "%d.%m.%y", "years_from": first}, [f"{day:%d.%m.%y}" for day in days], days


@st.composite
def instants(draw):
    zone = draw(st.sampled_from(["America/Los_Angeles", "Europe/Berlin", "Europe/London", "Australia/Sydney"]))
    seconds = draw(st.lists(st.integers(10**8, 4 * 10**9), min_size=1, max_size=8))
    moments = [datetime.fromtimestamp(second, UTC) for second in seconds]
    if draw(st.booleans()):
        return "timestamptz", {"timezone": zone}, {"format": "%s"}, list(map(str, seconds)), moments
    texts = [f"{moment.astimezone(ZoneInfo(zone)):%b %d, %Y %I:%M:%S %p %Z}" for moment in moments]
    return "timestamptz", {"timezone": zone}, {}, texts, moments


@given(
    spelling=amounts_of_money() | percentages() | dates_in_a_language() | two_digit_years() | instants(),
    as_a_formula=st.booleans(),
    is_derived=st.booleans(),
)
def test_every_value_of_a_vendors_spelling_comes_back(site, spelling, as_a_formula, is_derived):
    type, format, options, texts, values = spelling
    columns = {"id": "int", "v": options}
    if is_derived:
        columns = {"id": "int", "x": options | {"type": type, "from": "v", "store": False}, "v": {"sql": "x"}}
    rows = [f'{id};="{text}"\n' if as_a_formula else f"{id};{text}\n" for id, text in enumerate(texts)]
    with site.conn.transaction(force_rollback=True):
        site.sql("set local timezone = 'UTC'")
        site.define(f"id int primary key, v {type}", format=format | {"footer": False}, columns=columns)
        site.load("id;v\n" + "".join(rows))
        assert site.sql("select * from t order by id") == list(enumerate(values))


@st.composite
def damaged_files(draw):
    text = io.StringIO()
    cell = st.text(st.sampled_from('ab,"\r\né'), max_size=5)
    csv.writer(text).writerows(draw(st.lists(st.tuples(cell, cell, cell), min_size=1, max_size=12)))
    content = text.getvalue()
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(content)))
        head, tail = content[:at], content[at:]
        content = draw(st.sampled_from([head, head + tail[1:], *(head + extra + tail for extra in '",\n\r')]))
    return content


def strictly(content):
    """Each record that is not blank, with its first line, as Python's strict reader has it. None if it refuses."""
    reader, found, line = csv.reader(io.StringIO(content, newline=""), strict=True), [], 1
    try:
        for fields in reader:
            found += [(line, fields)] if any(fields) else []
            line = reader.line_num + 1
    except csv.Error:
        return None
    return found


@settings(max_examples=max(1500, settings().max_examples))
@given(content=damaged_files(), block=st.integers(1, 40))
def test_records_are_those_of_a_strict_reader_wherever_a_batch_ends(content, block):
    data = content.encode()
    blocks = (data[at : at + block] for at in range(0, len(data), block))
    split = Splitter(Dialect(","), 1, batch_bytes=8, redaction=Redaction())
    try:
        with patch.object(splitter, "FOOTER_BYTES", 1):
            batches = list(split.feed(blocks))
            batches.append(split.finish(split.rest))
        found = [(int(it.lines[n]), it[n : n + 1].fields().to_pylist()) for it in batches for n in range(len(it))]
    except ValidationError:
        found = None
    assert found == strictly(content)


def rows_of_three(content):
    """The rows that a strict reader finds. None unless each has three fields, apart from empty ones after them."""
    records = strictly(content)
    if not records or any(len(fields) < 3 or any(fields[3:]) for _, fields in records):
        return None
    return [fields for _, fields in records]


def loaded_or_none(site, content):
    """The rows that a load leaves in the table, or None if it refuses the file."""
    with site.conn.transaction(force_rollback=True):
        site.define("x text, y text, z text", target={"mode": "append"}, format={"null_values": []})
        try:
            site.load("x,y,z\n" + content)
        except ValidationError:
            assert site.rows() == []
            return None
        return site.rows()


def as_stored(rows):
    return sorted((tuple(fields[:3]) for fields in rows), key=str)


@given(content=damaged_files().filter(lambda content: rows_of_three(content) is None))
def test_a_damaged_file_that_is_no_longer_a_table_is_refused(site, content):
    assert loaded_or_none(site, content) is None


@given(content=damaged_files().filter(rows_of_three))
def test_a_damaged_file_that_is_still_a_table_loads_what_a_strict_reader_gives(site, content):
    rows = rows_of_three(content)
    loaded = loaded_or_none(site, content)
    has_a_line_end_in_a_value = any(set(text) & set("\r\n") for fields in rows for text in fields)
    has_a_lone_quote = '"' in re.split("[,\r\n]", content)
    if all(len(fields) == 3 for fields in rows) and not (has_a_lone_quote and has_a_line_end_in_a_value):
        assert loaded == as_stored(rows)
    else:  # these may be signs of shifted values or of ditto marks, so the file may also be refused
        assert loaded in (as_stored(rows), None)
