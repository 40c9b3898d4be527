"""The DAG runs that have dealt with each day, so that the board can lead to their logs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime

from psycopg.rows import class_row

from airflow_csv_ingest.ledger.ledger import Ledger


@dataclass(frozen=True)
class PastRun:
    dag_id: str
    run_id: str
    task_id: str | None
    """The last of its tasks that had something to say about the day. None if it has not started."""
    button: str | None
    who: str | None
    """These two are given for a run that was started on the board."""
    noted_at: datetime


def note_task(ledger: Ledger, days: Collection[date], dag_id: str, run_id: str, task_id: str) -> None:
    """Record that a task has dealt with these days."""
    ledger.run("note_task", days=sorted(set(days)), dag_id=dag_id, run_id=run_id, task_id=task_id)


def note_button(ledger: Ledger, day: date, dag_id: str, run_id: str, button: str, who: str) -> None:
    """Record who has started a run on the board."""
    ledger.run("note_button", day=day, dag_id=dag_id, run_id=run_id, button=button, who=who)


def runs_of_day(ledger: Ledger, day: date, count: int) -> list[PastRun]:
    """Read a day's latest runs, newest first."""
    return ledger.fetch("runs_of_day", class_row(PastRun), day=day, count=count)
