"""Finding the header, and with it the delimiter and the place of each column."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice

import numpy as np

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.feed.models import MAX_COLUMNS
from airflow_csv_ingest.reading.arrays import SPACES, texts_of
from airflow_csv_ingest.reading.columns import ColumnSpec, comparable
from airflow_csv_ingest.reading.records import Dialect
from airflow_csv_ingest.reading.types.conversion import Context
from airflow_csv_ingest.reading.types.converters import converter_for

DELIMITERS = ",;\t|"
TOP_LINES = 100


@dataclass(frozen=True)
class TopRow:
    """One reading of a line near the top of the file."""

    dialect: Dialect
    fields: list[str]
    line: int
    next_line: int

    @property
    def names(self) -> list[str]:
        """Without the empty fields at its end."""
        filled = [index for index, text in enumerate(self.fields) if text]
        return self.fields[: filled[-1] + 1]


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str]
    positions: dict[str, int]
    data_line: int
    data_offset: int
    line: int = 1
    note: str | None = None

    @property
    def extras(self) -> dict[int, str]:
        used = set(self.positions.values())
        return {position: name for position, name in enumerate(self.names) if position not in used}


def top_rows(top: bytes, format: Format) -> Iterator[TopRow]:
    """Each line under each delimiter. Titles are not CSV, so every line is read afresh, and leniently."""
    lines = [line.decode(errors="ignore") for line in top.splitlines(keepends=True)[: 2 * TOP_LINES]]
    for index, line in enumerate(lines[:TOP_LINES]):
        if line.lower().lstrip('"').startswith("sep="):
            continue
        for delimiter in format.delimiter or DELIMITERS:
            reader = csv.reader(
                islice(lines, index, None),
                delimiter=delimiter,
                quotechar=format.quote,
                quoting=csv.QUOTE_MINIMAL if format.quote else csv.QUOTE_NONE,
                escapechar=format.escape if format.escape != format.quote else None,
                skipinitialspace=delimiter != " ",
            )
            try:
                fields = [text.strip(SPACES) for text in next(reader, [])]
            except csv.Error:
                continue
            if any(fields):
                dialect = Dialect(delimiter, format.quote, format.escape)
                yield TopRow(dialect, fields, index + 1, index + 1 + reader.line_num)


def find_header(top: bytes, format: Format, columns: Sequence[ColumnSpec]) -> Header:
    """`top` is the start of the file, as UTF-8."""
    columns = [column for column in columns if column.from_file]
    if not top.strip():
        raise ValidationError("the file is empty", line=1)
    if b"\0" in top[:4]:
        raise ValidationError("this is not text, or it is UTF-16. Set format.encoding, such as utf-16-le", line=1)
    if not format.header:
        return _by_position(top, format, [column for column in columns if column.constant is None])
    spellings = [{comparable(header) for header in column.headers} for column in columns]
    best, best_score = None, (False, 0, 0, 0)
    above = []
    for row in top_rows(top, format):
        if best and best_score[0] and row.line > best.line:
            break
        above.append(row)
        found = {comparable(name) for name in row.fields[: 2 * MAX_COLUMNS]}
        hits = [bool(names & found) for names in spellings]
        complete = any(hits) and all(hit for hit, column in zip(hits, columns, strict=True) if column.expected)
        score = (complete, sum(hits), -row.line, len(row.names))
        if best is None or score > best_score:
            best, best_score = row, score
    if best and len(best.names) > MAX_COLUMNS:
        raise ValidationError(f"the header has more than the limit of {MAX_COLUMNS:,} columns", line=best.line)
    if best is None or not best_score[0]:
        raise _not_found(top, best, columns)
    offset = sum(map(len, top.splitlines(keepends=True)[: best.next_line - 1]))
    header = Header(best.dialect, best.names, _positions(best, columns), best.next_line, offset, best.line)
    if not format.title and (titles := [it for it in above if it.dialect == best.dialect and it.line < best.line]):
        if titles[-1].next_line == best.line and _could_be_a_row(titles[-1], header, columns, format):
            raise ValidationError(
                f"the header is on line {best.line}, but this line above it could be a row. Was the header sorted in "
                "with the rows, or were two files joined? If all above it is a title, set format.title: true",
                line=titles[-1].line,
            )
        return replace(header, note=f"skipped all above the header on line {best.line}")
    return header


def _could_be_a_row(row: TopRow, header: Header, columns: Sequence[ColumnSpec], format: Format) -> bool:
    width = len(header.names)
    if not len(row.names) <= width <= len(row.fields):
        return False
    typed = [it for it in columns if it.name in header.positions and it.type.kind not in ("text", "other")]
    values = [(it, text) for it in typed if (text := row.fields[header.positions[it.name]]) not in format.null_values]
    if not typed:
        return width > 2 and all(row.fields[:width])
    unread = [text for column, text in values if not _reads_as(column, text, format)]
    mostly_filled = 2 * sum(map(bool, row.fields)) > width
    return mostly_filled and len(unread) < len(values) and all(text[:1].isdigit() for text in unread)


def _reads_as(column: ColumnSpec, text: str, format: Format) -> bool:
    try:
        converted = converter_for(column, Context(format)).convert(texts_of(text), np.zeros(1, np.int64))
    except ValidationError:  # it reads in two ways
        return True
    return not any(rows.any() for rows, _ in converted.faults)


def _positions(row: TopRow, columns: Sequence[ColumnSpec]) -> dict[str, int]:
    """Where names differ only in spelling, as `ab` and `a_b` do, the exact one decides."""
    places: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(row.names):
        places[comparable(name)].append(position)
    owned = {header for column in columns for header in column.headers}
    positions = {}
    for column in columns:
        candidates = {position for header in column.headers for position in places[comparable(header)]}
        found = sorted(p for p in candidates if row.names[p] in column.headers or row.names[p] not in owned)
        if len(found) > 1:
            repeats = " and ".join(f"{row.names[position]!r} (field {position + 1})" for position in found[:5])
            raise ValidationError(f"the header gives the column {column.name} twice: {repeats}", line=row.line)
        if found:
            positions[column.name] = found[0]
        elif column.expected:
            raise ValidationError(f"the header lacks the column {column.name}", line=row.line)
    return positions


def _by_position(top: bytes, format: Format, columns: Sequence[ColumnSpec]) -> Header:
    rows = list(top_rows(top, format))
    first = [row for row in rows if row.line == rows[0].line]
    if not first:
        raise ValidationError("the file is empty, or its first field is too long to find the delimiter", line=1)
    row = max(first, key=lambda row: (len(row.names) <= len(columns) <= len(row.fields), len(row.fields)))
    while columns and not columns[-1].expected and len(columns) > len(row.fields):
        columns = columns[:-1]
    skip = top[:4].lower() == b"sep="
    positions = {column.name: position for position, column in enumerate(columns)}
    offset = len(top.splitlines(keepends=True)[0]) if skip else 0
    return Header(row.dialect, [column.headers[0] for column in columns], positions, 1 + skip, offset)


def _not_found(top: bytes, row: TopRow | None, columns: Sequence[ColumnSpec]) -> ValidationError:
    names = row.names if row else []
    line = row.line if row else 1
    if _may_hold_other_data(names, columns):
        wanted = ", ".join(" or ".join(column.headers) for column in columns)
        return ValidationError(
            f"the header lacks {wanted:.600}: none of the top {TOP_LINES} lines has any of these names. "
            "Give renamed columns `from` under `columns`; for a file without a header set format.header: false"
            + ("; for another delimiter set format.delimiter" if len(names) < 2 else ""),
            line=line,
        )
    found = {comparable(name) for name in names}
    unknown = {comparable(name): name for name in names}
    for column in columns:
        for header in column.headers:
            unknown.pop(comparable(header), None)
    missing: list[str] = []
    for column in [column for column in columns if column.expected] or columns:
        if found.isdisjoint(map(comparable, column.headers)) and len(missing) < 20:
            nearest = get_close_matches(comparable(column.headers[0]), unknown, n=1, cutoff=0)
            missing.append(
                " or ".join(column.headers) + (f" (nearest: {unknown[nearest[0]]!r:.80})" if nearest else "")
            )
    return ValidationError(
        f"the header lacks {', '.join(missing)}. The closest line to a header has {', '.join(map(repr, names)):.600}. "
        "Give a renamed column `from`, or mark it `optional`, under `columns`"
        + ("; for another delimiter set format.delimiter" if len(names) < 2 else ""),
        line=line,
    )


def _may_hold_other_data(fields: list[str], columns: Sequence[ColumnSpec]) -> bool:
    """Tell whether a line could be a row with fields that the feed does not load. No message may quote those."""
    if 1 < len(fields) <= len(columns):
        return False
    words = [word for text in fields for word in re.split(r"[^\w .-]", text)]  # its delimiter may be unknown
    known = {comparable(header) for column in columns for header in column.headers}
    return known.isdisjoint(map(comparable, fields + words))
