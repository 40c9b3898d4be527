"""The converter for each kind of column, and those that are not for numbers or times."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.feed import Column, Format
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import ColumnSpec, ColumnType, Kind
from airflow_csv_ingest.reading.types.conversion import SQL_ADVICE, Context, Converted, Converter, Fault
from airflow_csv_ingest.reading.types.decimal_array import DecimalArray
from airflow_csv_ingest.reading.types.numbers import DecimalConverter, FloatConverter, IntegerConverter
from airflow_csv_ingest.reading.types.server_spellings import SPELLING_CHECKS
from airflow_csv_ingest.reading.types.times import TimeConverter

TRUE = ("true", "t", "yes", "y", "on", "1")
FALSE = ("false", "f", "no", "n", "off", "0")

_HEX_AS_NINES = bytes.maketrans(b"0123456789abcdefABCDEF", b"9" * 22)
_UUID_SHAPE = re.compile(rb"(\{)?9999(?:-?9999){7}(?(1)\})")

_PLAIN_NUMBER = r"(?i)^[+-]?([\d.]+(e[+-]?\d+)?|nan)$"
_ISO_DATE_OR_TIMESTAMP = r"^\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?$"
# The spellings of an element that the server reads alike under any settings.
_SAFE_ELEMENTS: dict[Kind, str] = {
    "numeric": _PLAIN_NUMBER,
    "float": _PLAIN_NUMBER,
    "date": _ISO_DATE_OR_TIMESTAMP,
    "timestamp": _ISO_DATE_OR_TIMESTAMP,
    "timestamptz": _ISO_DATE_OR_TIMESTAMP,
    "time": r"^[\d:.]+$",
}


class TextConverter(Converter):
    """Checks the length of a text, and the labels of an enum."""

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        faults = []
        limit = self.type.precision
        if limit is not None and arrays.lengths(texts).max() > limit:  # bytes are quicker to count than characters
            too_long = to_numpy(pc.utf8_length(texts)) > limit
            faults.append(Fault(too_long, f"is longer than {self.type.name} holds"))
        labels = self.type.labels
        if labels is not None:
            unknown = ~arrays.is_in(texts, *labels)
            faults.append(Fault(unknown, f"is not one of {self.type.name}: {', '.join(labels):.200}"))
        return Converted(texts, faults)


class BooleanConverter(Converter):
    arrow_type = pa.bool_()

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        words = pc.ascii_lower(texts)
        is_true = arrays.is_in(words, *TRUE)
        is_false = arrays.is_in(words, *FALSE)
        pairs = ", ".join(f"{true}/{false}" for true, false in zip(TRUE, FALSE, strict=True))
        return Converted(to_arrow(is_true), [Fault(~is_true & ~is_false, f"is not a boolean ({pairs}){SQL_ADVICE}")])


class UuidConverter(Converter):
    arrow_type = pa.binary(16)

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        shapes, ids = arrays.shapes(texts, _HEX_AS_NINES)
        valid = np.array([bool(_UUID_SHAPE.fullmatch(shape)) for shape in shapes])[ids]
        valid_texts = texts if valid.all() else texts.filter(to_arrow(valid))
        digits = arrays.concatenated(valid_texts).translate(None, b"{}-")
        values = np.zeros(len(texts), "V16")
        values[valid] = np.frombuffer(bytes.fromhex(digits.decode()), "V16")
        return Converted(to_arrow(values.view("S16"), self.arrow_type), [Fault(~valid, "is not a uuid")])


class ServerParsedConverter(Converter):
    """Passes texts on for the server to parse, and refuses those that it would round, shift or guess at."""

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        element = self.type.element
        if element is None:
            check = SPELLING_CHECKS.get(_first_word(self.type))
            return check(texts, self.column) if check else Converted(texts)
        if element.kind in _SAFE_ELEMENTS or _first_word(element) in SPELLING_CHECKS:
            return Converted(texts, self._element_faults(element, texts, lines))
        return Converted(texts)

    def _element_faults(self, type: ColumnType, texts: pa.Array, lines: Ints) -> list[Fault]:
        """Check the elements of arrays or ranges as if they were a column of their own."""
        elements, row_of_element = _elements(texts)
        if not len(elements):
            return []
        column = replace(self.column, type=type, options=Column(round=self.column.options.round))
        converter = converter_for(column, Context(Format(decimal=".", date_order="dmy")))
        converted = converter.convert(elements, lines[row_of_element])
        if type.kind == "other":
            unsafe = Fault(to_numpy(pc.not_equal(converted.values, elements)), "is not spelled as PostgreSQL does")
        else:
            is_safe = arrays.matches(elements, _SAFE_ELEMENTS[type.kind])
            unsafe = Fault(~is_safe, "is not a plain number or an ISO date or time")

        faults = []
        for bad_elements, reason in [unsafe, *converted.faults]:
            rows = np.zeros(len(texts), bool)
            rows[row_of_element[bad_elements]] = True
            without_advice = reason.partition(";")[0]  # the feed's keys do not reach inside an array
            faults.append(Fault(rows, f"holds an element that {without_advice}"))
        return faults


def _first_word(type: ColumnType) -> str:
    return re.split("[ (]", type.name)[0]


def _elements(texts: pa.Array) -> tuple[pa.Array, Ints]:
    """Return the elements of array or range literals that hold a value, and the row of each."""
    without_brackets = pc.replace_substring_regex(texts, r"^(\[[-\d:]+\])+=|[][{}()]", "")
    lists = pc.split_pattern(without_brackets, ",")
    unquoted = pc.replace_substring_regex(lists.flatten(), r'^\s*"(.*)"\s*$|^\s+|\s+$', r"\1")
    has_value = ~arrays.is_in(pc.ascii_lower(unquoted), "", "null", "empty", "infinity", "-infinity")
    rows = to_numpy(pc.list_parent_indices(lists))
    return unquoted.filter(to_arrow(has_value)), rows[has_value]


_CONVERTERS: dict[Kind, type[Converter]] = {
    "integer": IntegerConverter,
    "numeric": DecimalConverter,
    "float": FloatConverter,
    "boolean": BooleanConverter,
    "date": TimeConverter,
    "timestamp": TimeConverter,
    "timestamptz": TimeConverter,
    "time": TimeConverter,
    "uuid": UuidConverter,
    "text": TextConverter,
    "other": ServerParsedConverter,
}


def converter_for(column: ColumnSpec, context: Context) -> Converter:
    return _CONVERTERS[column.type.kind](column, context)


def as_text(values: pa.Array) -> pa.Array:
    """Spell converted values in one way, which PostgreSQL reads back under any settings. Not for nulls."""
    if pa.types.is_struct(values.type):
        return DecimalArray.from_array(values).to_text()
    if pa.types.is_fixed_size_binary(values.type):
        digits = to_numpy(values, "V16").tobytes().hex().encode()
        return arrays.from_bytes(digits, np.arange(len(values) + 1) * 32)
    if pa.types.is_timestamp(values.type) and values.type.tz:  # older versions of pyarrow cannot print an offset
        in_utc = values.view(pa.timestamp("us")).cast(pa.string())
        offset, separator = arrays.texts_of("+0000", "")
        return pc.binary_join_element_wise(in_utc, offset, separator)
    return values.cast(pa.string())
