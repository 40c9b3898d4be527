"""Bad rows: how they are held, and the report that lets one mail to the vendor fix them all."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.raw_text import escaped
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.types.conversion import Fault

SHOWN_IN_FULL = 20
_MAX_VALUE_SHOWN = 80
FAULT_FIELDS = ["line", "column_name", "value", "reason", "raw"]


def fault_table(
    lines: Ints,
    column: pa.Array | str | None,
    values: pa.Array | None,
    reason: pa.Array | str,
    counts: Ints | None = None,
    details: pa.Array | None = None,
) -> pa.Table:
    """Make a table with one row for each fault, as yet without raw text. A `str` stands for every row.

    `counts` says how many bad cells each row stands for, by default one. `details` are not shown to the vendor.
    """

    def for_each_row(text: pa.Array | str | None) -> pa.Array:
        if text is None:
            return pa.nulls(len(lines), pa.string())
        if isinstance(text, str):
            return arrays.repeated(arrays.texts_of(text), len(lines))
        return text

    if counts is None:
        counts = np.ones(len(lines), np.int64)
    columns = {
        "line": to_arrow(lines.astype(np.int64)),
        "column_name": for_each_row(column),
        "value": for_each_row(values),
        "reason": for_each_row(reason),
        "detail": for_each_row(details),
        "raw": for_each_row(None),
        "count": to_arrow(counts),
    }
    return pa.Table.from_arrays(list(columns.values()), list(columns))


class CellFaults:
    """Collects the faults of a batch, whose rows are on these lines."""

    def __init__(self, lines: Ints) -> None:
        self._lines = lines
        self.tables: list[pa.Table] = []
        self.bad = np.zeros(len(lines), bool)

    def add(self, column: ColumnSpec, texts: pa.Array, faults: Sequence[Fault]) -> Mask:
        """Add each bad value of a column under the first of its reasons. Returns which rows have one."""
        any_fault = np.zeros(len(self._lines), bool)
        for rows, reason in faults:
            if rows.any():
                self._list(rows & ~any_fault, column.name, None if column.is_secret else texts, reason)
                any_fault |= rows
        return any_fault

    def add_errors(self, column: str | None, reason: str, errors: pa.Array, among: Mask | bool = True) -> Mask:
        """Add the rows for which the server has given an error. Returns which they are."""
        rows: Mask = to_numpy(errors.is_valid()) & among
        self._list(rows, column, None, reason, errors)
        return rows

    def add_rows(self, rows: Mask, reason: str) -> None:
        self._list(rows, None, None, reason)

    def add_known(self, faults: pa.Table) -> None:
        """Add those of a whole file's faults, which are sorted by line, that fall on this batch."""
        if not len(self._lines):
            return
        lines = to_numpy(faults["line"].chunk(0))
        start, end = np.searchsorted(lines, [self._lines[0], self._lines[-1] + 1])
        if end > start:
            self.bad[np.searchsorted(self._lines, lines[start:end])] = True
            self.tables.append(faults.slice(start, end - start))

    def _list(
        self, rows: Mask, column: str | None, texts: pa.Array | None, reason: str, details: pa.Array | None = None
    ) -> None:
        """List the faults of one column and cause.

        The ledger needs one fault of each row, and the report the first few of all. The others are only counted, so
        that memory does not grow with the number of bad cells in a row.
        """
        if not rows.any():
            return
        listed = rows & ~self.bad
        listed[np.flatnonzero(rows)[:SHOWN_IN_FULL]] = True
        counts = np.ones(np.count_nonzero(listed), np.int64)
        counts[-1] += np.count_nonzero(rows) - len(counts)
        texts, details = (None if part is None else part.filter(to_arrow(listed)) for part in (texts, details))
        self.tables.append(fault_table(self._lines[listed], column, texts, reason, counts, details))
        self.bad |= rows


