"""Where each row goes: those that are surely new straight into the table, the rest into the stage."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.orders_loader import comparison, wire
from airflow_csv_ingest.orders_loader.census import Census
from airflow_csv_ingest.orders_loader.copying import Destination
from airflow_csv_ingest.orders_loader.database import quoted
from airflow_csv_ingest.orders_loader.frontier import Frontier
from airflow_csv_ingest.orders_loader.job import Job, staged_type
from airflow_csv_ingest.orders_loader.key_sets import NO_LINES, RepeatWatch, keys_of
from airflow_csv_ingest.orders_loader.stage import FEW_ROWS, Pause, Piece, Tally, set_aside, staged_rows
from airflow_csv_ingest.reading import Batch, Rows
from airflow_csv_ingest.reading.arrays import Ints, to_numpy
from airflow_csv_ingest.reading.read_ahead import read_ahead

PAUSE_AFTER_BYTES = 8 << 20


class Router:
    """Unless it is `quick`, every row goes to the stage and stays there."""

    def __init__(self, job: Job, tally: Tally, frontier: Frontier, quick: bool, skip_lines: Ints = NO_LINES) -> None:
        self._job, self._tally, self._frontier, self._skip = job, tally, frontier, skip_lines
        self._direct = quick and _can_go_direct(job)
        self._pauses = quick and not job.deletes and not frontier.nothing_to_meet
        self._table = Destination(f"{job.table.sql} ({', '.join(quoted(column.name) for column in job.columns)})")
        self._jsonb = {index for index, column in enumerate(job.columns) if column.base_sql == "jsonb"}
        self._repeats, self._census = RepeatWatch(), Census(job)
        self._bytes_since_pause = 0

    def pieces(self, foreseen: pa.Table | None) -> Iterator[Piece | Pause]:
        with read_ahead(self._job.reader.batches(self._job.key, foreseen=foreseen)) as batches:
            for batch in batches:
                self._tally.rows += batch.count
                self._note_keys(batch)
                yield from self._good(batch.good)
                if batch.faults is not None:
                    yield from self._bad(batch)
        self._tally.may_repeat_a_key = self._repeats.suspects_a_repeat()
        self._tally.keys.pack()

    def _note_keys(self, batch: Batch) -> None:
        job, tally = self._job, self._tally
        if job.key:
            self._repeats.add(keys := keys_of(batch.good, job.key))
            if job.mode == "upsert":
                tally.keys.add(keys, batch.good.lines)
                tally.bad_keys.add(keys_of(batch.bad_keys, job.key), batch.bad_keys.lines)

    def _good(self, rows: Rows) -> Iterator[Piece | Pause]:
        tally = self._tally
        if self._skip.size and len(rows):
            nearby = self._skip[slice(*np.searchsorted(self._skip, [rows.lines[0], rows.lines[-1] + 1]))]
            tally.superseded += int((skipped := np.isin(rows.lines, nearby)).sum())
            rows = rows.where(~skipped)
        new = (self._frontier.beyond(rows) | self._census.lacks(rows)) & self._direct
        if new.any():
            tally.direct += int(new.sum())
            yield self._table, self._new(rows.where(new))
        if not new.all():
            yield from self._to_compare(rows.where(~new))

    def _new(self, rows: Rows) -> memoryview:
        job, order = self._job, None
        if len(rows) > FEW_ROWS and job.inserts_by_key and job.table.indexes:
            order = _key_order([rows.values[name] for name in job.key])
        return wire.encode(list(rows.values.values()), self._jsonb, order)

    def _to_compare(self, rows: Rows) -> Iterator[Piece | Pause]:
        tally, in_key_order = self._tally, False
        tally.staged += len(rows)
        if self._frontier.column:
            values = to_numpy(rows.values[self._frontier.column])
            low, high = int(values.min()), int(values.max())
            for ends in tally.staged_range, tally.unsifted_range:
                ends[:] = min([low, *ends]), max([high, *ends])
            in_key_order = 3 * (high - low) <= 2 * (tally.unsifted_range[1] - tally.unsifted_range[0])
        yield (piece := self._staged(list(rows.values.values()), rows.lines))
        self._bytes_since_pause += len(piece[1])
        if self._pauses and self._bytes_since_pause > PAUSE_AFTER_BYTES:
            self._bytes_since_pause, between = 0, tally.unsifted_range
            if in_key_order:  # otherwise each sift would have to look at the whole table
                tally.unsifted_range = []
            yield partial(self._pause, between if in_key_order else None)

    def _pause(self, sift_between: list[int] | None) -> None:
        if self._direct:
            self._census.take_if_worthwhile()
        if sift_between:
            comparison.sift(self._job, self._tally, self._frontier, sift_between)

    def _bad(self, batch: Batch) -> Iterator[Piece]:
        job, keys = self._job, batch.bad_keys
        self._tally.unknown_keys += batch.unknown_keys
        yield from set_aside(job, self._tally, batch.faults)
        if job.deletes and job.key and len(keys) and not self._frontier.nothing_to_meet:
            nulls = pa.nulls(len(keys), pa.string())
            yield self._staged([keys.values.get(column.name, nulls) for column in job.columns], -keys.lines)

    def _staged(self, values: list[pa.Array], lines: Ints) -> Piece:
        self._tally.has_stage = True
        return staged_rows(self._job.columns, values, lines)


def _key_order(parts: list[pa.Array]) -> pa.Array | None:
    """None for rows that are in order already."""
    first = parts[0]
    if pa.types.is_struct(first.type) or pc.all(pc.less(first[:-1], first[1:])).as_py():
        return None
    return pc.sort_indices(wire.end_to_end(parts))


def _can_go_direct(job: Job) -> bool:
    """COPY ignores rules, is refused under row security, and would fire a statement trigger once for each batch."""
    binary = all(staged_type(c) == c.base_sql or c.base_sql in ("json", "jsonb") for c in job.columns)
    return binary and job.written == job.columns and not job.table.intercepts and not job.table.row_security
