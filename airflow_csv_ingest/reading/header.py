"""Finding the header, and with it the delimiter and the place of each column."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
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

_RULE = re.compile(r"[-=][-=+| ]*")
_AROUND_A_RULE = ' \t"'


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
    notes: tuple[str, ...] = ()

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
        return _by_position(top, format, [column for column in columns if column.from_file and column.constant is None])

    columns = [column for column in columns if column.from_file]
    row, above = _search(top, format, columns)
    positions = _positions(row, columns)
    unnamed = [""] * (max(positions.values(), default=0) + 1 - len(row.names))
    notes = [f"skipped all above the header on line {row.line}"] if above and not format.title else []
    data_line = row.next_line
    if _is_underlined(row, top):
        notes.append(f"skipped the dashes on line {data_line}")
        data_line += 1
    header = Header(
        dialect=row.dialect,
        names=row.names + unnamed,
        positions=positions,
        data_line=data_line,
        data_offset=_offset_of_line(top, data_line),
        line=row.line,
        notes=tuple(notes),
    )
    just_above = above[-1] if above and above[-1].next_line == row.line and not format.title else None
    if just_above and not _is_skipped(just_above, format) and _could_be_a_row(just_above, header, columns, format):
        raise ValidationError(
            f"the header is on line {row.line}, but this line above it could be a row. Was the header sorted in "
            "with the rows, or were two files joined? If all above it is a title, set format.title: true",
            line=just_above.line,
        )
    return header


def _is_skipped(row: Candidate, format: Format) -> bool:
    return bool(format.skip and re.search(format.skip, row.text))


def _is_underlined(header: Candidate, top: bytes) -> bool:
    """Tell whether the next line is a rule, as `sqlcmd` prints. Dashes that stand for no value are shorter."""
    line = b"".join(top.splitlines()[header.next_line - 1 : header.next_line]).decode(errors="replace")
    parts = [part.strip(_AROUND_A_RULE) for part in line.split(header.dialect.delimiter)]
    rules = [part for part in parts if part]
    if not rules or not all(_RULE.fullmatch(rule) for rule in rules):
        return False
    lengths = list(map(len, rules))
    return max(lengths) > 2 or (len(rules) > 1 and lengths == list(map(len, header.names)))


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
    named = [column for column in columns if column.headers]
    missing = [column for column in named if column.comparable_headers.isdisjoint(names)]
    found = len(named) - len(missing)
    if named:
        has_all_expected = found > 0 and not any(column.expected for column in missing)
    else:  # all go by position, so only its width tells the header from a title
        width = max((column.options.position or 0 for column in columns if column.expected), default=1)
        has_all_expected = len(row.fields) >= width and row.filled_count >= min(width, 2)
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
    positions = {
        column.name: column.options.position - 1
        for column in columns
        if column.options.position and (column.expected or column.options.position <= len(row.fields))
    }
    given_positions = set(positions.values())
    for column in columns:
        if column.options.position:
            continue
        similar = sorted(position for name in column.comparable_headers for position in positions_by_name[name])
        of_other_columns = exact_names.intersection(names[position] for position in similar) - set(column.headers)
        own = [position for position in similar if names[position] not in of_other_columns]
        found = [position for position in own if position not in given_positions]
        if len(found) > 1:
            repeats = " and ".join(f"{names[position]!r} (field {position + 1})" for position in found[:5])
            cause = f"the header gives the column {column.name} twice: {repeats}"
            raise ValidationError(f"{cause}. To choose one, give the column a `position`", line=row.line)
        if found:
            positions[column.name] = found[0]
        elif own:
            cause = f"the column {column.name} is field {own[0] + 1}, which is the `position` of another"
            raise ValidationError(f"{cause}. Have the fields moved?", line=row.line)
        elif column.expected:
            raise ValidationError(f"the header lacks the column {column.name}", line=row.line)
    return positions


def _by_position(top: bytes, format: Format, columns: Sequence[ColumnSpec]) -> Header:
    """Make the header of a file that has none. A column without a `position` is the field after the one before."""
    rows = [row for row in candidates(top, format) if not _is_skipped(row, format)]
    if not rows:
        raise ValidationError("the file is empty, or its first field is too long to find the delimiter", line=1)
    positions = {}
    position = -1
    for column in columns:
        position = (column.options.position or position + 2) - 1
        positions[column.name] = position
    needed = max(positions.values(), default=-1) + 1

    def rank(row: Candidate) -> tuple[bool, int]:
        fits_the_columns = len(row.names) <= needed <= len(row.fields)
        return fits_the_columns, len(row.fields)

    first = max((row for row in rows if row.line == rows[0].line), key=rank)
    present = list(columns)
    while present and positions[present[-1].name] >= len(first.fields) and not (present[-1].expected or format.ragged):
        del positions[present.pop().name]
    width = max(positions.values(), default=-1) + 1
    if any(column.options.position for column in columns):  # the feed picks some of the fields
        width = max(width, len(first.fields))
    names = {positions[column.name]: (*column.headers, column.name)[0] for column in present}
    data_line = 2 if top[:4].lower() == b"sep=" else 1
    return Header(
        dialect=first.dialect,
        names=[names.get(position, "") for position in range(width)],
        positions=positions,
        data_line=data_line,
        data_offset=_offset_of_line(top, data_line),
    )
