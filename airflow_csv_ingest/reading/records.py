"""A batch of CSV records, held as positions in their text so that no field is copied until it is needed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Bytes, Ints, Mask, to_arrow
from airflow_csv_ingest.reading.raw_text import Redaction

AS_A_FORMULA = r'^="([^"]*)"$'
"""A field such as `="00417"`, which keeps a spreadsheet from dropping the zeros."""
# UTF-8 has neither of these bytes.
LONG_DELIMITER_START = 0xFF
LONG_DELIMITER_REST = 0xFE
_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None

    @property
    def delimiter_size(self) -> int:
        """In bytes."""
        return len(self.delimiter.encode())

    @property
    def delimiter_byte(self) -> int:
        """The byte with which a delimiter begins in what `marked` returns."""
        return ord(self.delimiter) if self.delimiter_size == 1 else LONG_DELIMITER_START

    def marked(self, text: bytes) -> bytes:
        """Return a text of the same length, in which a delimiter can be found by one byte."""
        if self.delimiter_size == 1:
            return text
        mark = [LONG_DELIMITER_START] + [LONG_DELIMITER_REST] * (self.delimiter_size - 1)
        return text.replace(self.delimiter.encode(), bytes(mark))


@dataclass(frozen=True)
class Records:
    """Some of the records of a stretch of text. Indexing selects records, as it does the items of a NumPy array."""

    text: bytes
    has_nul: bool
    has_formulas: bool
    """False if no field of the text can be `AS_A_FORMULA`."""
    redaction: Redaction
    gaps_and_fields: pa.Array
    """Field `i` of the text is item `2 * i + 1`. The items between hold delimiters, quotes and line ends."""
    field_ends: Ints | None
    """Where each field ends in `text`. None unless `redaction` hides fields, to save memory."""

    # These have one item for each record.
    first_fields: Ints
    """The number of its first field, among all fields of the text."""
    field_counts: Ints
    lines: Ints
    """The physical line on which it starts."""
    text_starts: Ints
    text_ends: Ints

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, which: slice | Mask | Ints) -> Self:
        return replace(
            self,
            first_fields=self.first_fields[which],
            field_counts=self.field_counts[which],
            lines=self.lines[which],
            text_starts=self.text_starts[which],
            text_ends=self.text_ends[which],
        )

    def where(self, keep: Mask) -> Self:
        """Select records, at no cost if all are kept."""
        return self if keep.all() else self[keep]

    def column(self, position: int) -> pa.Array:
        """Return one field of each record. It is empty in a record that is too short to have it."""
        has_it = self.field_counts > position
        if has_it.all():
            return self._take_fields(self.first_fields + position)
        return arrays.joined(arrays.spread(self[has_it].column(position), has_it), "")

    def fields(self) -> pa.Array:
        """Return all fields of all records, in order."""
        positions = arrays.ranks_within(self.field_counts)
        return self._take_fields(np.repeat(self.first_fields, self.field_counts) + positions)

    def raw(self) -> pa.Array:
        """Return each record as the file has it, without its line end."""
        return arrays.slices(self.text, self.text_starts, self.text_ends)

    def raw_with_line_ends(self) -> pa.Array:
        data = np.frombuffer(self.text, np.uint8)
        is_crlf = (data[self.text_ends] == ord("\r")) & (data.take(self.text_ends + 1, mode="clip") == ord("\n"))
        return arrays.slices(self.text, self.text_starts, self.text_ends + 1 + is_crlf)

    def redacted(self) -> pa.Array:
        """Return the raw text, with the fields that are not loaded left blank."""
        if not self.redaction.hides_fields:
            return self.raw()
        delimiter = self.redaction.delimiter
        parts = []
        for loaded, positions in self.redaction.runs():
            if loaded:
                parts.append(self._raw_fields(positions[0], positions[-1]))
            else:
                blank_fields = delimiter * (len(positions) - 1)
                parts.append(arrays.repeated(arrays.texts_of(blank_fields), len(self)))
            parts.append(delimiter)
        return arrays.joined(*parts[:-1])

    def first_bytes(self) -> Bytes:
        """Return the first byte of each record's first field, or of what follows that field if it is empty."""
        _, offset_buffer, data_buffer = self.gaps_and_fields.buffers()
        starts = np.frombuffer(offset_buffer, np.int32)[2 * self.first_fields + 1]
        return np.frombuffer(data_buffer, np.uint8).take(starts, mode="clip")

    def filled_widths(self) -> Ints:
        """Count each record's fields up to the last one that is not blank."""
        if not len(self):
            return self.field_counts
        is_filled = arrays.lengths(arrays.trimmed(self.fields())) > 0
        widths = np.where(is_filled, arrays.ranks_within(self.field_counts) + 1, 0)
        return np.maximum.reduceat(widths, arrays.offsets_of(self.field_counts)[:-1])

    def without_blanks(self) -> Self:
        """Drop the records whose fields are all blank. The cheap tests come first, and clear nearly all records."""
        records = self.where(self.text_ends > self.text_starts)
        suspects = np.flatnonzero(~_IS_ALPHANUMERIC.take(records.first_bytes()))
        if not suspects.size:
            return records
        first_is_blank = arrays.lengths(arrays.trimmed(records[suspects].column(0))) == 0
        suspects = suspects[first_is_blank]
        keep = np.ones(len(records), bool)
        keep[suspects] = records[suspects].filled_widths() > 0
        return records.where(keep)

    def _raw_fields(self, first: int, last: int) -> pa.Array:
        assert self.field_ends is not None
        ends = self.field_ends[self.first_fields + np.minimum(last, self.field_counts - 1)]
        if first == 0:
            return arrays.slices(self.text, self.text_starts, ends)
        starts = self.field_ends.take(self.first_fields + first - 1, mode="clip") + len(
            self.redaction.delimiter.encode()
        )
        return arrays.slices(self.text, np.minimum(starts, ends), ends)  # a short row may end before them

    def _take_fields(self, numbers: Ints) -> pa.Array:
        return pc.take(self.gaps_and_fields, to_arrow(2 * numbers + 1), boundscheck=False)
