"""Streaming the file to the server: rows that are surely new into the table, the rest into a stage."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.orders_loader import wire
from airflow_csv_ingest.orders_loader.copying import Copier, Destination
from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.frontier import Frontier
from airflow_csv_ingest.orders_loader.job import Job, slot, staged_type
from airflow_csv_ingest.orders_loader.key_sets import KeySet, RepeatWatch, keys_of
from airflow_csv_ingest.orders_loader.table import TableColumn
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading import BadRowReport, Batch, Rows
from airflow_csv_ingest.reading.arrays import Ints, unwrap, wrap
from airflow_csv_ingest.reading.bad_rows import FAULT_FIELDS, first_of_each_row
from airflow_csv_ingest.reading.read_ahead import read_ahead

STAGE = temporary("stage")
MOST_STAGED_COLUMNS = 1597  # PostgreSQL's 1,600, less three of our own
Piece = tuple[Destination, memoryview]


@dataclass
class Tally:
    """What one attempt has seen and done."""

    rows: int = 0
    direct: int = 0
    staged: int = 0
    superseded: int = 0
    duplicates: int = 0
    unknown_keys: int = 0
    may_repeat_a_key: bool = False
    has_stage: bool = False
    staged_range: list[int] = field(default_factory=list)
    """The lowest and highest staged value of the frontier's column."""
    bad: BadRowReport = field(default_factory=BadRowReport)
    keys: KeySet = field(default_factory=KeySet)
    bad_keys: KeySet = field(default_factory=KeySet)


def can_go_direct(job: Job) -> bool:
    """COPY ignores rules, is refused under row security, and would fire a statement trigger once for each batch."""
    binary = all(staged_type(c) == c.base_sql or c.base_sql in ("json", "jsonb") for c in job.columns)
    return binary and not job.table.intercepts and not job.table.row_security


def _stage(columns: list[TableColumn]) -> Destination:
    """A negative `line` marks a bad row, which is there only so that its key is not deleted."""
    if len(columns) > MOST_STAGED_COLUMNS:
        raise FeedError(f"rows can be compared in at most {MOST_STAGED_COLUMNS:,} columns; list fewer under `columns`")
    slots = ", ".join(f"{slot(column)} {staged_type(column)}" for column in columns)
    return Destination(STAGE, f"create temp table {STAGE} ({slots}, line bigint) on commit drop")


def staged_rows(columns: list[TableColumn], values: list[pa.Array], lines: Ints) -> Piece:
    return _stage(columns), wire.encode([*values, wrap(lines.astype(np.int64, copy=False))])


def require_stage(job: Job, tally: Tally) -> None:
    """It is otherwise made with its first row, which spares a file of new keys the round trip."""
    if not tally.has_stage:
        run(job.conn, _stage(job.columns).create or "")
        tally.has_stage = True


def set_aside(job: Job, tally: Tally, faults: pa.Table) -> Iterator[Piece]:
    """Count the faults, and give their rows for the ledger unless the file is already past saving."""
    tally.bad.add(faults)
    allowed = job.entry.feed.checks.max_bad_rows
    if allowed.amount and (allowed.percent or tally.bad.rows <= allowed.amount):
        rows = [column.combine_chunks() for column in first_of_each_row(faults).columns]
        load_id = wrap(np.full(len(rows[0]), job.entry.result.load_id, np.int64))
        rejects = f"{quoted(job.ledger.schema)}.rejects (load_id, {', '.join(FAULT_FIELDS)})"
        yield Destination(rejects), wire.encode([load_id, *rows])


def send(job: Job, pieces: Iterator[Piece]) -> None:
    with Copier(job.conn) as copier, read_ahead(pieces) as ready:
        for piece in ready:
            copier.write(*piece)
        copier.finish()


class Router:
    def __init__(self, job: Job, tally: Tally, frontier: Frontier, direct: bool, skip_lines: Ints) -> None:
        self._job, self._tally, self._frontier, self._direct, self._skip = job, tally, frontier, direct, skip_lines
        self._table = Destination(f"{job.table.sql} ({', '.join(quoted(column.name) for column in job.columns)})")
        self._jsonb = {index for index, column in enumerate(job.columns) if column.base_sql == "jsonb"}
        self._repeats = RepeatWatch()

    def pieces(self, foreseen: pa.Table | None) -> Iterator[Piece]:
        for batch in self._job.reader.batches(self._job.key, foreseen=foreseen):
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

    def _good(self, rows: Rows) -> Iterator[Piece]:
        tally = self._tally
        if self._skip.size and len(rows):
            nearby = self._skip[slice(*np.searchsorted(self._skip, [rows.lines[0], rows.lines[-1] + 1]))]
            tally.superseded += int((skipped := np.isin(rows.lines, nearby)).sum())
            rows = rows.where(~skipped)
        new = self._frontier.beyond(rows) & self._direct
        if new.any():
            tally.direct += int(new.sum())
            yield self._table, wire.encode(list(rows.where(new).values.values()), self._jsonb)
        if not new.all():
            rows = rows.where(~new)
            tally.staged += len(rows)
            if self._frontier.column:
                values = unwrap(rows.values[self._frontier.column])
                ends = [*tally.staged_range, int(values.min()), int(values.max())]
                tally.staged_range = [min(ends), max(ends)]
            yield self._staged(list(rows.values.values()), rows.lines)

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
