"""What a write did."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger import Counts
from airflow_csv_ingest.ledger.journal import InsertedKeys
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.apply import ApplyResult
from airflow_csv_ingest.orders_loader.write.deletions import Losses
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.orders_loader.write.scan import ScanSummary
from airflow_csv_ingest.reading import BadRowReport


@dataclass(frozen=True)
class SkippedKeys:
    """The keys of the rows that were skipped, and how all the file's keys differ from those of the last load."""

    read: Callable[[], Iterable[pa.Array]]
    last_load_id: int
    keys_of_last_load: int
    gone: KeySet
    """Those that the last load had, and this one lacks."""
    new_lines: LineSet
    """The rows with a key that the last load lacked."""


@dataclass(frozen=True)
class FileKeys:
    """The keys of a file, where the plan keeps a key history."""

    of_good_rows: KeySet
    """Those of the rows in which the reader found no fault, less the skipped ones."""
    of_bad_rows: KeySet
    held_lines: LineSet
    """The good rows whose keys a later load holds."""
    dropped_lines: LineSet = field(default_factory=LineSet)
    """The good rows that the server has since refused, or dropped as duplicates."""
    skipped: SkippedKeys | None = None


@dataclass(frozen=True)
class WriteResult:
    """What a mode returns for a whole file."""

    counts: Counts
    bad_rows: BadRowReport
    first_rejects: Sequence[pa.Table]
    keys: FileKeys
    losses: Losses
    """What else went with the deleted rows."""
    dropped_by_triggers: int
    spared_deletes: int
    """Rows that would have been deleted, had the key of every bad row been readable."""
    conflicting_duplicates: int = 0
    """Rows that repeat a key with other values, where that refuses the file."""
    breaks_a_foreign_key: bool = False
    """A foreign key has refused at least one of the bad rows."""
    withdrawn_keys: int = 0
    """The keys of the corrected load that this one lacks."""
    window: Days | None = None
    own_days: Sequence[Days] | None = None
    """Those of the window that no later file covers."""
    direct_keys: Iterable[InsertedKeys] = ()

    def has_too_many_bad_rows(self, plan: Plan) -> bool:
        return self.conflicting_duplicates > 0 or self.counts.rejected > plan.bad_rows_allowed(self.counts.rows)


def result_of(
    scan: ScanSummary,
    applied: ApplyResult,
    rejects: Rejects,
    keys: FileKeys,
    direct: int = 0,
) -> WriteResult:
    """Describe a write in which the server has dropped no row."""
    return WriteResult(
        counts=count_rows(scan, applied, rejected=rejects.report.rows, superseded=scan.held_rows, direct=direct),
        bad_rows=rejects.report,
        first_rejects=rejects.kept,
        keys=keys,
        losses=applied.losses,
        dropped_by_triggers=applied.dropped_by_triggers,
        spared_deletes=applied.changes.spared_deletes,
    )


def count_rows(
    scan: ScanSummary,
    applied: ApplyResult,
    *,
    rejected: int,
    superseded: int,
    duplicates: int = 0,
    direct: int = 0,
    deleting: int = 0,
) -> Counts:
    """Add up what became of the file's rows.

    `direct` are those that went into the table without the stage, and `deleting` those that have deleted their key.
    """
    inserted = direct + applied.changes.to_insert
    updated = applied.changes.to_update
    return Counts(
        rows=scan.rows,
        inserted=inserted,
        updated=updated,
        unchanged=scan.rows - inserted - updated - superseded - duplicates - rejected - scan.filtered_rows - deleting,
        superseded=superseded,
        duplicates=duplicates,
        rejected=rejected,
        filtered=scan.filtered_rows,
        deleted=applied.changes.to_delete + applied.changes.ended,
    )
