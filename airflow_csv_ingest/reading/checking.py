"""From records to typed rows and faults."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import DELETE_FLAG, ColumnSpec
from airflow_csv_ingest.reading.derived import WHERE, BatchResults, DerivedValues, Result
from airflow_csv_ingest.reading.doubts import Doubt, ditto_marks
from airflow_csv_ingest.reading.file_columns import FileColumns
from airflow_csv_ingest.reading.footer import Footer
from airflow_csv_ingest.reading.known_lines import LINE_HASH, LineHashing, Traits, halves, hashes_of
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.row_errors import CellFaults, fault_table, with_raw_text
from airflow_csv_ingest.reading.row_shapes import first_reordered, has_surplus_blank_fields, why_ragged
from airflow_csv_ingest.reading.totals import Cells, FilteredRows, TotalDetector
from airflow_csv_ingest.reading.types.conversion import Converted, Fault
from airflow_csv_ingest.reading.types.converters import as_text


@dataclass(frozen=True)
class Rows:
    """Typed values by column, and the line of each row."""

    lines: Ints
    values: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, keep: Mask) -> "Rows":
        if keep.all():
            return self
        places = np.flatnonzero(keep)
        rows = to_arrow(places)
        return Rows(self.lines[places], {name: values.take(rows) for name, values in self.values.items()})


@dataclass(frozen=True)
class Batch:
    """What became of some records."""

    count: int
    """Good, bad and filtered rows together."""
    filtered: int
    good: Rows
    faults: pa.Table | None
    bad_keys: Rows
    """The bad rows whose key could be read."""
    unknown_keys: int
    """How many bad rows may stand for any key."""


@dataclass(frozen=True)
class Findings:
    """What a full pass has shown of the file as a whole."""

    notes: Sequence[str] = ()
    alarms: Sequence[str] = ()
    doubts: Sequence[Doubt] = ()
    traits: Traits = field(default_factory=Traits)


class Checker:
    """Checks the batches of one pass, and keeps what they have shown so far."""

    def __init__(
        self,
        file: FileColumns,
        columns: Sequence[ColumnSpec],
        key: Sequence[str],
        derived: DerivedValues | None,
        is_full_pass: bool,
        hashing: LineHashing | None = None,
    ) -> None:
        format = file.format
        self._file = file
        self._columns = columns
        self._key = key
        self._derived = derived
        self._hashing = hashing
        self._witnesses: set[int] = set()
        self._has_surplus_fields = False
        self._is_full_pass = is_full_pass
        self.footer = Footer(format.footer, format.skip) if isinstance(format.footer, str) else None
        looks_for_totals = is_full_pass and format.footer is not False
        derived_names = [column.name for column in columns if column.options.sql]
        self._totals = TotalDetector(file.header, derived_names, not self.footer) if looks_for_totals else None
        self._ditto_marks: Doubt | None = None
        self._row_count = 0
        self._filtered_by_null = 0
        self._unreadable_columns: set[str] = set()

    def check(self, records: Records, known_faults: pa.Table | None) -> Batch:
        """Convert a batch, and separate its good rows from its bad ones."""
        self._row_count += len(records)
        if self._is_full_pass and not self._ditto_marks:
            self._ditto_marks = ditto_marks(records, self._file.header, self._file.format.ragged)
        all_rows, ragged, repeated_headers = self._file.by_shape(records)
        rows, filtered, derived = self._apply_where(all_rows)
        values = {}
        if self._hashing and self._hashing.is_wanted():
            values[LINE_HASH] = hashes_of(rows.raw_with_line_ends())
            if not self._file.format.ragged:
                self._has_surplus_fields |= has_surplus_blank_fields(records, len(self._file.header.names))
        faults = CellFaults(rows.lines)
        if known_faults is not None:
            faults.add_known(known_faults)

        deleting = np.zeros(len(rows), bool)
        if derived and DELETE_FLAG in derived.results:
            deleting = arrays.is_in(derived.results[DELETE_FLAG].texts, "true")
        cells = {}
        key_unreadable = np.zeros(len(rows), bool)
        for column in self._columns:
            name = column.name
            if name not in self._file.readers:
                values[name] = arrays.repeated(self._file.constants[name], len(rows))
                continue
            is_always_needed = name in (*self._key, DELETE_FLAG) or column.needed_to_delete
            unneeded = np.zeros(len(rows), bool) if is_always_needed else deleting
            texts, failed = self._texts(column, rows, derived, faults, unneeded)
            converted = _blanked(self._convert(column, texts, rows, failed), unneeded)
            values[name] = converted.values
            unreadable = failed | faults.add(column, texts, converted.faults)
            if unreadable.any():
                self._unreadable_columns.add(name)
            if name in self._key:
                key_unreadable |= unreadable
            may_be_a_label = column.type.kind in ("text", "other") or bool(unreadable.any())
            amounts = None if name in self._key else converted.amounts
            cells[name] = Cells(texts, amounts, may_be_a_label and not column.options.sql)
        if LINE_HASH in values:
            self._note_witnesses(rows.lines, values[LINE_HASH])
        if derived:
            _add_faults_of_the_row(derived, faults)
        if self._totals:
            left_out = FilteredRows(filtered.lines, self._file.amounts(filtered) if len(filtered) else {})
            self._totals.add(rows, cells, ragged, left_out)

        tables = self._shape_faults(ragged, repeated_headers)
        if faults.tables:
            tables.append(with_raw_text(pa.concat_tables(faults.tables), rows))
        keys = Rows(rows.lines, {name: values[name] for name in self._key})
        return Batch(
            count=len(records),
            filtered=len(filtered),
            good=Rows(rows.lines, values).where(~faults.bad),
            faults=pa.concat_tables(tables) if tables else None,
            bad_keys=keys.where(faults.bad & ~key_unreadable),
            unknown_keys=len(ragged) + int(key_unreadable.sum()),
        )

    def make_up_for_known_lines(self, count: int, read_all: Callable[[], Generator[Records, None, None]]) -> None:
        """Count the lines that were passed over. Where a sum needs their values, take a pass for just those columns."""
        assert self._hashing and self._hashing.known
        self._row_count += count
        signed_columns = self._hashing.known.traits.signed_columns
        in_doubt = self._totals.add_unread_rows(count, signed_columns) if self._totals else []
        stated = [name for name in self._file.header.positions if self.footer and self.footer.sums(name)]
        if not (in_doubt or stated):
            return
        if self.footer:
            self.footer.restart_sums()
        with closing(read_all()) as batches:
            for records in batches:
                rows = self._file.by_shape(records).rows
                self._add_to_control_totals(rows)
                if self._totals:
                    self._totals.add_to_sums({name: self._converted(name, rows).amounts for name in in_doubt})

    def finish(self) -> Findings:
        """Make the checks that need the whole file."""
        converters = {name: reader.converter for name, reader in self._file.readers.items()}
        for converter in converters.values():
            if converter.inferred:
                converter.inferred.require_agreement()
        notes = list(dict.fromkeys(filter(None, (converter.note() for converter in converters.values()))))
        if count := self._filtered_by_null:
            notes.append(f"target.where is null for {count:,} of the filtered rows, as it is when it compares a NULL")
        doubts = [self._ditto_marks, self._totals.doubt() if self._totals else None]
        alarms = self.footer.verify(self._row_count, converters, self._unreadable_columns) if self.footer else []
        is_disputed = any(converter.inferred and converter.inferred.is_disputed for converter in converters.values())
        has_labels = self._totals is not None and self._totals.has_labels
        traits = Traits(
            conventions=ascii([converter.convention() for converter in converters.values()]),
            witnesses=sorted(self._witnesses),
            signed_columns=self._totals.signed_columns if self._totals else (),
            needs_all_rows=is_disputed or has_labels or self._has_surplus_fields or self._ditto_marks is not None,
        )
        return Findings(notes, alarms, [doubt for doubt in doubts if doubt], traits)

    def _note_witnesses(self, lines: Ints, hashes: pa.Array) -> None:
        witnesses = [line for reader in self._file.readers.values() for line in reader.converter.witness_lines()]
        self._witnesses.update(halves(hashes)[np.isin(lines, witnesses), 0].tolist())

    def _converted(self, name: str, rows: Records) -> Converted:
        reader = self._file.readers[name]
        texts = self._file.texts(name, rows)
        return reader.convert(texts, reader.nulls(texts), rows)

    def _apply_where(self, rows: Records) -> tuple[Records, Records, BatchResults | None]:
        """Return the rows that `where` keeps, those that it filters, and the results for the kept ones."""
        if self._derived is None or not len(rows):
            return rows, rows[:0], None
        batch = self._derived.results_for(rows)
        if not batch.filtered.any():
            return rows, rows[:0], batch
        self._filtered_by_null += int((to_numpy(batch.results[WHERE].texts.is_null()) & batch.filtered).sum())
        self._add_to_control_totals(rows[batch.filtered])
        kept = ~batch.filtered
        results = {
            name: Result(*(part.filter(to_arrow(kept)) for part in result)) for name, result in batch.results.items()
        }
        return rows[kept], rows[batch.filtered], BatchResults(results, batch.filtered[kept], batch.has_bad_input[kept])

    def _add_to_control_totals(self, left_out: Records) -> None:
        """The footer speaks of the whole file."""
        for name in self._file.header.positions:
            if self.footer and self.footer.sums(name):
                converted = self._converted(name, left_out)
                self.footer.add(name, converted)
                if converted.first_reason():
                    self._unreadable_columns.add(name)

    def _texts(
        self, column: ColumnSpec, rows: Records, derived: BatchResults | None, faults: CellFaults, unneeded: Mask
    ) -> tuple[pa.Array, Mask]:
        """Return a column's texts, and which of them its expression could not give."""
        if not column.options.sql:
            return self._file.texts(column.name, rows), np.zeros(len(rows), bool)
        if derived is None:  # the batch has no rows
            return arrays.texts_of(), np.zeros(0, bool)
        texts, errors = derived.results[column.name]
        failed = faults.add_errors(column.name, "cannot be worked out by its expression", errors, ~unneeded)
        return texts, derived.has_bad_input | failed

    def _convert(self, column: ColumnSpec, texts: pa.Array, rows: Records, failed: Mask) -> Converted:
        """Convert one column of a batch, and check it against the key and the file's day."""
        reader = self._file.readers[column.name]
        nulls = reader.nulls(texts)
        converted = reader.convert(texts, nulls, rows)
        if self.footer:
            self.footer.add(column.name, converted)
        if column.name not in self._file.constants:
            faults = converted.faults + reader.null_faults(nulls & ~failed)
            return Converted(converted.values, faults, converted.amounts)
        constants = arrays.repeated(self._file.constants[column.name], len(texts))
        if nulls.all():
            return Converted(constants, converted.faults)
        differs = to_numpy(pc.not_equal(as_text(converted.values), as_text(constants)))
        other_day = Fault(differs & ~nulls, f"is not this file's day, {column.constant}")
        return Converted(constants, [*converted.faults, other_day])

    def _shape_faults(self, ragged: Records, headers: Records) -> list[pa.Table]:
        names = self._file.header.names
        faults = []
        if len(ragged):
            self._unreadable_columns |= set(self._file.readers)
            reasons = why_ragged(ragged, len(names))
            faults.append(with_raw_text(fault_table(ragged.lines, None, None, reasons), ragged, ragged=True))
        if len(headers):
            line = first_reordered(headers, names)
            if line:
                cause = "the row repeats the header in another order, so the fields below it are in other columns"
                raise ValidationError(f"{cause}. Were two files joined?", line=line)
            reason = "the row repeats the header; format.skip can pass over such lines"
            faults.append(with_raw_text(fault_table(headers.lines, None, None, reason), headers))
        return faults


def _blanked(converted: Converted, rows: Mask) -> Converted:
    """Make some values null, whatever was wrong with them."""
    if not rows.any():
        return converted
    values = arrays.spread(converted.values.filter(to_arrow(~rows)), ~rows)
    return Converted(values, [Fault(faulty & ~rows, reason) for faulty, reason in converted.faults], converted.amounts)


def _add_faults_of_the_row(derived: BatchResults, faults: CellFaults) -> None:
    """Add the failures of `where`, and make sure that a row without results does not pass for a good one."""
    if WHERE in derived.results:
        faults.add_errors(None, "target.where cannot be worked out for the row", derived.results[WHERE].errors)
    faults.add_rows(derived.has_bad_input & ~faults.bad, "the row has a bad value in a column that an expression uses")
