"""Guessing from the top of a file how its fields are parted, and whether it has a header."""

import re
from collections import Counter
from dataclasses import dataclass

from airflow_csv_ingest.drafting.value_kinds import ValueKind, is_filled, kind_of, kinds_by_position
from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.feed.units import MAX_DELIMITER_LENGTH
from airflow_csv_ingest.reading.header_candidates import Candidate, candidates, holds_data, likeliest_candidate

_SYMBOLS = re.compile(r"""[^\w \r\n"'()\[\]./\\@&%+-]+""")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    format: Format
    first_line: Candidate
    """The header, or else the first row."""
    header_is_doubtful: bool
    has_a_wide_title: bool
    """The line just above the header has as many fields as a row."""


def guess_layout(top: bytes, format: Format) -> Layout:
    """Fill in the delimiter and `header` of a format."""
    first = likeliest_candidate(top, format)
    if delimiter := _unusual_delimiter(first, top, format):
        first = likeliest_candidate(top, format.model_copy(update={"delimiter": delimiter}))
    format = format.model_copy(update={"delimiter": first.dialect.delimiter})
    if format.quote and all(len(text) > 1 and text[0] == text[-1] == "'" for text in first.names):
        format = format.model_copy(update={"quote": "'"})
        first = likeliest_candidate(top, format)

    lines = list(candidates(top, format))
    has_header = _is_a_header(first, lines)
    for above in _just_above(first, lines):  # a header may lack the names of the last fields
        if not has_header and 2 * above.filled_count > len(first.names) and not holds_data(above.fields):
            first = above
            has_header = True
    is_all_text = not _kinds_below(first, lines)
    is_doubtful = has_header and (first.line > 1 or holds_data(first.names) or is_all_text)
    width = len(first.names)
    has_a_wide_title = any(
        len(row.fields) >= width and 2 * row.filled_count > width for row in _just_above(first, lines)
    )
    return Layout(format.model_copy(update={"header": has_header}), first, is_doubtful, has_a_wide_title)


def _is_a_header(first: Candidate, lines: list[Candidate]) -> bool:
    """Tell whether a line has words where the rows below it have numbers and dates."""
    if first.line == lines[-1].line:
        return not any(map(kind_of, first.fields))
    kinds = _kinds_below(first, lines)
    own = {position: first.fields[position] for position in kinds if is_filled(first.fields[position])}
    if not own or any(kind_of(text) != kinds[position] for position, text in own.items()):
        return first.looks_like_header
    second = next(row.fields for row in lines if row.line > first.line)
    has_years_below = all(_YEAR.fullmatch(second[position]) for position in own if position < len(second))
    return all(map(_YEAR.fullmatch, own.values())) and not has_years_below  # as in `region,2025,2026`


def _kinds_below(first: Candidate, lines: list[Candidate]) -> dict[int, ValueKind]:
    return kinds_by_position([row.fields for row in lines if row.line >= first.next_line], len(first.fields))


def _just_above(first: Candidate, lines: list[Candidate]) -> list[Candidate]:
    return [row for row in lines if row.next_line == first.line]


def _unusual_delimiter(first: Candidate, top: bytes, format: Format) -> str | None:
    """Find a delimiter such as `^`, where no usual one splits the lines, or `~|~`, where one only seems to."""
    if kind_of(first.text):
        return None
    usual = first.dialect.delimiter
    for symbols, count in Counter(_SYMBOLS.findall(first.text)).most_common(3):
        if set(symbols) <= set(",;\t") or symbols == usual or len(symbols) > MAX_DELIMITER_LENGTH:
            continue
        if usual in first.text.replace(symbols, ""):
            continue
        rows = list(candidates(top, format.model_copy(update={"delimiter": symbols})))
        if 3 * sum(len(row.fields) == count + 1 for row in rows) >= 2 * len(rows):
            return str(symbols)
    return None
