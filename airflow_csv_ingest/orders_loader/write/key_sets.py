"""Sets of keys that stay small in memory and in the ledger. A key is an integer, a uuid, or one text for all parts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_csv_ingest.ledger import Ledger, key_history
from airflow_csv_ingest.ledger.key_history import StoredPart
from airflow_csv_ingest.orders_loader.plan import PlanColumn
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.postgres import Connection, copy_binary, run
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination, copy_chunks
from airflow_csv_ingest.reading import Rows, arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.fingerprints import fingerprints
from airflow_csv_ingest.reading.spill import Spill
from airflow_csv_ingest.reading.types.converters import as_text

PART_KEYS = 1 << 20
PART_BYTES = 48 << 20
RANGES_PER_CHUNK = 4
SAMPLE_KEYS = 200
FETCH_KEYS = 1 << 19

AnyPart = TypeVar("AnyPart", "KeyPart", StoredPart)


def keys_of(rows: Rows, key: Sequence[str]) -> pa.Array:
    """Return one value for each row's key. This spelling is part of the ledger's format."""
    first, *others = (rows.values[name] for name in sorted(key))
    if not others and pa.types.is_fixed_size_binary(first.type):
        return first.cast(pa.binary())
    if not others:
        return first.cast(pa.int64()) if pa.types.is_integer(first.type) else as_text(first)
    return pc.binary_join_element_wise(*map(as_text, (first, *others)), arrays.texts_of("\0")[0])


def as_parquet(keys: pa.Array) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_arrays([keys], ["key"]),
        sink,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
        store_schema=False,
        column_encoding="DELTA_BINARY_PACKED" if pa.types.is_integer(keys.type) else "DELTA_LENGTH_BYTE_ARRAY",
    )
    return bytes(sink.getvalue())


def from_parquet(parquet: bytes) -> pa.Array:
    return pq.ParquetFile(pa.BufferReader(parquet)).read(use_threads=False)[0].combine_chunks()


def copy_keys(conn: Connection, table: str, key: Sequence[PlanColumn], batches: Iterable[pa.Array]) -> None:
    """Create a temporary table of the keys that `keys_of` has given. `key` is sorted by name."""
    as_texts = ", ".join(f"{column.stage_name} text" for column in key)
    run(conn, f"create temp table {table} ({as_texts}) on commit drop")
    for keys in batches:
        copy_chunks(conn, [CopyChunk(Destination(table), copy_binary.encode(split_into_texts(keys, len(key))))])
    casts = [f"alter {it.stage_name} type {it.stage_type} using {it.stage_name}::{it.stage_type}" for it in key]
    run(conn, f"alter table {table} {', '.join(casts)}; analyze {table}")


def split_into_texts(keys: pa.Array, column_count: int) -> list[pa.Array]:
    """Turn what `keys_of` gives back into a text for each column of the key."""
    is_uuid = pa.types.is_binary(keys.type)
    pieces = pc.split_pattern(as_text(keys.cast(pa.binary(16)) if is_uuid else keys), "\0")
    return [pc.list_element(pieces, place) for place in range(column_count)]


def among(keys: pa.Array, others: pa.Array) -> Mask:
    """Flag the keys that are also in `others`."""
    if not len(others):
        return np.zeros(len(keys), bool)
    if pa.types.is_integer(keys.type):
        theirs = to_numpy(others)
        if int(theirs.max()) - int(theirs.min()) < 32 * PART_KEYS:  # close enough for a table of flags
            return np.isin(to_numpy(keys), theirs, kind="table")
    return to_numpy(pc.is_in(keys, others))


@dataclass(frozen=True, eq=False)
class KeyPart:
    """Some keys as Parquet, with bounds that compare as bytes."""

    count: int
    low: bytes
    high: bytes
    content: bytes | Callable[[], bytes]
    """The Parquet, or a function that reads it."""

    @property
    def parquet(self) -> bytes:
        return self.content() if callable(self.content) else self.content

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KeyPart):
            return NotImplemented
        alike = (self.count, self.low, self.high) == (other.count, other.low, other.high)
        return alike and (self is other or self.parquet == other.parquet)

    @classmethod
    def of(cls, keys: pa.Array) -> Self:
        is_integer = pa.types.is_integer(keys.type)
        ends = pc.min_max(keys if is_integer else keys.view(pa.binary())).as_py().values()
        low, high = ((end + 2**63).to_bytes(8) if is_integer else end for end in ends)
        return cls(len(keys), low, high, as_parquet(keys))

    def keys(self) -> pa.Array:
        return from_parquet(self.parquet)

    def overlaps(self, other: "KeyPart | StoredPart") -> bool:
        return self.low <= other.high and other.low <= self.high

    def within_bounds(self, keys: pa.Array) -> pa.Array:
        """Return those of the keys that this part could hold."""
        if pa.types.is_integer(keys.type):
            low, high = to_arrow(np.array([int.from_bytes(end) - 2**63 for end in (self.low, self.high)], np.int64))
        else:
            offsets = arrays.offsets_of(np.array([len(self.low), len(self.high)]))
            low, high = arrays.from_bytes(self.low + self.high, offsets, keys.type)
        return keys.filter(pc.and_(pc.greater_equal(keys, low), pc.less_equal(keys, high)))

    def among(self, keys: pa.Array) -> Mask:
        """Flag the keys of this part that are also in `keys`."""
        return among(self.keys(), self.within_bounds(keys))


@dataclass(frozen=True)
class _Chunk:
    """A part, and the line of each of its keys. Lines are kept as differences, which mostly fit a byte."""

    part: KeyPart
    first_line: int
    steps: Ints

    @classmethod
    def of(cls, keys: pa.Array, lines: Ints, spill: Spill) -> Self:
        part = KeyPart.of(keys)
        steps = np.diff(lines, prepend=lines[:1])
        smallest_type = np.min_scalar_type(-1 - int(np.abs(steps).max()))
        return cls(replace(part, content=spill.keep(part.parquet)), int(lines[0]), steps.astype(smallest_type))

    def lines(self) -> Ints:
        return self.first_line + np.cumsum(self.steps, dtype=np.int64)


class KeySet:
    """The keys of a file's rows, each with its line.

    Its parts cover separate ranges of keys. Comparing two sets then takes linear time, since each part of one
    overlaps only a few of the other.
    """

    def __init__(self) -> None:
        self._chunks: list[_Chunk] = []
        self._pending: list[tuple[pa.Array, Ints]] = []
        self._partitioned = True
        self._spill = Spill()
        self._last_line = 0

    def add(self, keys: pa.Array, lines: Ints) -> None:
        if len(keys):
            self._pending.append((keys, lines))
            self._last_line = max(self._last_line, int(lines.max()))
        count = sum(len(keys) for keys, _ in self._pending)
        size = sum(keys.nbytes for keys, _ in self._pending)
        if count >= PART_KEYS or size >= PART_BYTES:
            self.pack()

    def add_without_lines(self, keys: pa.Array) -> None:
        """Add keys under the next free numbers, which only tell them apart."""
        self.add(keys, self._last_line + 1 + np.arange(len(keys)))

    def pack(self) -> None:
        """Compress the keys that were added since the last time."""
        if self._pending:
            keys, lines = zip(*self._pending, strict=True)
            self._pending = []
            self._chunks.append(_Chunk.of(pa.concat_arrays(keys), np.concatenate(lines), self._spill))
            self._partitioned = False

    @property
    def parts(self) -> list[KeyPart]:
        return [chunk.part for chunk in self._partition()]

    def lines(self) -> LineSet:
        lines = LineSet()
        for chunk in self._partition():
            lines.add(chunk.lines())
        return lines

    def without(self, lines: LineSet) -> "KeySet":
        """Return the keys of all other lines."""
        if not lines:
            return self
        return self._filter(lambda own_lines: ~lines.contains(own_lines))

    def only(self, lines: LineSet) -> "KeySet":
        """Return the keys of these lines."""
        return self._filter(lines.contains)

    def update(self, other: "KeySet") -> None:
        other.pack()
        self._chunks += other._chunks
        self._last_line = max(self._last_line, other._last_line)
        self._partitioned = False

    def lines_in(self, other: KeyPart) -> Iterator[Ints]:
        """Yield the lines whose key is in one other part."""
        for chunk in self._partition():
            if chunk.part == other:
                yield chunk.lines()
            elif chunk.part.overlaps(other):
                yield chunk.lines()[chunk.part.among(other.keys())]

    def lines_among(self, others: Iterable[KeyPart]) -> LineSet:
        """Return the lines whose key is in one of the other parts."""
        chunks = self._partition()
        found = [np.zeros(chunk.part.count, bool) for chunk in chunks]
        for group in _grouped(others, PART_KEYS // 2):
            keys = pa.concat_arrays([other.keys() for other in group])
            for flags, chunk in zip(found, chunks, strict=True):
                if any(map(chunk.part.overlaps, group)) and not flags.all():
                    flags |= chunk.part.among(keys)
            if all(flags.all() for flags in found):
                break
        lines = LineSet()
        for flags, chunk in zip(found, chunks, strict=True):
            lines.add(chunk.lines()[flags])
        pa.default_memory_pool().release_unused()  # the threads of the next pass would not reuse it
        return lines

    def remove_from(self, other: KeyPart, if_worthwhile: bool = False) -> KeyPart | None:
        """Return what is left of a stored part without these keys. It is worthwhile if a third would go."""
        overlapping = list(filter(other.overlaps, self.parts))
        if not overlapping:
            return other
        if other in overlapping:
            return None
        keys = other.keys()
        if if_worthwhile:
            sample = _sample(keys)
            if 3 * sum(part.among(sample).sum() for part in overlapping) < len(sample):
                return other
        for part in overlapping:
            keys = keys.filter(to_arrow(~among(keys, other.within_bounds(part.keys()))))
            if not len(keys):
                return None
        return other if len(keys) == other.count else KeyPart.of(keys)

    def _filter(self, keeps: Callable[[Ints], Mask]) -> "KeySet":
        rest = KeySet()
        rest._last_line = self._last_line
        for chunk in self._partition():
            lines = chunk.lines()
            kept = keeps(lines)
            if kept.all():
                rest._chunks.append(chunk)
            elif kept.any():
                rest._chunks.append(_Chunk.of(chunk.part.keys().filter(to_arrow(kept)), lines[kept], rest._spill))
        return rest

    def _partition(self) -> list[_Chunk]:
        """Give each chunk a range of its own. Keys that came in order have that already."""
        self.pack()
        if not self._partitioned:
            parts = sorted((chunk.part for chunk in self._chunks), key=lambda part: part.low)
            if any(first.high > second.low for first, second in pairwise(parts)):
                self._redistribute()
            self._partitioned = True
        return self._chunks

    def _redistribute(self) -> None:
        """Deal the keys into ranges of about equal size, with one chunk unpacked at a time."""
        samples = pa.concat_arrays([_sample(chunk.part.keys()) for chunk in self._chunks])
        count = min(RANGES_PER_CHUNK * len(self._chunks), len(samples))
        boundaries = even_boundaries(samples.sort(), count)
        ranges: list[list[_Chunk]] = [[] for _ in range(count)]
        while self._chunks:
            chunk = self._chunks.pop(0)
            keys = chunk.part.keys()
            lines = chunk.lines()
            places = range_of_each(keys, boundaries)
            order = np.argsort(places, kind="stable")
            for pieces, rows in zip(ranges, np.split(order, np.cumsum(np.bincount(places))), strict=False):
                if rows.size:
                    pieces.append(_Chunk.of(keys.take(to_arrow(rows)), lines[rows], self._spill))
        while ranges:
            for piece in ranges.pop(0):
                self.add(piece.part.keys(), piece.lines())
            self.pack()


def _sample(keys: pa.Array) -> pa.Array:
    places = np.linspace(0, len(keys) - 1, min(len(keys), SAMPLE_KEYS), dtype=np.int64)
    return keys.take(to_arrow(places))


def even_boundaries(sorted_keys: pa.Array, count: int) -> pa.Array:
    """Return the first key of each of `count` ranges that have about as many keys."""
    return sorted_keys.take(to_arrow(np.arange(count) * len(sorted_keys) // count))


def range_of_each(keys: pa.Array, boundaries: pa.Array) -> Ints:
    """Find the last boundary that is not above each key, or else the first, by one binary search for all keys."""
    last = len(boundaries) - 1
    places = np.zeros(len(keys), np.min_scalar_type(2 * last))
    for bit in reversed(range(last.bit_length())):
        tried = np.minimum(places + (1 << bit), last)
        reached = pc.greater_equal(keys, boundaries.take(to_arrow(tried)))
        places = np.where(to_numpy(reached), tried, places)
    return places


def stored_parts(ledger: Ledger, load_ids: Sequence[int], near: list[KeyPart] | None = None) -> Iterator[KeyPart]:
    """Fetch the keys that these loads hold, a few parts at a time. With `near`, only parts that may overlap those."""
    wanted = key_history.parts_of(ledger, load_ids)
    if near is not None:
        wanted = [stored for stored in wanted if any(part.overlaps(stored) for part in near)]
    for group in _grouped(wanted, FETCH_KEYS):
        contents = key_history.contents(ledger, [stored.id for stored in group])
        yield from (KeyPart(stored.count, stored.low, stored.high, contents[stored.id]) for stored in group)


def _grouped(parts: Iterable[AnyPart], keys_in_a_group: int) -> Iterator[list[AnyPart]]:
    """Gather parts until they have more than so many keys."""
    group: list[AnyPart] = []
    count = 0
    for part in parts:
        group.append(part)
        count += part.count
        if count > keys_in_a_group:
            yield group
            group = []
            count = 0
    if group:
        yield group


class RepeatWatch:
    """Tells from 8 bytes a key whether any key may occur twice. The server then has the last word."""

    def __init__(self) -> None:
        self._prints = bytearray()

    def add(self, keys: pa.Array) -> None:
        prints = to_numpy(keys) if pa.types.is_integer(keys.type) else fingerprints(keys)
        self._prints += prints.tobytes()

    def suspects_a_repeat(self) -> bool:
        prints = np.frombuffer(self._prints, np.int64)
        self._prints = bytearray()
        if (prints[1:] > prints[:-1]).all():
            return False
        prints.sort()
        return bool((prints[1:] == prints[:-1]).any())
