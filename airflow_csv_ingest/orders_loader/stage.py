"""The temporary table in which rows wait to be compared, and sending rows to it and to others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.orders_loader import wire
from airflow_csv_ingest.orders_loader.copying import Copier, Destination
from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.job import Job, slot, staged_type
from airflow_csv_ingest.orders_loader.key_sets import KeySet
from airflow_csv_ingest.orders_loader.table import TableColumn
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading import BadRowReport
from airflow_csv_ingest.reading.arrays import Ints, to_arrow
from airflow_csv_ingest.reading.read_ahead import read_ahead
from airflow_csv_ingest.reading.row_errors import FAULT_FIELDS, first_of_each_row

STAGE = temporary("stage")
MOST_STAGED_COLUMNS = 1597  # PostgreSQL's 1,600, less three of our own
FEW_ROWS = 4000  # not worth sorting or analysing
Piece = tuple[Destination, memoryview]
Pause = Callable[[], None]
"""Work for the connection, once all pieces before it have arrived."""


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
    has_changes: bool = False
    staged_range: list[int] = field(default_factory=list)
    """The lowest and highest staged value of the frontier's column."""
    unsifted_range: list[int] = field(default_factory=list)
    """The same for the rows that are still in the stage."""
    bad: BadRowReport = field(default_factory=BadRowReport)
    keys: KeySet = field(default_factory=KeySet)
    bad_keys: KeySet = field(default_factory=KeySet)


def _stage(columns: list[TableColumn]) -> Destination:
    """A negative `line` marks a bad row, which is there only so that its key is not deleted."""
    if len(columns) > MOST_STAGED_COLUMNS:
        raise FeedError(f"rows can be compared in at most {MOST_STAGED_COLUMNS:,} columns; list fewer under `columns`")
    slots = ", ".join(f"{slot(column)} {staged_type(column)}" for column in columns)
    return Destination(STAGE, f"create temp table {STAGE} ({slots}, line bigint) on commit drop")


def staged_rows(columns: list[TableColumn], values: list[pa.Array], lines: Ints) -> Piece:
    return _stage(columns), wire.encode([*values, to_arrow(lines.astype(np.int64, copy=False))])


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
        load_id = to_arrow(np.full(len(rows[0]), job.entry.result.load_id, np.int64))
        rejects = f"{quoted(job.ledger.schema)}.rejects (load_id, {', '.join(FAULT_FIELDS)})"
        yield Destination(rejects), wire.encode([load_id, *rows])


def send(job: Job, pieces: Iterator[Piece | Pause]) -> None:
    with Copier(job.conn) as copier, read_ahead(pieces) as ready:
        for piece in ready:
            if isinstance(piece, tuple):
                copier.write(*piece)
            else:
                copier.finish()
                piece()
        copier.finish()
