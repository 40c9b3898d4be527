"""Sets of keys that stay small in memory and in the ledger. A key is an integer, a uuid, or one text for all parts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_csv_ingest.reading import Rows, arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, unwrap, wrap
from airflow_csv_ingest.reading.converters import as_text
from airflow_csv_ingest.reading.fingerprints import fingerprints

PART_KEYS, PART_BYTES = 1 << 20, 48 << 20


def keys_of(rows: Rows, key: Sequence[str]) -> pa.Array:
    first, *others = (rows.values[name] for name in sorted(key))
    if not others and pa.types.is_fixed_size_binary(first.type):
        return first.cast(pa.binary())
    if not others:
        return first.cast(pa.int64()) if pa.types.is_integer(first.type) else as_text(first)
    return pc.binary_join_element_wise(*map(as_text, (first, *others)), arrays.texts_of("\0")[0])


def among(keys: pa.Array, others: pa.Array) -> Mask:
    if pa.types.is_integer(keys.type):
        ours, theirs = unwrap(keys), unwrap(others)
        if int(theirs.max()) - int(theirs.min()) < 32 * PART_KEYS:  # close enough for a table of flags
            return np.isin(ours, theirs, kind="table")
    return unwrap(pc.is_in(keys, others))


@dataclass(frozen=True)
class Part:
    """Some keys as Parquet, with bounds that compare as bytes."""

    count: int
    low: bytes
    high: bytes
    parquet: bytes

    @classmethod
    def of(cls, keys: pa.Array) -> Self:
        integer, sink = pa.types.is_integer(keys.type), pa.BufferOutputStream()
        pq.write_table(
            pa.Table.from_arrays([keys], ["key"]),
            sink,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            store_schema=False,
            column_encoding="DELTA_BINARY_PACKED" if integer else "DELTA_LENGTH_BYTE_ARRAY",
        )
        ends = pc.min_max(keys if integer else keys.view(pa.binary())).as_py().values()
        low, high = ((end + 2**63).to_bytes(8) if integer else end for end in ends)
        return cls(len(keys), low, high, sink.getvalue().to_pybytes())

    def keys(self) -> pa.Array:
        return pq.ParquetFile(pa.BufferReader(self.parquet)).read(use_threads=False)[0].combine_chunks()

    def overlaps(self, other: "Part") -> bool:
        return self.low <= other.high and other.low <= self.high


class KeySet:
    """The keys of a file's rows, in the file's order, each with its line."""

    def __init__(self) -> None:
        self._parts: list[tuple[Part, Ints]] = []
        self._pending: list[tuple[pa.Array, Ints]] = []

    def add(self, keys: pa.Array, lines: Ints) -> None:
        if len(keys):
            self._pending.append((keys, lines))
        sizes = [(len(keys), keys.nbytes) for keys, _ in self._pending]
        if sum(count for count, _ in sizes) >= PART_KEYS or sum(size for _, size in sizes) >= PART_BYTES:
            self.pack()

    def pack(self) -> None:
        if self._pending:
            keys, lines = zip(*self._pending, strict=True)
            self._parts.append((Part.of(pa.concat_arrays(keys)), np.concatenate(lines)))
            self._pending = []

    @property
    def parts(self) -> list[Part]:
        self.pack()
        return [part for part, _ in self._parts]

    def without(self, lines: Ints) -> "KeySet":
        if not lines.size:
            return self
        self.pack()
        rest = KeySet()
        for part, part_lines in self._parts:
            keep = ~np.isin(part_lines, lines)
            rest.add(part.keys().filter(wrap(keep)), part_lines[keep])
        return rest

    def take_from(self, other: "KeySet", lines: Ints) -> None:
        for part, part_lines in other._parts if lines.size else ():
            wanted = np.isin(part_lines, lines)
            self.add(part.keys().filter(wrap(wanted)), part_lines[wanted])

    def lines_among(self, others: Iterable[Part]) -> Ints:
        self.pack()
        found = [np.zeros(part.count, bool) for part, _ in self._parts]
        for group in _grouped(others):
            keys = pa.concat_arrays([other.keys() for other in group])
            for flags, (part, _) in zip(found, self._parts, strict=True):
                if any(map(part.overlaps, group)):
                    flags |= among(part.keys(), keys)
            if all(flags.all() for flags in found):
                break
        return np.concatenate([NO_LINES, *(lines[flags] for flags, (_, lines) in zip(found, self._parts, strict=True))])

    def remove_from(self, other: Part, if_worthwhile: bool = False) -> Part | None:
        """What is left of a stored part without these keys. It is worthwhile if a third would go."""
        overlapping = list(filter(other.overlaps, self.parts))
        if not overlapping or other in overlapping:
            return None if overlapping else other
        keys = other.keys()
        if if_worthwhile:
            sample = keys.take(wrap(np.linspace(0, len(keys) - 1, min(len(keys), 200), dtype=np.int64)))
            if 3 * sum(among(part.keys(), sample).sum() for part in overlapping) < len(sample):
                return other
        for part in overlapping:
            keys = keys.filter(wrap(~among(keys, part.keys())))
        return other if len(keys) == other.count else Part.of(keys) if len(keys) else None


NO_LINES = np.empty(0, np.int64)


def _grouped(parts: Iterable[Part]) -> Iterator[list[Part]]:
    group: list[Part] = []
    count = 0
    for part in parts:
        group.append(part)
        if (count := count + part.count) > PART_KEYS // 2:
            yield group
            group, count = [], 0
    if group:
        yield group


class RepeatWatch:
    """Tells from 8 bytes a key whether any key may occur twice. The server then has the last word."""

    def __init__(self) -> None:
        self._prints: list[Ints] = []

    def add(self, keys: pa.Array) -> None:
        self._prints.append(unwrap(keys) if pa.types.is_integer(keys.type) else fingerprints(keys))

    def suspects_a_repeat(self) -> bool:
        prints = np.concatenate(self._prints or [NO_LINES])
        self._prints = []
        if (prints[1:] > prints[:-1]).all():
            return False
        prints.sort()
        return bool((prints[1:] == prints[:-1]).any())
