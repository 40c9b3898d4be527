"""Putting a file's rows into the table.

The quick attempt trusts that no key repeats and that the server takes every row. Where that proves wrong it is
undone. Unless scouting finds the cause, the careful attempt stages everything and has the server sort the rows
out first. Both then merge alike.
"""

from dataclasses import dataclass

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.orders_loader import comparison, merge, screening, wire
from airflow_csv_ingest.orders_loader.comparison import Changes
from airflow_csv_ingest.orders_loader.copying import Destination
from airflow_csv_ingest.orders_loader.database import faults_a_row, quoted, run
from airflow_csv_ingest.orders_loader.duplicates import resolve_duplicates
from airflow_csv_ingest.orders_loader.frontier import Frontier
from airflow_csv_ingest.orders_loader.held_keys import LaterKeys, hold
from airflow_csv_ingest.orders_loader.job import Job, slot, staged, staged_type
from airflow_csv_ingest.orders_loader.key_sets import NO_LINES, KeySet, keys_of
from airflow_csv_ingest.orders_loader.ledger.history import PastLoad
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.routing import Router
from airflow_csv_ingest.orders_loader.scouting import scout
from airflow_csv_ingest.orders_loader.stage import STAGE, Tally, require_stage, send
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading.arrays import Ints


@dataclass
class Outcome:
    tally: Tally
    changes: Changes
    held_lines: Ints
    unwritten_lines: Ints
    """Rows that looked good to the reader, but that the server set aside or dropped as duplicates."""
    conflicts: int = 0
    withdrawn: int = 0
    columns_out_of_order: tuple[str, ...] = ()

    def count_into(self, result: LoadResult) -> None:
        tally, changes = self.tally, self.changes
        result.rows, result.rejected = tally.rows, tally.bad.rows
        result.superseded, result.duplicates = tally.superseded, tally.duplicates
        result.inserted, result.updated = tally.direct + changes.to_insert, changes.to_update
        result.deleted = changes.to_delete
        others = result.inserted + result.updated + result.superseded + result.duplicates + result.rejected
        result.unchanged = result.rows - others


def write(job: Job, frontier: Frontier) -> Outcome:
    later = LaterKeys(job) if job.mode == "upsert" and job.history.later else None
    held = _held_lines(job, later) if later and job.plain_key else NO_LINES
    quick = job.plain_key and not any(map(screening.may_cut, job.columns))
    if not (outcome := _quick(job, frontier, held, None) if quick else None):
        foreseen = scout(job)
        outcome = _quick(job, frontier, held, foreseen) if quick and foreseen else None
        outcome = outcome or _careful(job, frontier, held, foreseen, None if job.plain_key else later)
    if job.mode == "upsert":
        keys, tally = outcome.tally.keys.without(outcome.unwritten_lines), outcome.tally
        tally.bad_keys.take_from(tally.keys, outcome.unwritten_lines)
        outcome.withdrawn = hold(job, keys, keys.without(outcome.held_lines), tally.bad_keys)
    if later and outcome.tally.superseded:
        outcome.columns_out_of_order = tuple(later.columns_lacking())
    return outcome


def _quick(job: Job, frontier: Frontier, held: Ints, foreseen: pa.Table | None) -> Outcome | None:
    run(job.conn, "savepoint csv_ingest_quick")
    tally = Tally()
    try:
        send(job, Router(job, tally, frontier, quick=True, skip_lines=held).pieces(foreseen))
        if not tally.may_repeat_a_key:
            changes = comparison.find_changes(job, tally, frontier)
            merge.apply(job, changes)
            return Outcome(tally, changes, held, NO_LINES)
    except psycopg.Error as error:
        if not faults_a_row(error) and error.sqlstate not in ("42601", "XX000"):  # tsvector and the like raise these
            raise
    run(job.conn, "rollback to csv_ingest_quick")
    return None


