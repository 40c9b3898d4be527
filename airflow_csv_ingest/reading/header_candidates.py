"""The lines at the top of a file that could be its header, and the likeliest one where no column is known."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.reading.arrays import SPACES
from airflow_csv_ingest.reading.records import AS_A_FORMULA, Dialect

DELIMITERS = ",;\t|"
TOP_LINES = 100
_ANY_DELIMITER = "\uffff"  # no character of any text. Python's reader takes only a delimiter of one
_NUMBER_OR_TIME = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_LETTER = re.compile(r"[^\W\d]")


@dataclass(frozen=True)
class Candidate:
    """A line near the top of the file that is not blank, split at one delimiter."""

    dialect: Dialect
    fields: list[str]
    line: int
    next_line: int
    text: str
    """Its first line, as the file has it."""

    @property
    def names(self) -> list[str]:
        """The fields, without the empty ones at the end."""
        filled = [index for index, text in enumerate(self.fields) if text]
        return self.fields[: filled[-1] + 1]

    @property
    def filled_count(self) -> int:
        return sum(1 for text in self.fields if text)

    @property
    def looks_like_header(self) -> bool:
        """Whether it has a word, and is not a first line that starts with a number or time."""
        if self.line == 1 and _NUMBER_OR_TIME.fullmatch(self.fields[0]):
            return False
        return any(_LETTER.search(text) for text in self.fields)


def holds_data(fields: list[str]) -> bool:
    """Tell whether any field is a number or a time, which the name of a column seldom is."""
    return any(_NUMBER_OR_TIME.fullmatch(text) for text in fields)


def candidates(top: bytes, format: Format) -> Iterator[Candidate]:
    """Yield each line under each delimiter. Titles are not CSV, so every line is read afresh, and leniently."""
    lines = [line.decode(errors="ignore") for line in top.splitlines(keepends=True)[: 2 * TOP_LINES]]
    for index, line in enumerate(lines[:TOP_LINES]):
        if line.lower().lstrip('"').startswith("sep="):  # a hint for Excel
            continue
        for delimiter in [format.delimiter] if format.delimiter else DELIMITERS:
            dialect = Dialect(delimiter, format.quote, format.escape)
            fields, line_count = _first_record(islice(lines, index, None), dialect)
            if any(fields):
                yield Candidate(dialect, fields, index + 1, index + 1 + line_count, line.rstrip("\r\n"))


def _first_record(lines: Iterable[str], dialect: Dialect) -> tuple[list[str], int]:
    """Return the trimmed fields of the first record, or none if it is no CSV, and how many lines it has."""
    reader = csv.reader(
        (line.replace(dialect.delimiter, _ANY_DELIMITER) for line in lines),
        delimiter=_ANY_DELIMITER,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape if dialect.escape != dialect.quote else None,
        skipinitialspace=True,
    )
    try:
        fields = next(reader, [])
    except csv.Error:
        return [], 0
    texts = [text.replace(_ANY_DELIMITER, dialect.delimiter).strip(SPACES) for text in fields]
    return [re.sub(AS_A_FORMULA, r"\1", text) for text in texts], reader.line_num


def likeliest_candidate(top: bytes, format: Format) -> Candidate:
    """Guess the first line of the table from the shape of the lines alone, for a file that has no feed yet.

    It is the first well-filled line of the width that most lines have, under the delimiter that splits them best.
    """
    rows = list(candidates(top, format))
    if not rows:
        raise ValidationError("the file is empty", line=1)
    lines_with_text = {row.line for row in rows}
    table = _largest_group_of_one_shape(rows)
    if 3 * len(table) < len(lines_with_text):  # few lines split alike, so the file has one column
        return rows[0]

    widths = Counter(len(row.names) for row in table if len(row.names) > 1)  # a padded title has one field
    usual_width = max(widths, key=widths.__getitem__, default=1)
    same_dialect = [row for row in rows if row.dialect == table[0].dialect]
    well_filled = [row for row in same_dialect if _is_well_filled(row, usual_width)] or same_dialect
    if holds_data(well_filled[0].fields):  # it may be a title such as `Account,123`, with a blank line below
        for row in well_filled:
            if row.line - 1 not in lines_with_text and not holds_data(row.fields):
                return row
    return well_filled[0]


def _largest_group_of_one_shape(rows: list[Candidate]) -> list[Candidate]:
    """Return the most lines that one delimiter splits into the same number of fields, which is at least two."""
    groups: dict[tuple[Dialect, int], list[Candidate]] = {}
    for row in rows:
        if len(row.fields) > 1:
            groups.setdefault((row.dialect, len(row.fields)), []).append(row)

    def rank(group: list[Candidate]) -> tuple[int, bool, bool, int]:
        first = group[0]
        rare_in_text = first.dialect.delimiter != ","
        return len(group), not holds_data(first.fields), rare_in_text, len(first.fields)

    largest = max(groups.values(), key=rank, default=[])
    for group in groups.values():  # decimal commas may split a few more lines than the true delimiter does
        is_wider = group[0].dialect.delimiter != "," and len(group[0].fields) > len(largest[0].fields)
        if is_wider and 4 * len(group) >= 3 * len(largest) and not holds_data(group[0].fields):
            return group
    return largest


def _is_well_filled(row: Candidate, width: int) -> bool:
    """Tell whether a line fills half of the columns, or more than half if it leaves the last one empty."""
    if len(row.fields) < width:
        return False
    if len(row.names) < width:
        return 2 * row.filled_count > width
    return 2 * row.filled_count >= width
