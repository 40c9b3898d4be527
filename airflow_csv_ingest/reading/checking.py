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
from airflow_csv_ingest.reading.totals import CLOSING_ROWS, TotalWatch
from airflow_csv_ingest.reading.types.conversion import Context, require_agreement
from airflow_csv_ingest.reading.types.converters import as_text, converter_for


@dataclass(frozen=True)
class Rows:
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
    count: int
    good: Rows
    faults: pa.Table | None
    bad_keys: Rows
    """The bad rows whose key could be read."""
    unknown_keys: int
    """How many bad rows may stand for any key."""


def read_constant(column: ColumnSpec) -> pa.Array:
    """A constant is the feed's text, not the vendor's, so the file's format does not apply to it."""
    plain = replace(column, options=Column(format=column.options.format))
    converter = converter_for(plain, Context(Format(decimal=".")))
    converted = converter.convert(arrays.texts_of(column.constant or ""), np.zeros(1, np.int64))
    for rows, reason in converted.faults:
        if rows.any():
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
        self._database_encoding = database_encoding
        self._header, self._format, self._columns, self._key = header, format, columns, key
        self._whole_file = whole_file
        self._surveyed = False
        context = Context(format, header.dialect.delimiter, self._survey)
        self.converters = {c.name: converter_for(c, context) for c in columns if c.name in header.positions}
        self._constants = {column.name: read_constant(column) for column in columns if column.constant is not None}
        self.footer = Footer(format.footer) if isinstance(format.footer, str) else None
        self._totals = TotalWatch() if format.footer is None else None
        self._count = 0
        self._unreadable: set[str] = set()

    def check(self, records: Records, foreseen: pa.Table | None) -> Batch:
        count = len(records)
        self._count += count
        if self._totals:
            self._totals.closing = records[-CLOSING_ROWS:]
        records, ragged, headers = by_shape(records, self._header.names)
        faults = self._shape_faults(ragged, headers)
        value_faults = []
        bad, bad_key = np.zeros(len(records), bool), np.zeros(len(records), bool)
        if foreseen is not None and len(records):
            value_faults += _foreseen_among(records, foreseen, bad)
        values = {}
        for column in self._columns:
            if column.name not in self.converters:
                values[column.name] = arrays.repeated(self._constants[column.name], len(records))
                continue
            texts = self._texts(column, records)
            values[column.name], column_faults = self._convert(column, texts, records)
            taken = np.zeros(len(records), bool)
            for rows, reason in column_faults:
                if (rows := rows & ~taken).any():
                    taken |= rows
                    value_faults.append(cell_faults(records.lines, column.name, texts, reason, rows, bad))
                    self._unreadable.add(column.name)
            bad |= taken
            bad_key |= taken & (column.name in self._key)
        if value_faults:
            faults.append(with_raw_text(pa.concat_tables(value_faults), records))
        keys = Rows(records.lines, {name: values[name] for name in self._key})
        return Batch(
            count=count,
            good=Rows(records.lines, values).where(~bad),
            faults=pa.concat_tables(faults) if faults else None,
            bad_keys=keys.where(bad & ~bad_key),
            unknown_keys=len(ragged) + int(bad_key.sum()),
        )

    def verify_end(self) -> list[str]:
        """Make the checks that need the whole file, and return their alarms."""
        require_agreement([it.convention for it in self.converters.values() if it.convention])
        if self._totals:
            self._totals.verify()
        if self.footer:
            return self.footer.verify(self._count, self.converters, self._unreadable)
        return []

    def _shape_faults(self, ragged: Records, headers: Records) -> list[pa.Table]:
        faults = []
        if len(ragged):
            self._unreadable |= set(self.converters)
            counts = to_arrow(ragged.counts).cast(pa.string())
            reasons = arrays.joined(f"the row does not have {len(self._header.names)} fields [it has ", counts, "]")
            faults.append(with_raw_text(fault_table(ragged.lines, None, None, reasons), ragged, ragged=True))
        if len(headers):
            if line := first_reordered(headers, self._header.names):
                cause = "the row repeats the header in another order, so the fields below it are in other columns"
                raise ValidationError(f"{cause}. Were two files joined?", line=line)
            faults.append(with_raw_text(fault_table(headers.lines, None, None, "the row repeats the header"), headers))
        return faults

    def _texts(self, column: ColumnSpec, records: Records) -> pa.Array:
        texts = records.column(self._header.positions[column.name])
        return arrays.trimmed(texts) if self._format.trim or column.type.kind != "text" else texts

    def _nulls(self, column: ColumnSpec, texts: pa.Array) -> Mask:
        own = column.options.null_values
        spellings = self._format.null_values if own is None else own
        in_key, is_text = column.name in self._key, column.type.kind == "text" and column.type.labels is None
        empty_is_text = is_text and (len(self._key) > 1 if in_key else "" not in spellings)
        nulls = (arrays.lengths(texts) == 0) & (not empty_is_text)
        if words := [word for word in spellings if word]:
            nulls |= to_numpy(pc.is_in(texts, arrays.texts_of(*words)))
        return nulls

    def _convert(
        self, column: ColumnSpec, texts: pa.Array, records: Records
    ) -> tuple[pa.Array, list[tuple[Mask, str]]]:
        nulls, faults = self._nulls(column, texts), []
        if records.has_nul:
            has_nul = to_numpy(pc.match_substring(texts, "\0"))
            faults.append((has_nul, "holds a NUL character, which PostgreSQL cannot store; see format.strip_nul"))
        if column.type.kind in ("text", "other"):  # other values reach the database as numbers
            faults += self._encoding_faults(texts, nulls)
        values, value_faults = self._convert_present(column, texts, records.lines, ~nulls)
        faults += value_faults
        if (constant := self._constants.get(column.name)) is not None:
            same = arrays.repeated(constant, len(texts))
            differs = to_numpy(pc.not_equal(as_text(values), as_text(same))) & ~nulls if not nulls.all() else ~nulls
            return same, [*faults, (differs, f"is not this file's day, {column.constant}")]
        if column.name in self._key:
            faults.append((nulls, "is empty or stands for null, but it is part of the key"))
        elif column.not_null:
            faults.append((nulls, "is empty or stands for null (null_values), but the column is NOT NULL"))
        return values, faults

    def _encoding_faults(self, texts: pa.Array, nulls: Mask) -> list[tuple[Mask, str]]:
        storable = escaped(texts, self._database_encoding)
        if storable is texts:
            return []
        reason = f"holds a character that the database cannot store, as its encoding is {self._database_encoding}"
        return [(to_numpy(pc.not_equal(storable, texts)) & ~nulls, reason)]

    def _convert_present(
        self, column: ColumnSpec, texts: pa.Array, lines: Ints, present: Mask
    ) -> tuple[pa.Array, list[tuple[Mask, str]]]:
        converter, whole = self.converters[column.name], bool(present.all())
        if not present.any():
            return pa.nulls(len(texts), converter.arrow_type), []
        if not whole:
            texts, lines = texts.filter(to_arrow(present)), lines[present]
        converted = converter.convert(texts, lines)
        if self._totals and converted.amounts is not None and column.name not in self._key:
            self._totals.add(column.name, converted.amounts, int(lines[-1]))
        if self.footer:
            self.footer.add(column.name, converted)
        if whole:
            return converted.values, converted.faults
        faults = []
        for rows, reason in converted.faults:
            faults.append((among_all := np.zeros(len(present), bool), reason))
            among_all[present] = rows
        return arrays.spread(converted.values, present), faults

    def _survey(self) -> None:
        """One extra pass serves every column that needs it."""
        if self._surveyed:
            return
        self._surveyed = True
        with closing(self._whole_file()) as whole_file:
            for records in whole_file:
                self._observe(by_shape(records, self._header.names)[0])

    def _observe(self, records: Records) -> None:
        for converter in self.converters.values():
            if converter.undecided():
                texts = self._texts(converter.column, records)
                if (present := ~self._nulls(converter.column, texts)).any():
                    converter.observe(texts.filter(to_arrow(present)), records.lines[present])


def _foreseen_among(records: Records, foreseen: pa.Table, bad: Mask) -> list[pa.Table]:
    """The faults, found by an earlier pass, that fall on these records. Marks them in `bad`."""
    lines = to_numpy(foreseen["line"].chunk(0))
    start, end = np.searchsorted(lines, [records.lines[0], records.lines[-1] + 1])
    rows = np.searchsorted(records.lines, lines[start:end])
    bad[rows] = True
    return [foreseen.slice(start, end - start)] if end > start else []