def _careful(
    job: Job, frontier: Frontier, held: Ints, foreseen: pa.Table | None, ask_server_about: LaterKeys | None
) -> Outcome:
    tally, dropped, conflicts = Tally(), NO_LINES, 0
    send(job, Router(job, tally, frontier, quick=False).pieces(foreseen))
    require_stage(job, tally)
    run(job.conn, screening.CREATE_FAULTS)
    screening.screen_types(job, tally)
    if job.key and (tally.may_repeat_a_key or not job.plain_key):
        dropped, conflicts = resolve_duplicates(job)
    if ask_server_about:
        held = _drop_held_by_the_servers_equality(job, ask_server_about)
    elif held.size:
        held = _lines(job, f"delete from {STAGE} where line in (select unnest($1::bigint[]))", held.tolist())
    tally.duplicates, tally.superseded = len(dropped), len(held)
    [(tally.staged,)] = run(job.conn, f"select count(*) from {STAGE} where line > 0")
    changes = comparison.find_changes(job, tally, frontier)
    _apply_all_that_the_table_takes(job, tally, changes)
    faulty = screening.collect(job, tally)
    refused = conflicts if job.entry.feed.target.duplicates == "refuse" else 0
    return Outcome(tally, changes, held, np.concatenate([dropped, faulty]), refused)


def _apply_all_that_the_table_takes(job: Job, tally: Tally, changes: Changes) -> None:
    try:
        with job.conn.transaction():
            merge.apply(job, changes)
    except psycopg.Error as error:
        if not faults_a_row(error):
            raise
        if screening.diagnose(job, tally, changes):
            screening.drop_faulty(job, changes.source)
            changes.count(job, tally)
            merge.apply(job, changes)


def _held_lines(job: Job, later: LaterKeys) -> Ints:
    """A first pass over the file, for its keys alone."""
    keys = KeySet()
    for batch in job.reader.batches(job.key, only=job.key):
        keys.add(keys_of(batch.good, job.key), batch.good.lines)
    return keys.lines_among(later.parts(near=keys.parts))


def _drop_held_by_the_servers_equality(job: Job, later: LaterKeys) -> Ints:
    """For keys such as citext, where two spellings can be one key."""
    held, key = temporary("held"), job.key_columns_by_name
    run(job.conn, f"create temp table {held} ({', '.join(f'{slot(c)} text' for c in key)}) on commit drop")
    for part in later.parts():
        pieces = pc.split_pattern(part.keys().cast("string"), "\0")
        send(job, iter([(Destination(held), wire.encode([pc.list_element(pieces, i) for i in range(len(key))]))]))
    match = " and ".join(f"{staged(c)} = h.{slot(c)}::{staged_type(c)}::{c.base_sql}" for c in key)
    return _lines(job, f"delete from {STAGE} s where line > 0 and exists (select from {held} h where {match})")


def _lines(job: Job, deletion: str, *values: object) -> Ints:
    [(lines,)] = run(job.conn, f"with gone as ({deletion} returning line) select array (table gone) as lines", *values)
    return np.array(lines, np.int64)


def make_room_to_append(job: Job, corrects: PastLoad | None) -> int:
    """Take out the rows of the load that this one corrects. A reload of a repeat must at least be undoable."""
    column, load = job.layout.load_id_column, corrects or job.history.twin
    if not load or not load.held or (column and not corrects):
        return 0
    if not column or column not in load.columns:
        if load.id < job.ledger.emptied_before:
            return 0
        raise ValidationError(
            f"{load} is already loaded, and its rows cannot be told from the others to replace them. "
            "That needs target.load_id_column, set before the first load"
        )
    its_rows = f"from {job.table.sql} where {quoted(column)} = $1"
    deleted = run(job.conn, f"delete {its_rows}", str(load.id)).rowcount
    if job.table.intercepts and run(job.conn, f"select {its_rows} limit 1", str(load.id)).rowcount:
        raise FeedError(f"the triggers or rules of {job.table} keep the rows of {load}, so they cannot be replaced")
    if deleted > load.held:
        raise FeedError(f"{deleted:,} rows have {column} = {load.id}, but that load wrote only {load.held:,}")
    if deleted < load.held and job.table.row_security and load.id >= job.ledger.emptied_before:
        raise FeedError(f"row-level security may hide rows of {load} from this role, so they cannot be replaced")
    return deleted


def finish_new_table(job: Job) -> None:
    statements = []
    if job.key:
        bounds = [name for name in job.layout.bounds if name not in job.key] if job.deletes else []
        statements.append(f"alter table {job.table.sql} add primary key ({', '.join(map(quoted, bounds + job.key))})")
    if job.deletes and job.layout.bounds and (not job.key or set(job.key) & set(job.layout.bounds)):
        statements.append(f"create index on {job.table.sql} ({', '.join(map(quoted, job.layout.bounds))})")
    if statements:
        run(job.conn, "; ".join(statements))