def with_raw_text(faults: pa.Table, records: Records, ragged: bool = False) -> pa.Table:
    """Make the faults of these records ready for the ledger. The first fault of each row gets the row's text.

    The fields of a ragged row may have shifted, so none of them is kept unless all columns are loaded.
    """
    lines, first = np.unique(to_numpy(faults["line"].combine_chunks()), return_index=True)
    rows = records[np.searchsorted(records.lines, lines)]
    if ragged and records.redaction.hides_fields:
        raw = arrays.repeated(arrays.texts_of(""), len(rows))
    else:
        raw = rows.redacted()
    is_first = np.zeros(len(faults), bool)
    is_first[first] = True
    columns = {name: faults[name].combine_chunks() for name in faults.column_names}
    columns["raw"] = arrays.spread(raw.take(to_arrow(np.argsort(first))), is_first)
    for name in ("value", "reason", "detail", "raw"):
        texts = pc.replace_substring(columns[name], "\0", "␀") if records.has_nul else columns[name]
        columns[name] = escaped(texts, records.redaction.database_encoding)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def first_of_each_row(faults: pa.Table) -> pa.Table:
    """Return what the ledger keeps: one fault of each row, with the columns `FAULT_FIELDS`."""
    _, first = np.unique(to_numpy(faults["line"].combine_chunks()), return_index=True)
    kept = faults.take(to_arrow(first))
    columns = {name: kept[name].combine_chunks() for name in FAULT_FIELDS}
    details = kept["detail"].combine_chunks()
    if details.null_count < len(details):
        with_details = arrays.joined(columns["reason"], " [", details, "]")
        columns["reason"] = pc.if_else(details.is_valid(), with_details, columns["reason"])
    return pa.Table.from_arrays(list(columns.values()), list(columns))


class BadRowReport:
    """Keeps the first faults in full and counts of the rest, so its size does not depend on the file's."""

    def __init__(self) -> None:
        self.rows = 0
        self._first: list[dict[str, Any]] = []
        self._counts: Counter[tuple[str | None, str]] = Counter()

    def add(self, faults: pa.Table) -> None:
        """Count more faults. All those of one row must come in one call."""
        self.rows += len(pc.unique(faults["line"]))
        by_line = np.argsort(to_numpy(faults["line"].combine_chunks()), kind="stable")
        early = faults.drop_columns("raw").take(to_arrow(by_line[:SHOWN_IN_FULL])).to_pylist()
        self._first = sorted(self._first + early, key=lambda fault: fault["line"])[:SHOWN_IN_FULL]
        causes = faults["reason"].combine_chunks()
        kinds = arrays.joined(faults["column_name"].combine_chunks(), "\0", causes).dictionary_encode()
        counts = np.bincount(to_numpy(kinds.indices), weights=to_numpy(faults["count"].combine_chunks()))
        for text, count in zip(kinds.dictionary.to_pylist(), counts.tolist(), strict=True):
            column, _, cause = text.partition("\0")
            self._counts[column or None, cause] += int(count)

    @property
    def first_line(self) -> int | None:
        return self._first[0]["line"] if self._first else None

    def describe(self, details: bool, name_line: Callable[[int], str] = "line {}".format) -> str:
        """List the faults. The `details` stand in brackets after a reason, and may quote our SQL or rows."""
        report = [f"  {name_line(fault['line'])}: {_describe(fault, details)}" for fault in self._first]
        if self._counts.total() > len(self._first):
            report.append("  In all, by column and cause:")
            for (column, cause), count in self._counts.most_common(50):
                report.append(f"  {count:,} × {_column_prefix(column)}{cause}")
        return "\n".join(report)


def _describe(fault: dict[str, Any], details: bool) -> str:
    reason = fault["reason"]
    if details and fault["detail"] is not None:
        reason += f" [{fault['detail']}]"
    prefix = _column_prefix(fault["column_name"])
    value = fault["value"]
    if value is None:
        return f"{prefix}{reason}"
    if len(value) > _MAX_VALUE_SHOWN:
        value = value[:_MAX_VALUE_SHOWN] + "…"
    return f"{prefix}{value!r} {reason}"


def _column_prefix(column: str | None) -> str:
    return f"column {column}: " if column else ""
