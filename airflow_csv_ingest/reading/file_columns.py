"""All columns of one pass over a file. Together they show how its numbers and dates read."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_csv_ingest.errors import ValidationError, errors_naming
from airflow_csv_ingest.feed import Column, Format
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.cells import CellReader
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.derived import WHERE, BatchResults, Evaluate, Expression, Result
from airflow_csv_ingest.reading.header import Header
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.row_shapes import RecordsByShape, by_shape
from airflow_csv_ingest.reading.types.conversion import Context, Converted
from airflow_csv_ingest.reading.types.converters import converter_for
from airflow_csv_ingest.reading.types.inferred_format import WholeFile
from airflow_csv_ingest.reading.types.numbers import NumberConverter

_SERVERS_NUMBERS = Format(decimal=".")


def read_constant(column: ColumnSpec) -> pa.Array:
    """Convert a column's `value`. It is the feed's text, not the vendor's, so the file's format does not apply."""
    plain = replace(column, options=Column(format=column.options.format, years_from=column.options.years_from))
    converted = read_as_the_server_spells(plain, arrays.texts_of(column.constant or ""))
    reason = converted.first_reason()
    if reason:
        raise ValidationError(f"column {column.name}: its value {column.constant!r} {reason}")
    return converted.values


def read_as_the_server_spells(column: ColumnSpec, texts: pa.Array) -> Converted:
    """Convert values that do not come from the file."""
    return converter_for(column, Context(_SERVERS_NUMBERS)).convert_without_lines(texts)


def _context_of_results(expression: Expression, format: Format) -> Context:
    """A text may have the file's decimal mark, or the point of SQL and JSON. So only the results can prove which."""
    if expression.gives_numbers:
        return Context(_SERVERS_NUMBERS)
    if format.decimal == ".":
        return Context(format)
    return Context(format.model_copy(update={"decimal": None, "thousands": None}), delimiter="")


class PartOfFile(Protocol):
    """The file, or one part of a set."""

    name: str | None
    header: Header

    def records(self) -> Generator[Records, None, None]: ...


class FileColumns:
    """The converters of one pass. All parts of a set share them, so what one part proves holds for all."""

    def __init__(
        self,
        parts: Sequence[PartOfFile],
        format: Format,
        columns: Sequence[ColumnSpec],
        key: Sequence[str],
        expressions: Mapping[str | None, Expression],
        database_encoding: str | None,
    ) -> None:
        header = parts[0].header
        self.format = format
        self._parts = parts
        self._whole_file = WholeFile(self._scan_file)
        self.turn_to(parts[0])
        self._scanned = False
        self.constants = {column.name: read_constant(column) for column in columns if column.constant is not None}
        for column in columns:
            if column.always_null:
                self.constants[column.name] = pa.nulls(1, converter_for(column, Context(format)).arrow_type)
        self.readers: dict[str, CellReader] = {}
        """One for each column that comes from a field or from an expression."""
        of_the_file = Context(format, header.dialect.delimiter, self._whole_file)
        for column in columns:
            expression = expressions.get(column.name)
            if expression or column.name in header.positions:
                context = _context_of_results(expression, format) if expression else of_the_file
                key_size = len(key) if column.name in key else 0
                self.readers[column.name] = CellReader(column, context, key_size, database_encoding)

    def turn_to(self, part: PartOfFile) -> None:
        """Take the following batches to be of this part."""
        self._part = part
        self.header = part.header
        self._whole_file.part = part.name

    def by_shape(self, records: Records) -> RecordsByShape:
        return by_shape(records, self.header.names, self.format.ragged)

    def texts(self, name: str, rows: Records) -> pa.Array:
        """Return a column's field of each row."""
        return self.readers[name].texts(rows, self.header.positions[name])

    def amounts(self, rows: Records) -> dict[str, NDArray[np.float64]]:
        """Return the rough values of the number fields, for rows that are not loaded. They prove nothing."""
        converters = {name: self.readers[name].converter for name in self.header.positions}
        numbers = {name: it for name, it in converters.items() if isinstance(it, NumberConverter)}
        return {name: converter.roughly(self.texts(name, rows)) for name, converter in numbers.items()}

    def evaluate(self, rows: Records, expressions: Sequence[Expression], evaluate: Evaluate) -> BatchResults:
        """Work out `where` for a batch, and then the other expressions for the rows that it keeps."""
        conditions = [expression for expression in expressions if expression.column is WHERE]
        others = [expression for expression in expressions if expression.column is not WHERE]
        results, has_bad_input = self._results(rows, np.ones(len(rows), bool), conditions, evaluate)
        filtered = np.zeros(len(rows), bool)
        for verdicts, errors in results.values():
            filtered = ~arrays.is_in(verdicts, "true") & to_numpy(errors.is_null()) & ~has_bad_input
        other_results, others_have_bad_input = self._results(rows, ~filtered & ~has_bad_input, others, evaluate)
        return BatchResults(results | other_results, filtered, has_bad_input | others_have_bad_input)

    def _results(
        self, rows: Records, wanted: Mask, expressions: Sequence[Expression], evaluate: Evaluate
    ) -> tuple[dict[str | None, Result], Mask]:
        """Work expressions out for some of the rows. Also mark those for which an input is bad."""
        if not expressions:
            return {}, np.zeros(len(rows), bool)
        chosen = rows.where(wanted)
        values = {}
        bad = np.zeros(len(chosen), bool)
        for name in dict.fromkeys(name for expression in expressions for name in expression.inputs):
            if name in self.constants:
                values[name] = arrays.repeated(self.constants[name], len(chosen))
                continue
            reader = self.readers[name]
            texts = self.texts(name, chosen)
            converted = reader.convert(texts, reader.nulls(texts), chosen)
            values[name] = converted.values
            for faulty, _ in converted.faults:
                bad |= faulty
        if bad.any():
            values = {name: column.filter(to_arrow(~bad)) for name, column in values.items()}
        has_bad_input = arrays.among_zeros(bad, wanted)
        evaluated = wanted & ~has_bad_input
        results = evaluate(expressions, values, int(evaluated.sum()))
        if not evaluated.all():
            results = [Result(*(arrays.spread(part, evaluated) for part in result)) for result in results]
        return {
            expression.column: result for expression, result in zip(expressions, results, strict=True)
        }, has_bad_input

    def _scan_file(self) -> None:
        """Show the whole file to the converters that do not know yet how their column reads. One pass serves all."""
        if self._scanned:
            return
        self._scanned = True
        current = self._part
        for part in self._parts:
            self.turn_to(part)
            with errors_naming(part.name), closing(part.records()) as batches:
                for records in batches:
                    rows = self.by_shape(records).rows
                    for name, position in self.header.positions.items():
                        self.readers[name].observe(rows, position)
        self.turn_to(current)
