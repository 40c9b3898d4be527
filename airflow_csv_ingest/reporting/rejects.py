"""The rejected rows, as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.ledger.reports import RejectedRow, attempts_on, rejected_rows
from airflow_csv_ingest.reporting.versions import is_later_version, open_errors

FIELDS = ("day", "file", "load_id", "line", "column", "value", "reason", "raw")
PAGE = 10_000
CHUNK_SIZE = 1 << 16
_BEFORE_A_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r])""")


def loads_with_bad_rows(ledger: Ledger, day: date | None = None) -> list[int]:
    """Return the id of each delivery's latest version that has bad rows, of one day or of all, newest day first.

    That is its refusal while that is open, and otherwise its current load.
    """
    by_day = defaultdict(list)
    days = [ledger.feed.source.pattern.period_of(day).start] if day else []
    for attempt in attempts_on(ledger, days, with_days_of_bad_rows=day is None):
        by_day[attempt.day].append(attempt)
    load_ids = []
    for _, attempts in sorted(by_day.items(), reverse=True):
        refusals = [error for error in open_errors(ledger.feed, attempts) if error.status == "refused"]
        current = [attempt for attempt in attempts if attempt.is_current]
        for attempt in sorted(refusals + current, key=lambda attempt: attempt.rank):
            if attempt.rejected and not any(is_later_version(ledger.feed, other, attempt) for other in refusals):
                load_ids.append(attempt.id)
    return load_ids


def read_rejects(ledger: Ledger, load_ids: Iterable[int] | None = None, page: int = PAGE) -> Iterator[RejectedRow]:
    """Yield the bad rows of these loads, or else of all latest versions. Any number will do, as they come in pages."""
    for load_id in loads_with_bad_rows(ledger) if load_ids is None else load_ids:
        last_line = 0
        while rows := rejected_rows(ledger, load_id, last_line, page):
            yield from rows
            last_line = rows[-1].position


def rejects_csv(rows: Iterable[RejectedRow]) -> Iterator[str]:
    """Yield bad rows as CSV, in chunks."""
    yield ",".join(FIELDS) + "\r\n"
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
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
