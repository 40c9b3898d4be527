"""Reading the files of a delivery as one. Their lines are numbered on, from each part to the next."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.errors import ValidationError, errors_naming
from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.reading.checking import Batch, Findings
from airflow_csv_ingest.reading.columns import ColumnSpec, comparable
from airflow_csv_ingest.reading.content import Checksums, Content
from airflow_csv_ingest.reading.derived import Evaluate, Expression
from airflow_csv_ingest.reading.known_lines import LineHashing, Traits
from airflow_csv_ingest.reading.read_ahead import read_ahead
from airflow_csv_ingest.reading.reader import Pass, Reader
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.spill import Spill


@dataclass(frozen=True)
class Part:
    name: str | None
    """None for a delivery that is one file."""
    content: Content
    checksums: Checksums


class DeliveryReader:
    """Has a `Reader` for each part that is not empty, and offers the same passes over all of them."""

    def __init__(
        self,
        parts: Sequence[Part],
        format: Format,
        columns: Sequence[ColumnSpec],
        *,
        database_encoding: str | None,
        on_bytes: Callable[[int], None],
    ) -> None:
        self._parts = [part for part in parts if not part.checksums.is_blank] or parts[:1]
        self._on_bytes = on_bytes
        self._bytes_before = 0
        self.bytes_read = 0
        self._expressions: Sequence[Expression] = ()
        self._readers: list[Reader] = []
        for part in self._parts:
            with errors_naming(part.name):
                reader = Reader(
                    part.content,
                    part.checksums.xxh3,
                    format,
                    columns,
                    database_encoding=database_encoding,
                    on_bytes=self._count_bytes,
                    name=part.name,
                    first_part=self._readers[0] if self._readers else None,
                )
                self._readers.append(reader)
                self._require_layout_of_the_first(reader)
        self.header = self._readers[0].header
        self.columns = self._readers[0].columns
        self.findings = Findings()
        """Known once a full pass of `batches` has ended."""
        self._lines_before = [0]

    @property
    def lines_before(self) -> dict[str, int]:
        """For each part that a pass has reached, the number after which its lines are numbered."""
        return {part.name: lines for part, lines in zip(self._parts, self._lines_before, strict=False) if part.name}

    @property
    def layout(self) -> str | None:
        """Spell out how a line becomes a row. None if a row is not just its line, or the parts differ."""
        layouts = {repr([it.header.dialect, it.header.names, it.header.positions]) for it in self._readers}
        is_plain = len(layouts) == 1 and all(reader.stores_whole_lines for reader in self._readers)
        return layouts.pop() if is_plain else None

    def place_of(self, line: int) -> tuple[str | None, int]:
        """Return the part that a line is in, and its number there."""
        index = bisect_left(self._lines_before, line) - 1
        return self._parts[index].name, line - self._lines_before[index]

    def name_line(self, line: int) -> str:
        """Say where a line is, for a message."""
        part, number = self.place_of(line)
        return f"{part}, line {number}" if part else f"line {number}"

    def derive(self, expressions: Sequence[Expression], evaluate: Evaluate, key: Sequence[str]) -> None:
        self._expressions = expressions
        file = self._readers[0].file_columns(key, expressions, self._readers)
        spill = Spill()
        for part, reader, _ in self._in_turn():
            with errors_naming(part.name):
                reader.derive(expressions, evaluate, file, spill)

    def batches(
        self,
        key: Sequence[str] = (),
        only: Collection[str] | None = None,
        known_faults: pa.Table | None = None,
        line_hashing: LineHashing | None = None,
    ) -> Generator[Batch, None, None]:
        """Yield typed rows and bad rows. `only` and `known_faults` are as in `Reader.begin_pass` and `Pass.check`."""
        file = self._readers[0].file_columns(key, self._expressions, self._readers)
        passes = deque(reader.begin_pass(file, key, only, line_hashing) for reader in self._readers)
        findings = []
        with read_ahead(self._records_of(passes)) as ready:
            for its_pass, offset, records in ready:
                with errors_naming(its_pass.reader.name):
                    if records is None:
                        findings.append(its_pass.finish())
                        continue
                    for batch in its_pass.check(records, _shifted_faults(known_faults, -offset)):
                        yield _shifted(batch, offset)
        if only is None:
            self.findings = self._joined_findings(findings)

    def records(self) -> Generator[Records, None, None]:
        for part, reader, offset in self._in_turn():
            with errors_naming(part.name), closing(reader.records()) as batches:
                for records in batches:
                    yield replace(records, lines=records.lines + offset)

    def last_line(self, size: int | None = None) -> int:
        """As `Reader.last_line`, for a delivery that is one file."""
        [reader] = self._readers
        return reader.last_line(size)

    def _records_of(self, passes: deque[Pass]) -> Iterator[tuple[Pass, int, Records | None]]:
        """Yield each part's records, with the lines before it. None marks the end of a part."""
        for part, _, offset in self._in_turn():
            its_pass = passes.popleft()  # so that its memory goes when it has ended
            with errors_naming(part.name), closing(its_pass.records()) as batches:
                for records in batches:
                    yield its_pass, offset, records
            yield its_pass, offset, None

    def _in_turn(self) -> Iterator[tuple[Part, Reader, int]]:
        """Yield each part with the lines before it. The caller must read it to its end before it takes the next."""
        self._bytes_before = 0
        for index, (part, reader) in enumerate(zip(self._parts, self._readers, strict=True)):
            if index == len(self._lines_before):
                self._lines_before.append(self._lines_before[-1] + self._readers[index - 1].lines_seen)
            yield part, reader, self._lines_before[index]
            self._bytes_before += part.checksums.size

    def _count_bytes(self, of_the_part: int) -> None:
        self.bytes_read = self._bytes_before + of_the_part
        self._on_bytes(self.bytes_read)

    def _require_layout_of_the_first(self, reader: Reader) -> None:
        first = self._readers[0]
        differing = _column_names(first) ^ _column_names(reader)
        if reader.header.dialect != first.header.dialect:
            raise ValidationError(f"its delimiter is not that of {first.name}", line=reader.header.line)
        if differing:
            cause = f"its columns are not those of {self._parts[0].name}: only one has {min(differing)!r}"
            raise ValidationError(cause, line=reader.header.line)

    def _joined_findings(self, of_parts: Sequence[Findings]) -> Findings:
        """A note that several parts give is kept once. Unless all give it, it names the first."""
        parts_by_note = defaultdict(list)
        alarms = []
        doubts = []
        for part, findings, offset in zip(self._parts, of_parts, self._lines_before, strict=True):
            for note in dict.fromkeys(findings.notes):
                parts_by_note[note].append(part.name)
            alarms += [f"{part.name}: {alarm}" if part.name else alarm for alarm in findings.alarms]
            doubts += [doubt._replace(line=doubt.line + offset) for doubt in findings.doubts]
        notes = [
            note if len(parts) == len(of_parts) else f"{parts[0]}: {note}" for note, parts in parts_by_note.items()
        ]
        return Findings(notes, alarms, doubts, reduce(Traits.joined, (findings.traits for findings in of_parts)))


def _column_names(reader: Reader) -> set[str]:
    return {*reader.header.positions, *filter(None, map(comparable, reader.header.extras.values()))}


def _shifted(batch: Batch, offset: int) -> Batch:
    if not offset:
        return batch
    return replace(
        batch,
        good=replace(batch.good, lines=batch.good.lines + offset),
        bad_keys=replace(batch.bad_keys, lines=batch.bad_keys.lines + offset),
        faults=_shifted_faults(batch.faults, offset),
    )


def _shifted_faults(faults: pa.Table | None, offset: int) -> pa.Table | None:
    if faults is None or not offset:
        return faults
    return faults.set_column(faults.column_names.index("line"), "line", pc.add(faults["line"], offset))
