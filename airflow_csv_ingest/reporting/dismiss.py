"""Closing problems that will not be mended."""

from datetime import date

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger, dismissals
from airflow_csv_ingest.postgres import Connection, translated
from airflow_csv_ingest.reporting.days import Day
from airflow_csv_ingest.reporting.overview import overview


def dismiss(conn: Connection, feed: Feed, day: date, who: str, why: str, and_earlier: bool = False) -> list[Day]:
    """Close the problems and alarms of a day's period, or of all days through it. Return those that were open."""
    period = feed.source.pattern.period_of(day)
    if and_earlier and not period.is_due(feed.today(), feed.source.offset):
        raise FeedError(f"{day} has not come yet, so that would hide the days until then. Give an earlier day")
    if period.start > feed.today():
        raise FeedError(f"{day} has not begun. For a planned closure, use source.holidays")
    first_day = None if and_earlier else period.start
    with translated():
        ledger = Ledger.find_or_create(conn, feed)
        problems = overview(conn, feed).problems
        with conn.transaction():
            dismissals.add(ledger, first_day, period.last_day, who, why)
    return [problem for problem in problems if (first_day or date.min) <= problem.day <= period.last_day]
