"""Recognising the lines that close a file, such as a row of totals, where no feed declares a footer.

A load refuses a file that `TotalDetector` doubts. `init` drafts a footer for the lines that `closing_lines` finds.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_csv_ingest.errors import TotalRowError
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.records import Records

MAX_CLOSING_ROWS = 3
MIN_ROWS_SUMMED = 5
MIN_ROWS_SUMMED_WITH_A_HINT = 2
_MAX_LABEL_LENGTH = 80
_MAX_FIELDS_SEARCHED = 2000
_ROWS_COMPARED = 200
_FLOAT_TOLERANCE = 1e-12

# A whole field, such as `Grand total:` or `Record count 120`.
_TOTAL_LABEL = re.compile(
    r"(?i)\W*((grand|sub|overall|report|file)[ _-]?)?"
    r"(totals?|sum|summe|(ins)?gesamt(summe|ergebnis|betrag)?|totale|totaal|totalt|total g[ée]n[ée]ral"
    r"|suma|somme|trailer|合計|合计|итого|(row|record)[ _]?count|end of (file|report))"
    r"([ _](rows|records|lines|count|amount))?[\W\d]*(rows|records|lines)?"
)
# The start of a field, such as `Total for October`. It is only a hint, since `Total Wine` is a name.
_TOTAL_WORD = re.compile(r"(?i)\W*(grand |sub)?(tota?al[es]?|summe|(ins)?gesamt\w*|итого|合計|合计)\b")
_STATISTIC = re.compile(r"(?i)\W*(average|avg|mean|count|min|max)\W*")
# The text before a whole number, or else the text short of the first digit.
_LABEL_AND_COUNT = re.compile(r"\D*(?P<count>\d*)(?![\d.])|\D*")


@dataclass
class _RunningSum:
    total: float = 0.0
    absolute_total: float = 0.0
    count: int = 0
    nonzero_count: int = 0
    last: float = 0.0
    last_line: int = 0

    def add(self, amounts: NDArray[np.float64], last_line: int) -> None:
        with np.errstate(all="ignore"):
            self.total += float(amounts.sum())
            self.absolute_total += float(np.abs(amounts).sum())
        self.count += len(amounts)
        self.nonzero_count += int(np.count_nonzero(amounts))
        self.last = float(amounts[-1])
        self.last_line = last_line

    def ends_in_its_total(self, min_rows: int) -> bool:
        """Tell whether the last value is the sum of at least `min_rows` others, of which two or more are not zero."""
        if self.count <= min_rows or self.nonzero_count <= 2 or self.last == 0:
            return False
        return abs(self.total - 2 * self.last) <= self.absolute_total * _FLOAT_TOLERANCE


class TotalDetector:
    """Follows one pass over a file, and refuses it if it seems to end in a row of totals."""

    def __init__(self) -> None:
        self._last_records: Records | None = None
        self._sums: dict[str, _RunningSum] = {}

    def add_records(self, records: Records) -> None:
        self._last_records = records[-MAX_CLOSING_ROWS:]

    def add_amounts(self, column: str, amounts: NDArray[Any], last_line: int) -> None:
        running = self._sums.setdefault(column, _RunningSum())
        running.add(amounts.astype(np.float64, copy=False), last_line)

    def verify(self) -> None:
        """Look at the last row, and above it for as long as the lines are remarks rather than rows."""
        if self._last_records is None:
            return
        for index, (line, fields) in enumerate(_from_the_end(self._last_records)):
            reason = self._why_last_row_is_a_total(line, fields) if index == 0 else _why_earlier_row_is_a_total(fields)
            if reason:
                raise TotalRowError(
                    f"this row looks like a total: {reason}. Set format.footer to a pattern that matches the closing "
                    "lines, or to false if they are data",
                    line=line,
                )
            is_whole_row = len(fields) > 1 and all(fields) and not _STATISTIC.fullmatch(fields[0])
            if is_whole_row:
                return

    def _why_last_row_is_a_total(self, line: int, fields: list[str]) -> str | None:
        for text in fields:
            if _is_total_label(text):
                return f"it is labelled {text!r}"
        has_hint = any(_TOTAL_WORD.match(text[:_MAX_LABEL_LENGTH]) for text in fields)
        min_rows = MIN_ROWS_SUMMED_WITH_A_HINT if has_hint else MIN_ROWS_SUMMED
        filled = [name for name, running in self._sums.items() if running.last_line == line]
        summed = [name for name in filled if self._sums[name].ends_in_its_total(min_rows)]
        # Among many number columns one may match by chance, so that needs a second sign.
        most_are_sums = 2 * len(summed) >= len(filled)
        has_gaps = not all(fields)
        if summed and (has_hint or most_are_sums or has_gaps):
            return f"its {summed[0]} is the sum of the rows above"
        return None


def closing_lines(records: Records, width: int) -> list[str]:
    """Return the lines at the end of a file's last batch that seem not to be rows, from the last one upwards.

    Such a line has fewer than `width` fields or is labelled as a total, and no line above it begins in the same way.
    """
    texts: list[str] = []
    for _, fields in _from_the_end(records[1:][-MAX_CLOSING_ROWS:]):
        if len(fields) >= width and not _is_total_label(_first_filled(fields)):
            break
        remaining = records[: len(records) - len(texts)]
        *above, text = remaining[-_ROWS_COMPARED:].raw().to_pylist()
        label, _ = _label_and_count(text)
        if not label or any(other.startswith(label) for other in above):
            break
        texts.append(text)
    return texts


def footer_pattern(text: str, rows: int) -> str:
    """Return a `format.footer` that matches a closing line, and checks the count of rows if the line states it."""
    label, count = _label_and_count(text)
    pattern = "^" + re.escape(label).replace("\\ ", " ")
    may_be_a_sum = "otal" in label.lower()
    if count == rows and not may_be_a_sum:
        pattern += r"(?P<rows>\d+)"
    return pattern


def _label_and_count(text: str) -> tuple[str, int | None]:
    """Split a line such as `TRAILER;120` into `TRAILER;` and 120."""
    found = _LABEL_AND_COUNT.match(text)
    assert found is not None  # every part of the pattern is optional
    count = found["count"]
    if not count:
        return found[0], None
    return found[0].removesuffix(count), int(count[:20])


def _from_the_end(records: Records) -> list[tuple[int, list[str]]]:
    """Return the line and the trimmed fields of each of a few records, the last one first."""
    rows = []
    for index in reversed(range(len(records))):
        fields = records[index : index + 1].fields()[:_MAX_FIELDS_SEARCHED]
        rows.append((int(records.lines[index]), arrays.trimmed(fields).to_pylist()))
    return rows


def _why_earlier_row_is_a_total(fields: list[str]) -> str | None:
    label = _first_filled(fields)
    if _is_total_label(label) and _TOTAL_WORD.match(label):
        return f"it is labelled {label!r}"
    return None


def _is_total_label(text: str) -> bool:
    return len(text) < _MAX_LABEL_LENGTH and bool(_TOTAL_LABEL.fullmatch(text))


def _first_filled(fields: list[str]) -> str:
    return next((text for text in fields if text), "")
