"""A feed's days and its one list of problems, for `status`, the board and the metric."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg

from airflow_csv_ingest.due.calendar import due_times
from airflow_csv_ingest.due.slots import absent_slots
from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger, dismissals, looks, reports
from airflow_csv_ingest.postgres import Connection, run, translated
from airflow_csv_ingest.reporting import expected, source_remarks
from airflow_csv_ingest.reporting.days import Day, Facts, state_of

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.explanation import SourceView

LOCK_PATIENCE = "100ms"
OfADay = TypeVar("OfADay", reports.PastAttempt, looks.UnloadedFile)


@dataclass(frozen=True)
class Overview:
    feed: Feed
    days: list[Day] = field(default_factory=list)
    """The days that were asked for."""
    problems: list[Day] = field(default_factory=list)
    """All days that need a person, however old, oldest first."""
    problem: str | None = None
    """What is wrong with the feed as a whole, such as a database that does not answer."""
    remark: str | None = None
    """What could not be checked just now."""

    @property
    def problem_count(self) -> int:
        return len(self.problems) + bool(self.problem)

    @property
    def needs_a_person(self) -> bool:
        return self.problem_count > 0

    def as_json(self) -> dict[str, Any]:
        return {
            "feed": self.feed.name,
            "needs_a_person": self.needs_a_person,
            "problem": self.problem,
            "days": [day.as_json() for day in self.days],
            "problems": [day.as_json() for day in self.problems],
        }


def overview(
    conn: Connection,
    feed: Feed,
    days: Sequence[date] = (),
    now: datetime | None = None,
    source: "SourceView | IngestError | None" = None,
    until: date | None = None,
) -> Overview:
    """Report on some of a feed's days, and list all its problems, or those up to `until`.

    A caller that can try the feed's store passes what it saw there as `source`, or else the error that it met.
    """
    now = now or datetime.now(UTC)
    view = None if isinstance(source, IngestError) else source
    with translated():
        ledger = Ledger.find(conn, feed)
        history = reports.feed_history(ledger) if ledger else reports.FeedHistory()
        facts = _read_facts(conn, feed, ledger, history, days, view.look if view else None, now, until or date.max)
        states = {day: state_of(day, facts) for day in sorted({*days, *facts.due, *facts.attempts, *facts.unloaded})}
        states |= source_remarks.with_remarks(states, days, facts, ledger, source)
        problems = [day for day in states.values() if day.needs_a_person and day.day <= (until or date.max)]
        report = Overview(feed, [states[day] for day in days], problems)
        return _with_table_state(report, ledger) if ledger and history.loaded_days else report


def _read_facts(
    conn: Connection,
    feed: Feed,
    ledger: Ledger | None,
    history: reports.FeedHistory,
    shown: Sequence[date],
    look: looks.Look | None,
    now: datetime,
    until: date,
) -> Facts:
    """Gather what is known of the days to be shown, and of each day that may have a problem."""
    last_day = min(until, expected.last_day_that_can_be_due(feed, now))
    first_day = expected.first_expected_day(feed, history, last_day, now)
    empty_days = expected.days_without_a_load(first_day, last_day, history)
    absent = {}
    if feed.source.has_slots:
        with conn.transaction():
            _limit_lock_waits(conn)  # the senders may be in a table
            absent = absent_slots(conn, feed, {day for day in (*history.loaded_days, *shown) if day >= first_day})
    unloaded = _by_day(_unloaded_files(ledger, look))
    attempts = reports.attempts_on(ledger, {*shown, *absent, *unloaded}, with_troubled_days=True) if ledger else []
    return Facts(
        feed=feed,
        now=now,
        first_expected_day=first_day,
        first_loaded_day=history.first_day,
        adopted_through=history.adopted_through or date.min,
        due=due_times(feed, {*empty_days, *absent, *unloaded}, history.loaded_days),
        attempts=_by_day(attempts),
        absent=absent,
        unloaded=unloaded,
        dismissals=dismissals.read(ledger) if ledger else [],
    )


def _unloaded_files(ledger: Ledger | None, look: looks.Look | None) -> Sequence[looks.UnloadedFile]:
    """Record a look of our own, if there is one, and return what all looks have left."""
    if ledger is None:
        return look.files if look else []
    known = looks.unloaded_files(ledger)
    if look is None or not look.files:
        return known
    only_adding = look._replace(days=())  # this host may see another folder than the one that loads
    if looks.record(ledger, only_adding):
        return looks.unloaded_files(ledger)
    return list({file.path: file for file in (*known, *look.files)}.values())


def _by_day(items: Iterable[OfADay]) -> dict[date, list[OfADay]]:
    by_day = defaultdict(list)
    for item in items:
        by_day[item.day].append(item)
    return dict(by_day)


def _with_table_state(report: Overview, ledger: Ledger) -> Overview:
    """Check that the table is there, and has rows. A locked table must not hold up the reports of other feeds."""
    try:
        with ledger.conn.transaction():
            _limit_lock_waits(ledger.conn)
            table = reports.table_state(ledger)
    except psycopg.errors.LockNotAvailable:
        return replace(report, remark=f"the table {ledger.table} is locked, as by an ALTER TABLE, so loads must wait")
    if table.dropped:
        return replace(report, problem=f"the ledger has loads, but the table {table.name} does not exist")
    if table.emptied:
        return replace(report, problem=f"the ledger has loads, but the table {table.name} is empty")
    return report


def _limit_lock_waits(conn: Connection) -> None:
    run(conn, f"set local lock_timeout = '{LOCK_PATIENCE}'")
