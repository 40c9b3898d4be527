"""Splitting UTF-8 text into records and fields, strictly, with each record's physical line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.reading.arrays import (
    Ints,
    Mask,
    from_bytes,
    joined,
    lengths,
    offsets_of,
    ranks_within,
    repeated,
    runs,
    slices,
    texts_of,
    to_arrow,
    trimmed,
)
from airflow_csv_ingest.reading.content import MAX_RECORD_BYTES, RECORD_TOO_LONG
from airflow_csv_ingest.reading.lines import count_lines
from airflow_csv_ingest.reading.raw_text import Redaction

LF, CR, SPACE, TAB = b"\n\r \t"
FOOTER_BYTES = 1 << 16
_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None


@dataclass(frozen=True)
class Records:
    """Some of the records of a stretch of text."""

    text: bytes
    has_nul: bool
    pieces: pa.Array
    """All fields, each after the separator before it."""
    field_ends: Ints
    """Where each field ends in `text`. None unless `redaction` hides fields, to save memory."""
    first: Ints
    """How many fields come before each record."""
    counts: Ints
    lines: Ints
    text_starts: Ints
    text_ends: Ints
    redaction: Redaction

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, which: Any) -> Self:
        per_record = ("first", "counts", "lines", "text_starts", "text_ends")
        return replace(self, **{name: getattr(self, name)[which] for name in per_record})

    def column(self, position: int) -> pa.Array:
        return self._fields(self.first + position)

    def fields(self) -> pa.Array:
        return self._fields(np.repeat(self.first, self.counts) + ranks_within(self.counts))

    def raw(self) -> pa.Array:
        return slices(self.text, self.text_starts, self.text_ends)

    def redacted(self) -> pa.Array:
        """Return the raw text, with the fields that are not loaded left blank. Not for ragged records."""
        if not self.redaction.hides_fields:
            return self.raw()
        delimiter = self.redaction.delimiter
        parts = []
        for loaded, positions in self.redaction.runs():
            if loaded:
                parts.append(self._raw_fields(positions[0], positions[-1]))
            else:
                parts.append(repeated(texts_of(delimiter * (len(positions) - 1)), len(self)))
            parts.append(delimiter)
        return joined(*parts[:-1])

    def initials(self) -> Ints:
        """The first byte of each record's first field, or of what follows it if it is empty."""
        data, offsets = np.frombuffer(self.pieces.buffers()[2], np.uint8), np.frombuffer(self.pieces.buffers()[1], "i4")
        return data.take(offsets[2 * self.first + 1], mode="clip")

    def filled(self) -> Ints:
        """How many fields each record has, up to its last that is not empty."""
        reach = (ranks_within(self.counts) + 1) * (lengths(trimmed(self.fields())) > 0)
        return np.maximum.reduceat(reach, offsets_of(self.counts)[:-1]) if len(self) else self.counts

    def without_blanks(self) -> Self:
        some = self.text_ends > self.text_starts
        records = self if some.all() else self[some]
        suspect = np.flatnonzero(~_ALPHANUMERIC.take(records.initials()))
        suspect = suspect[lengths(trimmed(records[suspect].column(0))) == 0] if suspect.size else suspect
        if not suspect.size:
            return records
        keep = np.ones(len(records), bool)
        keep[suspect] = records[suspect].filled() > 0
        return records[keep]

    def _raw_fields(self, first: int, last: int) -> pa.Array:
        starts = self.field_ends[self.first + first - 1] + 1 if first else self.text_starts
        return slices(self.text, starts, self.field_ends[self.first + last])

    def _fields(self, indices: Ints) -> pa.Array:
        return pc.take(self.pieces, to_arrow(2 * indices + 1), boundscheck=False)


