"""Numbers, read digit by digit so that none passes through a float on its way to an exact type."""

from collections import defaultdict
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_csv_ingest.feed.models import NEGATIVE_STYLES
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, lengths, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types.conversion import NULL_ADVICE, SQL_ADVICE, Context, Converted, Converter, Fault
from airflow_csv_ingest.reading.types.decimal_array import DECIMAL_TYPE, DecimalArray
from airflow_csv_ingest.reading.types.inferred_format import InferredFormat
from airflow_csv_ingest.reading.types.number_shapes import NumberShapes
from airflow_csv_ingest.reading.types.number_spellings import OTHER_MARK, number_spelling

__all__ = [
    "CUT_BY_A_SPREADSHEET",
    "DecimalArray",
    "DecimalConverter",
    "FloatConverter",
    "IntegerConverter",
    "NumberConverter",
]

# PostgreSQL's limits for numeric and bigint.
MAX_SCALE = 16383
MAX_WHOLE_DIGITS = 131072
MAX_INTEGER_DIGITS = 19

CUT_BY_A_SPREADSHEET = r"^\d[.,]\d+E\+1[1-9]$"  # a long code that was saved as 4.00638E+12
_NOT_FINITE = r"(?i)^[+-]?(nan|inf|infinity)$"


class NumberConverter(Converter):
    """Finds the column's decimal mark and reads exact numbers. Each subclass fits them to its type."""

    inferred: InferredFormat

    def __init__(self, column: ColumnSpec, context: Context) -> None:
        super().__init__(column, context)
        declared = self.format.decimal or OTHER_MARK.get(self.format.thousands or "")
        setting = "its `sql` to give a number, not a text" if column.options.sql else 'format.decimal to "." or ","'
        self.inferred = InferredFormat(column, declared, setting, context.whole_file)
        self._needed_proof = False
        self._currency: str | None = None
        self._line_of_the_currency = 0

    def observe(self, texts: pa.Array, lines: Ints) -> None:
        self.inferred.add_proofs(NumberShapes(texts, self.format).proofs(), texts, lines)

    def note(self) -> str | None:
        mark = self.inferred.choice
        if self.inferred.declared or self.column.options.sql or (mark != "," and not self._needed_proof):
            return None
        return (
            f'column {self.inferred.proved_by} showed that the decimal mark is "{mark}". '
            f'Set format.decimal: "{mark}", since another file may not show it'
        )

    def convention(self) -> str:
        return repr([super().convention(), self._currency])

    def witness_lines(self) -> list[int]:
        return [*super().witness_lines(), self._line_of_the_currency]

    def read(self, texts: pa.Array, lines: Ints) -> tuple[DecimalArray, list[Fault]]:
        """Return the exact numbers, and the faults of the texts that are none."""
        batch = NumberShapes(texts, self.format)
        mark = self.inferred.declared or self._infer_decimal_mark(batch, texts, lines)
        unreadable = defaultdict(list)
        for shape in batch.shapes:
            if shape.spellings[mark] is None:
                unreadable[self._why_unreadable(shape.text, mark)].append(shape)
        faults = [Fault(batch.rows_of(unreadable[reason]), reason) for reason in sorted(unreadable)]
        numbers = batch.read(mark)
        currencies = batch.rows_by_unit(mark)
        percentages = currencies.pop("%", np.zeros(len(texts), bool))
        faults += self._percent_faults(percentages, numbers) + self._currency_faults(currencies, lines)
        return numbers.hundredths() if self.column.options.percent == "fraction" else numbers, faults

    def roughly(self, texts: pa.Array) -> NDArray[np.float64]:
        """Return approximate values, and zero for what is no number. The column learns nothing from them."""
        return NumberShapes(texts, self.format).read(self.inferred.choice or ".").approximate()

    def out_of_range(self, rows: Mask) -> Fault:
        return Fault(rows, f"is out of range for {self.type.name}")

    def _percent_faults(self, percentages: Mask, numbers: DecimalArray) -> list[Fault]:
        percent = self.column.options.percent
        if percent is None and percentages.any():
            advice = "set the column's `percent` to fraction (5% is 0.05) or to points (5% is 5)"
            return [Fault(percentages, f"is a percentage; {advice}")]
        if percent == "fraction":
            advice = "if the column's values are points without the sign, divide them by 100 with `sql`"
            return [Fault(~percentages & numbers.nonzero, f"has no % sign, so it may be a fraction already; {advice}")]
        return []

    def _currency_faults(self, currencies: dict[str, Mask], lines: Ints) -> list[Fault]:
        """The first currency in the column is its own."""
        if self.column.options.percent:
            return [Fault(rows, "is an amount of money, not a percentage") for rows in currencies.values()]
        if currencies and self._currency is None:
            self._currency = min(currencies, key=lambda currency: int(currencies[currency].argmax()))
            self._line_of_the_currency = int(lines[currencies[self._currency].argmax()])
        advice = "to keep both, read the column as text, and take number and currency from it with `sql`"
        reason = f"has another currency than the {self._currency} above it; {advice}"
        return [Fault(rows, reason) for currency, rows in currencies.items() if currency != self._currency]

    def _infer_decimal_mark(self, batch: NumberShapes, texts: pa.Array, lines: Ints) -> str:
        """Return the mark that the file proves, or else a point. Refuse the file where that would be a guess."""
        self.inferred.add_proofs(batch.proofs(), texts, lines)
        self.inferred.resolve(batch.ambiguous(), texts, lines)
        self.inferred.borrow_proof()
        # Where commas part the fields, `1.260` has a decimal point. But then it would hardly be a whole number.
        point_is_usual = self.context.delimiter == "," and self.type.kind != "integer"
        needs_proof = batch.ambiguous(containing=b"," if point_is_usual else b"")
        if needs_proof.any():
            self._needed_proof = True
            if not self.inferred.choice:
                example = self.inferred.first_example(needs_proof, texts, lines)
                raise self.inferred.refusal(example, "no number in the file shows which is meant")
        return self.inferred.choice or "."

    def _why_unreadable(self, shape: bytes, mark: str) -> str:
        """Return the reason for a shape that is no number, naming the key that would make it one."""
        negative = self.format.negative
        under_own_mark = number_spelling(shape, False, mark, None, negative)
        under_other_mark = number_spelling(shape, False, OTHER_MARK[mark], None, negative)
        if under_other_mark and not under_own_mark:
            return f'does not have the column\'s decimal mark "{mark}" (format.decimal)'
        for style in NEGATIVE_STYLES:
            under_style = number_spelling(shape, False, mark, self.format.thousands, style)
            if style != negative and under_style and under_style.negative and not shape.startswith(b"-"):
                return f"is not a number, unless format.negative is {style}"
        if b"9" not in shape:
            return f"is not a number{NULL_ADVICE}"
        return f"is not a number{SQL_ADVICE}"


