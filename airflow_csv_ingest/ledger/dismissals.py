"""The days whose problems a person has closed."""

from datetime import date, datetime
from typing import NamedTuple

from psycopg.rows import args_row

from airflow_csv_ingest.ledger.ledger import Ledger


class Dismissal(NamedTuple):
    first_day: date | None
    """None for all days through the last."""
    last_day: date
    who: str
    why: str
    dismissed_at: datetime

    def covers(self, day: date) -> bool:
        return (self.first_day or date.min) <= day <= self.last_day


def add(ledger: Ledger, first_day: date | None, last_day: date, who: str, why: str) -> None:
    """Record a dismissal, and close the alarms of its days."""
    ledger.run("dismiss", first_day=first_day, last_day=last_day, who=who, why=why)
    close_alarms(ledger, first_day, last_day)


def close_alarms(ledger: Ledger, first_day: date | None, last_day: date) -> None:
    """Accept the alarms of these days, with no need of their files."""
    ledger.run("close_alarms", first_day=first_day, last_day=last_day)


def read(ledger: Ledger) -> list[Dismissal]:
    """Read the feed's dismissals, newest first."""
    return ledger.fetch("dismissals", args_row(Dismissal))
