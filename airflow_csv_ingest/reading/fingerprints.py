"""Eight bytes that stand for a text, for finding repeats without keeping the texts."""

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints

_MAX_BYTES_HASHED = 4096
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MASK_OF_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def fingerprints(texts: pa.Array) -> Ints:
    """Hash each text, mixing in eight bytes of all texts at a time. Of a very long one, the start will do."""
    data, offsets = arrays.to_bytes(texts)
    starts = offsets[:-1]
    sizes = np.diff(offsets)
    word_at = np.ndarray(len(data) + 1, "<u8", data.tobytes() + bytes(8), strides=1)  # overlapping, one at each byte
    hashes = sizes.astype(np.uint64) * _MULTIPLIER
    longest = min(int(sizes.max(initial=0)), _MAX_BYTES_HASHED)
    for done in range(0, longest, 8):
        rows = slice(None) if sizes.min() > done else np.flatnonzero(sizes > done)
        words = word_at[starts[rows] + done] & _MASK_OF_FIRST_BYTES.take(sizes[rows] - done, mode="clip")
        mixed = (hashes[rows] ^ words) * _MULTIPLIER
        hashes[rows] = mixed ^ (mixed >> 32)
    return hashes
