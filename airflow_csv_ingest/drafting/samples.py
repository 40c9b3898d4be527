"""Reading a sample with no feed to go by: its header, its rows and its footer."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Format, Source
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, Content, Reader, arrays
from airflow_csv_ingest.reading.columns import Kind
from airflow_csv_ingest.reading.header import TopRow, top_rows
from airflow_csv_ingest.reading.reader import top_of
from airflow_csv_ingest.reading.records import Dialect, Records
from airflow_csv_ingest.reading.totals import CLOSING_ROWS, is_label

_LOOKS_LIKE_DATA = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")


@dataclass
class Sample:
    path: Path
    reader: Reader
    has_header: bool
    content: Content
    footer: list[str]
    """A pattern for each closing line. Known once `rows` is exhausted."""

    def rows(self) -> Iterator[Records]:
        """The data rows that have the header's fields."""
        width, count, held = len(self.reader.header.names), 0, None
        for records in self.reader.records():
            if held is not None:
                yield held[held.counts >= width]
            count, held = count + len(records), records
        if held is not None:
            closing: list[str] = []
            while len(closing) < CLOSING_ROWS and len(held) > 1 and _closes(held, width):
                closing.append(held[-1:].raw()[0].as_py())
                held = held[:-1]
            self.footer = [_footer_pattern(text, count - len(closing)) for text in closing]
            yield held[held.counts >= width]

    @property
    def doubtful_header(self) -> bool:
        header = self.reader.header
        return self.has_header and (header.line > 1 or _holds_data(header.names))

    def line_of_sums(self, format: Format, numbers: list[str]) -> int | None:
        """The last line, if the loader would take it for a row of totals. `numbers` are headers."""
        names = self.reader.header.names
        kinds: dict[str, Kind] = {name: "numeric" if name in numbers else "text" for name in filter(None, names)}
        reader = Reader(
            self.content, None, format, [ColumnSpec(name, ColumnType(it, it)) for name, it in kinds.items()]
        )
        try:
            deque(reader.batches(), maxlen=0)
        except ValidationError as error:
            return error.line if "format.footer" in error.cause else None
        return None


def open_sample(path: Path, encoding: str) -> Sample:
    content = Content.of(lambda: path.open("rb"), path.name, Source(root=".", file="*"))
    row = _likely_header(top_of(content, Format(encoding=encoding)))
    has_header = any(re.search(r"[^\W\d]", name) for name in row.names) and (
        row.line > 1 or not _LOOKS_LIKE_DATA.fullmatch(row.names[0])
    )
    names = list(filter(None, row.names)) if has_header else [f"column_{n + 1}" for n in range(len(row.fields))]
    format = Format(encoding=encoding, delimiter=row.dialect.delimiter, header=has_header, title=True)
    columns = [ColumnSpec(name, ColumnType("text", "text")) for name in dict.fromkeys(names)]
    return Sample(path, Reader(content, None, format, columns), has_header, content, [])


def _likely_header(top: bytes) -> TopRow:
    """The first well-filled line of the width that most lines have, under the delimiter that splits them best."""
    rows = list(top_rows(top, Format()))
    if not rows:
        raise ValidationError("the file is empty", line=1)
    widths = Counter((row.dialect, len(row.fields)) for row in rows if len(row.fields) > 1)
    lines = len({row.line for row in rows})

    def fit(shape: tuple[Dialect, int]) -> tuple[int, bool, bool, int]:
        first = next(row for row in rows if (row.dialect, len(row.fields)) == shape)
        return widths[shape], not _holds_data(first.fields), shape[0].delimiter != ",", shape[1]  # a comma may be text

    shape = max(widths, key=fit, default=None)
    if shape is None or 3 * widths[shape] < lines:
        return rows[0]
    split = [row for row in rows if row.dialect == shape[0]]
    usual = Counter(len(row.names) for row in split if len(row.fields) == shape[1]).most_common(1)[0][0]
    wide = [row for row in split if 2 * sum(map(bool, row.names)) >= usual + (len(row.names) < usual)]
    wide = [row for row in wide if len(row.fields) >= usual] or split
    taken = {row.line for row in rows}
    after_a_gap = (row for row in wide if row.line - 1 not in taken and not _holds_data(row.fields))
    return next(after_a_gap, wide[0]) if _holds_data(wide[0].fields) else wide[0]


def _holds_data(fields: list[str]) -> bool:
    return any(map(_LOOKS_LIKE_DATA.fullmatch, fields))


def _closes(records: Records, width: int) -> bool:
    """Whether the last record is short or labelled, and begins as none before it does."""
    fields, (*others, text) = arrays.trimmed(records[-1:].fields()).to_pylist(), records[-200:].raw().to_pylist()
    pattern = _footer_pattern(text, rows=-1)
    apart = pattern != "^" and not any(re.match(pattern, other) for other in others)
    return apart and (len(fields) < width or is_label(next(filter(None, fields), "")))


def _footer_pattern(text: str, rows: int) -> str:
    label, number = re.match(r"(\D*)(\d*)(?![\d.])|(\D*)", text).group(0, 2)  # type: ignore[union-attr]
    label = re.escape(label.removesuffix(number or "")).replace("\\ ", " ")
    return f"^{label}" + (
        r"(?P<rows>\d+)" if number and int(number[:20]) == rows and "otal" not in label.lower() else ""
    )
