"""The end of a file: a declared footer and its control figures, or a total that nobody declared."""

import decimal
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.columns import comparable
from airflow_csv_ingest.reading.content import count_lines
from airflow_csv_ingest.reading.conversion import Converted, Converter
from airflow_csv_ingest.reading.converters import as_text
from airflow_csv_ingest.reading.numbers import Numbers
from airflow_csv_ingest.reading.records import FOOTER_BYTES, Records, Splitter

FEWEST_ROWS_SUMMED = 5
TOTAL_LABEL = re.compile(
    r"(?i)\W*((grand|sub|overall|report|file)[ _-]?)?"
    r"(totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|totalt|total général|suma|somme|trailer|合計|合计|итого"
    r"|(row|record)[ _]?count|end of (file|report))"
    r"([ _](rows|records|lines|count|amount))?[\W\d]*(rows|records|lines)?"
)
_BLANK_LINE = re.compile(r"[\s,;|\"\x1a]*")


class Footer:
    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._figures: dict[str, str] = {}
        self._line = 0
        self._sums = {comparable(group[4:]): Decimal(0) for group in self._pattern.groupindex if group != "rows"}

    def take_from(self, splitter: Splitter) -> None:
        """Take the closing lines off the splitter's last text."""
        size, matched = len(splitter.rest), False
        for line in reversed(splitter.rest[-FOOTER_BYTES:].splitlines(keepends=True)):
            text = line.decode(errors="replace").rstrip("\r\n")
            if not _BLANK_LINE.fullmatch(text):
                if not (found := self._pattern.search(text)):
                    break
                figures = {name: value for name, value in found.groupdict().items() if value is not None}
                if figures.keys() & self._figures.keys():  # a figure is stated once, so this line is data
                    break
                matched, self._figures = True, self._figures | figures
            size -= len(line)
        self._line = splitter.line + count_lines(splitter.rest.rstrip())
        if not matched:
            cause = f"the file does not end with its footer ({self._pattern.pattern}), so it may be cut short"
            raise ValidationError(cause, line=self._line)
        splitter.rest = splitter.rest[:size]

    def add(self, column: str, converted: Converted) -> None:
        if comparable(column) in self._sums and converted.amounts is not None:
            with decimal.localcontext(prec=decimal.MAX_PREC):
                self._sums[comparable(column)] += sum(map(Decimal, as_text(converted.values).to_pylist()))

    def verify(self, rows: int, converters: Mapping[str, Converter], unreadable: set[str]) -> None:
        """A sum with a value that cannot be read is not checked: that row is reported as bad."""
        if missing := self._pattern.groupindex.keys() - self._figures.keys():
            raise ValidationError(f"the footer does not state {', '.join(sorted(missing))}", line=self._line)
        stated = self._figures.get("rows")
        if stated is not None and (re.sub(r"\D", "", stated).lstrip("0") or "0") != str(rows):
            raise ValidationError(f"the footer says {stated} rows, but the file has {rows}", line=self._line)
        numbers = {comparable(name): it for name, it in converters.items() if isinstance(it, Numbers)}
        for group in sorted(self._figures.keys() - {"rows"}):
            if (converter := numbers.get(comparable(group[4:]))) is None:
                raise FeedError(f"format.footer: {group} names no number column of the file")
            name, stated, total = converter.column.name, self._figures[group].strip(), self._sums[comparable(group[4:])]
            exact, faults = converter.read(arrays.texts_of(stated), np.array([self._line]))
            if name not in unreadable and (faults or Decimal(exact.to_text()[0].as_py()) != total):
                cause = f"the footer says that {name} sums to {stated}, but it sums to {total:f}"
                raise ValidationError(cause, line=self._line)


@dataclass
class _Sum:
    total: float = 0.0
    magnitude: float = 0.0
    count: int = 0
    terms: int = 0
    last: float = 0.0
    last_line: int = 0

    def ends_in_its_total(self) -> bool:
        enough = self.count > FEWEST_ROWS_SUMMED and self.terms > 2 and self.last != 0
        return enough and abs(self.total - 2 * self.last) <= self.magnitude * 1e-12


@dataclass
class TotalWatch:
    """Recognises a last row that is a total, for a feed that says nothing about a footer."""

    last: Records | None = None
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
        if self.last is None:
            return
        line, fields = int(self.last.lines[0]), arrays.trimmed(self.last.fields()[:2000]).to_pylist()
        filled = {name: running for name, running in self._sums.items() if running.last_line == line}
        summed = [name for name, running in filled.items() if running.ends_in_its_total()]
        if label := next((text for text in fields if len(text) < 80 and TOTAL_LABEL.fullmatch(text)), None):
            why = f"it is labelled {label!r}"
        elif summed and (2 * len(summed) >= len(filled) or not all(fields)):  # one of many may match by chance
            why = f"its {summed[0]} is the sum of the rows above"
        else:
            return
        raise ValidationError(
            f"the last row looks like a total: {why}. Set format.footer to a pattern that matches it, "
            "or to false if it is data",
            line=line,
        )
