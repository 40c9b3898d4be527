"""Moving between Arrow's string arrays and their bytes."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# NumPy's arithmetic loses its array types, so these two only tell the reader what an array holds.
Ints = Any
Mask = Any

DIGITS = b"0123456789"
DIGITS_AS_NINES = bytes.maketrans(DIGITS, b"9" * 10)
NOT_DIGITS = bytes(set(range(256)) - set(DIGITS))
SPACES = " \t\u00a0\u202f"
_EDGE_OF_A_SPACE = np.zeros(256, bool)
_EDGE_OF_A_SPACE[[space.encode()[end] for space in SPACES for end in (0, -1)]] = True


def from_bytes(data: Any, offsets: Ints, type: Any = None) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(type or pa.string(), len(offsets) - 1, buffers)


def to_bytes(texts: pa.Array) -> tuple[NDArray[np.uint8], Ints]:
    """All values end to end, and the offset of each in them."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, texts.offset * 4)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def offsets_of(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def slices(data: Any, starts: Ints, ends: Ints) -> pa.Array:
    """`data[start:end]` for each pair. The pairs rise and do not overlap."""
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2], bounds[2::2] = starts, ends
    return pc.take(from_bytes(data, bounds), to_arrow(np.arange(1, len(bounds), 2, dtype=np.int32)), boundscheck=False)


def lengths(texts: pa.Array) -> Ints:
    return np.diff(to_bytes(texts)[1])


def to_arrow(values: NDArray[Any], type: Any = None) -> pa.Array:
    """`pa.array` without its look for pandas, which would import it."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(type or pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def to_numpy(values: pa.Array, dtype: Any = None) -> NDArray[Any]:
    """The numbers or flags of an array, whatever stands under its nulls."""
    data = values.buffers()[1] or b""
    if values.type == pa.bool_():
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=values.offset + len(values), bitorder="little")
        return bits[values.offset :].view(bool)
    dtype = np.dtype(dtype or f"{'f' if pa.types.is_floating(values.type) else 'i'}{values.type.byte_width}")
    return np.frombuffer(data, dtype, len(values), values.offset * dtype.itemsize)


def trimmed(texts: pa.Array) -> pa.Array:
    data, offsets = to_bytes(texts)
    edges = np.concatenate([offsets[:-1], offsets[1:] - 1])
    padded = data.size and _EDGE_OF_A_SPACE.take(data.take(edges, mode="clip")).any()
    return pc.utf8_trim(texts, SPACES) if padded else texts


def shapes(texts: pa.Array, table: bytes = DIGITS_AS_NINES) -> tuple[list[bytes], Ints]:
    """The few patterns, such as `9,999.99`, that a column's values follow, and which one each value has.

    A spelling is then worked out once for each shape, in plain Python, and applied to all its values at once.
    """
    data, offsets = to_bytes(texts)
    encoded = from_bytes(data.tobytes().translate(table), offsets, pa.binary()).dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices).astype(np.intp)


def spread(values: pa.Array, present: Mask) -> pa.Array:
    """Put `values` where `present` is true, and nulls between."""
    places = np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)
    indices = pa.Array.from_buffers(pa.int32(), len(present), [to_arrow(present).buffers()[1], pa.py_buffer(places)])
    return values.take(indices)


def ranks_within(counts: Ints) -> Ints:
    """0 to count - 1 for each count, end to end."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1], dtype=np.int32) - np.repeat(offsets[:-1], counts)


def runs(positions: Ints) -> tuple[Ints, Ints]:
    """The start and length of each run of neighbours among rising positions."""
    first = np.flatnonzero(np.diff(positions, prepend=np.int32(-2)) != 1)
    return positions[first], np.diff(first, append=len(positions)).astype(np.int32)


def texts_of(*texts: str) -> pa.Array:
    encoded = [text.encode() for text in texts]
    return from_bytes(b"".join(encoded), offsets_of(np.array([len(text) for text in encoded], np.int32)))


def joined(*parts: Any) -> pa.Array:
    """Each row's parts end to end. A part is an array or one text for all rows, and a null adds nothing."""
    type = next(part.type for part in parts if not isinstance(part, str))
    pieces = [texts_of(part).cast(type)[0] if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*pieces, null_handling="replace")


def repeated(value: pa.Array, count: int) -> pa.Array:
    return value.take(to_arrow(np.zeros(count, np.int32)))
