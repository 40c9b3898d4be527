"""On which days a feed expects a file, and by when."""

from collections.abc import Collection
from datetime import date, datetime, timedelta

from croniter import croniter

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.period import Period

DAYS_TO_LEARN_FROM = 28


def last_days(count: int, until: date) -> list[date]:
    """Return `count` days in a row, of which `until` is the last."""
    last = Period(until)
    return [period.start for period in last.shifted(1 - count).through(last)]


def due_times(feed: Feed, days: list[date], loaded_days: Collection[date]) -> dict[date, datetime]:
    """Return when each day's file is due. Days that expect none are left out.

    A feed without a schedule is due when its period ends, on the weekdays that its `loaded_days` show to be usual.
    """
    cron = _expected_cron(feed)
    weekdays = _usual_weekdays(loaded_days)
    due = {}
    for day in days:
        period = feed.source.pattern.period_of(day)
        if period.start != day or feed.source.is_holiday(day):
            continue
        if cron:
            tick = _first_tick(feed, cron, period)
            if Period.of_run(tick, feed.source.offset, period.length) == period:
                due[day] = tick
        elif period.length != "day" or day.weekday() in weekdays:
            due[day] = period.shifted(1).first_run_time(feed.source.offset, feed.timezone)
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


def _expected_cron(feed: Feed) -> str | None:
    if feed.source.expected:
        return feed.source.expected
    return None if feed.schedule in ("on_arrival", "on_request") else feed.schedule


def _first_tick(feed: Feed, cron: str, period: Period) -> datetime:
    """Return the first time of a schedule at which a run could load this period."""
    first = period.first_run_time(feed.source.offset, feed.timezone)
    tick: datetime = croniter(cron, first - timedelta(seconds=1)).get_next(datetime)
    return tick


def _usual_weekdays(loaded_days: Collection[date]) -> set[int]:
    """Return the weekdays on which files have come lately, or all of them before there is a week to go by."""
    every_weekday = set(range(7))
    if not loaded_days:
        return every_weekday
    latest = max(loaded_days)
    recent = set(loaded_days) & set(last_days(DAYS_TO_LEARN_FROM, latest))
    if min(recent) > Period(latest).shifted(-6).start:
        return every_weekday
    return {day.weekday() for day in recent}
