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


class Rejects:
    """The bad rows of one pass over a file."""

    def __init__(self, ledger: Ledger, load_id: int, allowed: Allowance) -> None:
        self.report = BadRowReport()
        self._destination = Destination(f"{ledger.sql_name('rejects')} (load_id, {', '.join(FAULT_FIELDS)})")
        self._load_id = load_id
        self._allowed = allowed

    def count(self, faults: pa.Table) -> None:
        """Add faults to the report alone."""
        self.report.add(faults)

    def reject(self, faults: pa.Table) -> list[CopyChunk]:
        """Add faults to the report, and return their rows for the ledger, unless the file is sure to be refused."""
        self.count(faults)
        allowed = self._allowed
        may_load = allowed.amount > 0 and (allowed.percent or self.report.rows <= allowed.amount)
        if not may_load:
            return []
        columns = [column.combine_chunks() for column in first_of_each_row(faults).columns]
        load_ids = to_arrow(np.full(len(columns[0]), self._load_id, np.int64))
        return [CopyChunk(self._destination, copy_binary.encode([load_ids, *columns]))]