class Splitter:
    """Takes text in blocks and gives whole records, keeping back what is unfinished or may be a footer."""

    def __init__(self, dialect: Dialect, first_line: int, batch_bytes: int, redaction: Redaction) -> None:
        self.dialect, self.line, self.batch_bytes = dialect, first_line, batch_bytes
        self.redaction = redaction
        self.rest = b""

    def feed(self, blocks: Iterator[bytes]) -> Iterator[Records]:
        """Afterwards `rest` holds the end of the file, for `finish`."""
        pending, size, wanted = [], 0, self.batch_bytes // 8  # a small first batch gets the server going early
        for block in blocks:
            pending.append(block)
            size += len(block)
            if size >= max(wanted, 2 * FOOTER_BYTES):
                self.rest = b"".join([self.rest, *pending])
                pending, size, wanted = [], 0, min(2 * wanted, self.batch_bytes)
                yield self._split(len(self.rest) - FOOTER_BYTES)
                if len(self.rest) > MAX_RECORD_BYTES + FOOTER_BYTES + 1:
                    raise ValidationError(f"{RECORD_TOO_LONG}; is a quote left open?", line=self.line)
        self.rest = b"".join([self.rest, *pending])

    def finish(self) -> Records:
        self.rest += b"\n"
        records = self._split(len(self.rest))
        if self.rest:
            cause = "the file ends inside a quote or an escape, so it is cut short or a quote is left open"
            raise ValidationError(cause, line=self.line)
        return records

    def _split(self, size: int) -> Records:
        """CR and LF each end a record, so CRLF leaves an empty one between them, which goes with the blank lines."""
        text, dialect = self.rest, self.dialect
        size -= text[size - 1] == CR
        data = np.frombuffer(text, np.uint8, size)
        is_mark = (data == ord(dialect.delimiter)) | (data == LF)
        if b"\r" in text:
            is_mark |= data == CR
        marks = _positions(is_mark)
        ends_line = data.take(marks) != ord(dialect.delimiter)
        line_ends = marks[ends_line]
        following = np.frombuffer(text, np.uint8).take(line_ends + 1, mode="clip")
        line_ends = line_ends[(data[line_ends] == LF) | (following != LF)]

        syntax, dropped, quotes = data, np.empty(0, np.int32), None
        if dialect.escape and dialect.escape != dialect.quote and dialect.escape.encode() in text:
            syntax, dropped = _escapes(data, dialect)
            real = syntax[marks] == data[marks]
            marks, ends_line = marks[real], ends_line[real]
        if dialect.quote and text.find(dialect.quote.encode(), 0, size) >= 0:
            quotes = _Quotes(syntax, dialect)
            self._require_clean_closes(quotes)
            real = quotes.outside(marks)
            marks, ends_line = marks[real], ends_line[real]
            dropped = np.sort(np.concatenate([dropped, quotes.doubled()]))

        last = _positions(ends_line)
        marks = marks[: last[-1] + 1 if last.size else 0]
        bounds = np.zeros(2 * len(marks) + 1, np.int32)
        starts, ends = bounds[1::2], bounds[2::2]
        starts[1:], ends[:] = marks[:-1] + 1, marks
        first = np.concatenate([[0], last + 1], dtype=np.int32)[:-1]
        text_starts, text_ends = starts[first], ends[last]
        lines = self.line + np.searchsorted(line_ends, text_starts)
        if (too_long := text_ends - text_starts > MAX_RECORD_BYTES).any():
            raise ValidationError(RECORD_TOO_LONG, line=int(lines[too_long.argmax()]))
        used = int(ends[-1]) + 1 if ends.size else 0
        if quotes:
            quotes.strip(marks, starts, ends)
        if dropped.size:
            data = np.delete(data, dropped)
            bounds -= _count_below(dropped, bounds)
        self.rest, self.line = text[used:], self.line + int(np.searchsorted(line_ends, used))
        pieces, counts = from_bytes(data, bounds), last - first + 1
        field_ends = marks if self.redaction.hides_fields else None
        records = Records(
            text, b"\0" in text, pieces, field_ends, first, counts, lines, text_starts, text_ends, self.redaction
        )
        return records.without_blanks()

    def _require_clean_closes(self, quotes: "_Quotes") -> None:
        if (stray := quotes.first_followed_by_text()) is None:
            return
        opened, closed = (self.line + count_lines(self.rest[:position]) for position in stray)
        where = "" if opened == closed else f" on line {closed}"
        raise ValidationError(
            f"a field opens with a quote, and text follows its closing quote{where}. A quote inside a quoted field "
            "must be doubled; for other styles set format.escape, or format.quote: null",
            line=opened,
        )


