"""How a column of dates, times or numbers such as 20261002 stands for days."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Period
from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.postgres.catalog import TableColumn

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class DayColumn:
    """Its numbers are those that Arrow holds for its values."""

    column: TableColumn
    timezone: str

    def require_ordered(self, feed_key: str) -> None:
        """Refuse a type whose values do not sort as days do."""
        if self.column.type.kind not in ("date", "timestamp", "timestamptz", "integer"):
            raise FeedError(
                f"{feed_key} needs a date or a timestamp, but {self.column.name} is {self.column.type.name}"
            )

    def text(self, period: Period) -> str:
        """Spell the start of a period as a value of the column."""
        if self.column.type.kind == "integer":
            return f"{period.start:%Y%m%d}"
        if self.column.type.kind == "timestamptz":
            return period.starts_at(self.timezone).isoformat()
        return str(period)

    def numbers(self, days: Days) -> tuple[int, int]:
        """Return the first number of these days, and the first after them."""
        return self._number_at(days.first, time.min), self._number_at(days.last, time.max) + 1

    def day_of(self, number: int) -> date:
        try:
            if self.column.type.kind == "integer":
                return date(number // 10000, number // 100 % 100, number % 100)
            if self.column.type.kind == "date":
                return _EPOCH.date() + timedelta(days=number)
            return (_EPOCH + number * _MICROSECOND).astimezone(self._zone).date()
        except (ValueError, OverflowError):
            raise ValidationError(f"column {self.column.name} has a value that is no day") from None

    def within_sql(self, days: Days) -> str:
        """Return SQL that is true of the rows `t` of these days."""
        value = f"t.{self.column.sql}"
        start = f"{value} >= {self.column.constant(self.text(Period(days.first)))}"
        if days.last == date.max:
            return start
        return f"{start} and {value} < {self.column.constant(self.text(Period(days.last).shifted(1)))}"

    @property
    def _zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone if self.column.type.kind == "timestamptz" else "UTC")

    def _number_at(self, day: date, clock: time) -> int:
        if self.column.type.kind == "integer":
            return int(f"{day:%Y%m%d}")
        if self.column.type.kind == "date":
            return (day - _EPOCH.date()).days
        return (datetime.combine(day, clock.replace(fold=clock == time.max), self._zone) - _EPOCH) // _MICROSECOND
