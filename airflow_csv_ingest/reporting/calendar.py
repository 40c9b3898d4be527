"""On which days a feed expects a file, and by when."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from croniter import croniter

from airflow_csv_ingest.feed import Feed

WEEKS_TO_LEARN_FROM = 4


def due_times(feed: Feed, days: list[date], delivered: Collection[date]) -> dict[date, datetime]:
    """`delivered` are the feed's latest days with a file, which show the habits of a feed that has no schedule."""
    zone, source = ZoneInfo(feed.timezone), feed.source
    cron = source.expected or (None if feed.schedule.startswith("on_") else feed.schedule)
    offset = timedelta(days=source.day_offset)
    due = {}
    for day in days:
        midnight = datetime.combine(day - offset, time(), zone)
        if cron:
            tick = croniter(cron, midnight - timedelta(seconds=1)).get_next(datetime)
            if source.pattern.period_of(tick.date() + offset).start == day:
                due[day] = tick
        elif source.pattern.period_of(day).start == day and (
            day.weekday() in _weekdays(delivered) or _monthly(feed, day)
        ):
            due[day] = midnight + timedelta(days=31 if _monthly(feed, day) else 1)
    return due


def _monthly(feed: Feed, day: date) -> bool:
    return feed.source.pattern.period_of(day + timedelta(1)).start == day


def _weekdays(delivered: Collection[date]) -> set[int]:
    lately = [day for day in delivered if max(delivered) - day < timedelta(weeks=WEEKS_TO_LEARN_FROM)]
    too_new_to_tell = not lately or max(lately) - min(lately) < timedelta(days=6)
    return set(range(7)) if too_new_to_tell else {day.weekday() for day in lately}
