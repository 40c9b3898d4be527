"""The one rule by which a row is taken for a total, and not for data.

A row with a label such as `Total` is one if it sums its neighbours, or leaves empty a field that all other rows fill.
A last row is also one if its label says nothing else, or if it sums five or more rows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.doubts import Doubt
from airflow_csv_ingest.reading.header import Header
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.total_labels import is_whole_label, labelled

MAX_CLOSING_ROWS = 3
MIN_ROWS_SUMMED = 5  # by a last row without a label
MIN_REPEATS_OF_A_NAME = 10
"""A label on so many rows, most of which do not look like totals, is a name such as `Total Wine`."""
_ROWS_KEPT_OF_A_LABEL = 50
_ROWS_KEPT = 5000
_LONGEST_RUN = 100  # of rows that begins neither at a labelled row nor at an end of the file
_IGNORED_FIELDS_SEARCHED = 16
_MAX_FIELDS_SEARCHED = 2000
_FLOAT_TOLERANCE = 1e-12
_STATISTIC = re.compile(r"(?i)\W*(average|avg|mean|count|min|max)\W*")
_ADVICE = (
    "To leave such lines out, match them with format.skip, or with format.footer if they close the file. "
    "If it is data, use accept, or set format.footer to false"
)

Floats = NDArray[np.float64]


class Cells(NamedTuple):
    """One column of a batch."""

    texts: pa.Array
    amounts: NDArray[Any] | None
    """Its numbers, if a total would sum them."""
    may_be_a_label: bool


class FilteredRows(NamedTuple):
    """The rows of a batch that `where` leaves out. The sender's totals count them too."""

    lines: Ints
    amounts: Mapping[str, Floats]


class _Sums(NamedTuple):
    """The sum of some rows in each field, and how many of its terms are not zero."""

    totals: Floats
    terms: Floats

    def plus(self, other: "_Sums") -> "_Sums":
        return _Sums(self.totals + other.totals, self.terms + other.terms)

    def minus(self, other: "_Sums") -> "_Sums":
        return _Sums(self.totals - other.totals, self.terms - other.terms)

    def matches(self, amounts: Floats, tolerance: Floats) -> Mask:
        """Mark the fields in which two or more terms sum to the amount."""
        is_equal: Mask = (np.abs(self.totals - amounts) <= tolerance) & (self.terms >= 2)
        return is_equal


@dataclass(frozen=True)
class _LabelledRow:
    """Its arrays have one item for each field."""

    line: int
    label: str
    amounts: Floats
    gaps: Mask
    above: _Sums
    """Of all rows above it that have no label."""
    filtered_above: _Sums
    sums_a_short_run: Mask


