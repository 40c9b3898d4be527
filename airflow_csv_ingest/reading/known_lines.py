"""Passing over the lines that an earlier file has had, before they are split into fields.

What a line means can depend on other lines, as the order of day and month does. So each pass notes such `Traits`. The
caller must read the file again in full unless they are those of the earlier file, and also after any refusal.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.quoting import CR, LF
from airflow_csv_ingest.reading.splitter import FOOTER_BYTES, Gaps
from airflow_csv_ingest.reading.totals import MAX_CLOSING_ROWS

LINE_HASH = "(hash of the line)"
"""The name under which `Rows` has it."""
HASH_BYTES = 16
TAIL_BYTES = FOOTER_BYTES
"""So much of the end of a file is always read."""

Hashes = NDArray[np.uint64]
"""Has the two halves of a hash for each row."""


def hashes_of(texts: pa.Array) -> pa.Array:
    """Return 128 bits for each text, as a column."""
    hashes = _hash_each(texts.view(pa.binary()).to_pylist())
    return to_arrow(hashes.view(f"S{HASH_BYTES}").ravel(), pa.binary(HASH_BYTES))


def halves(column: pa.Array) -> Hashes:
    return to_numpy(column, f"V{HASH_BYTES}").view(np.uint64).reshape(-1, 2)


def _hash_each(texts: Iterable[bytes]) -> Hashes:
    return np.frombuffer(b"".join(map(xxh3_128_digest, texts)), np.uint64).reshape(-1, 2)


@dataclass(frozen=True)
class Traits:
    """What the converted rows of a file have shown that bears on other rows."""

    conventions: str = ""
    """What each column's values prove of how it reads."""
    witnesses: Sequence[int] = ()
    """The first half of the hash of each line that gave such a proof. These lines are converted again."""
    signed_columns: Sequence[str] = ()
    """Those with a negative number, so that a part of their sum says nothing of the whole."""
    needs_all_rows: bool = False
    """Only all rows can tell whether one is a total, has too many fields, or how a column reads."""

    def joined(self, other: Self) -> "Traits":
        """Add those of the next part of a set."""
        return Traits(
            other.conventions,
            sorted({*self.witnesses, *other.witnesses}),
            sorted({*self.signed_columns, *other.signed_columns}),
            self.needs_all_rows or other.needs_all_rows,
        )


class KnownLines(Protocol):
    """The lines of an earlier file."""

    traits: Traits

    def look_up(self, hashes: Hashes) -> Ints:
        """Return the place of each hash among the known ones, or -1."""

    def note_seen(self, places: Ints, hashes: Hashes) -> None:
        """Take note that the file has these lines."""


@dataclass(frozen=True)
class LineHashing:
    """Asks a pass for the hash of each good row's line."""

    known: KnownLines | None = None
    """The lines to pass over."""
    is_wanted: Callable[[], bool] = lambda: True
    """Once this is false, no more hashes are needed."""


class LineFilter:
    """Takes the known lines out of the text of one file. Each of them is a whole record, unless it is inside quotes."""

    def __init__(self, known: KnownLines) -> None:
        self.gaps = Gaps()
        self._known = known
        self._witnesses = np.array(known.traits.witnesses, np.uint64)

    def filter(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the rest of the text. `gaps` has heard of each piece by then."""
        waiting = b""
        for block in blocks:
            text = waiting + block
            limit = max(len(text) - TAIL_BYTES, 0)
            size = text.rfind(b"\n", 0, limit) + 1 or limit
            waiting = text[size:]
            if size:
                yield self._without_known(text[:size])
        yield waiting

    def _without_known(self, text: bytes) -> bytes:
        data = np.frombuffer(text, np.uint8)
        offsets = np.concatenate([[0], np.flatnonzero(data[:-1] == LF) + 1, [len(text)]])
        is_known = np.zeros(len(offsets) - 1, bool)
        if b"\r" not in text or not _has_a_lone_cr(data, offsets):
            is_known = self._take_known(_hash_each(io.BytesIO(text)))
        others = np.flatnonzero(~is_known)
        rest = arrays.from_bytes(text, offsets, pa.binary()).take(to_arrow(others))
        self.gaps.add(arrays.to_bytes(rest)[1], np.diff(others, prepend=-1, append=len(is_known)) - 1)
        return arrays.concatenated(rest)

    def _take_known(self, hashes: Hashes) -> Mask:
        """Flag the lines to take out. The last few stay, as they may turn out to be the last rows of the file."""
        places = self._known.look_up(hashes)
        is_known: Mask = (places >= 0) & ~np.isin(hashes[:, 0], self._witnesses)
        is_known[np.flatnonzero(is_known)[-MAX_CLOSING_ROWS:]] = False
        self._known.note_seen(places[is_known], hashes.compress(is_known, axis=0))
        return is_known


def _has_a_lone_cr(data: arrays.Bytes, line_starts: Ints) -> bool:
    """It would end a line too, so that the lines could not be counted by their LFs."""
    return int(np.count_nonzero(data == CR)) != int(np.count_nonzero(data[line_starts[1:] - 2] == CR))
