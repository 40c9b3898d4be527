"""What the ledger and the messages keep of bad rows, and what that costs."""

import subprocess
import sys

import pytest

from airflow_csv_ingest.reading import reader
from tests.site import CSV_INGEST, numbered

SECRET = "900-00-0002"
TABLE = "id int primary key, n int check (n <> 13), v text unique"
LENIENT = {"max_bad_rows": "100%"}


def rejects(site):
    return site.sql("select line, column_name, raw from csv_ingest.rejects order by line")


def ledger_text(site):
    tables = site.sql("select tablename from pg_tables where schemaname = 'csv_ingest'")
    return str([site.sql(f"select t::text from csv_ingest.{name} t") for (name,) in tables])


ROWS_WITH_SECRETS = [
    (f'{SECRET},2, x ,{SECRET},"{SECRET},\n","b ""c"""', "n", ',2, x ,,,"b ""c"""'),
    (f"{SECRET},2,13,{SECRET},{SECRET},b", "n", ",2,13,,,b"),
    (f"{SECRET},2,2,{SECRET},{SECRET},a", "v", ",2,2,,,a"),
    (f"2,2,{SECRET},{SECRET},b", None, ""),
    (f"Doe, {SECRET},2,2,{SECRET},{SECRET},b", None, ""),
]


def file_with(row):
    return f"name,id,n,ssn,,v\r\nx,1,1,x,x,a\r\n{row}\r\n"


@pytest.mark.parametrize("row", [row for row, _, _ in ROWS_WITH_SECRETS])
def test_a_field_that_is_not_loaded_is_in_no_refusal(site, row):
    assert SECRET not in site.define(TABLE).refusal(file_with(row))


@pytest.mark.parametrize(("row", "column", "raw"), ROWS_WITH_SECRETS)
def test_a_field_that_is_not_loaded_is_blank_in_the_reject(site, row, column, raw):
    assert site.define(TABLE, checks=LENIENT).load(file_with(row)).rejected == 1
    assert rejects(site) == [(3, column, raw)]


@pytest.mark.parametrize("row", [row for row, _, _ in ROWS_WITH_SECRETS])
def test_a_field_that_is_not_loaded_is_nowhere_in_the_ledger(site, row):
    site.define(TABLE).refusal(file_with(row))
    site.define(checks=LENIENT).load(file_with(row))
    assert SECRET not in ledger_text(site)


def test_the_raw_text_is_unchanged_where_all_columns_are_loaded(site):
    rows = ['2, x ,"b"', "3,3", 'y,z,"c\nd"', "id,n,v"]
    site.define(TABLE, checks=LENIENT).load("\n".join(["id,n,v", "1,1,a", *rows, ""]))
    assert rejects(site) == [(3, "n", rows[0]), (4, None, rows[1]), (5, "id", rows[2]), (7, None, rows[3])]


@pytest.mark.parametrize(
    ("text", "format", "cause"),
    [
        (f"1,{SECRET},1,a\n", {}, "format.header"),
        (f"1~{SECRET}~1~a\n", {}, "format.delimiter"),
        (f"id,ssn,n,v\n1,x,1,a\nssn,n,id,v\n{SECRET},2,2,b\n", {}, "line 3: the row repeats the header in another"),
        (f"id,ssn,n,v\n1,x,1,a\n9,{SECRET},2,b\n9,{SECRET},2,b\n", {"footer": "^9.*"}, "may be a row"),
    ],
)
def test_no_message_quotes_a_line_with_such_a_field(site, text, format, cause):
    message = site.define(TABLE, format=format, checks=LENIENT).refusal(text)
    assert cause in message and SECRET not in message + ledger_text(site)


@pytest.fixture
def report_of_several_batches(site, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 64)
    site.define("id int primary key, a int, b int")
    return site.refusal("id,a,b\n" + numbered(1, 100, "{},x,y\n") + numbered(101, 150, "{},1,y\n"))


def test_the_report_counts_every_bad_row_and_cell(report_of_several_batches):
    assert "150 of its 150 rows" in report_of_several_batches
    assert "100 × column a" in report_of_several_batches
    assert "150 × column b" in report_of_several_batches


def test_the_report_lists_the_first_bad_cells(report_of_several_batches):
    assert "line 11: column b: 'y'" in report_of_several_batches
    assert "line 12:" not in report_of_several_batches


PEAK_MEGABYTES = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> (20 if sys.platform == "darwin" else 10))"""


@pytest.mark.parametrize(("columns", "rows"), [(400, 10_000), (1, 1_000_000)])
def test_bad_cells_take_little_memory(site, columns, rows):
    names = [f"c{number}" for number in range(columns)]
    site.define(", ".join(f"{name} float8" for name in names))
    site.define(target={"mode": "append"}, checks=LENIENT | {"min_rows": 0})
    file = site.write(",".join(names) + "\n" + (",".join(["NA"] * columns) + "\n") * rows)
    command = [CSV_INGEST, "load", site.feed_file, file, "--dsn", site.dsn]
    assert int(subprocess.check_output([sys.executable, "-c", PEAK_MEGABYTES, *command])) < 500
    assert site.value("select count(*) from csv_ingest.rejects") == rows


@pytest.mark.parametrize("bad", ["oops", "-1"], ids=["by the reader", "by the server"])
def test_the_latest_refusal_keeps_its_bad_rows(site, bad, monkeypatch):
    monkeypatch.setattr("airflow_csv_ingest.orders_loader.write.rejects.MOST_KEPT_ROWS", 50)
    kept = """select l.rejected, count(*), min(raw) from csv_ingest.rejects join csv_ingest.loads l on id = load_id
              where status = 'refused' group by id"""
    site.define("id int primary key, n int check (n > 0)")
    site.refusal("id,n\n" + numbered(10, 69, "{}," + bad + "\n"))
    assert site.sql(kept) == [(60, 50, f"10,{bad}")]

    site.refusal(f"id,n\n1,1\n2,{bad}\n")
    assert site.sql(kept) == [(1, 1, f"2,{bad}")]
