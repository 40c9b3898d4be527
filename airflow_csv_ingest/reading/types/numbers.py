"""Numbers, read digit by digit so that none passes through a float on its way to an exact type."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, lengths, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types.conversion import (
    NULL_ADVICE,
    Context,
    Converted,
    Converter,
    InferredFormat,
    example,
)
from airflow_csv_ingest.reading.types.number_spellings import Spelling, spelling

MAX_SCALE, MAX_WHOLE_DIGITS = 16383, 131072  # PostgreSQL's limits for numeric
EXACT_TYPE = pa.struct({"negative": pa.bool_(), "digits": pa.string(), "point": pa.int32(), "scale": pa.int32()})
CUT_BY_A_SPREADSHEET = r"^\d[.,]\d+E\+1[1-9]$"
_OTHER_MARK = {".": ",", ",": "."}
_NOT_FINITE = r"(?i)^[+-]?(nan|inf|infinity)$"


@dataclass(frozen=True)
class DecimalArray:
    """Numbers of any size, each ±0.`digits` x 10^`point`, with no zero at either end of `digits`."""

    negative: Mask
    digits: pa.Array
    point: Ints
    scale: Ints
    """How many decimals were written."""

    @property
    def decimals(self) -> Ints:
        """How many decimals are needed."""
        return lengths(self.digits) - self.point

    def to_array(self) -> pa.Array:
        parts = [to_arrow(self.negative), self.digits, to_arrow(self.point), to_arrow(self.scale)]
        return pa.StructArray.from_arrays(parts, fields=list(EXACT_TYPE))

    @classmethod
    def from_array(cls, array: pa.Array) -> Self:
        return cls(to_numpy(array.field(0)), array.field(1), to_numpy(array.field(2)), to_numpy(array.field(3)))

    def to_text(self) -> pa.Array:
        """One spelling for each value, such as `-0.125e3`."""
        signs = arrays.texts_of("0.", "-0.").take(to_arrow(self.negative.view(np.int8)))
        return arrays.joined(signs, self.digits, "0e", to_arrow(self.point).cast(pa.string()))


class _Shapes:
    """A batch's values by shape, with what each shape means under a decimal point and under a decimal comma."""

    def __init__(self, texts: pa.Array, context: Context) -> None:
        shapes, ids = arrays.shapes(texts)
        data = arrays.to_bytes(texts)[0].tobytes().translate(None, arrays.NOT_DIGITS)
        self.data = np.frombuffer(data + b" ", np.uint8)
        self.offsets = arrays.offsets_of(np.array([shape.count(b"9") for shape in shapes], np.int32)[ids])
        self.ids = 2 * ids + (self.data[self.offsets[:-1]] == ord("0"))  # 0.125 proves what 1.125 does not
        self.counts = np.bincount(self.ids, minlength=2 * len(shapes)).tolist()
        self.shapes = [shape for shape in shapes for _ in range(2)]
        rules = context.format.thousands, context.format.negative
        self.readings = {
            mark: [
                spelling(shape, bool(index % 2), mark, *rules) if self.counts[index] else None
                for index, shape in enumerate(self.shapes)
            ]
            for mark in ".,"
        }

    def proofs(self) -> dict[str, Mask]:
        return {
            mark: self.each([bool(a and not b) for a, b in zip(self.readings[mark], self.readings[other], strict=True)])
            for mark, other in _OTHER_MARK.items()
        }

    def doubtful(self, holding: bytes = b"") -> Mask:
        both = zip(self.shapes, self.readings["."], self.readings[","], strict=True)
        return self.each(
            [bool(point and comma and point != comma and holding in shape) for shape, point, comma in both]
        )

    def each(self, by_shape: list[bool]) -> Mask:
        return np.array(by_shape)[self.ids] if any(by_shape) else np.zeros(len(self.ids), bool)

    def exact(self, mark: str) -> DecimalArray:
        table = np.array([reading or Spelling() for reading in self.readings[mark]], np.int32).T
        negative, whole, fraction = (row[self.ids] for row in table[:3])
        starts, ends = self.offsets[:-1], self.offsets[:-1] + whole + fraction
        written = arrays.from_bytes(self.data, self.offsets)
        if (ends != self.offsets[1:]).any():
            written = arrays.slices(self.data, starts, ends)
            power = arrays.slices(self.data, ends, ends + table[3][self.ids])
            exponent = to_numpy(arrays.joined("0", power).cast(pa.int32())) * table[4][self.ids]
            whole, fraction = whole + exponent, fraction - exponent
        significant = pc.ascii_ltrim(written, "0")
        digits = pc.ascii_rtrim(significant, "0")
        some = lengths(digits) > 0
        point = (whole - lengths(written) + lengths(significant)) * some
        return DecimalArray(negative.astype(bool) & some, digits, point, np.maximum(fraction, 0))


