"""Eight bytes that stand for a text, for finding repeats without keeping the texts."""

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints


def fingerprints(texts: pa.Array) -> Ints:
    """Mixes in eight bytes of every text at a time. Of a very long one, the start will do."""
    data, offsets = arrays.to_bytes(texts)
    words = np.ndarray(len(data) + 1, "<u8", data.tobytes() + bytes(8), strides=1)
    sizes = np.diff(offsets)
    prints = sizes.astype(np.uint64) * _MIXER
    for start in range(0, min(int(sizes.max(initial=0)), 4096), 8):
        rows = np.flatnonzero(sizes > start) if sizes.min() <= start else slice(None)
        word = words[offsets[:-1][rows] + start] & _FIRST_BYTES.take(sizes[rows] - start, mode="clip")
        mixed = (prints[rows] ^ word) * _MIXER
        prints[rows] = mixed ^ mixed >> 32
    return prints


_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
