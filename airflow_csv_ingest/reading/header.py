"""Finding the header, and with it the delimiter and the place of each column."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from airflow_csv_ingest.errors import EncodingError, ValidationError
from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.feed.models import MAX_COLUMNS
from airflow_csv_ingest.reading.arrays import texts_of
from airflow_csv_ingest.reading.columns import ColumnSpec, comparable
from airflow_csv_ingest.reading.header_candidates import Candidate, candidates
from airflow_csv_ingest.reading.header_errors import header_not_found
from airflow_csv_ingest.reading.records import Dialect
from airflow_csv_ingest.reading.types.conversion import Context
from airflow_csv_ingest.reading.types.converters import converter_for


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str]
    positions: dict[str, int]
    """The place among the fields of each column that the file has."""
    data_line: int
    """The line after the header."""
    data_offset: int
    """Where that line starts in the UTF-8 text."""
    line: int = 1
    note: str | None = None

    @property
    def extras(self) -> dict[int, str]:
        """The position and name of each field that no column takes."""
        used = set(self.positions.values())
        return {position: name for position, name in enumerate(self.names) if position not in used}


class _Score(NamedTuple):
    """How well a line fits the columns. An earlier item outweighs all later ones."""

    has_all_expected: bool
    columns_found: int
    height: int
    width: int


def find_header(top: bytes, format: Format, columns: Sequence[ColumnSpec]) -> Header:
    """Return the first line that names every expected column. `top` is the start of the file, as UTF-8."""
    if not top.strip():
        raise ValidationError("the file is empty", line=1)
    if b"\0" in top[:4]:
        raise EncodingError("this is not text, or it is UTF-16", advice=", such as utf-16-le", line=1)
    if not format.header:
        return _by_position(top, format, [column for column in columns if column.constant is None])

    columns = [column for column in columns if column.from_file]
    row, above = _search(top, format, columns)
    header = Header(
        dialect=row.dialect,
        names=row.names,
        positions=_positions(row, columns),
        data_line=row.next_line,
        data_offset=_offset_of_line(top, row.next_line),
        line=row.line,
    )
    if format.title or not above:
        return header
    if above[-1].next_line == row.line and _could_be_a_row(above[-1], header, columns, format):
        raise ValidationError(
            f"the header is on line {row.line}, but this line above it could be a row. Was the header sorted in "
            "with the rows, or were two files joined? If all above it is a title, set format.title: true",
            line=above[-1].line,
        )
    return replace(header, note=f"skipped all above the header on line {row.line}")


def _search(top: bytes, format: Format, columns: Sequence[ColumnSpec]) -> tuple[Candidate, list[Candidate]]:
    """Return the header's line and the lines above it, or refuse the file."""
    seen = []
    best = None
    best_score = _Score(False, 0, 0, 0)
    for row in candidates(top, format):
        if best and best_score.has_all_expected and row.line > best.line:
            break
        seen.append(row)
        score = _score(row, columns)
        if best is None or score > best_score:
            best = row
            best_score = score
    if best and len(best.names) > MAX_COLUMNS:
        raise ValidationError(f"the header has more than the limit of {MAX_COLUMNS:,} columns", line=best.line)
    if best is None or not best_score.has_all_expected:
        raise header_not_found(best, columns)
    return best, [row for row in seen if row.dialect == best.dialect and row.line < best.line]


def _score(row: Candidate, columns: Sequence[ColumnSpec]) -> _Score:
    names = {comparable(name) for name in row.fields[: 2 * MAX_COLUMNS]}
    missing = [column for column in columns if column.comparable_headers.isdisjoint(names)]
    found = len(columns) - len(missing)
    has_all_expected = found > 0 and not any(column.expected for column in missing)
    return _Score(has_all_expected, found, height=-row.line, width=len(row.names))


def _offset_of_line(top: bytes, line: int) -> int:
    return sum(len(text) for text in top.splitlines(keepends=True)[: line - 1])


def _could_be_a_row(row: Candidate, header: Header, columns: Sequence[ColumnSpec], format: Format) -> bool:
    """Tell whether a line above the header has the width of a row, and values of the columns' types."""
    width = len(header.names)
    if not len(row.names) <= width <= len(row.fields):
        return False
    present = [column for column in columns if column.name in header.positions]
    typed = [column for column in present if column.type.kind not in ("text", "other")]
    if not typed:
        return width > 2 and all(row.fields[:width])
    if 2 * row.filled_count <= width:
        return False
    has_a_value = False
    for column in typed:
        text = row.fields[header.positions[column.name]]
        if text in format.null_values:
            continue
        if _reads_as(column, text, format):
            has_a_value = True
        elif not text[:1].isdigit():  # a word, rather than a value with a mistake in it
            return False
    return has_a_value


def _reads_as(column: ColumnSpec, text: str, format: Format) -> bool:
    try:
        converted = converter_for(column, Context(format)).convert_without_lines(texts_of(text))
    except ValidationError:  # it reads in two ways
        return True
    return converted.first_reason() is None


def _positions(row: Candidate, columns: Sequence[ColumnSpec]) -> dict[str, int]:
    """Find each column's field. Where names differ only in spelling, as `ab` and `a_b` do, the exact one decides."""
    names = row.names
    positions_by_name: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(names):
        positions_by_name[comparable(name)].append(position)
    exact_names = {header for column in columns for header in column.headers}
    positions = {}
    for column in columns:
        similar = sorted(position for name in column.comparable_headers for position in positions_by_name[name])
        of_other_columns = exact_names.intersection(names[position] for position in similar) - set(column.headers)
        found = [position for position in similar if names[position] not in of_other_columns]
        if len(found) > 1:
            repeats = " and ".join(f"{names[position]!r} (field {position + 1})" for position in found[:5])
            raise ValidationError(f"the header gives the column {column.name} twice: {repeats}", line=row.line)
        if found:
            positions[column.name] = found[0]
        elif column.expected:
            raise ValidationError(f"the header lacks the column {column.name}", line=row.line)
    return positions


def _by_position(top: bytes, format: Format, columns: Sequence[ColumnSpec]) -> Header:
    """Make the header of a file that has none: its fields are the columns, in their order."""
    rows = list(candidates(top, format))
    if not rows:
        raise ValidationError("the file is empty, or its first field is too long to find the delimiter", line=1)

    def rank(row: Candidate) -> tuple[bool, int]:
        fits_the_columns = len(row.names) <= len(columns) <= len(row.fields)
        return fits_the_columns, len(row.fields)

    first = max((row for row in rows if row.line == rows[0].line), key=rank)
    present = list(columns)
    while len(present) > len(first.fields) and not present[-1].expected:
        present.pop()
    data_line = 2 if top[:4].lower() == b"sep=" else 1
    return Header(
        dialect=first.dialect,
        names=[column.headers[0] for column in present],
        positions={column.name: position for position, column in enumerate(present)},
        data_line=data_line,
        data_offset=_offset_of_line(top, data_line),
    )
