"""What the ledger knows that bears on one delivery."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from importlib.resources import files

from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.ledger.book import Ledger
from airflow_csv_ingest.orders_loader.ledger.entry import Entry

_HISTORY = (files(__package__) / "history.sql").read_text("utf-8")
_MODES_WITHIN_A_DAY = ["snapshot", "replace_day", "append", "upsert"]


@dataclass(frozen=True)
class PastLoad:
    id: int
    feed_id: int
    file: str
    day: date
    rank: str
    arrival: int
    by_arrival: bool
    status: str
    mode: str
    size: int
    sha256: str
    columns: list[str]
    ignored_columns: list[str]
    fixed_values: dict[str, str]
    bounds: dict[str, str] | None
    rows: int
    held: int
    """How many rows of the table it stood for."""
    superseded: int
    ends_with_line_end: bool
    alarms: list[str]
    accepted: bool
    current: bool
    in_the_last_hour: bool
    key: str | None
    """For a later upsert, the signature of the keys that it holds."""

    def __str__(self) -> str:
        return f"{self.file} ({self.day}, load {self.id})"


@dataclass
class History:
    own: PastLoad | None = None
    """This delivery's latest load, or that of this undated name."""
    echo: PastLoad | None = None
    """The last time that these bytes under this name were passed over."""
    adopted: PastLoad | None = None
    """The version of this name that `adopt` has marked as in the table."""
    first_attempt: PastLoad | None = None
    """The first attempt at these bytes since other bytes loaded under this name."""
    last_verdict: PastLoad | None = None
    """The last time that these bytes under this name were loaded, passed over or refused."""
    twin: PastLoad | None = None
    """A delivery whose current bytes these are."""
    sibling: PastLoad | None = None
    """The last delivery of this day and scope."""
    previous: PastLoad | None = None
    later: list[PastLoad] = field(default_factory=list)
    """The loads of any feed that come after this delivery and may share rows with it, newest first."""
    recent: list[PastLoad] = field(default_factory=list)
    """Of earlier days, newest first."""


def read_history(ledger: Ledger, entry: Entry, ignore_case: bool) -> History:
    delivery, position = entry.delivery, entry.position
    rows = ledger.query(
        _HISTORY,
        *(delivery.name, position.day, position.rank, position.arrival, position.by_arrival, delivery.dated),
        *(entry.result.sha256, delivery.stamp, entry.feed.target.mode),
        *map(ledger.json, (entry.scope, entry.constants, entry.fixed_values, entry.bounds)),
        *(_MODES_WITHIN_A_DAY, entry.feed.name, ledger.emptied_before, ignore_case),
    )
    history = History()
    for role, *fields in rows:
        if role in ("recent", "later"):
            getattr(history, role).append(PastLoad(*fields))
        else:
            setattr(history, role, PastLoad(*fields))
    for loads in (history.recent, history.later):
        loads.sort(key=lambda load: (load.day, load.rank, load.id), reverse=True)
    return history


def original_name(ledger: Ledger, delivery: Delivery, constants: Mapping[str, str]) -> str | None:
    """The one loaded delivery of that day of which a file from another folder can be a copy."""
    names = ledger.query(
        """select distinct file from {ledger}.loads
           where feed_id = {feed_id} and day = $1 and status = 'loaded' and constants = $3::jsonb
             and regexp_replace(file, '.*/', '') = regexp_replace($2, '.*/', '')""",
        *(delivery.day, delivery.name, ledger.json(constants)),
    ).fetchall()
    return ledger.paths([names[0].file])[0] if len(names) == 1 else None


def supplied_under_format_1(ledger: Ledger, feed_id: int, since: date, columns: list[str]) -> bool:
    """Whether a feed has supplied any of these columns for that day or a later one, before the ledger's upgrade."""
    query = """select from {ledger}.loads
               where feed_id = $1 and day >= $2 and status = 'loaded' and stamp is null
                 and columns && $3::text[] limit 1"""
    return bool(ledger.query(query, feed_id, since, columns).rowcount)
