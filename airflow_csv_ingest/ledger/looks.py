"""What looks at a feed's source have seen, for those who can only see the ledger."""

import logging
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

import psycopg
from psycopg.rows import args_row

from airflow_csv_ingest.ledger.ledger import Ledger

log = logging.getLogger("csv_ingest")


class UnloadedFile(NamedTuple):
    """An upload that has had no verdict."""

    path: str
    day: date
    version: str
    waits_for: str | None
    """What it lacks, such as its marker."""
    changed_at: datetime
    """By the store's clock."""
    arrived_at: datetime | None
    """None where the store's times prove nothing. The ledger then takes the time of the first look."""


class Look(NamedTuple):
    files: Sequence[UnloadedFile]
    days: Collection[date] | None
    """The days of which it has seen all files. None is all days."""


def record(ledger: Ledger, look: Look) -> bool:
    """Put a look in place of the earlier ones of its days. Return whether the ledger took it."""
    return _try_to_write(
        ledger,
        "record_look",
        days=None if look.days is None else list(look.days),
        paths=[file.path for file in look.files],
        file_days=[file.day for file in look.files],
        versions=[file.version for file in look.files],
        waits_for=[file.waits_for for file in look.files],
        changed_at=[file.changed_at for file in look.files],
        arrived_at=[file.arrived_at for file in look.files],
    )


def unloaded_files(ledger: Ledger) -> list[UnloadedFile]:
    """Read the uploads that were without a verdict at the last look, and still are, oldest first."""
    return ledger.fetch("unloaded_files", args_row(UnloadedFile))


def record_searches(ledger: Ledger, explanations: Mapping[date, str]) -> None:
    """Record what the search for each of these days has seen."""
    _try_to_write(ledger, "record_searches", days=list(explanations), explanations=list(explanations.values()))


def searches(ledger: Ledger, days: Collection[date]) -> dict[date, str]:
    """Read what the last search for each of these days has seen."""
    return dict(ledger.run("searches", days=list(days)).fetchall())


def _try_to_write(ledger: Ledger, query_name: str, **values: Any) -> bool:
    """Run a statement that a role which may only read, or a race with another look, can do without."""
    try:
        with ledger.conn.transaction():
            ledger.run(query_name, **values)
    except (
        psycopg.errors.InsufficientPrivilege,
        psycopg.errors.ReadOnlySqlTransaction,
        psycopg.errors.DeadlockDetected,
        psycopg.errors.SerializationFailure,
        psycopg.errors.LockNotAvailable,
    ) as error:
        log.debug("%s: the look is not recorded: %s", ledger.feed.name, error)
        return False
    return True
