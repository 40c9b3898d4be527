"""`format.skip`: the records that are not rows, such as comments."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.doubts import Doubt, lines_within
from airflow_csv_ingest.reading.header import Header
from airflow_csv_ingest.reading.records import Records

_SWALLOWED = "format.skip matches this record, but its quotes enclose lines that look like rows. If none is, use accept"


class Skipper:
    """Takes those records out of one pass over a file, and counts them."""

    def __init__(self, pattern: str | None, header: Header) -> None:
        self._pattern = pattern
        self._header = header
        self.doubts: list[Doubt] = []
        self._count = 0
        self._first_line = 0

    def remove_from(self, records: Records) -> Records:
        if self._pattern is None or not len(records):
            return records
        skipped = matching(records, self._pattern)
        if skipped.any():
            self._count += int(skipped.sum())
            self._first_line = self._first_line or int(records.lines[skipped.argmax()])
            self.doubts = self.doubts or self._swallowed_rows(records[skipped], self._pattern)
        return records.where(~skipped)

    def notes(self) -> list[str]:
        if not self._count:
            return []
        records = "1 record, on" if self._count == 1 else f"{self._count:,} records, the first on"
        return [f"format.skip passed over {records} line {self._first_line}"]

    def _swallowed_rows(self, skipped: Records, pattern: str) -> list[Doubt]:
        """A stray quote in each of two comments makes one record of them, and of the rows between."""
        lines = lines_within(skipped, self._header.dialect)
        is_a_row = (lines.field_counts == len(self._header.names)) & ~_found_in(lines.texts, pattern)
        return [Doubt(int(line), _SWALLOWED) for line in lines.record_lines[is_a_row][:1]]


def matching(records: Records, pattern: str) -> Mask:
    """Mark the records in whose text, as the file has it, a pattern is found."""
    return _found_in(records.raw(), pattern)


def _found_in(texts: pa.Array, pattern: str) -> Mask:
    r"""Search as Python does. Arrow's engine is quicker, but cannot look ahead, and its `\w` knows only ASCII."""
    try:
        found = arrays.matches(texts, pattern).copy()
        needs_python = ~to_numpy(pc.string_is_ascii(texts)) & bool(re.search(r"(?i)\\[wbds]", pattern))
    except pa.ArrowInvalid:
        found = np.zeros(len(texts), bool)
        needs_python = ~found
    search = re.compile(pattern).search
    found[needs_python] = [search(text) is not None for text in texts.filter(to_arrow(needs_python)).to_pylist()]
    return found
