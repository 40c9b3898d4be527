"""From records to typed rows and faults."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Column, Format
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.footer import Footer
from airflow_csv_ingest.reading.header import Header
from airflow_csv_ingest.reading.raw_text import escaped
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.row_errors import cell_faults, fault_table, with_raw_text
from airflow_csv_ingest.reading.row_shapes import by_shape, first_reordered
from airflow_csv_ingest.reading.totals import TotalDetector
from airflow_csv_ingest.reading.types.conversion import Context, Converted, Fault
from airflow_csv_ingest.reading.types.converters import as_text, converter_for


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
        rows = to_arrow(np.flatnonzero(keep))
        return Rows(self.lines[keep], {name: values.take(rows) for name, values in self.values.items()})


@dataclass(frozen=True)
class Batch:
    """What became of some records."""

    count: int
    """Good and bad rows together."""
    good: Rows
    faults: pa.Table | None
    bad_keys: Rows
    """The bad rows whose key could be read."""
    unknown_keys: int
    """How many bad rows may stand for any key."""


def read_constant(column: ColumnSpec) -> pa.Array:
    """Convert a column's `value`. It is the feed's text, not the vendor's, so the file's format does not apply."""
    plain = replace(column, options=Column(format=column.options.format))
    converter = converter_for(plain, Context(Format(decimal=".")))
    converted = converter.convert_without_lines(arrays.texts_of(column.constant or ""))
    reason = converted.first_reason()
    if reason:
        raise ValidationError(f"column {column.name}: its value {column.constant!r} {reason}")
    return converted.values


class Checker:
    """Checks the batches of one pass, and keeps what they have shown so far."""

    def __init__(
        self,
        header: Header,
        format: Format,
        columns: Sequence[ColumnSpec],
        key: Sequence[str],
        whole_file: Callable[[], Generator[Records, None, None]],
        database_encoding: str | None,
    ) -> None:
        self._header = header
        self._format = format
        self._columns = columns
        self._key = key
        self._whole_file = whole_file
        self._database_encoding = database_encoding
        context = Context(format, header.dialect.delimiter, self._scan_file)
        in_file = [column for column in columns if column.name in header.positions]
        self._converters = {column.name: converter_for(column, context) for column in in_file}
        self._constants = {column.name: read_constant(column) for column in columns if column.constant is not None}
        self.footer = Footer(format.footer) if isinstance(format.footer, str) else None
        self._totals = TotalDetector() if format.footer is None else None
        self._scanned = False
        self._row_count = 0
        self._unreadable_columns: set[str] = set()

    def check(self, records: Records, known_faults: pa.Table | None) -> Batch:
        """Convert a batch, and separate its good rows from its bad ones."""
        self._row_count += len(records)
        if self._totals:
            self._totals.add_records(records)
        rows, ragged, repeated_headers = by_shape(records, self._header.names)
        faults = self._shape_faults(ragged, repeated_headers)

        value_faults = []
        bad = np.zeros(len(rows), bool)
        key_unreadable = np.zeros(len(rows), bool)
        if known_faults is not None and len(rows):
            faults_here = _faults_among(rows, known_faults)
            if len(faults_here):
                bad[np.searchsorted(rows.lines, to_numpy(faults_here["line"].chunk(0)))] = True
                value_faults.append(faults_here)

        values = {}
        for column in self._columns:
            if column.name not in self._converters:
                values[column.name] = arrays.repeated(self._constants[column.name], len(rows))
                continue
            texts = self._texts(column, rows)
            converted = self._convert(column, texts, rows)
            values[column.name] = converted.values
            for faulty, reason in _first_fault_of_each_cell(converted.faults):
                value_faults.append(cell_faults(rows.lines, column.name, texts, reason, faulty, bad))
                self._unreadable_columns.add(column.name)
                bad |= faulty
                if column.name in self._key:
                    key_unreadable |= faulty
        if value_faults:
            faults.append(with_raw_text(pa.concat_tables(value_faults), rows))

        keys = Rows(rows.lines, {name: values[name] for name in self._key})
        return Batch(
            count=len(records),
            good=Rows(rows.lines, values).where(~bad),
            faults=pa.concat_tables(faults) if faults else None,
            bad_keys=keys.where(bad & ~key_unreadable),
            unknown_keys=len(ragged) + int(key_unreadable.sum()),
        )

    def verify_end(self) -> list[str]:
        """Make the checks that need the whole file, and return their alarms."""
        inferred_formats = [converter.inferred for converter in self._converters.values() if converter.inferred]
        for inferred in inferred_formats:
            inferred.require_agreement(inferred_formats)
        if self._totals:
            self._totals.verify()
        if self.footer:
            return self.footer.verify(self._row_count, self._converters, self._unreadable_columns)
        return []

    def notes(self) -> list[str]:
        """Return what the user should know about how the columns were read."""
        notes = [converter.note() for converter in self._converters.values()]
        return [note for note in notes if note]

    def _shape_faults(self, ragged: Records, headers: Records) -> list[pa.Table]:
        faults = []
        if len(ragged):
            self._unreadable_columns |= set(self._converters)
            counts = to_arrow(ragged.field_counts).cast(pa.string())
            reasons = arrays.joined(f"the row does not have {len(self._header.names)} fields [it has ", counts, "]")
            faults.append(with_raw_text(fault_table(ragged.lines, None, None, reasons), ragged, ragged=True))
        if len(headers):
            line = first_reordered(headers, self._header.names)
            if line:
                cause = "the row repeats the header in another order, so the fields below it are in other columns"
                raise ValidationError(f"{cause}. Were two files joined?", line=line)
            faults.append(with_raw_text(fault_table(headers.lines, None, None, "the row repeats the header"), headers))
        return faults

    def _texts(self, column: ColumnSpec, records: Records) -> pa.Array:
        texts = records.column(self._header.positions[column.name])
        if column.type.kind == "text" and not self._format.trim:
            return texts
        return arrays.trimmed(texts)

    def _nulls(self, column: ColumnSpec, texts: pa.Array) -> Mask:
        """Mark the texts that stand for NULL."""
        null_values = column.options.null_values
        if null_values is None:
            null_values = self._format.null_values
        nulls = np.zeros(len(texts), bool)
        if self._empty_is_null(column, null_values):
            nulls |= arrays.lengths(texts) == 0
        words = [word for word in null_values if word]
        if words:
            nulls |= arrays.is_in(texts, *words)
        return nulls

    def _empty_is_null(self, column: ColumnSpec, null_values: Sequence[str]) -> bool:
        if column.type.kind != "text" or column.type.labels is not None:
            return True
        if column.name in self._key:  # an empty text may be a part of a key, but not all of it
            return len(self._key) == 1
        return "" in null_values

    def _convert(self, column: ColumnSpec, texts: pa.Array, records: Records) -> Converted:
        """Convert one column of a batch, with the checks that apply to every type."""
        nulls = self._nulls(column, texts)
        faults = []
        if records.has_nul:
            reason = "holds a NUL character, which PostgreSQL cannot store; see format.strip_nul"
            faults.append(Fault(to_numpy(pc.match_substring(texts, "\0")), reason))
        if column.type.kind in ("text", "other"):  # other values reach the database as numbers
            faults += self._encoding_faults(texts, nulls)
        converted = self._convert_present(column, texts, records.lines, ~nulls)
        faults += converted.faults

        if column.name in self._constants:
            constants = arrays.repeated(self._constants[column.name], len(texts))
            if not nulls.all():
                differs = to_numpy(pc.not_equal(as_text(converted.values), as_text(constants)))
                faults.append(Fault(differs & ~nulls, f"is not this file's day, {column.constant}"))
            return Converted(constants, faults)
        if column.name in self._key:
            faults.append(Fault(nulls, "is empty or stands for null, but it is part of the key"))
        elif column.not_null:
            faults.append(Fault(nulls, "is empty or stands for null (null_values), but the column is NOT NULL"))
        return Converted(converted.values, faults)

    def _encoding_faults(self, texts: pa.Array, nulls: Mask) -> list[Fault]:
        storable = escaped(texts, self._database_encoding)
        if storable is texts:
            return []
        reason = f"holds a character that the database cannot store, as its encoding is {self._database_encoding}"
        return [Fault(to_numpy(pc.not_equal(storable, texts)) & ~nulls, reason)]

    def _convert_present(self, column: ColumnSpec, texts: pa.Array, lines: Ints, present: Mask) -> Converted:
        """Convert the texts that are not null, and put the results back among the nulls."""
        if not present.any():
            return Converted(pa.nulls(len(texts), self._converters[column.name].arrow_type))
        if present.all():
            return self._convert_and_sum(column, texts, lines)
        converted = self._convert_and_sum(column, texts.filter(to_arrow(present)), lines[present])
        faults = []
        for among_present, reason in converted.faults:
            among_all = np.zeros(len(present), bool)
            among_all[present] = among_present
            faults.append(Fault(among_all, reason))
        return Converted(arrays.spread(converted.values, present), faults)

    def _convert_and_sum(self, column: ColumnSpec, texts: pa.Array, lines: Ints) -> Converted:
        converted = self._converters[column.name].convert(texts, lines)
        if self._totals and converted.amounts is not None and column.name not in self._key:
            self._totals.add_amounts(column.name, converted.amounts, last_line=int(lines[-1]))
        if self.footer:
            self.footer.add(column.name, converted)
        return converted

    def _scan_file(self) -> None:
        """Show the whole file to the converters that do not know yet how their column reads. One pass serves all."""
        if self._scanned:
            return
        self._scanned = True
        with closing(self._whole_file()) as whole_file:
            for records in whole_file:
                self._observe(by_shape(records, self._header.names).rows)

    def _observe(self, records: Records) -> None:
        for converter in self._converters.values():
            if not converter.undecided():
                continue
            texts = self._texts(converter.column, records)
            present = ~self._nulls(converter.column, texts)
            if present.any():
                converter.observe(texts.filter(to_arrow(present)), records.lines[present])


def _first_fault_of_each_cell(faults: list[Fault]) -> list[Fault]:
    """Leave each bad value under only the first of its reasons, and drop the reasons that have no value."""
    kept: list[Fault] = []
    for rows, reason in faults:
        for earlier in kept:
            rows = rows & ~earlier.rows
        if rows.any():
            kept.append(Fault(rows, reason))
    return kept


def _faults_among(records: Records, faults: pa.Table) -> pa.Table:
    """Return those of the faults, which are sorted by line, that fall on these records."""
    lines = to_numpy(faults["line"].chunk(0))
    start, end = np.searchsorted(lines, [records.lines[0], records.lines[-1] + 1])
    return faults.slice(start, end - start)
