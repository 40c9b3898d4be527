"""The stretch of time that a delivery stands for. All date arithmetic is here."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from math import ceil
from typing import Literal, Self
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

Length = Literal["day", "week", "month"]

MISNAMED_FROM = timedelta(days=31)
"""A period this far ahead is taken for a mistake in the file's name, and is not waited for."""


@dataclass(frozen=True)
class Offset:
    """How far the time that a file is named for lies from the run that loads it."""

    hours: int = 0
    days: int = 0
    months: int = 0

    def __neg__(self) -> Self:
        return type(self)(-self.hours, -self.days, -self.months)

    def shift(self, moment: datetime) -> datetime:
        """Shift a moment. Days and months keep the time on the clock."""
        shifted = moment + relativedelta(months=self.months, days=self.days)
        return (shifted.astimezone(UTC) + timedelta(hours=self.hours)).astimezone(moment.tzinfo)

    @property
    def days_ahead(self) -> int:
        return max(ceil(self.hours / 24) + self.days + 31 * self.months, 0)


@dataclass(frozen=True, order=True)
class Days:
    """All days from `first` to `last`."""

    first: date
    last: date

    @classmethod
    def ending_on(cls, last: date, count: int) -> Self:
        return cls(last - timedelta(days=count - 1), last)

    @classmethod
    def none_at(cls, day: date) -> Self:
        """Return a stretch that has no day in it."""
        return cls.ending_on(day, 0)

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def without(self, others: "Iterable[Days]") -> "list[Days]":
        """Return the stretches that none of the others covers."""
        left = []
        start = self.first.toordinal()
        for other in sorted(others):
            if other.first > self.last:
                break
            if other.first.toordinal() > start:
                left.append(Days(date.fromordinal(start), other.first - timedelta(days=1)))
            start = max(start, other.last.toordinal() + 1)
        if start <= self.last.toordinal():
            left.append(Days(date.fromordinal(start), self.last))
        return left


@dataclass(frozen=True, order=True)
class Period:
    start: date
    length: Length = "day"

    @classmethod
    def containing(cls, day: date, length: Length = "day") -> Self:
        if length == "week":
            return cls(day - timedelta(days=day.weekday()), length)
        return cls(day.replace(day=1) if length == "month" else day, length)

    @classmethod
    def of_run(cls, moment: datetime, offset: Offset, length: Length = "day") -> Self:
        """Return the period whose file a run at this moment loads."""
        return cls.containing(offset.shift(moment).date(), length)

    def __str__(self) -> str:
        return str(self.start)

    def shifted(self, count: int) -> Self:
        """Return the period that comes `count` periods later, or earlier if that is negative."""
        if self.length != "month":
            return type(self)(self.start + timedelta(days=count * (7 if self.length == "week" else 1)), self.length)
        year, month = divmod(12 * self.start.year + self.start.month - 1 + count, 12)
        return type(self)(date(year, month + 1, 1), self.length)

    @property
    def last_day(self) -> date:
        return self.shifted(1).start - timedelta(days=1)

    def days(self) -> list[date]:
        return [period.start for period in Period(self.start).through(Period(self.last_day))]

    def hour_ends(self, timezone: str) -> dict[int, datetime]:
        """Return when each hour of its first day ends. A day on which the clock goes forward lacks one."""
        midnight = self.starts_at(timezone)
        starts = (Offset(hours=count).shift(midnight) for count in range(26))
        return {start.hour: Offset(hours=1).shift(start) for start in starts if start.date() == self.start}

    def repeats_hour(self, hour: int, timezone: str) -> bool:
        """Tell whether the clock shows an hour twice on its first day."""
        start = self.starts_at(timezone) + timedelta(hours=hour)
        return start.timestamp() < start.replace(fold=1).timestamp()

    def through(self, last: Self) -> list[Self]:
        """Return this period and those after it, up to and with `last`."""
        periods = [self]
        while periods[-1] < last:
            periods.append(periods[-1].shifted(1))
        return periods

    def looking_back(self, span: timedelta) -> list[Self]:
        """Return the periods from `span` before its start up to itself. A part of a day counts as a day."""
        days = ceil(span / timedelta(days=1))
        return self.containing(self.start - timedelta(days=days), self.length).through(self)

    def first_run_time(self, offset: Offset, timezone: str) -> datetime:
        """Return the first moment at which a run loads this period's file."""
        return (-offset).shift(self.starts_at(timezone))

    def starts_at(self, timezone: str) -> datetime:
        """Return its first midnight in a time zone."""
        return datetime.combine(self.start, time(), ZoneInfo(timezone))

    def last_moment(self, timezone: str) -> datetime:
        """Return the last microsecond before it ends in a time zone."""
        return self.shifted(1).starts_at(timezone) - timedelta(microseconds=1)

    def is_due(self, today: date, offset: Offset) -> bool:
        """Tell whether its file may load now. Tomorrow's may, since the sender can be in a zone further east."""
        return self.start <= today + timedelta(days=1 + offset.days_ahead)

    def is_early(self, today: date, offset: Offset) -> bool:
        """Tell whether its file is not due yet, but near enough to be waited for."""
        return not self.is_due(today, offset) and self.start <= today + MISNAMED_FROM
