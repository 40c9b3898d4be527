"""The converter for each kind of column, and those that are not for numbers or times."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.feed import Column, Format
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types.conversion import Context, Converted, Converter
from airflow_csv_ingest.reading.types.numbers import DecimalArray, Decimals, Floats, Integers
from airflow_csv_ingest.reading.types.times import Times

TRUE, FALSE = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")
_HEX_AS_NINES = bytes.maketrans(b"0123456789abcdefABCDEF", b"9" * 22)
_UNDER_A_MICROSECOND = r"(?i)\.\d{6}0*[1-9]\d* *(s|$)"
_UUID = re.compile(rb"(\{)?9999(?:-?9999){7}(?(1)\})")


def _among(texts: pa.Array, choices: tuple[str, ...]) -> Mask:
    return to_numpy(pc.is_in(texts, arrays.texts_of(*choices)))


class Texts(Converter):
    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        faults, limit = [], self.type.precision
        if limit is not None and arrays.lengths(texts).max() > limit:
            faults.append((to_numpy(pc.utf8_length(texts)) > limit, f"is longer than {self.type.name} holds"))
        if (labels := self.type.labels) is not None:
            faults.append((~_among(texts, labels), f"is not one of {self.type.name}: {', '.join(labels):.200}"))
        return Converted(texts, faults)


class Booleans(Converter):
    arrow_type = pa.bool_()

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        texts = pc.ascii_lower(texts)
        true = _among(texts, TRUE)
        reason = f"is not a boolean ({', '.join(map('/'.join, zip(TRUE, FALSE, strict=True)))})"
        return Converted(to_arrow(true), [(~true & ~_among(texts, FALSE), reason)])


class Uuids(Converter):
    arrow_type = pa.binary(16)

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        shapes, ids = arrays.shapes(texts, _HEX_AS_NINES)
        valid = np.array([bool(_UUID.fullmatch(shape)) for shape in shapes])[ids]
        digits = arrays.to_bytes(texts if valid.all() else texts.filter(to_arrow(valid)))[0].tobytes()
        values = np.zeros(len(texts), "V16")
        values[valid] = np.frombuffer(bytes.fromhex(digits.translate(None, b"{}-").decode()), "V16")
        return Converted(to_arrow(values.view("S16"), self.arrow_type), [(~valid, "is not a uuid")])


class ForTheServer(Converter):
    """The server parses these. It would round, shift or guess inside an array or a range, so those are checked."""

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        if self.type.name.startswith("time"):
            zoned = to_numpy(pc.match_substring_regex(texts, r"(?i)\d ?(z|utc|[+-]\d\d?(:?\d\d)?)$"))
            return Converted(texts, [(~zoned, "has no offset")])
        if self.type.name.startswith("interval") and not self.column.options.round:
            too_fine = to_numpy(pc.match_substring_regex(texts, _UNDER_A_MICROSECOND))
            return Converted(texts, [(too_fine, self.would_round())])
        element = self.type.element
        if element is None or element.kind not in _AS_THE_SERVER_READS:
            return Converted(texts)
        lists = pc.split_pattern(pc.replace_substring_regex(texts, r"^(\[[-\d:]+\])+=|[][{}()]", ""), ",")
        items = pc.replace_substring_regex(lists.flatten(), r'^\s*"(.*)"\s*$|^\s+|\s+$', r"\1")
        filled = ~_among(pc.ascii_lower(items), ("", "null", "empty", "infinity", "-infinity"))
        items, owners = items.filter(to_arrow(filled)), to_numpy(pc.list_parent_indices(lists))[filled]
        if not len(items):
            return Converted(texts)
        plain = to_numpy(pc.match_substring_regex(items, _AS_THE_SERVER_READS[element.kind]))
        column = replace(self.column, type=element, options=Column(round=self.column.options.round))
        inner = converter_for(column, Context(Format(decimal=".", date_order="dmy"))).convert(items, lines[owners])
        faults = [(~plain, "is not a plain number or an ISO date or time"), *inner.faults]
        return Converted(
            texts,
            [
                (np.bincount(owners[rows], minlength=len(texts)) > 0, f"holds an element that {reason.split(';')[0]}")
                for rows, reason in faults
            ],
        )


_AS_THE_SERVER_READS = (
    dict.fromkeys(["numeric", "float"], r"(?i)^[+-]?([\d.]+(e[+-]?\d+)?|nan)$")
    | dict.fromkeys(["date", "timestamp", "timestamptz"], r"^\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?$")
    | {"time": r"^[\d:.]+$"}
)
_CONVERTERS: dict[str, type[Converter]] = {
    "integer": Integers,
    "numeric": Decimals,
    "float": Floats,
    "boolean": Booleans,
    "uuid": Uuids,
    "text": Texts,
    "other": ForTheServer,
} | dict.fromkeys(["date", "timestamp", "timestamptz", "time"], Times)


def converter_for(column: ColumnSpec, context: Context) -> Converter:
    return _CONVERTERS[column.type.kind](column, context)


def as_text(values: pa.Array) -> pa.Array:
    """One spelling for each converted value, which PostgreSQL reads back under any settings. Not for nulls."""
    if pa.types.is_struct(values.type):
        return DecimalArray.from_array(values).to_text()
    if pa.types.is_fixed_size_binary(values.type):
        digits = to_numpy(values, "V16").tobytes().hex().encode()
        return arrays.from_bytes(digits, np.arange(len(values) + 1) * 32)
    return values.cast(pa.string())
