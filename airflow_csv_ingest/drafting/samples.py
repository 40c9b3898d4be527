"""Reading a sample with no feed to go by. The reader guesses at its header and footer."""

from collections.abc import Collection, Iterator
from pathlib import Path

from airflow_csv_ingest.errors import TotalRowError, ValidationError
from airflow_csv_ingest.feed import Format, Source
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, Content, Reader
from airflow_csv_ingest.reading.header_candidates import holds_data, likeliest_candidate
from airflow_csv_ingest.reading.reader import top_of
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.totals import closing_lines, footer_pattern

_TEXT = ColumnType("text", "text")
_NUMERIC = ColumnType("numeric", "numeric")


class Sample:
    """One sample file, read as a feed would read it that has the likeliest header and only text columns."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self._content = Content.of(lambda: path.open("rb"), path.name, Source(root=".", file="*"))
        first_row = likeliest_candidate(top_of(self._content, Format(encoding=encoding)))
        self.has_header = first_row.looks_like_header
        self.delimiter = first_row.dialect.delimiter
        if self.has_header:
            names = [name for name in first_row.names if name]
        else:
            names = [f"column_{number}" for number in range(1, len(first_row.fields) + 1)]
        self._format = Format(encoding=encoding, delimiter=self.delimiter, header=self.has_header, title=True)
        columns = [ColumnSpec(name, _TEXT) for name in dict.fromkeys(names)]
        self._reader = Reader(self._content, None, self._format, columns)
        self.header = self._reader.header
        self.footer_patterns: list[str] = []
        """One for each closing line. They are known once `rows` has ended."""

    @property
    def header_is_doubtful(self) -> bool:
        return self.has_header and (self.header.line > 1 or holds_data(self.header.names))

    def rows(self) -> Iterator[Records]:
        """Yield the records that have all of the header's fields, without the closing lines."""
        width = len(self.header.names)
        count = 0
        last = None  # each batch waits for the next, because only the last one has closing lines
        for records in self._reader.records():
            if last is not None:
                yield last.where(last.field_counts >= width)
            count += len(records)
            last = records
        if last is None:
            return
        closing = closing_lines(last, width)
        self.footer_patterns = [footer_pattern(text, rows=count - len(closing)) for text in closing]
        last = last[: len(last) - len(closing)]
        yield last.where(last.field_counts >= width)

    def line_of_totals(self, number_headers: Collection[str]) -> int | None:
        """Return the line that a load would refuse as a row of totals, if these columns were numbers."""
        names = dict.fromkeys(name for name in self.header.names if name)
        columns = [ColumnSpec(name, _NUMERIC if name in number_headers else _TEXT) for name in names]
        reader = Reader(self._content, None, self._format, columns)
        try:
            for _ in reader.batches():
                pass
        except TotalRowError as error:
            return error.line
        except ValidationError:  # such as a number that reads in two ways, which gets a TODO of its own
            pass
        return None
