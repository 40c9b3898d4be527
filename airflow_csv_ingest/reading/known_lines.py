"""Passing over the lines that an earlier file has had, so that their values need not be converted.

What a line means can depend on other lines, as the order of day and month does. So each pass notes such `Traits`. The
caller must read the file again in full unless they are those of the earlier file.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from airflow_csv_ingest.reading.arrays import Mask, to_arrow

LINE_HASH = "(hash of the line)"
"""The name under which `Rows` has it."""
HASH_BYTES = 16
SAMPLE_ROWS = 100
"""So many rows of each batch are converted all the same, to show the file's traits."""


def hashes_of(texts: pa.Array) -> pa.Array:
    """Return 128 bits for each text."""
    hashes = b"".join(map(xxh3_128_digest, texts.view(pa.binary()).to_pylist()))
    return to_arrow(np.frombuffer(hashes, f"S{HASH_BYTES}"), pa.binary(HASH_BYTES))


@dataclass(frozen=True)
class Traits:
    """What the converted rows of a file have shown that bears on other rows."""

    conventions: str = ""
    """What each column's values prove of how it reads."""
    signed_columns: Sequence[str] = ()
    """Those with a negative number. To tell whether the last row is their sum, all their values are needed."""
    needs_all_rows: bool = False
    """Only all rows can tell whether one is a total, or how a column reads."""

    def joined(self, other: Self) -> "Traits":
        signed_columns = sorted({*self.signed_columns, *other.signed_columns})
        return Traits(other.conventions, signed_columns, self.needs_all_rows or other.needs_all_rows)


@dataclass(frozen=True)
class LineHashing:
    """Asks a pass for the hash of each good row's line."""

    find: Callable[[pa.Array], Mask] | None = None
    """Flags the hashes whose lines are to be passed over."""
    signed_columns: Sequence[str] = ()
    """As the earlier file's traits have them."""
    is_wanted: Callable[[], bool] = lambda: True
    """Once this is false, no more hashes are needed."""
