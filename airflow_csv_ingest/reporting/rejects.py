"""The rejected rows, as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import date

from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.ledger.reports import RejectedRow, loads_with_rejects, rejected_rows

FIELDS = ("day", "file", "load_id", "line", "column", "value", "reason", "raw")
PAGE = 10_000
CHUNK_SIZE = 1 << 16
_BEFORE_A_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r])""")


def read_rejects(ledger: Ledger, day: date | None = None, page: int = PAGE) -> Iterator[RejectedRow]:
    """Yield the rejected rows of the current loads, newest day first. They are read in pages, so any number will do."""
    for load_id in loads_with_rejects(ledger, day):
        last_line = 0
        while rows := rejected_rows(ledger, load_id, last_line, page):
            yield from rows
            last_line = rows[-1].position


def rejects_csv(ledger: Ledger | None, day: date | None = None) -> Iterator[str]:
    """Yield the rejected rows as CSV, in chunks. Without a ledger there is only the header."""
    yield ",".join(FIELDS) + "\r\n"
    if ledger is None:
        return
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in read_rejects(ledger, day):
        cells = (row.day, row.file, row.load_id, row.line, row.column_name, row.value, row.reason, row.raw)
        writer.writerow(map(_escape_formulas, cells))
        if text.tell() > CHUNK_SIZE:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue()


def _escape_formulas(value: object) -> object:
    """Put an apostrophe before a formula, also where a spreadsheet might split the line at `;` or a tab."""
    if not isinstance(value, str):
        return value
    return _BEFORE_A_FORMULA.sub("'", value)
