"""Passes over a file: its header, its records, and its checked batches."""

import math
import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import pyarrow as pa

from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.feed.expressions import columns_used
from airflow_csv_ingest.reading.checking import Batch, Checker, Findings
from airflow_csv_ingest.reading.columns import DELETE_FLAG, ColumnSpec
from airflow_csv_ingest.reading.compression import BLOCK_BYTES, Blocks
from airflow_csv_ingest.reading.content import Content, as_utf8
from airflow_csv_ingest.reading.derived import DerivedValues, Evaluate, Expression
from airflow_csv_ingest.reading.file_columns import FileColumns
from airflow_csv_ingest.reading.footer import Footer
from airflow_csv_ingest.reading.header import Header, find_header
from airflow_csv_ingest.reading.known_lines import LineFilter, LineHashing
from airflow_csv_ingest.reading.lines import count_lines, last_line_number
from airflow_csv_ingest.reading.raw_text import Redaction
from airflow_csv_ingest.reading.read_ahead import read_ahead
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.skipping import Skipper
from airflow_csv_ingest.reading.spill import Spill
from airflow_csv_ingest.reading.splitter import Splitter

BATCH_BYTES = 4 << 20
BYTES_PER_COLUMN = 1 << 17
"""Each column of a batch has a fixed cost, so a wide file gets larger batches."""
MAX_BATCH_BYTES = 16 << 20
BATCH_ROWS = 100_000
"""A bad row takes far more memory than its text, so short rows are checked this many at a time."""
_DOS_END_MARK = re.compile(rb"\x1a[\r\n]{0,2}\Z")


class Reader:
    """Reads one file. It finds the header when made, and each call of `batches` or `records` is a new pass.

    `database_encoding` is a Python codec. A value with a character that it lacks is a bad cell.
    A part of a set has a `name`. If it begins as `first_part` does, its header need not be searched for.
    """

    def __init__(
        self,
        content: Content,
        xxh3: str | None,
        format: Format,
        columns: Sequence[ColumnSpec],
        *,
        database_encoding: str | None = None,
        on_bytes: Callable[[int], None] = lambda count: None,
        name: str | None = None,
        first_part: "Reader | None" = None,
    ) -> None:
        self.name = name
        self._is_first = first_part is None
        self._content = content
        self._xxh3 = xxh3
        self._format = format
        if first_part and first_part._above_data.endswith(b"\n") and _begins(content, format, first_part._above_data):
            self.header: Header = first_part.header
            self._above_data: bytes = first_part._above_data
        else:
            top = top_of(content, format)
            self.header = find_header(top, format, columns)
            self._above_data = top[: self.header.data_offset]
        self.columns = [column for column in columns if self._is_supplied(column, columns)]
        shown = {self.header.positions.get(column.name) for column in self.columns if not column.is_secret}
        loaded = tuple(position in shown for position in range(len(self.header.names)))
        self._redaction = Redaction(self.header.dialect.delimiter, loaded, database_encoding)
        self._derived: DerivedValues | None = None
        self.findings = Findings()
        """Known once a full pass of `batches` has ended."""
        self.lines_seen = 0
        """Once any pass has ended, a number that no line of the file is above."""
        self._on_bytes = on_bytes

    def derive(self, expressions: Sequence[Expression], evaluate: Evaluate, file: FileColumns, spill: Spill) -> None:
        """Take a pass to have the expressions worked out for each row. If there are any, call it before `batches`."""
        derived = DerivedValues(expressions, spill)
        file.turn_to(self)
        with read_ahead(self.records()) as ready:
            for records in ready:
                for part in _in_equal_parts(records):
                    if rows := file.by_shape(part).rows:
                        derived.add(rows, file.evaluate(rows, expressions, evaluate))
        self._derived = derived

    def batches(self, key: Sequence[str] = ()) -> Generator[Batch, None, None]:
        """Yield the file as typed rows and bad rows."""
        its_pass = self.begin_pass(self.file_columns(key, (), [self]), key, only=None)
        with read_ahead(its_pass.records()) as ready:
            for records in ready:
                yield from its_pass.check(records, known_faults=None)
        self.findings = its_pass.finish()

    def begin_pass(
        self, file: FileColumns, key: Sequence[str], only: Collection[str] | None, hashing: LineHashing | None = None
    ) -> "Pass":
        """With `only`, the pass reads just those columns, and leaves out the checks of the whole file."""
        columns = [column for column in self.columns if only is None or column.name in only]
        file.turn_to(self)
        checker = Checker(file, columns, key, self._derived, only is None, hashing)
        line_filter = LineFilter(hashing.known) if hashing and hashing.known else None
        return Pass(self, file, checker, Skipper(self._format.skip, self.header), line_filter, is_full=only is None)

    def records(
        self,
        footer: Footer | None = None,
        skipper: Skipper | None = None,
        line_filter: LineFilter | None = None,
        verified: bool = False,
    ) -> Generator[Records, None, None]:
        """Yield the records between header and footer, less the skipped ones, in batches that are never empty.

        `footer` takes the figures of the closing lines, and `skipper` counts. With `verified`, the bytes are hashed.
        """
        header = self.header
        skipper = skipper or Skipper(self._format.skip, header)
        batch_bytes = min(max(BATCH_BYTES, BYTES_PER_COLUMN * len(header.names)), MAX_BATCH_BYTES)
        gaps = line_filter.gaps if line_filter else None
        splitter = Splitter(header.dialect, header.data_line, batch_bytes, self._redaction, gaps)
        open_blocks = self._verified_blocks if verified else self._content.blocks
        with closing(_text(open_blocks, self._format)) as blocks:
            top = _at_least(header.data_offset, blocks)
            below_header: Iterator[bytes] = chain([top[header.data_offset :]], blocks)
            if line_filter:
                below_header = line_filter.filter(below_header)
            yield from filter(len, map(skipper.remove_from, splitter.feed(below_header, self._is_first)))
        last_rows = _DOS_END_MARK.sub(b"", splitter.rest)
        if isinstance(self._format.footer, str):
            footer = footer or Footer(self._format.footer, self._format.skip)
            last_rows = footer.remove_from(last_rows, splitter.line, header)
        closing_lines = count_lines(splitter.rest[len(last_rows) :])
        records = skipper.remove_from(splitter.finish(last_rows))
        self.lines_seen = splitter.line + closing_lines
        if len(records):
            yield records

    @property
    def stores_whole_lines(self) -> bool:
        """Whether a row is its line and no more: each field is loaded, and no expression is worked out."""
        return self._derived is None and not self._redaction.hides_fields

    def last_line(self, size: int | None = None) -> int:
        """Return the physical number of the last line, of the file or of its first `size` bytes. This takes a pass."""
        blocks = self._content.blocks if size is None else partial(self._content.first_blocks, size)
        with closing(_text(blocks, self._format)) as text:
            return last_line_number(text)

    def _is_supplied(self, column: ColumnSpec, columns: Sequence[ColumnSpec]) -> bool:
        """Tell whether the file gives a column. It gives no derived one if it lacks all of that one's fields."""
        if column.name == DELETE_FLAG:
            return True
        if not column.options.sql:
            return column.name in self.header.positions or column.constant is not None or column.always_null
        fields = {other.name: other for other in columns if other.from_file and other.constant is None}
        used = [fields[name] for name in columns_used(column.options.sql, fields)]
        is_missing = [other.options.optional and other.name not in self.header.positions for other in used]
        return not (used and all(is_missing))

    def file_columns(
        self, key: Sequence[str], expressions: Sequence[Expression], parts: Sequence["Reader"]
    ) -> FileColumns:
        """Make the converters for one pass over these parts, of which this is the first."""
        by_column = {expression.column: expression for expression in expressions}
        return FileColumns(parts, self._format, self.columns, key, by_column, self._redaction.database_encoding)

    def _verified_blocks(self) -> Blocks:
        bytes_read = 0
        with closing(self._content.blocks(self._xxh3)) as blocks:
            for block in blocks:
                bytes_read += len(block)
                self._on_bytes(bytes_read)
                yield block


