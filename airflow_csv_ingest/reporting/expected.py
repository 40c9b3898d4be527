"""The days for which a feed should have a file by now."""

from datetime import date, datetime, timedelta

from airflow_csv_ingest.due.calendar import due_times, last_days
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger.reports import FeedHistory

_LONGEST_GAP = timedelta(days=20 * 366)  # a file with a mistyped year must not make centuries of missing days
_SEARCH_SPANS = (10, 800)  # days; the first is enough for most schedules


def first_expected_day(feed: Feed, history: FeedHistory, last_day: date, now: datetime) -> date:
    """Return the first day that can be missing: that of the first load, or the one after the adopted days.

    With `catchup` it is `start_date`. For a feed that has never loaded, it is the latest day that is overdue.
    """
    start = feed.source.pattern.period_of(feed.start_date).start if feed.start_date else date.min
    if feed.source.optional:
        return date.max
    if history.adopted_through:
        return max(start, history.adopted_through + timedelta(days=1))
    if feed.catchup:
        return start
    if history.first_day:
        return max(start, history.first_day)
    if feed.schedule == "on_request" and not (feed.source.expected or feed.start_date):
        return date.max  # nothing says yet that a file is to come
    return max(start, _latest_overdue_day(feed, last_day, now))


def days_without_a_load(first_day: date, last_day: date, history: FeedHistory) -> list[date]:
    loaded = set(history.loaded_days)
    start = max(first_day.toordinal(), last_day.toordinal() - _LONGEST_GAP.days)
    days = map(date.fromordinal, range(start, last_day.toordinal() + 1))
    return [day for day in days if day not in loaded]


def last_day_that_can_be_due(feed: Feed, now: datetime) -> date:
    """Return a day after which nothing is due yet, in any time zone."""
    return now.date() + timedelta(days=1 + feed.source.offset.days_ahead)


def _latest_overdue_day(feed: Feed, last_day: date, now: datetime) -> date:
    for span in _SEARCH_SPANS:
        due = due_times(feed, last_days(span, last_day), loaded_days=())
        overdue = [day for day, when in due.items() if now > when + feed.source.wait]
        if overdue:
            return overdue[-1]
    return last_days(_SEARCH_SPANS[-1], last_day)[0]
