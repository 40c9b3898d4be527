"""What the reader tells the loader about a file, apart from its rows."""

import codecs
import io

import pytest

from airflow_csv_ingest.feed import Format, Source
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, Content, Reader, compression

COLUMNS = [ColumnSpec("id", ColumnType("integer", "integer")), ColumnSpec("n", ColumnType("integer", "integer"))]


def content_of(data):
    return Content(lambda: io.BytesIO(data), "t.csv", Source(root=".", file="*"))


each_encoding = pytest.mark.parametrize(
    ("encoding", "mark", "written_as"),
    [
        ("utf-8", b"", "utf-8"),
        ("utf-8-sig", codecs.BOM_UTF8, "utf-8"),
        ("utf-16", codecs.BOM_UTF16_LE, "utf-16-le"),
        ("utf-16", codecs.BOM_UTF16_BE, "utf-16-be"),
        ("utf-16-le", b"", "utf-16-le"),
        ("utf-32", codecs.BOM_UTF32_BE, "utf-32-be"),
        ("cp500", b"", "cp500"),
    ],
)
each_end = pytest.mark.parametrize(
    ("end", "ended"),
    [("\n", True), ("\r\n", True), ("\r", True), ("\r\n\x1a", True), ("", False), ("\x1a", False), ("\u0a0a", False)],
)


@pytest.fixture
def four_lines(monkeypatch, mark, written_as, end):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 5)
    return content_of(mark + f"id,n\r\n1,1\r\n\r\n2,2{end}".encode(written_as, "replace"))


@each_encoding
@each_end
def test_whether_the_last_line_is_ended(four_lines, encoding, ended):
    assert four_lines.checksums(encoding=encoding).ends_with_line_end is ended


@each_encoding
@each_end
def test_the_number_of_the_last_line(four_lines, encoding, ended):
    assert Reader(four_lines, None, Format(encoding=encoding), COLUMNS).last_line() == 4


@pytest.mark.parametrize(("row", "alarms"), [("2,4", 0), ("x,4", 0), ("2,x", 1), ("2,4,4", 1)])
def test_a_control_total_that_cannot_be_checked_is_an_alarm(row, alarms):
    file = content_of(f"id,n\n1,3\n{row}\nEND 7\n".encode())
    reader = Reader(file, None, Format(footer=r"^END (?P<sum_n>\d+)"), COLUMNS)
    assert sum(batch.count for batch in reader.batches()) == 2
    assert ["n sums to 7, which cannot be checked" in alarm for alarm in reader.findings.alarms] == [True] * alarms
