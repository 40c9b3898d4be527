"""A feed's days, as `status` and the board show them."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from airflow_csv_ingest.due.calendar import DAYS_TO_LEARN_FROM
from airflow_csv_ingest.due.slots import absent_slots
from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger, reports
from airflow_csv_ingest.postgres import Connection, translated
from airflow_csv_ingest.reporting.days import NEEDS_A_PERSON, Day, days_by_ledger, days_with_source

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.explanation import SourceView


@dataclass(frozen=True)
class Overview:
    feed: Feed
    days: list[Day] = field(default_factory=list)
    problem: str | None = None
    """What is wrong with the feed as a whole, such as a database that does not answer."""

    @property
    def needs_a_person(self) -> bool:
        return bool(self.problem) or any(day.state in NEEDS_A_PERSON for day in self.days)

    def as_json(self) -> dict[str, Any]:
        days = [asdict(day) | {"day": day.day.isoformat()} for day in self.days]
        return {"feed": self.feed.name, "needs_a_person": self.needs_a_person, "problem": self.problem, "days": days}


def overview(
    conn: Connection,
    feed: Feed,
    days: list[date],
    now: datetime | None = None,
    source: "SourceView | IngestError | None" = None,
) -> Overview:
    """Report on a feed's days.

    A caller that can try the feed's store passes what it saw there as `source`, or else the error that it met.
    """
    now = now or datetime.now(UTC)
    attempts = []
    history = reports.FeedHistory()
    problem = None
    with translated():
        ledger = Ledger.find(conn, feed)
        if ledger:
            attempts = reports.attempts_between(ledger, days[0], days[-1])
            history = reports.feed_history(ledger, DAYS_TO_LEARN_FROM)
            if history.latest_loaded_days:
                problem = _table_problem(reports.table_state(ledger))
    absent = absent_slots(conn, feed, days)
    states = days_by_ledger(feed, days, attempts, history, absent, now)
    if source is not None:
        states = days_with_source(feed, states, source, now)
    return Overview(feed, states, problem)


def _table_problem(table: reports.TableState) -> str | None:
    if table.dropped:
        return f"the ledger has loads, but the table {table.name} does not exist"
    if table.emptied:
        return f"the ledger has loads, but the table {table.name} is empty"
    return None
