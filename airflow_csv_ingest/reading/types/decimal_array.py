"""Exact numbers of any size. Arrow's own decimals have one scale for a whole column, and at most 76 digits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, lengths, to_arrow, to_numpy

DECIMAL_TYPE = pa.struct({"negative": pa.bool_(), "digits": pa.string(), "point": pa.int32(), "scale": pa.int32()})
_MAX_POWER = 300
_POWERS_OF_TEN = 10.0 ** np.arange(-_MAX_POWER, _MAX_POWER + 1)


@dataclass(frozen=True)
class DecimalArray:
    """Numbers, each ±0.`digits` x 10^`point`, with no zero at either end of `digits`.

    `-12.50` has the digits `125`, the point 2 and the scale 2. Zero has no digits.
    """

    negative: Mask
    digits: pa.Array
    point: Ints
    scale: Ints
    """How many decimals were written."""

    @property
    def decimals(self) -> Ints:
        """How many decimals are needed. It is negative for a whole number that ends in zeros."""
        return lengths(self.digits) - self.point

    @property
    def nonzero(self) -> Mask:
        return lengths(self.digits) > 0

    def hundredths(self) -> Self:
        """Return each number divided by 100."""
        point = np.where(self.nonzero, self.point - 2, 0).astype(np.int32)
        return replace(self, point=point, scale=self.scale + 2)

    def to_array(self) -> pa.Array:
        parts = [to_arrow(self.negative), self.digits, to_arrow(self.point), to_arrow(self.scale)]
        return pa.StructArray.from_arrays(parts, fields=list(DECIMAL_TYPE))

    @classmethod
    def from_array(cls, array: pa.Array) -> Self:
        return cls(
            negative=to_numpy(array.field("negative")),
            digits=array.field("digits"),
            point=to_numpy(array.field("point")),
            scale=to_numpy(array.field("scale")),
        )

    def to_text(self) -> pa.Array:
        """Return one spelling for each value, such as `-0.1250e2`."""
        signs = arrays.texts_of("0.", "-0.").take(to_arrow(self.negative.view(np.int8)))
        return arrays.joined(signs, self.digits, "0e", to_arrow(self.point).cast(pa.string()))

    def approximate(self) -> NDArray[np.float64]:
        """Return floats that are close to the values, but not always the closest."""
        digits = self.digits
        if not self.nonzero.all():
            digits = pc.ascii_lpad(digits, 1, "0")
        powers = _POWERS_OF_TEN.take(_MAX_POWER - self.decimals, mode="clip")
        with np.errstate(all="ignore"):
            magnitudes = to_numpy(digits.cast(pa.float64())) * powers
        signed: NDArray[np.float64] = np.where(self.negative, -magnitudes, magnitudes)
        return signed
