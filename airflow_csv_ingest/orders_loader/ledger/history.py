"""What the ledger knows that bears on one delivery."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from importlib.resources import files

from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.ledger.book import Ledger

_AS_PAST_LOADS = """
    select role, l.* from found, lateral (
        select id, file, day, rank, status, size, sha256, columns, rows, inserted + updated + unchanged as held, alarms,
               accepted_at is not null as accepted, replaced_by is null and status = 'loaded' as current
        from {ledger}.loads where id = found.id offset 0) l"""
_HISTORY, _LATER_DAYS = (
    (files(__package__) / name).read_text("utf-8") + _AS_PAST_LOADS for name in ("history.sql", "later_days.sql")
)


@dataclass(frozen=True)
class PastLoad:
    id: int
    file: str
    day: date
    rank: str
    status: str
    size: int
    sha256: str
    columns: list[str]
    rows: int
    held: int
    """How many rows of the table it stood for."""
    alarms: list[str]
    accepted: bool
    current: bool

    def __str__(self) -> str:
        return f"{self.file} ({self.day}, load {self.id})"


@dataclass
class History:
    own: PastLoad | None = None
    """This delivery's latest load, or that of this undated name."""
    echo: PastLoad | None = None
    """The last time that these bytes under this name were passed over with an alarm."""
    outdated: PastLoad | None = None
    """A load of these bytes for this delivery, which matters if it is not the latest."""
    twin: PastLoad | None = None
    """A delivery whose current bytes these are."""
    sibling: PastLoad | None = None
    """The last delivery of this day and scope."""
    latest: PastLoad | None = None
    previous: PastLoad | None = None
    later: PastLoad | None = None
    """Any delivery to the table, of whichever feed, that may come after this one."""
    last_write: PastLoad | None = None
    later_snapshot: PastLoad | None = None
    """One of a later day, by any feed, that stands for all the rows that this file could touch."""
    later_of_another_feed: PastLoad | None = None
    """Of a later day, and not known to be of another scope."""
    recent: list[PastLoad] = field(default_factory=list)
    """Of earlier days, newest first."""


def read_history(
    ledger: Ledger, delivery: Delivery, rank: str, sha256: str, scope: Mapping[str, str], constants: Mapping[str, str]
) -> History:
    history = History()
    position = delivery.name, delivery.day, rank, json.dumps(scope), json.dumps(constants), sha256, delivery.dated
    table = ledger.table_schema, ledger.table_name
    found = ledger.query(_HISTORY, *position, *table).fetchall()
    if any(row.role == "later" for row in found):
        found += ledger.query(_LATER_DAYS, delivery.day, json.dumps(scope), json.dumps({**constants, **scope}), *table)
    for role, *fields in found:
        if role == "recent":
            history.recent.append(PastLoad(*fields))
        else:
            setattr(history, role, PastLoad(*fields))
    history.recent.sort(key=lambda load: (load.day, load.rank), reverse=True)
    return history


def original_name(ledger: Ledger, delivery: Delivery, constants: Mapping[str, str]) -> str | None:
    """The one loaded delivery of that day of which a file from another folder can be a copy."""
    names = ledger.query(
        """select distinct file from {ledger}.loads
           where feed_id = {feed_id} and day = $1 and status = 'loaded' and constants = $3::jsonb
             and regexp_replace(file, '.*/', '') = regexp_replace($2, '.*/', '')""",
        *(delivery.day, delivery.name, json.dumps(constants)),
    ).fetchall()
    return names[0].file if len(names) == 1 else None
