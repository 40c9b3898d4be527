"""Arrow arrays as the rows of a binary COPY."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import to_arrow, to_numpy
from airflow_csv_ingest.reading.types.numbers import DecimalArray

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_DAYS_TO_2000 = 10957
_ZEROS = arrays.texts_of("", "0", "00", "000")


def encode(columns: Sequence[pa.Array]) -> memoryview:
    """Return the rows end to end."""
    return arrays.to_bytes(encode_each(columns))[0].data


def encode_each(columns: Sequence[pa.Array], jsonb: Collection[int] = ()) -> pa.Array:
    """Each row is a count, then a length and a value for each field. Fixed-width parts are laid side by side."""
    count = len(columns[0])
    pieces: list[pa.Array] = []
    fixed: list[Any] = [np.array(len(columns), ">i2")]
    for index, values in enumerate(columns):
        payload = _payload(arrays.joined("\x01", values) if index in jsonb else values)
        present = to_numpy(values.is_valid()) if values.null_count else None
        if isinstance(payload, np.ndarray) and present is None:
            fixed += [np.array(payload.itemsize, ">i4"), payload]
            continue
        payload = _as_binary(payload) if isinstance(payload, np.ndarray) else payload
        sizes = arrays.lengths(payload)
        if present is not None:
            sizes = np.where(present, sizes, -1)
            buffers = [to_arrow(present).buffers()[1], *map(pa.py_buffer, reversed(arrays.to_bytes(payload)))]
            payload = pa.Array.from_buffers(pa.binary(), count, buffers)
        pieces += [_side_by_side([*fixed, sizes.astype(">i4")], count), payload]
        fixed = []
    if fixed:
        pieces.append(_side_by_side(fixed, count))
    return arrays.joined(*pieces) if len(pieces) > 1 else pieces[0]


def end_to_end(columns: Sequence[pa.Array]) -> pa.Array:
    """Each row's values in their binary form, with nothing between them. Not for nulls."""
    parts = [_as_binary(it) if isinstance(it, np.ndarray) else it for it in map(_payload, columns)]
    return arrays.joined(*parts) if len(parts) > 1 else parts[0]


def _payload(values: pa.Array) -> Any:
    """A NumPy array where all values have one width, and otherwise an Arrow one."""
    type = values.type
    if pa.types.is_string(type):
        return values.view(pa.binary())
    if pa.types.is_struct(type):
        return _numeric(DecimalArray.from_array(values))
    if pa.types.is_fixed_size_binary(type):
        return to_numpy(values, "V16")
    numbers = to_numpy(values)
    if pa.types.is_date(type):
        numbers = numbers - _DAYS_TO_2000
    elif pa.types.is_timestamp(type):
        numbers = numbers - _DAYS_TO_2000 * 86_400_000_000
    return numbers.astype(numbers.dtype.newbyteorder(">"))


def _numeric(exact: DecimalArray) -> pa.Array:
    """Digits in fours counted from the point, after their count, the weight of the first, the sign and the scale."""
    sizes = arrays.lengths(exact.digits)
    left = -exact.point & 3
    padded = arrays.joined(_ZEROS.take(to_arrow(left)), exact.digits, _ZEROS.take(to_arrow(-(left + sizes) & 3)))
    data, offsets = arrays.to_bytes(padded)
    pairs = data.view("<u2")
    hundreds = (pairs & 15) * 10 + (pairs >> 8 & 15)
    groups = (hundreds[::2] * 100 + hundreds[1::2]).astype(">u2")
    head = np.empty((len(sizes), 4), ">i2")
    head[:, 0], head[:, 1] = np.diff(offsets) >> 2, ((exact.point + left) >> 2) - 1
    head[:, 2], head[:, 3] = exact.negative * np.int16(0x4000), exact.scale
    return arrays.joined(_as_binary(head.view("V8").ravel()), arrays.from_bytes(groups, offsets >> 1, pa.binary()))


def _side_by_side(parts: list[Any], count: int) -> pa.Array:
    rows = np.empty(count, [(f"f{index}", part.dtype) for index, part in enumerate(parts)])
    for index, part in enumerate(parts):
        rows[f"f{index}"] = part
    return _as_binary(rows)


def _as_binary(values: Any) -> pa.Array:
    offsets = np.arange(0, (len(values) + 1) * values.itemsize, values.itemsize, dtype=np.int32)
    return arrays.from_bytes(values.view(np.uint8), offsets, pa.binary())