class TotalDetector:
    """Follows one pass over a file. `judges_the_end` is false where a declared footer closes it."""

    def __init__(self, header: Header, derived: Sequence[str], judges_the_end: bool) -> None:
        width = len(header.names) + len(derived)
        self._field_count = len(header.names)
        self._positions = header.positions | {name: place for place, name in enumerate(derived, len(header.names))}
        self._ignored = list(header.extras)[:_IGNORED_FIELDS_SEARCHED]
        self._judges_the_end = judges_the_end
        self._labelled: list[_LabelledRow] = []
        self._label_counts: Counter[str] = Counter()
        self._first_labelled_ragged_line: int | None = None
        # Of the rows without a label.
        self._plain = _Sums(np.zeros(width), np.zeros(width))
        self._plain_rows = 0
        self._plain_gaps = np.zeros(width, bool)
        self._filtered = _Sums(np.zeros(width), np.zeros(width))
        # Of all rows that are not filtered.
        self._all = _Sums(np.zeros(width), np.zeros(width))
        self._rows = 0
        self._tolerance = np.zeros(width)
        self._has_negatives = np.zeros(width, bool)
        self._last_amounts: dict[int, float] = {}
        self._last_row_line = 0
        self._last_records: list[tuple[int, list[str]]] = []

    def add(self, rows: Records, columns: Mapping[str, Cells], ragged: Records, filtered: FilteredRows) -> None:
        """Take in a batch: its rows with their columns, and the records that have a wrong number of fields."""
        last_records = [*self._last_records, *_last_records(rows), *_last_records(ragged)]
        self._last_records = sorted(last_records)[-MAX_CLOSING_ROWS:]
        if len(ragged) and not self._first_labelled_ragged_line:
            is_label = labelled(arrays.trimmed(ragged.fields()))
            if is_label.any():
                self._first_labelled_ragged_line = int(np.repeat(ragged.lines, ragged.field_counts)[is_label][0])
        if len(rows):
            self._add_rows(rows, columns, filtered)
        for name, values in filtered.amounts.items():
            self._filtered.totals[self._positions[name]] += values.sum()
            self._filtered.terms[self._positions[name]] += np.count_nonzero(values)

    def add_unread_rows(self, count: int, signed_columns: Sequence[str]) -> list[str]:
        """Count rows that have no label, and no negative number outside `signed_columns`. Call it after the last batch.

        Returns the columns in which the last row may be a total. Their sums start again, for `add_to_sums`.
        Without negatives, a part of a sum is no more than the whole. If it is twice the last row, that is no total.
        """
        self._rows += count
        self._has_negatives[[self._positions[name] for name in signed_columns]] = True
        in_doubt = [
            position
            for position, amount in self._last_amounts.items()
            if self._has_negatives[position] or self._all.totals[position] - amount < 2 * amount
            if amount != 0
        ]
        _, last_fields = self._last_records[-1]
        if not (self._judges_the_end and self._are_enough_sums(len(in_doubt), last_fields)):
            return []
        self._all.totals[in_doubt] = 0
        self._all.terms[in_doubt] = 0
        self._tolerance[in_doubt] = 0
        return [name for name, position in self._positions.items() if position in in_doubt]

    def add_to_sums(self, amounts: Mapping[str, NDArray[Any] | None]) -> None:
        for name, values in amounts.items():
            if values is not None:
                position = self._positions[name]
                self._all.totals[position] += values.sum(dtype=np.float64)
                self._all.terms[position] += np.count_nonzero(values)
                self._tolerance[position] += np.abs(values).sum(dtype=np.float64) * _FLOAT_TOLERANCE

    @property
    def signed_columns(self) -> list[str]:
        return [name for name, position in self._positions.items() if self._has_negatives[position]]

    @property
    def has_labels(self) -> bool:
        return bool(self._label_counts)

    def _add_rows(self, rows: Records, columns: Mapping[str, Cells], filtered: FilteredRows) -> None:
        cells = {self._positions[name]: column for name, column in columns.items()}
        searched = [column.texts for column in cells.values() if column.may_be_a_label]
        searched += [rows.column(position) for position in self._ignored]
        has_label, labels = _labels(searched, len(rows))
        with np.errstate(all="ignore"):
            amounts = {
                position: column.amounts.astype(np.float64, copy=False)
                for position, column in cells.items()
                if column.amounts is not None
            }
            for position, values in amounts.items():
                self._tolerance[position] += np.abs(values).sum() * _FLOAT_TOLERANCE
                self._has_negatives[position] |= values.min() < 0
            if has_label.any():
                chosen = self._first_of_each_label(np.flatnonzero(has_label), labels)
                self._keep_labelled(chosen, rows.lines, cells, amounts, has_label, filtered)
            self._add_up(cells, amounts, has_label)
        self._last_amounts = {position: float(values[-1]) for position, values in amounts.items()}
        self._last_row_line = int(rows.lines[-1])

    def doubt(self) -> Doubt | None:
        """Return the first row that looks like a total, once the file has ended."""
        found = self._totals()
        if not found:
            return None
        line = min(found)
        others = f" So do {len(found) - 1:,} more, such as line {max(found)}." if len(found) > 1 else ""
        return Doubt(line, f"this row looks like a total: {found[line]}.{others} {_ADVICE}", tuple(found))

    def _totals(self) -> dict[int, str]:
        """Return the reason for each line that looks like a total. No reason quotes the file."""
        found = {}
        if self._first_labelled_ragged_line:
            found[self._first_labelled_ragged_line] = "it is labelled as one, and has not the fields of a row"
        with np.errstate(all="ignore"):
            found |= self._labelled_totals()
            if self._judges_the_end:
                found |= dict(self._closing_totals())
        return found

    def _add_up(self, cells: Mapping[int, Cells], amounts: Mapping[int, Floats], has_label: Mask) -> None:
        plain = ~has_label if has_label.any() else slice(None)
        self._rows += len(has_label)
        self._plain_rows += len(has_label) - int(has_label.sum())
        for position, values in amounts.items():
            for sums, terms in ((self._all, values), (self._plain, values[plain])):
                sums.totals[position] += terms.sum()
                sums.terms[position] += np.count_nonzero(terms)
        for position, column in cells.items():
            if not self._plain_gaps[position]:
                self._plain_gaps[position] = _gaps(column.texts)[plain].any()

    def _keep_labelled(
        self,
        chosen: Mapping[int, str],
        lines: Ints,
        cells: Mapping[int, Cells],
        amounts: Mapping[int, Floats],
        has_label: Mask,
        filtered: FilteredRows,
    ) -> None:
        """Note what the end of the file needs to judge the chosen rows."""
        if not chosen:
            return
        rows = np.array(list(chosen))
        shape = (len(rows), len(self._tolerance))
        own_amounts = np.zeros(shape)
        gaps = np.zeros(shape, bool)
        sums_a_short_run = np.zeros(shape, bool)
        above = self._plain.plus(_Sums(np.zeros(shape), np.zeros(shape)))
        filtered_above = self._filtered.plus(_Sums(np.zeros(shape), np.zeros(shape)))
        for position, column in cells.items():
            gaps[:, position] = _gaps(column.texts)[rows]
        for position, values in amounts.items():
            own_amounts[:, position] = values[rows]
            sums_a_short_run[:, position] = _sums_a_short_run(values, rows, self._tolerance[position])
            _add_running_sums(above, position, np.where(has_label, 0, values), rows)
        for name, values in filtered.amounts.items():
            _add_running_sums(
                filtered_above, self._positions[name], values, np.searchsorted(filtered.lines, lines[rows])
            )
        for index, (row, label) in enumerate(chosen.items()):
            labelled_row = _LabelledRow(
                line=int(lines[row]),
                label=label,
                amounts=own_amounts[index],
                gaps=gaps[index],
                above=_Sums(above.totals[index], above.terms[index]),
                filtered_above=_Sums(filtered_above.totals[index], filtered_above.terms[index]),
                sums_a_short_run=sums_a_short_run[index],
            )
            self._labelled.append(labelled_row)

    def _first_of_each_label(self, rows: Ints, labels: pa.Array) -> dict[int, str]:
        """Choose the rows that there is still room for, and return their labels."""
        encoded = labels.dictionary_encode()
        ids = to_numpy(encoded.indices)
        ranks = np.empty(len(ids), np.int32)
        ranks[np.argsort(ids, kind="stable")] = arrays.ranks_within(np.bincount(ids))
        chosen: dict[int, str] = {}
        for index in np.flatnonzero(ranks < _ROWS_KEPT_OF_A_LABEL).tolist():
            if len(self._labelled) + len(chosen) >= _ROWS_KEPT:
                break
            label = labels[index].as_py()
            if self._label_counts[label] < _ROWS_KEPT_OF_A_LABEL:
                self._label_counts[label] += 1
                chosen[int(rows[index])] = label
        return chosen

    def _labelled_totals(self) -> dict[int, str]:
        kept = self._sums_a_long_run([row.above for row in self._labelled], self._plain)
        with_filtered = self._sums_a_long_run(
            [row.above.plus(row.filtered_above) for row in self._labelled], self._plain.plus(self._filtered)
        )
        by_label: dict[str, dict[int, str]] = defaultdict(dict)
        for row, sums_the_kept, sums_all in zip(self._labelled, kept, with_filtered, strict=True):
            summed = (row.sums_a_short_run | sums_the_kept | sums_all) & ~row.gaps
            lone_gaps = row.gaps & ~self._plain_gaps
            if summed.any():
                reason = f"its {self._name_of(summed)} is the sum of rows next to it"
            elif lone_gaps.any() and self._plain_rows:
                reason = f"it lacks the {self._name_of(lone_gaps)} that all other rows have"
            else:
                continue
            by_label[row.label][row.line] = f"it is labelled as one, and {reason}"
        found: dict[int, str] = {}
        for label, reasons in by_label.items():
            count = self._label_counts[label]
            is_a_name = count >= MIN_REPEATS_OF_A_NAME and 2 * len(reasons) < count and not is_whole_label(label)
            if not is_a_name:
                found |= reasons
        return found

    def _sums_a_long_run(self, sums_above: list[_Sums], whole: _Sums) -> Iterator[Mask]:
        """Mark, for each labelled row, the fields that sum all rows up to another label or to an end of the file."""
        running = [whole.minus(whole), *sums_above, whole]
        for row, before, above, after in zip(self._labelled, running, sums_above, running[2:], strict=False):
            since_last_label = above.minus(before)
            until_next_label = after.minus(above)
            until_the_end = whole.minus(above)
            runs = [above, since_last_label, until_next_label, until_the_end]
            yield np.any([run.matches(row.amounts, self._tolerance) for run in runs], axis=0)

    def _closing_totals(self) -> Iterator[tuple[int, str]]:
        """Look at the last record, and above it for as long as the lines are remarks rather than rows."""
        for index, (line, fields) in enumerate(reversed(self._last_records)):
            first = next((text for text in fields if text), "")
            if index == 0:
                has_whole_label = any(map(is_whole_label, fields))
            else:
                has_whole_label = is_whole_label(first) and bool(labelled(arrays.texts_of(first))[0])
            if has_whole_label:
                yield line, "it closes the file, and is labelled as one"
            elif index == 0 and line == self._last_row_line and (name := self._summed_by_last_row(fields)):
                yield line, f"its {name} is the sum of the rows above"
            if len(fields) > 1 and all(fields) and not _STATISTIC.fullmatch(first):
                return

    def _summed_by_last_row(self, fields: list[str]) -> str | None:
        """Name a column in which the last row is the sum of all others."""
        amounts = np.zeros_like(self._tolerance)
        filled = self._filled_amounts(fields)
        amounts[filled] = [self._last_amounts[position] for position in filled]
        others = self._all.minus(_Sums(amounts, np.ones_like(amounts)))
        summed = others.matches(amounts, self._tolerance) | others.plus(self._filtered).matches(
            amounts, self._tolerance
        )
        summed &= amounts != 0
        if self._rows > MIN_ROWS_SUMMED and self._are_enough_sums(int(summed.sum()), fields):
            return self._name_of(summed)
        return None

    def _are_enough_sums(self, count: int, last_fields: list[str]) -> bool:
        """Among many number columns one may match by chance, so that needs a second sign."""
        most_are_sums = 2 * count >= len(self._filled_amounts(last_fields))
        return count > 0 and (most_are_sums or not all(last_fields))

    def _filled_amounts(self, last_fields: list[str]) -> list[int]:
        return [it for it in self._last_amounts if it >= self._field_count or any(last_fields[it : it + 1])]

    def _name_of(self, fields: Mask) -> str:
        return next(name for name, position in self._positions.items() if fields[position])