class IntegerConverter(NumberConverter):
    @property
    def arrow_type(self) -> pa.DataType:
        return pa.from_numpy_dtype(self._dtype)

    @property
    def _dtype(self) -> str:
        return f"int{self.type.bits}"

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        plain = self._cast_plain_digits(texts)
        if plain is not None:
            return Converted(plain, amounts=to_numpy(plain))
        numbers, faults = self.read(texts, lines)
        if not self.column.options.round:
            faults += self._inexact(numbers, texts)
        magnitudes = _whole_magnitudes(numbers, round=self.column.options.round)
        largest = np.uint64(np.iinfo(self._dtype).max) + numbers.negative  # one more fits below zero
        faults.append(self.out_of_range((numbers.point > MAX_INTEGER_DIGITS) | (magnitudes > largest)))
        values = np.where(numbers.negative, -magnitudes, magnitudes).astype(self._dtype)
        return Converted(to_arrow(values), faults, amounts=values)

    def _cast_plain_digits(self, texts: pa.Array) -> pa.Array | None:
        """Let Arrow read a batch that has no spelling to work out. Return None if it has, or if a value is bad."""
        if self.column.options.percent or arrays.concatenated(texts).translate(None, arrays.DIGITS + b"-"):
            return None
        try:
            return texts.cast(self.arrow_type)
        except pa.ArrowInvalid:
            return None

    def _inexact(self, numbers: DecimalArray, texts: pa.Array) -> list[Fault]:
        advice = "make the column numeric, or, if the fraction is of no use, set `round: true` on it"
        faults = [Fault(numbers.decimals > 0, f"has a fraction, which {self.type.name} would drop; {advice}")]
        if b"E+" in arrays.concatenated(texts):
            cut = arrays.matches(texts, CUT_BY_A_SPREADSHEET) & (numbers.decimals < 0)
            reason = "has lost its last digits, as in a spreadsheet; `round: true` takes them as zeros"
            faults.append(Fault(cut, reason))
        return faults