class Numbers(Converter):
    convention: InferredFormat

    def __init__(self, column: ColumnSpec, context: Context) -> None:
        super().__init__(column, context)
        declared = self.format.decimal or _OTHER_MARK.get(self.format.thousands or "")
        self.convention = InferredFormat(column.name, declared, 'format.decimal to "." or ","', context.survey)
        self._had_to_prove = False

    @property
    def arrow_type(self) -> pa.DataType:
        if self.type.kind == "numeric":
            return EXACT_TYPE
        return pa.from_numpy_dtype(np.dtype(f"{self.type.kind[0]}{self.type.bits // 8}"))

    def undecided(self) -> bool:
        return not self.convention.choice

    def observe(self, texts: pa.Array, lines: Ints) -> None:
        self.convention.vote(_Shapes(texts, self.context).proofs(), texts, lines)

    def note(self) -> str | None:
        if self.convention.declared or not (self.convention.choice == "," or self._had_to_prove):
            return None
        return (
            f'column {self.column.name} showed that its decimal mark is "{self.convention.choice}". '
            f'Set format.decimal: "{self.convention.choice}", since another file may not show it'
        )

    def read(self, texts: pa.Array, lines: Ints) -> tuple[DecimalArray, list[tuple[Mask, str]]]:
        if self.type.name == "money":
            texts = pc.replace_substring_regex(texts, r"^([-(]?)\$", r"\1")
        shapes = _Shapes(texts, self.context)
        mark = self._settle(shapes, texts, lines)
        unread = [bool(count and not read) for count, read in zip(shapes.counts, shapes.readings[mark], strict=True)]
        reasons = [
            self._why_not(shape, mark) if bad else None for shape, bad in zip(shapes.shapes, unread, strict=True)
        ]
        faults = [
            (shapes.each([r == reason for r in reasons]), reason) for reason in sorted(filter(None, set(reasons)))
        ]
        return shapes.exact(mark), faults

    def _settle(self, shapes: _Shapes, texts: pa.Array, lines: Ints) -> str:
        if self.convention.declared:
            return self.convention.declared
        self.convention.vote(shapes.proofs(), texts, lines)
        doubtful = shapes.doubtful()
        self.convention.resolve(doubtful, texts, lines)
        # A point is a decimal point by default, unless semicolons hint at a country where it is not.
        unproved = doubtful if self.context.delimiter == ";" else shapes.doubtful(b",")
        if self.type.kind == "integer":
            unproved = shapes.doubtful(b".") if self.convention.choice == "." else doubtful
        if unproved.any() and (self.type.kind == "integer" or not self.convention.choice):
            raise self.convention.refusal(example(unproved, texts, lines), "the column does not show which is meant")
        self._had_to_prove |= bool(unproved.any() or shapes.doubtful(b",").any())
        self.convention.assumed = None if self.convention.choice else "."
        return self.convention.choice or "."

    def _why_not(self, shape: bytes, mark: str) -> str:
        thousands, negative = self.format.thousands, self.format.negative
        if spelling(shape, False, _OTHER_MARK[mark], None, negative) and not spelling(
            shape, False, mark, None, negative
        ):
            return f'does not have the column\'s decimal mark "{mark}" (format.decimal)'
        for style in ("parentheses", "trailing"):
            if style != negative and (read := spelling(shape, False, mark, thousands, style)) and read.negative:
                return f"is not a number, unless format.negative is {style}" if shape[:1] != b"-" else "is not a number"
        return "is not a number" + NULL_ADVICE * (b"9" not in shape)

    def too_large(self) -> str:
        return f"is out of range for {self.type.name}"


