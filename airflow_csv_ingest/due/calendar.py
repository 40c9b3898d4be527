"""On which days a feed expects a file, and by when."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from croniter import croniter

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.period import Offset, Period

DAYS_TO_LEARN_FROM = 28
_CACHED_DAYS = 50_000


def last_days(count: int, until: date) -> list[date]:
    """Return `count` days in a row, of which `until` is the last."""
    last = Period(until)
    return [period.start for period in last.shifted(1 - count).through(last)]


def due_times(feed: Feed, days: Iterable[date], loaded_days: Sequence[date]) -> dict[date, datetime]:
    """Return when each day's file is due. Days that expect none are left out.

    A feed without a schedule is due when its period ends, on the weekdays that its `loaded_days` show to be usual.
    Those must be in order.
    """
    source = feed.source
    cron = _expected_cron(feed)
    due = {}
    for day in days:
        period = source.pattern.period_of(day)
        if period.start != day or (source.holidays and source.is_holiday(day)):
            continue
        if cron:
            if tick := _first_run(cron, feed.timezone, source.offset, period):
                due[day] = tick
        elif period.length != "day" or _is_a_usual_weekday(day, loaded_days):
            due[day] = period.shifted(1).first_run_time(source.offset, feed.timezone)
    return due


def hours_of_run(feed: Feed, moment: datetime) -> list[int] | None:
    """Return the hours whose files a run at this moment waits for: those since the run before. None is all."""
    cron = _expected_cron(feed)
    if feed.source.period != "hour" or cron is None:
        return None
    previous: datetime = croniter(cron, moment).get_prev(datetime)
    following: datetime = croniter(cron, moment).get_next(datetime)
    first, own, last = map(feed.source.offset.shift, (previous, moment, following))
    if first.date() != own.date() != last.date():  # the only run of its day
        return None
    start = first.hour + 1 if first.date() == own.date() else 0
    return list(range(min(start, own.hour), own.hour + 1))


def hour_due_times(feed: Feed, day: date, day_is_due: datetime) -> dict[int, datetime]:
    """Return when each hour's file is due: at the hour's end, but not before the schedule's first run for its day."""
    ends = Period(day).hour_ends(feed.timezone)
    return {hour: max(end, day_is_due) for hour, end in ends.items()} if _expected_cron(feed) else ends


def has_cron_schedule(feed: Feed) -> bool:
    return feed.schedule not in ("on_arrival", "on_request")


def _expected_cron(feed: Feed) -> str | None:
    if feed.source.expected:
        return feed.source.expected
    return feed.schedule if has_cron_schedule(feed) else None


def _first_run(cron: str, timezone: str, offset: Offset, period: Period) -> datetime | None:
    """Return the first time of a schedule at which a run loads this period, or None if none does.

    croniter is too slow to ask about each day of each feed. Most schedules differ only in their time of day, so the
    date is looked up apart from that, and shared.
    """
    fields = cron.split()
    if len(fields) != 5 or offset.hours:
        return _first_tick(cron, timezone, offset, period)
    midnight: datetime | None
    if fields[2:] == ["*", "*", "*"] and period.length == "day" and not offset.months:  # each day has a run
        midnight = period.first_run_time(offset, "UTC")
    else:
        midnight = _first_tick("0 0 " + " ".join(fields[2:]), "UTC", offset, period)
    if midnight is None:
        return None
    return datetime.combine(midnight.date(), _first_time_of_day(*fields[:2]), ZoneInfo(timezone))


@lru_cache(_CACHED_DAYS)
def _first_tick(cron: str, timezone: str, offset: Offset, period: Period) -> datetime | None:
    """Ask croniter for the first run that loads this period."""
    first = period.first_run_time(offset, timezone)
    tick: datetime = croniter(cron, first - timedelta(seconds=1)).get_next(datetime)
    return tick if Period.of_run(tick, offset, period.length) == period else None


@lru_cache(_CACHED_DAYS)
def _first_time_of_day(minutes: str, hours: str) -> time:
    tick: datetime = croniter(f"{minutes} {hours} * * *", datetime(2000, 1, 1, 23, 59, 59)).get_next(datetime)
    return tick.time()


def _is_a_usual_weekday(day: date, loaded_days: Sequence[date]) -> bool:
    """Tell whether files came on this weekday in the weeks before a day, or in the feed's first weeks.

    All weekdays are usual while there is no week to go by.
    """
    if not loaded_days:
        return True
    span = timedelta(days=DAYS_TO_LEARN_FROM)
    end = bisect_right(loaded_days, max(day, loaded_days[0] + span))
    latest = loaded_days[end - 1]
    recent = loaded_days[bisect_right(loaded_days, latest - span) : end]
    if latest - recent[0] < timedelta(days=6):
        return True
    return day.weekday() in map(date.weekday, recent)