def _whole_magnitudes(numbers: DecimalArray, round: bool) -> NDArray[np.uint64]:
    """Return the numbers without sign and fraction. With `round`, a half or more counts as one."""
    data, offsets = arrays.to_bytes(numbers.digits)
    starts = offsets[:-1]
    whole_digits = np.clip(numbers.point, 0, MAX_INTEGER_DIGITS)
    stored_digits = np.minimum(whole_digits, np.diff(offsets))
    trailing_zeros = (whole_digits - stored_digits).astype(np.uint64)
    whole = arrays.joined("0", arrays.slices(data, starts, starts + stored_digits))
    magnitudes: NDArray[np.uint64] = to_numpy(whole.cast(pa.uint64()), np.uint64) * 10**trailing_zeros
    has_fraction = numbers.decimals > 0
    if round and has_fraction.any():
        first_decimal = data.take(starts + stored_digits, mode="clip")
        magnitudes += has_fraction & (numbers.point >= 0) & (first_decimal >= ord("5"))
    return magnitudes


class DecimalConverter(NumberConverter):
    """Checks that numbers fit a `numeric`. Where the column allows rounding, the server does it."""

    arrow_type = DECIMAL_TYPE

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        numbers, faults = self.read(texts, lines)
        precision = self.type.precision
        scale = self.type.scale
        max_whole_digits = precision - (scale or 0) if precision else MAX_WHOLE_DIGITS
        nonzero = numbers.nonzero
        if scale is not None and not self.column.options.round:
            faults.append(self.would_round(nonzero & (numbers.decimals > scale)))
        if precision and self.column.options.round:
            gains_a_digit = arrays.matches(numbers.digits, f"^9{{{precision}}}[5-9]")  # 99.995 becomes 100.00
            faults.append(self.out_of_range(gains_a_digit & (numbers.point == max_whole_digits)))
        too_large = nonzero & (numbers.point > max_whole_digits)
        faults.append(self.out_of_range(too_large | (numbers.scale > MAX_SCALE)))
        return Converted(numbers.to_array(), faults, amounts=numbers.approximate())


class FloatConverter(NumberConverter):
    @property
    def arrow_type(self) -> pa.DataType:
        return pa.float32() if self.type.bits == 32 else pa.float64()

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        numbers, faults = self.read(texts, lines)
        plain_texts = numbers.to_text()
        if faults:  # NaN and Infinity have no digits, so they are among the unreadable
            not_finite = arrays.matches(texts, _NOT_FINITE)
            plain_texts = pc.if_else(to_arrow(not_finite), pc.ascii_ltrim(texts, "+"), plain_texts)
            faults = [Fault(rows & ~not_finite, reason) for rows, reason in faults]
        values = plain_texts.cast(self.arrow_type)
        floats = to_numpy(values)
        faults.append(self.out_of_range(numbers.nonzero & (np.isinf(floats) | (floats == 0))))
        if not self.column.options.round:
            faults.append(self.would_round(_loses_digits(values, numbers)))
        return Converted(values, faults, amounts=np.where(np.isfinite(floats), floats, 0))


def _loses_digits(values: pa.Array, numbers: DecimalArray) -> Mask:
    """Mark the floats that do not give back the digits from which they were made."""
    floats = to_numpy(values)
    limits = np.finfo(floats.dtype)
    long = lengths(numbers.digits) > limits.precision
    subnormal = numbers.nonzero & (np.abs(floats) < limits.tiny)
    rows = np.flatnonzero(long | subnormal)
    lost = np.zeros(len(values), bool)
    if not rows.size:
        return lost

    # Most are the float's own shortest spelling, and need no closer look.
    shortest = pc.replace_substring(values.take(to_arrow(rows)).cast(pa.string()), ".", "")
    differs = pc.not_equal(pc.ascii_trim(shortest, "-0"), numbers.digits.take(to_arrow(rows)))
    rows = rows[to_numpy(differs)]
    for row, written in zip(rows, numbers.digits.take(to_arrow(rows)).to_pylist(), strict=True):
        at_same_length = f"{float(floats[row]):.{len(written) - 1}e}"
        lost[row] = written not in (_digits_of(at_same_length), _digits_of(str(floats[row])))
    return lost


def _digits_of(number: str) -> str:
    return "".join(map(str, Decimal(number).as_tuple().digits)).strip("0")
