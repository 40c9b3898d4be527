"""The closing lines that a feed declares, and their control figures."""

import decimal
import re
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.columns import comparable
from airflow_csv_ingest.reading.header import Header
from airflow_csv_ingest.reading.lines import count_lines
from airflow_csv_ingest.reading.splitter import FOOTER_BYTES
from airflow_csv_ingest.reading.types.conversion import Converted, Converter
from airflow_csv_ingest.reading.types.converters import as_text
from airflow_csv_ingest.reading.types.numbers import NumberConverter

_BLANK_LINE = re.compile(r"[\s,;|\"\x1a]*")
_COMMENT_STARTS = ("#", "--", "//", "*")


class Footer:
    """Takes the closing lines off one pass over a file, and compares what they state with the rows."""

    def __init__(self, pattern: str, skip: str | None) -> None:
        self._skip = skip
        self._pattern = re.compile(pattern)
        self._stated: dict[str, str] = {}
        self._line = 0
        self._sums = {_summed_column(group): Decimal(0) for group in self._pattern.groupindex if group != "rows"}

    def remove_from(self, tail: bytes, first_line: int, header: Header) -> bytes:
        """Return the end of the file without its closing lines, and keep their figures. It starts on `first_line`."""
        end = len(tail)
        found_any = False
        matches_in_rows = set()
        for line in reversed(tail[-FOOTER_BYTES:].splitlines(keepends=True)):
            start = end - len(line)
            text = line.decode(errors="replace").rstrip("\r\n")
            if _BLANK_LINE.fullmatch(text):
                end = start
                continue
            found = self._pattern.search(text)
            if not found and self._skip and re.search(self._skip, text):
                end = start
                continue
            if not found:
                break
            figures = {group: value for group, value in found.groupdict().items() if value is not None}
            if figures.keys() & self._stated.keys():  # a figure is stated once, so this line is data
                break
            if _could_be_a_row(text, header):
                if found[0] in matches_in_rows:
                    raise ValidationError(
                        "format.footer matches the same text here and further down, but this line may be a row. "
                        "Make the pattern match more of each closing line",
                        line=first_line + count_lines(tail[:start]),
                    )
                matches_in_rows.add(found[0])
            self._stated |= figures
            found_any = True
            end = start

        self._line = first_line + count_lines(tail.rstrip())
        if not found_any:
            cause = f"the file does not end with its footer ({self._pattern.pattern}), so it may be cut short"
            raise ValidationError(cause, line=self._line)
        return tail[:end]

    def sums(self, column: str) -> bool:
        """Tell whether the footer states the sum of a column."""
        return comparable(column) in self._sums

    def restart_sums(self) -> None:
        self._sums = dict.fromkeys(self._sums, Decimal(0))

    def add(self, column: str, converted: Converted) -> None:
        """Add a batch's values to the column's exact sum, if the footer states one."""
        if self.sums(column) and converted.amounts is not None:
            with decimal.localcontext(prec=decimal.MAX_PREC):
                self._sums[comparable(column)] += sum(map(Decimal, as_text(converted.values.drop_null()).to_pylist()))

    def verify(self, rows: int, converters: Mapping[str, Converter], unreadable: set[str]) -> list[str]:
        """Refuse the file if a control figure is wrong. Return an alarm for each sum that cannot be checked."""
        missing = self._pattern.groupindex.keys() - self._stated.keys()
        if missing:
            raise ValidationError(f"the footer does not state {', '.join(sorted(missing))}", line=self._line)
        self._verify_row_count(rows)
        number_columns = {
            comparable(name): converter
            for name, converter in converters.items()
            if isinstance(converter, NumberConverter)
        }
        alarms = []
        for group in sorted(self._stated.keys() - {"rows"}):
            converter = number_columns.get(_summed_column(group))
            if converter is None:
                raise FeedError(f"format.footer: {group} names no number column of the file")
            name = converter.column.name
            stated = self._stated[group].strip()
            stated_sum = self._read_number(stated, converter)
            actual_sum = self._sums[_summed_column(group)]
            claim = f"the footer says that {name} sums to {'a number' if converter.column.is_secret else stated}"
            if name in unreadable:
                alarms.append(f"{claim}, which cannot be checked, because a bad row's {name} could not be read")
            elif stated_sum != actual_sum:
                actual = "does not" if converter.column.is_secret else f"sums to {actual_sum:f}"
                raise ValidationError(f"{claim}, but it {actual}", line=self._line)
        return alarms

    def _verify_row_count(self, rows: int) -> None:
        stated = self._stated.get("rows")
        if stated is None:
            return
        digits = re.sub(r"\D", "", stated).lstrip("0") or "0"
        if digits != str(rows):
            raise ValidationError(f"the footer says {stated} rows, but the file has {rows}", line=self._line)

    def _read_number(self, text: str, converter: NumberConverter) -> Decimal | None:
        """Read a figure as its column's values are read. Return None if it is no number."""
        numbers, faults = converter.read(arrays.texts_of(text), np.array([self._line]))
        if faults:
            return None
        return Decimal(numbers.to_text()[0].as_py())


def _summed_column(group: str) -> str:
    return comparable(group.removeprefix("sum_"))


def _could_be_a_row(text: str, header: Header) -> bool:
    fields = text.count(header.dialect.delimiter) + 1
    return fields >= len(header.names) and not text.startswith(_COMMENT_STARTS)
