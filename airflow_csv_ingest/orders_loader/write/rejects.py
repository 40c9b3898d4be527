"""Setting bad rows aside: counting them for the report, and copying them into the ledger."""

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.feed import Allowance
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.postgres import copy_binary
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination
from airflow_csv_ingest.reading import BadRowReport
from airflow_csv_ingest.reading.arrays import to_arrow
from airflow_csv_ingest.reading.row_errors import FAULT_FIELDS, first_of_each_row

MOST_KEPT_ROWS = 10_000
MOST_KEPT_BYTES = 64 << 20


class Rejects:
    """The bad rows of one pass over a file."""

    def __init__(self, ledger: Ledger, load_id: int, allowed: Allowance) -> None:
        self.report = BadRowReport()
        self.kept: list[pa.Table] = []
        """The first rows, for the ledger to have even if the file is refused."""
        self._ledger = ledger
        self._load_id = load_id
        self._allowed = allowed

    @property
    def room(self) -> int:
        """How many more rows `kept` takes."""
        if sum(rows.nbytes for rows in self.kept) > MOST_KEPT_BYTES:
            return 0
        return MOST_KEPT_ROWS - sum(map(len, self.kept))

    def add_to_report(self, faults: pa.Table) -> None:
        """Add faults to the report alone."""
        self.report.add(faults)

    def reject(self, faults: pa.Table) -> list[CopyChunk]:
        """Add faults to the report, and return their rows for the ledger, unless the file is sure to be refused."""
        self.add_to_report(faults)
        allowed = self._allowed
        may_load = allowed.amount > 0 and (allowed.percent or self.report.rows <= allowed.amount)
        room = self.room
        if not (may_load or room):
            return []
        rows = first_of_each_row(faults)
        if room:
            self.kept.append(rows.slice(0, room))
        return [chunk_of_rejects(self._ledger, self._load_id, rows)] if may_load else []


def chunk_of_rejects(ledger: Ledger, load_id: int, rows: pa.Table) -> CopyChunk:
    """Encode what `first_of_each_row` gives for the ledger's table `rejects`."""
    destination = Destination(f"{ledger.sql_name('rejects')} (load_id, {', '.join(FAULT_FIELDS)})")
    load_ids = to_arrow(np.full(len(rows), load_id, np.int64))
    return CopyChunk(destination, copy_binary.encode([load_ids, *(column.combine_chunks() for column in rows.columns)]))