@dataclass(frozen=True)
class Pass:
    """One pass over one file. Another thread may run `records`, ahead of `check`."""

    reader: Reader
    file: FileColumns
    checker: Checker
    skipper: Skipper
    line_filter: LineFilter | None
    is_full: bool

    def records(self) -> Generator[Records, None, None]:
        return self.reader.records(self.checker.footer, self.skipper, self.line_filter, verified=self.is_full)

    def check(self, records: Records, known_faults: pa.Table | None) -> Iterator[Batch]:
        """`known_faults` are faults, by line, that the reader cannot see, such as broken constraints."""
        self.file.turn_to(self.reader)
        for part in _in_equal_parts(records):
            yield self.checker.check(part, known_faults)

    def finish(self) -> Findings:
        """Make the checks that need the whole file."""
        if not self.is_full:
            return Findings()
        if self.line_filter and (count := self.line_filter.gaps.line_count):
            self.file.turn_to(self.reader)
            self.checker.make_up_for_known_lines(count, partial(self.reader.records, verified=True))
        findings = self.checker.finish()
        notes = [*findings.notes, *self.reader.header.notes, *self.skipper.notes()]
        return replace(findings, notes=notes, doubts=[*findings.doubts, *self.skipper.doubts])


def top_of(content: Content, format: Format) -> bytes:
    """Return as much of the text as is searched for a header."""
    with closing(_text(content.blocks, format)) as blocks:
        return _at_least(BLOCK_BYTES // 2, blocks)


def _begins(content: Content, format: Format, start: bytes) -> bool:
    """Tell whether the text begins with these bytes, decoding little more than them."""
    enough = 4 * len(start) + 8  # in any encoding, and with a byte order mark
    with closing(_text(partial(content.first_blocks, enough), format)) as blocks:
        return _at_least(len(start), blocks).startswith(start)


def _in_equal_parts(records: Records) -> Iterator[Records]:
    """Split the records into parts of at most `BATCH_ROWS`. A tiny last part would hide which shape rows have."""
    parts = math.ceil(len(records) / BATCH_ROWS)
    for part in range(parts):
        yield records[len(records) * part // parts : len(records) * (part + 1) // parts]


def _text(open_blocks: Callable[[], Blocks], format: Format) -> Blocks:
    """Yield the blocks as UTF-8, and without NUL characters if the feed drops them."""
    with closing(as_utf8(open_blocks, format.encoding)) as texts:
        for text in texts:
            yield text.replace(b"\0", b"") if format.strip_nul else text


def _at_least(size: int, blocks: Iterator[bytes]) -> bytes:
    """Join blocks until they have `size` bytes, or end. The others stay in the iterator."""
    text = b""
    while len(text) < size:
        block = next(blocks, None)
        if block is None:
            break
        text += block
    return text
