"""Applying the spelling of each shape to all the numbers of a batch at once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, lengths, to_numpy
from airflow_csv_ingest.reading.types.decimal_array import DecimalArray
from airflow_csv_ingest.reading.types.number_spellings import OTHER_MARK, NumberSpelling, number_spelling, split_unit


@dataclass(frozen=True)
class NumberShape:
    id: int
    text: bytes
    """Such as `9.999,99`."""
    unit: str
    """The currency or percent sign that stood beside it, if any."""
    spellings: dict[str, NumberSpelling | None]
    """What it means under each decimal mark."""

    def proves(self, mark: str) -> bool:
        return self.spellings[mark] is not None and self.spellings[OTHER_MARK[mark]] is None

    @property
    def ambiguous(self) -> bool:
        """Whether it is one number under a decimal point, and another under a decimal comma."""
        return None not in self.spellings.values() and self.spellings["."] != self.spellings[","]


class NumberShapes:
    """The values of a batch, grouped by shape."""

    def __init__(self, texts: pa.Array, format: Format) -> None:
        patterns, pattern_ids = arrays.shapes(texts)
        digits = arrays.concatenated(texts).translate(None, arrays.NOT_DIGITS)
        self._digits = np.frombuffer(digits + b" ", np.uint8)  # the last value may have no digit to look at
        digit_counts = np.array([pattern.count(b"9") for pattern in patterns], np.int32)
        self._offsets = arrays.offsets_of(digit_counts[pattern_ids])

        # 0.125 proves a decimal point and 1.125 does not, so each pattern gives two shapes.
        starts_with_zero = self._digits[self._offsets[:-1]] == ord("0")
        self._ids: Ints = 2 * pattern_ids + starts_with_zero
        self._id_count = 2 * len(patterns)

        self.shapes: list[NumberShape] = []
        for id in np.flatnonzero(np.bincount(self._ids)).tolist():
            pattern, unit = split_unit(patterns[id // 2])
            leading_zero = id % 2 == 1
            spellings = {
                mark: number_spelling(pattern, leading_zero, mark, format.thousands, format.negative) for mark in ".,"
            }
            self.shapes.append(NumberShape(id, pattern, unit, spellings))

    def rows_of(self, shapes: list[NumberShape]) -> Mask:
        """Mark the values that have one of these shapes."""
        if not shapes:
            return np.zeros(len(self._ids), bool)
        chosen = np.zeros(self._id_count, bool)
        chosen[[shape.id for shape in shapes]] = True
        return chosen[self._ids]

    def rows_by_unit(self, mark: str) -> dict[str, Mask]:
        """Mark the numbers that have each unit. Those that have none are left out."""
        numbers = [shape for shape in self.shapes if shape.unit and shape.spellings[mark]]
        units = sorted({shape.unit for shape in numbers})
        return {unit: self.rows_of([shape for shape in numbers if shape.unit == unit]) for unit in units}

    def proofs(self) -> dict[str, Mask]:
        """Mark, for each decimal mark, the values that are numbers only under that one."""
        return {mark: self.rows_of([shape for shape in self.shapes if shape.proves(mark)]) for mark in ".,"}

    def ambiguous(self, containing: bytes = b"") -> Mask:
        """Mark the values that read in two ways, or only those of them that contain a certain mark."""
        return self.rows_of([shape for shape in self.shapes if shape.ambiguous and containing in shape.text])

    def read(self, mark: str) -> DecimalArray:
        """Return the numbers under a decimal mark. A value that is no number gives zero."""
        table = np.zeros((len(NumberSpelling._fields), self._id_count), np.int32)
        for shape in self.shapes:
            table[:, shape.id] = shape.spellings[mark] or NumberSpelling()
        negative, whole_digits, fraction_digits, exponent_digits, exponent_sign = table

        point = whole_digits[self._ids]
        scale = fraction_digits[self._ids]
        starts = self._offsets[:-1]
        ends = starts + point + scale
        if (ends == self._offsets[1:]).all():  # no value has an exponent
            written = arrays.from_bytes(self._digits, self._offsets)
        else:
            written = arrays.slices(self._digits, starts, ends)
            exponent_texts = arrays.slices(self._digits, ends, ends + exponent_digits[self._ids])
            exponent = to_numpy(arrays.joined("0", exponent_texts).cast(pa.int32())) * exponent_sign[self._ids]
            point = point + exponent
            scale = scale - exponent

        without_leading_zeros = pc.ascii_ltrim(written, "0")
        leading_zeros = lengths(written) - lengths(without_leading_zeros)
        digits = pc.ascii_rtrim(without_leading_zeros, "0")
        nonzero = lengths(digits) > 0
        return DecimalArray(
            negative=negative.astype(bool)[self._ids] & nonzero,
            digits=digits,
            point=np.where(nonzero, point - leading_zeros, 0),
            scale=np.maximum(scale, 0),
        )
