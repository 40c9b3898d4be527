"""Telling downstream of each load once. A run claims loads, and confirms them when Airflow has taken the news."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from psycopg.rows import dict_row

from airflow_csv_ingest.ledger.ledger import Ledger


def open_alarms(ledger: Ledger, load_ids: Sequence[int]) -> list[str]:
    """List the alarms of these loads that nobody has accepted, each after its file's name."""
    return [alarm for (alarm,) in ledger.run("open_alarms", load_ids=load_ids)]


def defer(ledger: Ledger, load_ids: Sequence[int]) -> None:
    """Leave loads for the next run that succeeds. A run that fails for one file cannot publish its others."""
    ledger.run("defer", load_ids=load_ids)


def unpublished(ledger: Ledger, load_ids: Sequence[int]) -> dict[int, date]:
    """Return the day of each of these loads, and of those left by other runs, that is still to be published."""
    return dict(ledger.run("unpublished", load_ids=load_ids).fetchall())


def claim(ledger: Ledger, load_ids: Sequence[int], run: str, held_days: Sequence[date] = ()) -> list[dict[str, Any]]:
    """Take the loads that this run is to publish. Another run's claim lapses if it is never confirmed."""
    loads = ledger.fetch("claim_loads", dict_row, load_ids=load_ids, run=run, held_days=held_days)
    return sorted(loads, key=lambda load: load["load_id"])


def confirm(ledger: Ledger, run: str) -> None:
    """Mark the loads that a run has claimed as published."""
    ledger.run("confirm_loads", run=run)
