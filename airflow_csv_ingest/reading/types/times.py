"""Dates, times and timestamps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types import zones
from airflow_csv_ingest.reading.types.conversion import (
    NULL_ADVICE,
    Context,
    Converted,
    Converter,
    InferredFormat,
    example,
)
from airflow_csv_ingest.reading.types.time_spellings import MONTHS, time_spellings

MICROS = 1_000_000
ARROW_TYPES = {
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "+00:00"),
    "time": pa.time64("us"),
}


@cache
def _month_starts() -> Ints:
    """Days since 1970 of the first of each month from the year 0, by the 400-year cycle."""
    cycle = np.arange("0000-01", "0400-01", dtype="M8[M]").astype("M8[D]").astype(np.int32)
    return (cycle + 146097 * np.arange(26, dtype=np.int32)[:, None]).ravel()


@dataclass(frozen=True)
class _Group:
    """Values of one shape, as a matrix of characters in which each part has its own columns."""

    rows: Ints
    characters: Ints
    spelling: re.Match[str]

    def text(self, part: str) -> str:
        return (self.spelling[part] or "").lower() if part in self.spelling.re.groupindex else ""

    def number(self, part: str, skip: int = 0, digits: int | None = None) -> Ints:
        """The part as a number, or so many of its digits, padded on the right."""
        start, end = self.spelling.span(part) if self.text(part) else (0, 0)
        total = np.zeros(len(self.rows), np.int32)
        for position in range(start + skip, start + skip + digits if digits else end):
            total *= 10
            if position < end:
                total += self.characters[:, position] & 15
        return total

    def days(self, order: str) -> tuple[Ints, Mask]:
        year, month, day = self.number("year"), self.number("month"), self.number("day")
        if self.text("short_year"):
            year = 1969 + (self.number("short_year") - 69) % 100
        if self.text("month_name"):
            month += MONTHS[self.text("month_name")]
        if self.text("first"):
            day, month = (self.number(part) for part in (("first", "next") if order == "dmy" else ("next", "first")))
        elif not self.text("day"):
            day += 1
        index = year * 12 + month - 1
        start, end = (_month_starts().take(index + step, mode="clip") for step in (0, 1))
        return start + day - 1, (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)

    def seconds(self) -> tuple[Ints, Mask]:
        hour, minute, second = self.number("hour"), self.number("minute"), self.number("second")
        real = (hour < 24) & (minute < 60) & (second < 60)
        if half := self.text("half"):
            real &= (hour <= 12) & ((hour > 0) | (half == "a"))
            hour = hour % 12 + (12 if half == "p" else 0)
        return (hour * 60 + minute) * 60 + second, real

    def offset(self) -> tuple[Ints, Mask]:
        hour, minute = self.number("zone_hour"), self.number("zone_minute")
        return (hour * 60 + minute) * (-60 if self.text("sign") == "-" else 60), (hour < 16) & (minute < 60)


class Times(Converter):
    convention: InferredFormat

    def __init__(self, column: ColumnSpec, context: Context) -> None:
        super().__init__(column, context)
        self.convention = InferredFormat(
            column.name, self.format.date_order, "format.date_order to dmy or mdy", context.survey
        )
        self._had_to_prove = self._proved = False

    @property
    def arrow_type(self) -> pa.DataType:
        return ARROW_TYPES[self.type.kind]

    def undecided(self) -> bool:
        return not self.convention.choice

    def observe(self, texts: pa.Array, lines: Ints) -> None:
        self._vote(list(self._groups(texts)), texts, lines)

    def note(self) -> str | None:
        if (
            self.convention.declared
            or not self.convention.choice
            or (self.convention.choice == "dmy" and not self._had_to_prove)
        ):
            return None
        return (
            f"column {self.column.name} showed that its dates are {self.convention.choice}. "
            f"Set format.date_order: {self.convention.choice}, since another file may not show it"
        )

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        groups = list(self._groups(texts))
        doubtful = self._vote(groups, texts, lines)
        self.convention.resolve(doubtful, texts, lines)
        if doubtful.any() and not self.convention.choice:
            raise self.convention.refusal(example(doubtful, texts, lines), "no date in the column shows which is meant")
        micros, read = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
        faults: dict[str, Mask] = {}
        for group in groups:
            values, real, group_faults = self._read(group)
            if len(groups) > 1:
                clash = read[group.rows] & (micros[group.rows] != values)
                group_faults.append((clash, "means different things under two of the column's formats"))
            rows = group.rows[real]
            micros[rows], read[rows] = values[real], True
            for faulty, reason in group_faults:
                if (faulty := faulty & real).any():
                    faults.setdefault(reason, np.zeros(len(texts), bool))[group.rows[faulty]] = True
        numbers = (micros // (86400 * MICROS)).astype(np.int32) if self.type.kind == "date" else micros
        result = to_arrow(numbers, self.arrow_type)
        return Converted(result, [(~read, self._unreadable()), *((rows, reason) for reason, rows in faults.items())])

    def _groups(self, texts: pa.Array) -> Iterator[_Group]:
        shapes, ids = arrays.shapes(texts)
        by_shape = np.argsort(ids, kind="stable") if len(shapes) > 1 else np.arange(len(ids))
        bounds = arrays.offsets_of(np.bincount(ids)).tolist()
        for index, shape in enumerate(shapes):
            for spelling in time_spellings(shape, self.column.options.format, self.type.kind == "time"):
                rows = by_shape[bounds[index] : bounds[index + 1]]
                data, _ = arrays.to_bytes(texts.take(to_arrow(rows)) if len(shapes) > 1 else texts)
                yield _Group(rows, data.reshape(len(rows), len(shape)), spelling)

    def _vote(self, groups: list[_Group], texts: pa.Array, lines: Ints) -> Mask:
        """Returns the dates that differ by the order. One with dots is day first, and speaks for the column."""
        doubtful, only_dmy, only_mdy = np.zeros((3, len(texts)), bool)
        for group in groups:
            if group.text("first") and not self.convention.declared:
                (day_first, dmy), (month_first, mdy) = group.days("dmy"), group.days("mdy")
                dotted = group.text("mark").startswith(".")
                only_dmy[group.rows], only_mdy[group.rows] = dmy & (dotted | ~mdy), mdy & ~dmy
                doubtful[group.rows] = dmy & mdy & (day_first != month_first)
                self._had_to_prove |= not dotted
                self._proved |= bool((dmy != mdy).any())
        self.convention.assumed = None if self._proved else "dmy"
        self.convention.vote({"dmy": only_dmy, "mdy": only_mdy}, texts, lines)
        return doubtful

    def _read(self, group: _Group) -> tuple[Ints, Mask, list[tuple[Mask, str]]]:
        """Microseconds, which of them are of the calendar and the clock, and the faults of those."""
        kind, all_rows = self.type.kind, np.ones(len(group.rows), bool)
        seconds, real = np.zeros(len(group.rows), np.int64), all_rows
        if kind != "time":
            days, real = group.days(self.convention.choice or "dmy")
            seconds += days * real
            seconds *= 86400
        faults, fraction = [], np.zeros(len(group.rows), np.int32)
        if group.text("hour"):
            clock, real_clock = group.seconds()
            seconds, real = seconds + clock * real_clock, real & real_clock
            fraction, inexact = self._fraction(group)
            if kind == "date":
                faults.append(((clock != 0) | (fraction != 0) | inexact, "has a time of day, which date would drop"))
            elif not self.column.options.round:
                faults.append((inexact, self.would_round()))
        if group.text("zone") and kind == "timestamptz":
            offset, real_offset = group.offset()
            seconds, real = seconds - offset, real & real_offset
        elif group.text("zone"):
            faults.append((all_rows, f"has an offset, which {self.type.name} would drop; timestamptz keeps it"))
        elif kind == "timestamptz" and not self.format.timezone:
            faults.append((all_rows, "has no offset; set format.timezone to the zone of such times"))
        elif kind == "timestamptz":
            before, after = zones.offsets(self.format.timezone or "", seconds)
            seconds = seconds - (np.minimum if self.format.dst == "later" else np.maximum)(before, after)
            if self.format.dst == "refuse":
                advice = f"by daylight saving in {self.format.timezone}; set format.dst to earlier or later"
                faults += [(before < after, f"is skipped {advice}"), (before > after, f"is repeated {advice}")]
        return seconds * MICROS + fraction, real, faults

    def _fraction(self, group: _Group) -> tuple[Ints, Mask]:
        kept = 6 if self.type.scale is None else self.type.scale
        if not group.text("fraction"):
            return np.zeros(len(group.rows), np.int32), np.zeros(len(group.rows), bool)
        micros, unit = group.number("fraction", digits=6), 10 ** (6 - kept)
        inexact = (micros % unit != 0) | (group.number("fraction", skip=6) != 0)
        return (micros // unit + (group.number("fraction", skip=kept, digits=1) >= 5)) * unit, inexact

    def _unreadable(self) -> str:
        what = "time" if self.type.kind == "time" else "date"
        if formats := self.column.options.format:
            return f"is not a real {what} in the column's format {' or '.join(formats)}"
        order = f" (read as {self.convention.choice}, see format.date_order)" if self.convention.choice else ""
        advice = "another spelling, such as a two-digit year, needs the column's `format`"
        return f"is not a real {what}{order}; {advice}{NULL_ADVICE}"
