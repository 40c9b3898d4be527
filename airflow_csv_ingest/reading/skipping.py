"""`format.skip`: the records that are not rows, such as comments."""

import re

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Mask
from airflow_csv_ingest.reading.records import Records


class Skipper:
    """Takes those records out of one pass over a file, and counts them."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = pattern
        self._count = 0
        self._first_line = 0

    def remove_from(self, records: Records) -> Records:
        if self._pattern is None or not len(records):
            return records
        skipped = matching(records, self._pattern)
        if skipped.any():
            self._count += int(skipped.sum())
            self._first_line = self._first_line or int(records.lines[skipped.argmax()])
        return records.where(~skipped)

    def notes(self) -> list[str]:
        if not self._count:
            return []
        records = "1 record, on" if self._count == 1 else f"{self._count:,} records, the first on"
        return [f"format.skip passed over {records} line {self._first_line}"]


def matching(records: Records, pattern: str) -> Mask:
    """Mark the records in whose text, as the file has it, a pattern is found."""
    texts = records.raw()
    try:
        return arrays.matches(texts, pattern)
    except pa.ArrowInvalid:  # Arrow's engine is the quicker, but it cannot look ahead or behind
        search = re.compile(pattern).search
        return np.array([search(text) is not None for text in texts.to_pylist()], bool)
