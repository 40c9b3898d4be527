"""Reading the parts of all dates and times of one shape at once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Bytes, Ints, Mask, to_arrow
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types.time_spellings import time_spellings

FIRST_TWO_DIGIT_YEAR = 1969
YEARS_AHEAD = 10
"""Without `years_from`, a two-digit year lies from the one above to so many years from now."""
_DAYS_IN_400_YEARS = 146097
_DIGIT_BITS = 0x0F  # of an ASCII digit, these are its value


@dataclass(frozen=True)
class TimeShape:
    """The values of one shape, as a matrix of characters in which each part has its own columns.

    A part is a named group of the spelling, such as `year` or `zone_hour`.
    """

    rows: Ints
    """Where the values are in their batch."""
    characters: Bytes
    spelling: re.Match[str]
    named_month: int
    years_from: int | None

    def text(self, part: str) -> str:
        """Return a part as the shape has it, in lower case. It is empty if the shape lacks the part."""
        if part not in self.spelling.re.groupindex:
            return ""
        return (self.spelling[part] or "").lower()

    def has(self, part: str) -> bool:
        return bool(self.text(part))

    def number(self, part: str, skip: int = 0, digits: int | None = None) -> Ints:
        """Return a part as a number, or 0. After `skip` digits it takes the rest, or `digits` padded with zeros."""
        number: Ints = np.zeros(len(self.rows), "int64" if part == "epoch" else "int32")
        if not self.has(part):
            return number
        start, end = self.spelling.span(part)
        start += skip
        stop = start + digits if digits else end
        for position in range(start, stop):
            number *= 10
            if position < end:
                number += self.characters[:, position] & _DIGIT_BITS
        return number

    def days(self, date_order: str) -> tuple[Ints, Mask]:
        """Return the days since 1970, and which dates the calendar has."""
        year = self._year()
        month, day = self._month_and_day(date_order)
        months_since_year_0 = year * 12 + month - 1
        month_start = _month_starts().take(months_since_year_0, mode="clip")
        month_length = _month_starts().take(months_since_year_0 + 1, mode="clip") - month_start
        valid = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= month_length)
        return month_start + day - 1, valid

    def seconds(self) -> tuple[Ints, Mask]:
        """Return the seconds since midnight, and which times the clock has."""
        hour = self.number("hour")
        minute = self.number("minute")
        second = self.number("second")
        valid = (hour < 24) & (minute < 60) & (second < 60)
        if self.text("am_pm") == "a":
            valid &= hour <= 12
            hour = hour % 12
        elif self.text("am_pm") == "p":
            valid &= (hour >= 1) & (hour <= 12)
            hour = hour % 12 + 12
        return (hour * 60 + minute) * 60 + second, valid

    def microseconds(self, kept_digits: int) -> tuple[Ints, Mask]:
        """Return the fraction of the second, rounded to so many digits, and which values that changes."""
        if not self.has("fraction"):
            return np.zeros(len(self.rows), np.int32), np.zeros(len(self.rows), bool)
        microseconds = self.number("fraction", digits=6)
        unit = 10 ** (6 - kept_digits)
        inexact = (microseconds % unit != 0) | (self.number("fraction", skip=6) != 0)
        rounds_up = self.number("fraction", skip=kept_digits, digits=1) >= 5
        return (microseconds // unit + rounds_up) * unit, inexact

    def utc_offset(self) -> tuple[Ints, Mask]:
        """Return the seconds east of UTC, and which offsets PostgreSQL takes."""
        hour = self.number("zone_hour")
        minute = self.number("zone_minute")
        sign = -1 if self.text("sign") == "-" else 1
        return (hour * 60 + minute) * (60 * sign), (hour < 16) & (minute < 60)

    def has_unclear_century(self) -> Mask:
        """Mark the two-digit years that are too far ahead for this century, and too far back for the last."""
        if not self.has("short_year") or self.years_from:
            return np.zeros(len(self.rows), bool)
        return self._year() > date.today().year + YEARS_AHEAD

    def _year(self) -> Ints:
        if self.has("short_year"):
            first = self.years_from or FIRST_TWO_DIGIT_YEAR
            return first + (self.number("short_year") - first) % 100
        return self.number("year")

    def _month_and_day(self, date_order: str) -> tuple[Ints, Ints]:
        if self.has("first") and date_order == "dmy":
            return self.number("next"), self.number("first")
        if self.has("first"):
            return self.number("first"), self.number("next")
        month = self.number("month") + self.named_month
        if self.has("day"):
            return month, self.number("day")
        return month, np.ones(len(self.rows), np.int32)


def time_shapes(texts: pa.Array, column: ColumnSpec, language: str | None) -> Iterator[TimeShape]:
    """Group the texts by shape. A shape comes once for each spelling that fits it, and so perhaps not at all."""
    options = column.options
    patterns, ids = arrays.shapes(texts)
    all_alike = len(patterns) == 1
    rows_by_shape = np.arange(len(ids)) if all_alike else np.argsort(ids, kind="stable")
    bounds = arrays.offsets_of(np.bincount(ids)).tolist()
    for id, pattern in enumerate(patterns):
        for spelling, month in time_spellings(pattern, options.format, column.type.kind == "time", language):
            rows = rows_by_shape[bounds[id] : bounds[id + 1]]
            data, _ = arrays.to_bytes(texts if all_alike else texts.take(to_arrow(rows)))
            yield TimeShape(rows, data.reshape(len(rows), len(pattern)), spelling, month, options.years_from)


@cache
def _month_starts() -> Ints:
    """Return the days since 1970 of the first of each month from the year 0. The calendar repeats after 400 years."""
    first_cycle = np.arange("0000-01", "0400-01", dtype="M8[M]").astype("M8[D]").astype(np.int32)
    cycle_starts = _DAYS_IN_400_YEARS * np.arange(26, dtype=np.int32)  # enough for the year 9999
    starts: Ints = np.add.outer(cycle_starts, first_cycle).ravel()
    return starts
