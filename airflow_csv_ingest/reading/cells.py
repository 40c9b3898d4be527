"""Reading the cells of one column: trimming them, finding the nulls, and converting the others."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.raw_text import escaped
from airflow_csv_ingest.reading.records import AS_A_FORMULA, Records
from airflow_csv_ingest.reading.types.conversion import Context, Converted, Fault
from airflow_csv_ingest.reading.types.converters import converter_for


class CellReader:
    """Reads one column in one pass over a file. `key_size` is that of the key which it is in, or 0."""

    def __init__(self, column: ColumnSpec, context: Context, key_size: int, database_encoding: str | None) -> None:
        self.column = column
        self.converter = converter_for(column, context)
        self._format = context.format
        self._key_size = key_size
        self._database_encoding = database_encoding
        null_values = column.options.null_values
        if null_values is None:
            null_values = () if column.options.sql else self._format.null_values
        self._null_values = null_values

    def texts(self, records: Records, position: int) -> pa.Array:
        """Return the column's field of each record, without what is only around its value."""
        texts = records.column(position)
        if self.column.type.kind != "text" or self._format.trim:
            texts = arrays.trimmed(texts)
        if records.has_formulas and arrays.occurs_in_any(texts, '="'):
            return pc.replace_substring_regex(texts, AS_A_FORMULA, r"\1")
        return texts

    def nulls(self, texts: pa.Array) -> Mask:
        """Mark the texts that stand for NULL."""
        nulls = to_numpy(texts.is_null()) if texts.null_count else np.zeros(len(texts), bool)
        if self._empty_is_null():
            nulls = nulls | (arrays.lengths(texts) == 0)
        if words := [word for word in self._null_values if word]:
            nulls = nulls | arrays.is_in(texts, *words)
        return nulls

    def convert(self, texts: pa.Array, nulls: Mask, records: Records) -> Converted:
        """Convert a batch, with the checks that apply to every type. A null's amount is zero."""
        faults = []
        if records.has_nul:
            reason = "holds a NUL character, which PostgreSQL cannot store; see format.strip_nul"
            faults.append(Fault(to_numpy(pc.match_substring(texts, "\0")) & ~nulls, reason))
        if self.column.type.kind in ("text", "other"):  # other values reach the database as numbers
            faults += self._encoding_faults(texts, nulls)
        converted = self._convert_present(texts, records.lines, ~nulls)
        faults += converted.faults
        if allowed := self.column.allowed:
            numbers = to_numpy(converted.values)
            faults.append(Fault(((numbers < allowed.lowest) | (numbers >= allowed.end)) & ~nulls, allowed.reason))
        return Converted(converted.values, faults, converted.amounts)

    def null_faults(self, nulls: Mask) -> list[Fault]:
        """Return the fault of the nulls, if the column must have a value."""
        if self._key_size:
            return [Fault(nulls, "is empty or stands for null, but it is part of the key")]
        if self.column.needed_to_delete:
            return [Fault(nulls, "is empty or stands for null, but it is target.version")]
        if self.column.not_null:
            return [Fault(nulls, "is empty or stands for null (null_values), but the column is NOT NULL")]
        return []

    def observe(self, records: Records, position: int) -> None:
        """Show the converter some values, if it does not know yet how the column reads."""
        if not self.converter.undecided():
            return
        texts = self.texts(records, position)
        present = ~self.nulls(texts)
        if present.any():
            self.converter.observe(texts.filter(to_arrow(present)), records.lines[present])

    def _empty_is_null(self) -> bool:
        if self.column.type.kind != "text" or self.column.type.labels is not None:
            return True
        if self._key_size:  # an empty text may be a part of a key, but not all of it
            return self._key_size == 1
        return "" in self._null_values

    def _encoding_faults(self, texts: pa.Array, nulls: Mask) -> list[Fault]:
        storable = escaped(texts, self._database_encoding)
        if storable is texts:
            return []
        reason = f"holds a character that the database cannot store, as its encoding is {self._database_encoding}"
        return [Fault(to_numpy(pc.not_equal(storable, texts)) & ~nulls, reason)]

    def _convert_present(self, texts: pa.Array, lines: Ints, present: Mask) -> Converted:
        """Convert the texts that are not null, and put the results back among the nulls."""
        if not present.any():
            return Converted(pa.nulls(len(texts), self.converter.arrow_type))
        if present.all():
            return self.converter.convert(texts, lines)
        converted = self.converter.convert(texts.filter(to_arrow(present)), lines[present])
        faults = [Fault(arrays.among_zeros(rows, present), reason) for rows, reason in converted.faults]
        amounts = None if converted.amounts is None else arrays.among_zeros(converted.amounts, present)
        return Converted(arrays.spread(converted.values, present), faults, amounts)