def _positions(mask: Mask) -> Ints:
    return np.flatnonzero(mask).astype(np.int32)


def _count_below(few: Ints, many: Ints) -> Ints:
    """For each of `many`, how many of `few` are lower. Both rise."""
    spans = np.diff(np.searchsorted(many, few, "right"), prepend=0, append=len(many))
    return np.repeat(np.arange(len(few) + 1, dtype=np.int32), spans)


def _escapes(data: Ints, dialect: Dialect) -> tuple[Ints, Ints]:
    """The text with each escaped character made harmless, and where the escapes are. Any other escape is text."""
    positions = _positions(data == ord(dialect.escape or ""))
    positions = positions[(ranks_within(runs(positions)[1]) % 2 == 0) & (positions < len(data) - 1)]
    special = f"\r\n{dialect.delimiter}{dialect.escape}{dialect.quote or ''}".encode()
    positions = positions[np.isin(data[positions + 1], list(special))]
    crlf = positions[(data[positions + 1] == CR) & (data.take(positions + 2, mode="clip") == LF)]
    syntax = data.copy()
    syntax[np.concatenate([positions + 1, crlf + 2])] = ord("x")
    return syntax, positions


class _Quotes:
    """Decides for all runs of quotes at once which of them open and close fields.

    An even run never changes whether we are inside a field. An odd run at the start of a field flips it. Any other
    odd run leaves us outside: it closes the field, or is an inch mark. So the state is a count since the last such run.
    """

    def __init__(self, syntax: Ints, dialect: Dialect) -> None:
        self._syntax, self._dialect = syntax, dialect
        self._starts, self._lengths = runs(_positions(syntax == ord(dialect.quote or "")))
        odd = (self._lengths & 1).astype(bool)
        leading = self._at_field_edge(self._starts - 1, -1)
        flips = np.cumsum(odd & leading, dtype=np.int32)
        inside = ((flips - np.maximum.accumulate(flips * (odd & ~leading))) & 1).astype(bool)
        self._inside = np.concatenate([[False], inside])
        before = self._inside[:-1]
        self._opening = leading & ~before
        self._active = leading | before
        self._opens = self._starts[self._opening]
        self._closes = (self._starts + self._lengths - 1)[self._active & ~inside]

    def outside(self, positions: Ints) -> Mask:
        return np.repeat(
            ~self._inside, np.diff(np.searchsorted(positions, self._starts), prepend=0, append=len(positions))
        )

    def first_followed_by_text(self) -> tuple[int, int] | None:
        stray = np.flatnonzero(~self._at_field_edge(self._closes + 1, 1))
        return (int(self._opens[stray[0]]), int(self._closes[stray[0]])) if stray.size else None

    def doubled(self) -> Ints:
        pairs = (self._lengths - self._opening) // 2 * self._active
        some = np.flatnonzero(pairs)
        return np.repeat((self._starts + self._opening)[some], pairs[some]) + 2 * ranks_within(pairs[some])

    def strip(self, marks: Ints, starts: Ints, ends: Ints) -> None:
        """Narrow the quoted fields among those that end at `marks` to what lies between their quotes."""
        count = np.searchsorted(self._opens, marks[-1]) if marks.size else 0
        fields = np.searchsorted(marks, self._opens[:count])
        starts[fields], ends[fields] = self._opens[:count] + 1, self._closes[:count]

    def _at_field_edge(self, positions: Ints, step: int) -> Mask:
        """Whether only padding lies between each position and the end of its field, going by `step`."""
        syntax, delimiter = self._syntax, ord(self._dialect.delimiter)
        padding = [space for space in (SPACE, TAB) if space != delimiter]
        found = syntax.take(positions, mode="clip")
        padded = np.flatnonzero((found == padding[0]) | (found == padding[-1]))
        if padded.size:
            starts, counts = runs(_positions((syntax == padding[0]) | (syntax == padding[-1])))
            run = np.searchsorted(starts, positions[padded], "right") - 1
            positions[padded] = starts[run] + counts[run] if step > 0 else starts[run] - 1
            found = syntax.take(positions, mode="clip")
        edge: Mask = (found == delimiter) | (found == LF) | (found == CR) | (positions < 0) | (positions >= len(syntax))
        return edge
