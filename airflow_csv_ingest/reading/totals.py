"""Recognising a row of totals at the end of a file, for a feed that says nothing about a footer."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.records import Records

FEWEST_ROWS_SUMMED = 5
CLOSING_ROWS = 3
_TOTAL_LABEL = re.compile(
    r"(?i)\W*((grand|sub|overall|report|file)[ _-]?)?"
    r"(totals?|sum|summe|(ins)?gesamt(summe|ergebnis|betrag)?|totale|totaal|totalt|total g[ée]n[ée]ral"
    r"|suma|somme|trailer|合計|合计|итого|(row|record)[ _]?count|end of (file|report))"
    r"([ _](rows|records|lines|count|amount))?[\W\d]*(rows|records|lines)?"
)
_TOTAL_WORD = re.compile(r"(?i)\W*(grand |sub)?(tota?al[es]?|summe|(ins)?gesamt\w*|итого|合計|合计)\b")
_STATISTIC = re.compile(r"(?i)\W*(average|avg|mean|count|min|max)\W*")


@dataclass
class _Sum:
    total: float = 0.0
    magnitude: float = 0.0
    count: int = 0
    terms: int = 0
    last: float = 0.0
    last_line: int = 0

    def ends_in_its_total(self, fewest_rows: int) -> bool:
        enough = self.count > fewest_rows and self.terms > 2 and self.last != 0
        return enough and abs(self.total - 2 * self.last) <= self.magnitude * 1e-12


@dataclass
class TotalWatch:
    closing: Records | None = None
    _sums: dict[str, _Sum] = field(default_factory=dict)

    def add(self, column: str, amounts: NDArray[Any], last_line: int) -> None:
        running, amounts = self._sums.setdefault(column, _Sum()), amounts.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            running.total += float(amounts.sum())
            running.magnitude += float(np.abs(amounts).sum())
        running.count += len(amounts)
        running.terms += int(np.count_nonzero(amounts))
        running.last, running.last_line = float(amounts[-1]), last_line

    def verify(self) -> None:
        if self.closing is None:
            return
        for index in reversed(range(len(self.closing))):
            row = self.closing[index : index + 1]
            line, fields = int(row.lines[0]), arrays.trimmed(row.fields()[:2000]).to_pylist()
            if why := self._why_last(line, fields) if index == len(self.closing) - 1 else _why_above_a_remark(fields):
                raise ValidationError(
                    f"this row looks like a total: {why}. Set format.footer to a pattern that matches the closing "
                    "lines, or to false if they are data",
                    line=line,
                )
            if len(fields) > 1 and all(fields) and not _STATISTIC.fullmatch(fields[0]):
                return  # a whole row, so what is above it does not close the file

    def _why_last(self, line: int, fields: list[str]) -> str | None:
        if label := next(filter(is_label, fields), None):
            return f"it is labelled {label!r}"
        hinted = any(_TOTAL_WORD.match(text[:80]) for text in fields)  # as in "Total for October"
        filled = {name: running for name, running in self._sums.items() if running.last_line == line}
        summed = [name for name, it in filled.items() if it.ends_in_its_total(2 if hinted else FEWEST_ROWS_SUMMED)]
        if summed and (hinted or 2 * len(summed) >= len(filled) or not all(fields)):  # one of many may match by chance
            return f"its {summed[0]} is the sum of the rows above"
        return None


def is_label(text: str) -> bool:
    return len(text) < 80 and bool(_TOTAL_LABEL.fullmatch(text))


def _why_above_a_remark(fields: list[str]) -> str | None:
    first = next(filter(None, fields), "")
    return f"it is labelled {first!r}" if is_label(first) and _TOTAL_WORD.match(first) else None