def _labels(columns: list[pa.Array], row_count: int) -> tuple[Mask, pa.Array]:
    """Mark the rows that have a label, and return those labels."""
    has_label = np.zeros(row_count, bool)
    parts = []
    for texts in columns:
        is_label = labelled(texts)
        if is_label.any():
            has_label |= is_label
            parts.append(arrays.spread(texts.filter(to_arrow(is_label)), is_label))
    return has_label, arrays.joined(*parts).filter(to_arrow(has_label)) if parts else arrays.texts_of()


def _gaps(texts: pa.Array) -> Mask:
    """Mark the texts that are empty, `-` or `--`."""
    data, offsets = arrays.to_bytes(texts)
    sizes = np.diff(offsets)
    gaps: Mask = sizes == 0
    if data.size and sizes.min() <= 2:
        first = data.take(offsets[:-1], mode="clip")
        last = data.take(offsets[1:] - 1, mode="clip")
        gaps |= (sizes <= 2) & (first == ord("-")) & (last == ord("-"))
    return gaps


def _running_sums(values: Floats) -> _Sums:
    """Item `i` is of the values before the one at `i`."""
    return _Sums(np.append(0, np.cumsum(values)), np.append(0, np.cumsum(values != 0, dtype=np.float64)))


def _add_running_sums(sums: _Sums, position: int, values: Floats, ends: Ints) -> None:
    """Add to one field of some rows' sums the values that come before each of `ends`."""
    running = _running_sums(values)
    sums.totals[:, position] += running.totals[ends]
    sums.terms[:, position] += running.terms[ends]


def _sums_a_short_run(values: Floats, rows: Ints, tolerance: Floats) -> Mask:
    """Mark the rows whose value is the sum of some values just above or just below it."""
    running = _running_sums(values)
    lengths = np.arange(2, _LONGEST_RUN + 1)
    rows = rows[:, np.newaxis]

    def between(start: Ints, end: Ints) -> Mask:
        sums = _Sums(*(part.take(end, mode="clip") - part.take(start, mode="clip") for part in running))
        is_equal: Mask = sums.matches(values[rows], tolerance) & (values[rows] != 0)
        return is_equal

    sums_above = between(rows - lengths, rows)
    sums_below = between(rows + 1, rows + 1 + lengths)
    is_a_sum: Mask = np.count_nonzero(sums_above | sums_below, axis=1) > 0
    return is_a_sum


def _last_records(records: Records) -> Iterator[tuple[int, list[str]]]:
    """Yield the line and the trimmed fields of each of the last few records."""
    for index in range(len(records))[-MAX_CLOSING_ROWS:]:
        fields = records[index : index + 1].fields()[:_MAX_FIELDS_SEARCHED]
        yield int(records.lines[index]), arrays.trimmed(fields).to_pylist()