class Integers(Numbers):
    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        dtype = np.dtype(f"i{self.type.bits // 8}")
        if not arrays.to_bytes(texts)[0].tobytes().translate(None, arrays.DIGITS + b"-"):
            try:  # nothing but digits, so there is no spelling to work out
                values = texts.cast(self.arrow_type)
                return Converted(values, amounts=to_numpy(values))
            except pa.ArrowInvalid:
                pass
        exact, faults = self.read(texts, lines)
        data, offsets = arrays.to_bytes(exact.digits)
        point = np.clip(exact.point, 0, 19)
        kept = np.minimum(point, np.diff(offsets))
        whole = arrays.joined("0", arrays.slices(data, offsets[:-1], offsets[:-1] + kept))
        size = to_numpy(whole.cast(pa.uint64()), np.uint64) * 10 ** (point - kept).astype(np.uint64)
        inexact = exact.decimals > 0
        if not self.column.options.round:
            faults.append((inexact, self.would_round()))
            if b"E+" in arrays.to_bytes(texts)[0].tobytes():
                cut = to_numpy(pc.match_substring_regex(texts, CUT_BY_A_SPREADSHEET)) & (exact.decimals < 0)
                faults.append((cut, "has lost its last digits, as in a spreadsheet; `round: true` takes them as zeros"))
        elif inexact.any():
            size += inexact & (exact.point >= 0) & (data.take(offsets[:-1] + kept, mode="clip") >= ord("5"))
        largest = np.uint64(np.iinfo(dtype).max) + exact.negative
        faults.append(((exact.point > 19) | (size > largest), self.too_large()))
        numbers = np.where(exact.negative, -size, size).astype(dtype)
        return Converted(to_arrow(numbers), faults, numbers)


class Decimals(Numbers):
    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        """Where the column allows rounding, the server does it."""
        exact, faults = self.read(texts, lines)
        precision, scale = self.type.precision, self.type.scale
        whole_digits = precision - (scale or 0) if precision else MAX_WHOLE_DIGITS
        some = lengths(exact.digits) > 0
        if scale is not None and not self.column.options.round:
            faults.append((some & (exact.decimals > scale), self.would_round()))
        if precision and self.column.options.round:
            carries = to_numpy(pc.match_substring_regex(exact.digits, f"^9{{{precision}}}[5-9]"))
            faults.append((carries & (exact.point == whole_digits), self.too_large()))
        faults.append(((some & (exact.point > whole_digits)) | (exact.scale > MAX_SCALE), self.too_large()))
        return Converted(exact.to_array(), faults, _roughly(exact))


class Floats(Numbers):
    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        exact, faults = self.read(texts, lines)
        spelled, dtype = exact.to_text(), np.dtype(f"f{self.type.bits // 8}")
        special = to_numpy(pc.match_substring_regex(texts, _NOT_FINITE)) if faults else np.zeros(len(texts), bool)
        if special.any():
            spelled = pc.if_else(to_arrow(special), pc.ascii_ltrim(texts, "+"), spelled)
        values = spelled.cast(self.arrow_type)
        numbers, count, limits = to_numpy(values), lengths(exact.digits), np.finfo(dtype)
        faults = [(rows & ~special, reason) for rows, reason in faults]
        faults.append(((count > 0) & (np.isinf(numbers) | (numbers == 0)), self.too_large()))
        if not self.column.options.round:
            unsure = (count > limits.precision) | ((count > 0) & (np.abs(numbers) < limits.tiny))
            faults.append((_changed(values, exact.digits, unsure), self.would_round()))
        return Converted(values, faults, np.where(np.isfinite(numbers), numbers, 0))


def _changed(values: pa.Array, digits: pa.Array, unsure: Mask) -> Mask:
    """Which floats do not give back their digits. Most are their own shortest spelling, and need no closer look."""
    rows, changed = np.flatnonzero(unsure), np.zeros(len(values), bool)
    if rows.size:
        shortest = pc.replace_substring(values.take(to_arrow(rows)).cast(pa.string()), ".", "")
        rows = rows[to_numpy(pc.not_equal(pc.ascii_trim(shortest, "-0"), digits.take(to_arrow(rows))))]
        pairs = zip(to_numpy(values)[rows].tolist(), digits.take(to_arrow(rows)).to_pylist(), strict=True)
        changed[rows] = [
            text not in (_digits_of(f"{value:.{len(text) - 1}e}"), _digits_of(str(to_numpy(values).dtype.type(value))))
            for value, text in pairs
        ]
    return changed


def _digits_of(number: str) -> str:
    return "".join(map(str, Decimal(number).as_tuple().digits)).strip("0")


def _roughly(exact: DecimalArray) -> Any:
    digits = pc.ascii_lpad(exact.digits, 1, "0") if not lengths(exact.digits).all() else exact.digits
    with np.errstate(all="ignore"):
        size = to_numpy(digits.cast(pa.float64())) * _POWERS.take(300 - exact.decimals, mode="clip")
    return np.where(exact.negative, -size, size)


_POWERS = 10.0 ** np.arange(-300, 301)
