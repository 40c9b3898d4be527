"""Reading a sample with no feed to go by."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from airflow_csv_ingest.drafting.layout import Layout, guess_layout
from airflow_csv_ingest.drafting.value_kinds import kinds_by_position
from airflow_csv_ingest.errors import EncodingError, ValidationError
from airflow_csv_ingest.feed import Column, Format
from airflow_csv_ingest.feed.pattern import without_encryption
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, Content, Reader, arrays
from airflow_csv_ingest.reading.compression import tables_in
from airflow_csv_ingest.reading.reader import top_of
from airflow_csv_ingest.reading.records import Records

LINES_LOOKED_AT = 200
_TEXT = ColumnType("text", "text")
_QUOTING_STYLES: list[dict[str, str | None]] = [{}, {"escape": "\\"}, {"quote": None}]


class Line(NamedTuple):
    """One record."""

    number: int
    text: str
    fields: list[str]


def lines_of(records: Records) -> list[Line]:
    """Turn a few records into plain values."""
    fields = arrays.trimmed(records.fields()).to_pylist()
    ends = np.cumsum(records.field_counts).tolist()
    rows = [fields[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    return list(map(Line, records.lines.tolist(), records.raw().to_pylist(), rows))


@dataclass(frozen=True)
class Survey:
    """What one pass shows of the records below the header."""

    count: int
    first: list[Line]
    last: list[Line]
    misfits: list[Line]
    """The first few that do not have the commonest number of fields."""
    width: int
    """The fields up to the last one that the header names, or that the usual records fill."""


class Sample:
    """One sample file, read under the likeliest layout."""

    def __init__(self, path: Path, content: Content, encoding: str) -> None:
        self.path = path
        self.content = content
        self.layout, self.survey = self._best_reading(Format(encoding=encoding, title=True))
        self.format = self.layout.format
        names = self.layout.first_line.names if self.format.header else []
        self.names = names + [""] * (self.survey.width - len(names))
        """One for each field. It is empty where the header gives none."""
        edges = {line.number: line.fields for line in (*self.survey.first, *self.survey.last)}
        self.kinds = kinds_by_position(list(edges.values()), self.survey.width)

    def records(self) -> Iterator[Records]:
        """Yield all records below the header, rows or not."""
        with closing(self.reader(self.format, []).records()) as whole_file:
            yield from whole_file

    def reader(self, format: Format, by_position: Sequence[ColumnSpec]) -> Reader:
        """Return a reader for these columns. It reads the header's other names as texts."""
        return _reader(self.content, replace(self.layout, format=format), by_position)

    def _best_reading(self, format: Format) -> tuple[Layout, Survey]:
        """Try the usual quoting, and the others if the file does not split evenly under it."""
        top = top_of(self.content, format)
        readings: list[tuple[Layout, Survey]] = []
        errors = []
        for style in _QUOTING_STYLES:
            if readings and (not readings[0][1].misfits or b"\\" not in top or "quote" in style):
                break
            try:
                layout = guess_layout(top, format.model_copy(update=style))
                readings.append((layout, _survey(_reader(self.content, layout, []), layout)))
            except EncodingError:
                raise
            except ValidationError as error:
                errors.append(error)
        if not readings:
            raise errors[0]
        return min(readings, key=lambda reading: len(reading[1].misfits))


def _reader(content: Content, layout: Layout, by_position: Sequence[ColumnSpec]) -> Reader:
    """The names that occur once find the header."""
    names = layout.first_line.names if layout.format.header else []
    taken = {column.options.position for column in by_position}
    counts = Counter(names)
    named = [name for position, name in enumerate(names, 1) if name and counts[name] == 1 and position not in taken]
    columns = [*(ColumnSpec(name, _TEXT) for name in named), *by_position]
    return Reader(content, None, layout.format, columns or [ColumnSpec("", _TEXT, Column(position=len(names) or 1))])


def _survey(reader: Reader, layout: Layout) -> Survey:
    count = 0
    first: list[Line] = []
    last: list[Line] = []
    misfits: list[Line] = []
    width = len(layout.first_line.names) if layout.format.header else 1
    usual_count = 0
    for records in reader.records():
        count += len(records)
        first += lines_of(records[: LINES_LOOKED_AT - len(first)])
        last = (last + lines_of(records[-LINES_LOOKED_AT:]))[-LINES_LOOKED_AT:]
        usual_count = usual_count or _commonest_count(records, width)
        is_usual = records.field_counts == usual_count
        misfits += lines_of(records[~is_usual][: LINES_LOOKED_AT - len(misfits)])
        if usual_count > width and is_usual.any():
            width = max(width, int(records[is_usual].filled_widths().max()))
    return Survey(count, first, last, misfits, width)


def _commonest_count(records: Records, at_least: int) -> int:
    counts = np.bincount(records.field_counts, minlength=at_least + 1)
    return at_least + int(counts[at_least:].argmax())


def tables_in_zip(content: Content) -> list[str]:
    """Name the CSV files of a zip, the largest first. Any other file has none."""
    if not without_encryption(content.name).lower().endswith(".zip"):
        return []
    try:
        with content.open_decrypted() as file, zipfile.ZipFile(file) as archive:
            return [info.filename for info in sorted(tables_in(archive), key=lambda info: -info.file_size)]
    except zipfile.BadZipFile:  # reading it will say so
        return []
