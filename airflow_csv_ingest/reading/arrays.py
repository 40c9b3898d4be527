"""Moving between Arrow arrays, NumPy arrays and bytes, without a loop over the values."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

DIGITS = b"0123456789"
DIGITS_AS_NINES = bytes.maketrans(DIGITS, b"9" * 10)
NOT_DIGITS = bytes(set(range(256)) - set(DIGITS))
SPACES = " \t\u00a0\u202f"
_STARTS_OR_ENDS_A_SPACE = np.zeros(256, bool)
_STARTS_OR_ENDS_A_SPACE[[space.encode()[end] for space in SPACES for end in (0, -1)]] = True


def from_bytes(data: Any, offsets: Ints, type: pa.DataType | None = None) -> pa.Array:
    """Make an array of texts from a buffer, in which value `i` runs from `offsets[i]` to `offsets[i + 1]`."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(type or pa.string(), len(offsets) - 1, buffers)


def to_bytes(texts: pa.Array) -> tuple[Bytes, Ints]:
    """Return all values end to end, and the offset of each in them. The reverse of `from_bytes`."""
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, texts.offset * 4)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    return data[offsets[0] : offsets[-1]], offsets - offsets[0]


def concatenated(texts: pa.Array) -> bytes:
    """Return all values end to end, so that one call of a `bytes` method covers the column."""
    data, _ = to_bytes(texts)
    return data.tobytes()


def offsets_of(lengths: Ints) -> Ints:
    """Return where values of these lengths start when laid end to end, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def slices(data: Any, starts: Ints, ends: Ints) -> pa.Array:
    """Return `data[start:end]` for each pair. The pairs rise and do not overlap."""
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2] = starts
    bounds[2::2] = ends
    gaps_and_slices = from_bytes(data, bounds)
    every_second = np.arange(1, len(bounds), 2, dtype=np.int32)
    return pc.take(gaps_and_slices, to_arrow(every_second), boundscheck=False)


def lengths(texts: pa.Array) -> Ints:
    """Return the length of each text, in bytes."""
    _, offsets = to_bytes(texts)
    return np.diff(offsets)


def to_arrow(values: NDArray[Any], type: pa.DataType | None = None) -> pa.Array:
    """Make an Arrow array of numbers or flags. `pa.array` would look for pandas, and so import it."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(type or pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def to_numpy(values: pa.Array, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return the numbers or flags of an Arrow array. What stands in place of a null has no meaning."""
    data = values.buffers()[1] or b""
    if values.type == pa.bool_():
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=values.offset + len(values), bitorder="little")
        return bits[values.offset :].view(bool)
    if dtype is None:
        kind = "f" if pa.types.is_floating(values.type) else "i"
        dtype = f"{kind}{values.type.byte_width}"
    return np.frombuffer(data, dtype, len(values), values.offset * np.dtype(dtype).itemsize)


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Mark the texts in which a regular expression is found."""
    return to_numpy(pc.match_substring_regex(texts, pattern))


def occurs_in_any(texts: pa.Array, pattern: str) -> bool:
    """Search all texts end to end, which is much quicker than one by one. So it may find what lies across two."""
    data, offsets = to_bytes(texts)
    return bool(matches(from_bytes(data, offsets[[0, -1]]), pattern)[0])


def is_in(texts: pa.Array, *choices: str) -> Mask:
    """Mark the texts that are one of the choices."""
    return to_numpy(pc.is_in(texts, texts_of(*choices)))


def trimmed(texts: pa.Array) -> pa.Array:
    """Drop the spaces around each text. Most columns have none, which their first and last bytes show cheaply."""
    data, offsets = to_bytes(texts)
    if not data.size:
        return texts
    edge_bytes = data.take(np.concatenate([offsets[:-1], offsets[1:] - 1]), mode="clip")
    if _STARTS_OR_ENDS_A_SPACE.take(edge_bytes).any():
        return pc.utf8_trim(texts, SPACES)
    return texts


def shapes(texts: pa.Array, table: bytes = DIGITS_AS_NINES) -> tuple[list[bytes], Ints]:
    """Return the few patterns, such as `9,999.99`, that a column's values follow, and which one each value has.

    A spelling is then worked out once for each shape, in plain Python, and applied to all its values at once.
    """
    data, offsets = to_bytes(texts)
    encoded = from_bytes(data.tobytes().translate(table), offsets, pa.binary()).dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices).astype(np.intp)


def spread(values: pa.Array, present: Mask) -> pa.Array:
    """Put `values` where `present` is true, and nulls between."""
    if not len(values):
        return pa.nulls(len(present), values.type)
    places = np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)
    validity = to_arrow(present).buffers()[1]
    indices = pa.Array.from_buffers(pa.int32(), len(present), [validity, pa.py_buffer(places)])
    return values.take(indices)


def among_zeros(values: NDArray[Any], present: Mask) -> NDArray[Any]:
    """Put `values` where `present` is true, and zeros or false between."""
    spread_out = np.zeros(len(present), values.dtype)
    spread_out[present] = values
    return spread_out


def ranks_within(counts: Ints) -> Ints:
    """Count from 0 within groups of these sizes: `[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1], dtype=np.int32) - np.repeat(offsets[:-1], counts)


def positions_of(mask: Mask) -> Ints:
    """Return where a mask is true, in 32 bits to save memory."""
    return np.flatnonzero(mask).astype(np.int32)


def runs(positions: Ints) -> tuple[Ints, Ints]:
    """Return the start and length of each run of neighbours: `[4, 5, 9]` gives `[4, 9]` and `[2, 1]`."""
    first = np.flatnonzero(np.diff(positions, prepend=np.int32(-2)) != 1)
    return positions[first], np.diff(first, append=len(positions)).astype(np.int32)


def texts_of(*texts: str) -> pa.Array:
    """Make an Arrow array of these texts."""
    encoded = [text.encode() for text in texts]
    sizes = np.array([len(text) for text in encoded], np.int32)
    return from_bytes(b"".join(encoded), offsets_of(sizes))


def joined(*parts: pa.Array | str) -> pa.Array:
    """Join each row's parts end to end. A part is an array or one text for all rows, and a null adds nothing."""
    type = next(part.type for part in parts if not isinstance(part, str))
    separator = ""
    arguments = [texts_of(part).cast(type)[0] if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*arguments, null_handling="replace")


def repeated(value: pa.Array, count: int) -> pa.Array:
    """Repeat the one value of an array."""
    return value.take(to_arrow(np.zeros(count, np.int32)))
