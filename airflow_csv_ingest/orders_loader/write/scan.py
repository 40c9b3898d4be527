"""One pass over the file: its good rows go on to be written, and the rest is noted."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write import stage
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet, RepeatWatch, keys_of
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.postgres.copy_writer import CopyChunk
from airflow_csv_ingest.reading import Batch, DeliveryReader, Rows
from airflow_csv_ingest.reading.known_lines import LineHashing
from airflow_csv_ingest.reading.read_ahead import read_ahead

Batches = Generator[tuple[Rows, list[CopyChunk]], None, None]


@dataclass(frozen=True)
class RowSource:
    """Where the rows of a load come from."""

    reader: DeliveryReader
    load_id: int
    size: int
    """Of the CSV, in bytes."""
    superseded_lines: LineSet = field(default_factory=LineSet)
    """The rows of days that a later window covers."""
    lines_in_table: int = 0
    """The rows up to this line are in the table already, from an earlier version of the file."""


@dataclass(frozen=True)
class ScanSummary:
    rows: int
    filtered_rows: int
    held_rows: int
    """Good rows that were left out because a later load holds their key."""
    unreadable_keys: int
    """Bad rows that may stand for any key."""
    has_protected_keys: bool
    """Whether the key of any bad row went to `PROTECTED_KEYS`."""
    may_repeat_a_key: bool
    keys: KeySet
    bad_keys: KeySet


class FileScan:
    """Reads a file once. One thread runs `batches` to its end, and only then is `summary` asked for.

    `pick` returns those good rows that are to be written. Only their keys are noted, in `repeats` too.
    """

    def __init__(
        self,
        plan: Plan,
        source: RowSource,
        rejects: Rejects,
        pick: Callable[[Rows], Rows] | None = None,
        repeats: RepeatWatch | None = None,
    ) -> None:
        self._pick = pick
        self._plan = plan
        self._source = source
        self._rejects = rejects
        self._rows = 0
        self._filtered_rows = 0
        self._held_rows = 0
        self._unreadable_keys = 0
        self._has_protected_keys = False
        self._repeats = repeats or RepeatWatch()
        self._keys = KeySet()
        self._bad_keys = KeySet()

    def batches(
        self,
        held_lines: LineSet | None = None,
        known_faults: pa.Table | None = None,
        line_hashing: LineHashing | None = None,
    ) -> "closing[Batches]":
        """Open the file. Each batch gives the rows to write, and the chunks that its bad rows need.

        Rows on `held_lines` are left out. Rows with `known_faults`, which an earlier pass has found, are bad rows.
        """
        batches = self._source.reader.batches(
            self._plan.key_names, known_faults=known_faults, line_hashing=line_hashing
        )
        return closing(self._batches(batches, held_lines or None))

    def _batches(self, of_the_reader: Iterator[Batch], held_lines: LineSet | None) -> Batches:
        with read_ahead(of_the_reader) as batches:
            for batch in batches:
                self._rows += batch.count
                self._filtered_rows += batch.filtered
                good = self._pick(batch.good) if self._pick and len(batch.good) else batch.good
                self._note_keys(good, batch.bad_keys)
                yield self._rows_to_write(good, held_lines), self._chunks_of_bad_rows(batch)
        self._keys.pack()

    def summary(self) -> ScanSummary:
        return ScanSummary(
            rows=self._rows,
            filtered_rows=self._filtered_rows,
            held_rows=self._held_rows,
            unreadable_keys=self._unreadable_keys,
            has_protected_keys=self._has_protected_keys,
            may_repeat_a_key=self._repeats.suspects_a_repeat(),
            keys=self._keys,
            bad_keys=self._bad_keys,
        )

    def _note_keys(self, good: Rows, bad: Rows) -> None:
        plan = self._plan
        key = plan.key_names
        if not key:
            return
        keys = keys_of(good, key)
        self._repeats.add(keys)
        if plan.keeps_key_history and plan.version:
            self._keys.add(keys_of(good, [*key, plan.version.name]), good.lines)
        elif plan.keeps_key_history or self._pick:
            self._keys.add(keys, good.lines)
            self._bad_keys.add(keys_of(bad, key), bad.lines)

    def _rows_to_write(self, rows: Rows, held_lines: LineSet | None) -> Rows:
        if self._source.lines_in_table:
            rows = rows.where(rows.lines > self._source.lines_in_table)
        if held_lines is not None:
            is_held = held_lines.contains(rows.lines)
            self._held_rows += int(np.count_nonzero(is_held))
            rows = rows.where(~is_held)
        return rows

    def _chunks_of_bad_rows(self, batch: Batch) -> list[CopyChunk]:
        if batch.faults is None:
            return []
        self._unreadable_keys += batch.unknown_keys
        chunks = self._rejects.reject(batch.faults)
        if self._plan.deletes and self._plan.key and len(batch.bad_keys):
            self._has_protected_keys = True
            chunks.append(stage.chunk_for(stage.PROTECTED_KEYS, self._plan.key, batch.bad_keys))
        return chunks
