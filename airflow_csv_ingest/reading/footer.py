"""The closing lines that a feed declares, and their control figures."""

import decimal
import re
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.columns import comparable
from airflow_csv_ingest.reading.lines import count_lines
from airflow_csv_ingest.reading.records import FOOTER_BYTES, Splitter
from airflow_csv_ingest.reading.types.conversion import Converted, Converter
from airflow_csv_ingest.reading.types.converters import as_text
from airflow_csv_ingest.reading.types.numbers import Numbers

_BLANK_LINE = re.compile(r"[\s,;|\"\x1a]*")


class Footer:
    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._figures: dict[str, str] = {}
        self._line = 0
        self._sums = {comparable(group[4:]): Decimal(0) for group in self._pattern.groupindex if group != "rows"}

    def take_from(self, splitter: Splitter, width: int) -> None:
        """Take the closing lines off the splitter's last text. `width` is the header's."""
        size, matched, like_rows = len(splitter.rest), False, set()
        for line in reversed(splitter.rest[-FOOTER_BYTES:].splitlines(keepends=True)):
            text = line.decode(errors="replace").rstrip("\r\n")
            if not _BLANK_LINE.fullmatch(text):
                if not (found := self._pattern.search(text)):
                    break
                figures = {name: value for name, value in found.groupdict().items() if value is not None}
                if figures.keys() & self._figures.keys():  # a figure is stated once, so this line is data
                    break
                if text.count(splitter.dialect.delimiter) + 1 >= width and not text.startswith(("#", "--", "//", "*")):
                    if found[0] in like_rows:
                        raise ValidationError(
                            "format.footer matches the same text here and further down, but this line may be a row. "
                            "Make the pattern match more of each closing line",
                            line=splitter.line + count_lines(splitter.rest[: size - len(line)]),
                        )
                    like_rows.add(found[0])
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

    def verify(self, rows: int, converters: Mapping[str, Converter], unreadable: set[str]) -> list[str]:
        """Refuse the file if a control figure is wrong. Return an alarm for each sum that cannot be checked."""
        if missing := self._pattern.groupindex.keys() - self._figures.keys():
            raise ValidationError(f"the footer does not state {', '.join(sorted(missing))}", line=self._line)
        stated = self._figures.get("rows")
        if stated is not None and (re.sub(r"\D", "", stated).lstrip("0") or "0") != str(rows):
            raise ValidationError(f"the footer says {stated} rows, but the file has {rows}", line=self._line)
        numbers = {comparable(name): it for name, it in converters.items() if isinstance(it, Numbers)}
        alarms = []
        for group in sorted(self._figures.keys() - {"rows"}):
            if (converter := numbers.get(comparable(group[4:]))) is None:
                raise FeedError(f"format.footer: {group} names no number column of the file")
            name = converter.column.name
            stated = self._figures[group].strip()
            total = self._sums[comparable(group[4:])]
            exact, faults = converter.read(arrays.texts_of(stated), np.array([self._line]))
            claim = f"the footer says that {name} sums to {stated}"
            if name in unreadable:
                alarms.append(f"{claim}, which cannot be checked, because a bad row's {name} could not be read")
            elif faults or Decimal(exact.to_text()[0].as_py()) != total:
                raise ValidationError(f"{claim}, but it sums to {total:f}", line=self._line)
        return alarms
