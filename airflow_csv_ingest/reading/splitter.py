"""Splitting UTF-8 text into records and fields, strictly, with each record's physical line."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.reading.arrays import Ints, Mask, from_bytes, positions_of
from airflow_csv_ingest.reading.content import MAX_RECORD_BYTES, RECORD_TOO_LONG
from airflow_csv_ingest.reading.lines import count_lines
from airflow_csv_ingest.reading.quoting import CR, LF, Quotes, mask_escaped
from airflow_csv_ingest.reading.raw_text import Redaction
from airflow_csv_ingest.reading.records import Dialect, Records

FOOTER_BYTES = 1 << 16
"""So much of the end of the text is held back, because it may be a footer."""


@dataclass(frozen=True)
class _Syntax:
    """Where the bytes that are not data lie in a text."""

    separators: Ints
    """The delimiters and line ends that end a field, since they are neither quoted nor escaped."""
    ends_record: Mask
    """Which of the separators are line ends."""
    line_ends: Ints
    """The last byte of every physical line, also inside quotes."""
    dropped: Ints
    """The escapes, and one quote of each doubled pair."""
    quotes: Quotes | None


class Gaps:
    """Where whole lines were taken out of the text that a splitter has yet to split."""

    def __init__(self) -> None:
        self.line_count = 0
        """Of all gaps so far."""
        self._offsets: Ints = np.empty(0, np.int64)
        self._counts: Ints = np.empty(0, np.int64)
        self._text_size = 0

    def add(self, offsets: Ints, counts: Ints) -> None:
        """Note how many lines are missing at each offset of a further piece of text. The last offset is its end."""
        self._offsets = np.append(self._offsets, self._text_size + offsets[counts > 0].astype(np.int64))
        self._counts = np.append(self._counts, counts[counts > 0])
        self._text_size += int(offsets[-1])
        self.line_count += int(counts.sum())

    def take(self, record_starts: Ints, size: int) -> tuple[Ints, int]:
        """Consume `size` bytes. Returns how many lines are missing above each of their records, and in all."""
        offsets, later_offsets = np.split(self._offsets, [np.searchsorted(self._offsets, size)])
        counts, self._counts = np.split(self._counts, [len(offsets)])
        self._offsets = later_offsets - size
        self._text_size -= size
        if not np.isin(offsets, record_starts).all():
            raise ValidationError("a line that was passed over is inside a quoted field")
        missing = np.append(0, np.cumsum(counts))
        return missing[np.searchsorted(offsets, record_starts, "right")], int(missing[-1])


class Splitter:
    """Takes text in blocks and gives whole records, holding back what is unfinished or may be a footer."""

    def __init__(
        self, dialect: Dialect, first_line: int, batch_bytes: int, redaction: Redaction, gaps: Gaps | None = None
    ) -> None:
        self._gaps = gaps
        self._dialect = dialect
        self._batch_bytes = batch_bytes
        self._redaction = redaction
        self.rest = b""
        """The text that is not split yet."""
        self.line = first_line
        """The line on which `rest` starts."""

    def feed(self, blocks: Iterator[bytes], starts_small: bool = True) -> Iterator[Records]:
        """Yield batches of records. Afterwards `rest` holds the end of the file, for `finish`.

        A small first batch gets the server going early.
        """
        pending: list[bytes] = []
        pending_bytes = 0
        wanted_bytes = self._batch_bytes // (32 if self._gaps else 8) if starts_small else self._batch_bytes
        for block in blocks:
            pending.append(block)
            pending_bytes += len(block)
            if pending_bytes < max(wanted_bytes, 2 * FOOTER_BYTES):
                continue
            self.rest = b"".join([self.rest, *pending])
            pending = []
            pending_bytes = 0
            wanted_bytes = min(2 * wanted_bytes, self._batch_bytes)
            yield self._split(len(self.rest) - FOOTER_BYTES)
            if len(self.rest) > MAX_RECORD_BYTES + FOOTER_BYTES + 1:
                raise ValidationError(f"{RECORD_TOO_LONG}; is a quote left open?", line=self.line)
        self.rest = b"".join([self.rest, *pending])

    def finish(self, last_rows: bytes) -> Records:
        """Return the last records. `last_rows` is `rest` without any footer."""
        self.rest = last_rows + b"\n"
        records = self._split(len(self.rest))
        if self.rest:
            cause = "the file ends inside a quote or an escape, so it is cut short, or has a stray quote or ditto mark"
            raise ValidationError(cause, line=self.line)
        return records

    def _split(self, size: int) -> Records:
        """Take the whole records among the first `size` bytes off `rest`.

        CR and LF each end a record, so CRLF leaves an empty one between them, which goes with the blank lines.
        """
        text = self.rest
        if text[size - 1] == CR:  # its LF may follow
            size -= 1
        data = np.frombuffer(text, np.uint8, size)
        syntax = self._find_syntax(self._dialect.marked(text), size)

        last_fields = positions_of(syntax.ends_record)
        first_fields = np.concatenate([[0], last_fields + 1], dtype=np.int32)[:-1]
        field_count = last_fields[-1] + 1 if last_fields.size else 0
        separators = syntax.separators[:field_count]  # the others are of an unfinished record

        bounds = np.zeros(2 * len(separators) + 1, np.int32)
        starts = bounds[1::2]  # views, so writing to them fills in `bounds`
        ends = bounds[2::2]
        starts[1:] = separators[:-1] + 1
        if self._dialect.delimiter_size > 1:
            starts[1:][~syntax.ends_record[: len(starts[1:])]] += self._dialect.delimiter_size - 1
        ends[:] = separators

        text_starts = starts[first_fields]
        text_ends = ends[last_fields]
        lines = self.line + np.searchsorted(syntax.line_ends, text_starts)
        too_long = text_ends - text_starts > MAX_RECORD_BYTES
        if too_long.any():
            raise ValidationError(RECORD_TOO_LONG, line=int(lines[too_long.argmax()]))

        if syntax.quotes:
            quoted, content_starts, content_ends = syntax.quotes.quoted_fields(separators)
            starts[quoted] = content_starts
            ends[quoted] = content_ends
        if syntax.dropped.size:
            data = np.delete(data, syntax.dropped)
            bounds -= _count_below(syntax.dropped, bounds)

        used_bytes = int(separators[-1]) + 1 if separators.size else 0
        self.rest = text[used_bytes:]
        self.line += int(np.searchsorted(syntax.line_ends, used_bytes))
        if self._gaps:
            missing_above, missing = self._gaps.take(text_starts, used_bytes)
            lines += missing_above
            self.line += missing
        records = Records(
            text=text,
            has_nul=b"\0" in text,
            has_formulas=b"=" in text,
            redaction=self._redaction,
            gaps_and_fields=from_bytes(data, bounds),
            field_ends=separators if self._redaction.hides_fields else None,
            first_fields=first_fields,
            field_counts=last_fields - first_fields + 1,
            lines=lines,
            text_starts=text_starts,
            text_ends=text_ends,
        )
        return records.without_blanks()

    def _find_syntax(self, text: bytes, size: int) -> _Syntax:
        """Find the separators, quotes and escapes in the first `size` bytes."""
        dialect = self._dialect
        data = np.frombuffer(text, np.uint8, size)
        is_separator = (data == dialect.delimiter_byte) | (data == LF)
        if b"\r" in text:
            is_separator |= data == CR
        separators = positions_of(is_separator)
        ends_record = data.take(separators) != dialect.delimiter_byte
        line_ends = _without_cr_before_lf(text, separators[ends_record])

        masked = data
        dropped: Ints = np.empty(0, np.int32)
        if dialect.escape and dialect.escape != dialect.quote and dialect.escape.encode() in text:
            masked, dropped = mask_escaped(data, dialect.escape, dialect)
            unescaped = masked[separators] == data[separators]
            separators = separators[unescaped]
            ends_record = ends_record[unescaped]

        quotes = None
        if dialect.quote and text.find(dialect.quote.encode(), 0, len(data)) >= 0:
            quotes = Quotes(masked, dialect.quote, dialect.delimiter_byte)
            self._refuse_text_after_quotes(quotes)
            unquoted = quotes.outside(separators)
            separators = separators[unquoted]
            ends_record = ends_record[unquoted]
            dropped = np.sort(np.concatenate([dropped, quotes.doubled()]))
        return _Syntax(separators, ends_record, line_ends, dropped, quotes)

    def _refuse_text_after_quotes(self, quotes: Quotes) -> None:
        stray = quotes.first_followed_by_text()
        if stray is None:
            return
        opening, closing = stray
        opening_line = self.line + count_lines(self.rest[:opening])
        closing_line = self.line + count_lines(self.rest[:closing])
        where = "" if opening_line == closing_line else f" on line {closing_line}"
        raise ValidationError(
            f"a field opens with a quote, and text follows its closing quote{where}. A quote inside a quoted field "
            "must be doubled; for other styles set format.escape, or format.quote: null",
            line=opening_line,
        )


def _without_cr_before_lf(text: bytes, line_ends: Ints) -> Ints:
    """Keep one position for each line end, so that CRLF counts once."""
    data = np.frombuffer(text, np.uint8)
    following = data.take(line_ends + 1, mode="clip")
    keep: Mask = (data[line_ends] == LF) | (following != LF)
    return line_ends[keep]


def _count_below(few: Ints, many: Ints) -> Ints:
    """Count, for each of `many`, how many of `few` are lower. Both rise."""
    spans = np.diff(np.searchsorted(many, few, "right"), prepend=0, append=len(many))
    return np.repeat(np.arange(len(few) + 1, dtype=np.int32), spans)
