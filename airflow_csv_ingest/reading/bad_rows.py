"""Bad rows: how they are held, and the report that lets one mail to the vendor fix them all."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, unwrap, wrap
from airflow_csv_ingest.reading.records import Records

SHOWN_IN_FULL = 20
FAULT_FIELDS = ["line", "column_name", "value", "reason", "raw"]


def fault_table(lines: Ints, column: Any, values: Any, reason: Any, raw: Any = None) -> pa.Table:
    """One row for each fault. Each part is None, one text for all, or an array."""

    def for_each(text: Any) -> pa.Array:
        if text is None:
            return pa.nulls(len(lines), pa.string())
        texts = arrays.repeated(arrays.texts_of(text), len(lines)) if isinstance(text, str) else text
        return pc.replace_substring(texts, "\0", "␀")

    parts = [wrap(lines.astype(np.int64)), *map(for_each, (column, values, reason, raw))]
    return pa.Table.from_arrays(parts, FAULT_FIELDS)


def with_raw_text(faults: pa.Table, records: Records) -> pa.Table:
    lines, *parts = (column.combine_chunks() for column in faults.columns[:-1])
    rows, repeats = np.unique(np.searchsorted(records.lines, unwrap(lines)), return_inverse=True)
    return fault_table(unwrap(lines), parts[0], parts[1], parts[2], records[rows].raw().take(wrap(repeats)))


def first_of_each_row(faults: pa.Table) -> pa.Table:
    _, first = np.unique(unwrap(faults["line"].combine_chunks()), return_index=True)
    return faults.take(wrap(first))


class BadRowReport:
    """Keeps the first faults in full and counts of the rest, so its size does not depend on the file's."""

    def __init__(self) -> None:
        self.rows = 0
        self._first: list[dict[str, Any]] = []
        self._counts: Counter[tuple[str | None, str]] = Counter()

    def add(self, faults: pa.Table) -> None:
        """All faults of a row come in one call."""
        self.rows += len(pc.unique(faults["line"]))
        early = faults.drop_columns("raw").sort_by("line").slice(0, SHOWN_IN_FULL).to_pylist()
        self._first = sorted(self._first + early, key=lambda fault: fault["line"])[:SHOWN_IN_FULL]
        # A reason ends with what is particular to one row, in brackets.
        causes = pc.replace_substring_regex(faults["reason"], r"(?s) \[.*\]$", "").combine_chunks()
        for counted in pc.value_counts(arrays.joined(faults["column_name"].combine_chunks(), "\0", causes)).to_pylist():
            column, _, cause = counted["values"].partition("\0")
            self._counts[column or None, cause] += counted["counts"]

    @property
    def first_line(self) -> int | None:
        return self._first[0]["line"] if self._first else None

    def __str__(self) -> str:
        report = [f"  line {fault['line']}: {_describe(fault)}" for fault in self._first]
        if self._counts.total() > len(self._first):
            report.append("  In all, by column and cause:")
            for (column, cause), count in self._counts.most_common(50):
                report.append(f"  {count:,} × {f'column {column}: ' if column else ''}{cause}")
        return "\n".join(report)


def _describe(fault: dict[str, Any]) -> str:
    column, value = fault["column_name"], fault["value"]
    shown = "" if value is None else f"{value[:80] + '…' if len(value) > 80 else value!r} "
    return f"{f'column {column}: ' if column else ''}{shown}{fault['reason']}"
