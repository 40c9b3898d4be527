"""Which files a day must have: one of each sender, for each hour."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

import psycopg

from airflow_csv_ingest.due.calendar import due_times
from airflow_csv_ingest.feed import Feed, NameMatch, Period
from airflow_csv_ingest.feed.source import SenderQuery
from airflow_csv_ingest.ledger import Ledger, dismissals, reports
from airflow_csv_ingest.postgres import Connection, run, translated

MOST_NAMED = 20


class Slot(NamedTuple):
    """One file that a day must have."""

    sender: tuple[str, ...]
    """A value for each field of `source.senders`."""
    hour: int | None


def absent_slots(
    conn: Connection, feed: Feed, days: Collection[date], arrived: Iterable[NameMatch] = ()
) -> dict[date, list[Slot]]:
    """Return what each incomplete day lacks. Beside the loaded files, those that have `arrived` count."""
    source = feed.source
    if source.optional or not source.has_slots:
        return {}
    expected_days = [day for day in days if not (source.holidays and source.is_holiday(day))]
    if not expected_days:
        return {}
    with translated():
        senders = list(product(*(_senders(conn, feed, field) for field in source.senders)))
        ledger = Ledger.find(conn, feed)
        if ledger and not source.senders:  # spares reading the names of a year of hours
            complete = reports.days_with_every_hour(ledger, expected_days)
            expected_days = [day for day in expected_days if day not in complete]
        loaded = reports.names_that_came(ledger, expected_days) if ledger else []
    filled = defaultdict(set)
    by_hour = source.period == "hour"
    sender_fields = list(source.senders)
    for day, match in [*((day, source.pattern.match(name)) for day, name in loaded), *((it.day, it) for it in arrived)]:
        if match:
            filled[day].add((tuple(map(match.fields.get, sender_fields)), match.hour if by_hour else None))
    adopted_through = (ledger and ledger.state.adopted_through) or date.min
    absent = {}
    for day in expected_days:
        hours = _hours_of(day, feed.timezone) if by_hour else (None,)
        slots = [Slot(*slot) for slot in product(senders, hours) if slot not in filled[day]]
        if slots and day > adopted_through:
            absent[day] = slots
    return absent


@lru_cache(maxsize=4096)
def _hours_of(day: date, timezone: str) -> tuple[int | None, ...]:
    return tuple(Period(day).hour_ends(timezone))


def in_hours(slots: Iterable[Slot], hours: Collection[int] | None) -> list[Slot]:
    """Keep the slots of a run's own hours. None stands for the whole day."""
    return [slot for slot in slots if hours is None or slot.hour in hours]


def describe(feed: Feed, slots: Sequence[Slot], most: int = MOST_NAMED) -> str:
    """Name slots for a message, as in `store quay; store pier` or `hours 13, 14`."""
    names = []
    for sender, its_slots in groupby(slots, key=lambda slot: slot.sender):
        words = [f"{field} {value}" for field, value in zip(feed.source.senders, sender, strict=True)]
        hours = [f"{slot.hour:02}" for slot in its_slots if slot.hour is not None]
        if hours:
            words.append(f"{'hour' if len(hours) == 1 else 'hours'} {', '.join(hours)}")
        names.append(", ".join(words))
    more = [f"and {len(names) - most:,} more"] if len(names) > most else []
    return "; ".join(names[:most] + more)


def is_settled(conn: Connection, feed: Feed, day: date) -> bool:
    """Tell whether the period around a day has loaded in full, is dismissed, or expects no file."""
    start = feed.source.pattern.period_of(day).start
    if feed.source.optional or (feed.start_date and day < feed.start_date):
        return True
    with translated():
        ledger = Ledger.find(conn, feed)
        if ledger and any(dismissal.covers(start) for dismissal in dismissals.read(ledger)):
            return True
        history = reports.feed_history(ledger) if ledger else reports.FeedHistory()
        has_loaded = ledger is not None and bool(reports.names_that_came(ledger, [start]))
    if start <= (history.adopted_through or date.min) or not due_times(feed, [start], history.loaded_days):
        return True
    return has_loaded and not absent_slots(conn, feed, [start])


def _senders(conn: Connection, feed: Feed, field: str) -> Sequence[str]:
    senders = feed.source.senders[field]
    if not isinstance(senders, SenderQuery):
        return senders
    query = f"select distinct code::text from (\n{senders.sql.rstrip().rstrip(';')}\n) q (code) where code is not null"
    try:
        with conn.transaction(force_rollback=True):
            return sorted(code for (code,) in run(conn, query))
    except (psycopg.ProgrammingError, psycopg.DataError) as error:
        raise feed.problem(("source", "senders", field), f"cannot run: {error.diag.message_primary}") from None
