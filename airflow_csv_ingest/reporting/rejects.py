"""The rows that were set aside, as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from airflow_csv_ingest.orders_loader.ledger import Ledger

FIELDS = ("day", "file", "load_id", "line", "column", "value", "reason", "raw")
PAGE = 10_000


def read_rejects(ledger: Ledger, day: date | None = None, page: int = PAGE) -> Iterator[Any]:
    """Of the loads that no correction has replaced, newest day first. Read in pages, so any number will do."""
    loads = ledger.query(
        """select id from {ledger}.loads where feed_id = {feed_id} and status = 'loaded' and rejected > 0
             and replaced_by is null and day = coalesce($1, day) order by day desc, rank""",
        day,
    ).fetchall()
    for load in loads:
        line = 0
        while rows := ledger.query(
            """select day, file, load_id, line, column_name, value, reason, raw
               from {ledger}.rejects join {ledger}.loads on id = load_id
               where load_id = $1 and line > $2 order by line limit $3""",
            *(load.id, line, page),
        ).fetchall():
            yield from rows
            line = rows[-1].line


def rejects_csv(ledger: Ledger | None, day: date | None = None) -> Iterator[str]:
    yield ",".join(FIELDS) + "\r\n"
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for row in read_rejects(ledger, day) if ledger else ():
        writer.writerow(map(_inert, row))
        if text.tell() > 1 << 16:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue()


def _inert(value: Any) -> Any:
    """An apostrophe keeps a cell from being a formula, also where a spreadsheet splits the line at `;` or a tab."""
    if not isinstance(value, str):
        return value
    return _BEFORE_A_FORMULA.sub("'", value)


_BEFORE_A_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])|^(?=[\t\r])""")
