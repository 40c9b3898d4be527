"""What became of a file under the table's lock. `recording` turns it into a row of the ledger and a result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger import Counts, LoadRecord
from airflow_csv_ingest.ledger.journal import InsertedKeys, JournalHeader
from airflow_csv_ingest.ledger.records import Status


@dataclass(frozen=True)
class Outcome:
    status: Status
    counts: Counts = field(default_factory=Counts)
    notes: Sequence[str] = ()
    alarms: Sequence[str] = ()
    refusal: ValidationError | None = None
    """If it comes from the guards, the counts say what would have been written."""

    first_rejects: Sequence[pa.Table] = ()
    """The bad rows that the ledger keeps if the file is refused."""
    lines_before: Mapping[str, int] = field(default_factory=dict)
    """For a set, as `DeliveryReader` has them."""
    columns: Sequence[str] = ()
    ignored_columns: Sequence[str] = ()
    window: Days | None = None
    corrects: LoadRecord | None = None
    journal: JournalHeader | None = None
    direct_keys: Iterable[InsertedKeys] = ()
    adopted: bool = False

    recorded_as: LoadRecord | None = None
    """The ledger already has a row that says just this, so it gets no other."""
