"""Putting a file's rows into the table.

The quick attempt trusts that no key repeats and that the server takes every row. Where that proves wrong it is
undone. Unless scouting finds the cause, the careful attempt stages everything and has the server sort the rows
out first. Both then merge alike.
"""

from dataclasses import dataclass

import numpy as np
import psycopg
import pyarrow.compute as pc

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.orders_loader import (
    comparison,
    diagnosis,
    limitations,
    merge,
    row_errors,
    scouting,
    screening,
    wire,
)
from airflow_csv_ingest.orders_loader.comparison import Changes
from airflow_csv_ingest.orders_loader.copying import Destination
from airflow_csv_ingest.orders_loader.database import faults_a_row, quoted, run
from airflow_csv_ingest.orders_loader.duplicates import resolve_duplicates
from airflow_csv_ingest.orders_loader.frontier import Frontier, find_frontier
from airflow_csv_ingest.orders_loader.held_keys import LaterKeys, hold
from airflow_csv_ingest.orders_loader.job import Job, slot, staged, staged_type
from airflow_csv_ingest.orders_loader.key_sets import NO_LINES, KeySet, keys_of
from airflow_csv_ingest.orders_loader.ledger.history import PastLoad
from airflow_csv_ingest.orders_loader.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.routing import Router
from airflow_csv_ingest.orders_loader.row_errors import FAULTS, FAULTS_PAST_THE_LIMIT
from airflow_csv_ingest.orders_loader.scouting import Foreseen
from airflow_csv_ingest.orders_loader.stage import STAGE, Tally, require_stage, send
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading.arrays import Ints, wrap


@dataclass
class Outcome:
    tally: Tally
    changes: Changes
    held_lines: Ints
    unwritten_lines: LineSet
    """Rows that looked good to the reader, but that the server set aside or dropped as duplicates."""
    conflicts: int = 0
    breaks_a_foreign_key: bool = False
    """A foreign key faulted at least one of the bad rows."""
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
    """Write the file's rows to the table, and its keys to the ledger."""
    limitations.require_sortable_key(job)
    if job.matches_by_key and not job.key_is_guarded and not job.table.created:
        frontier = _lock_out_other_writers(job)
    later = LaterKeys(job) if job.mode == "upsert" and job.history.later else None
    held = _held_lines(job, later) if later and job.plain_key else NO_LINES
    with limitations.explained(job):
        outcome = _try_quickly(job, frontier, held)
        if outcome is None:
            outcome = _careful(job, frontier, held, None if job.plain_key else later)
    refused = outcome.conflicts or outcome.tally.bad.rows > row_errors.allowance(job, outcome.tally)
    if job.mode == "upsert" and not refused:
        outcome.withdrawn = _hold_keys(job, outcome)
    if later and outcome.tally.superseded:
        outcome.columns_out_of_order = tuple(later.columns_lacking())
    return outcome


def _lock_out_other_writers(job: Job) -> Frontier:
    """Make other writers wait, as no index would stop them from adding one of our keys. Readers do not wait.

    Returns a fresh look at the table, which a writer may have changed while we waited for the lock.
    """
    run(job.conn, f"lock table {job.table.sql} in share row exclusive mode")
    return find_frontier(job.conn, job.layout).for_job(job)


def _hold_keys(job: Job, outcome: Outcome) -> int:
    """Store the keys that this load holds, and return how many a correction has withdrawn."""
    tally = outcome.tally
    accepted = tally.keys.without(outcome.unwritten_lines)
    if job.entry.corrects and outcome.unwritten_lines:
        tally.bad_keys.update(tally.keys.only(outcome.unwritten_lines))
    own = accepted.without(LineSet.of(outcome.held_lines))
    return hold(job, accepted, own, tally.bad_keys)


def _try_quickly(job: Job, frontier: Frontier, held: Ints) -> Outcome | None:
    """Make the quick attempt, and make it again without the rows that scouting finds at fault."""
    if not job.plain_key or any(map(screening.may_cut, job.columns)):
        return None
    if outcome := _quick(job, frontier, held, None):
        return outcome
    if foreseen := scouting.scout(job):
        return _quick(job, frontier, held, foreseen)
    return None


def _quick(job: Job, frontier: Frontier, held: Ints, foreseen: Foreseen | None) -> Outcome | None:
    run(job.conn, "savepoint csv_ingest_quick")
    tally = Tally()
    router = Router(job, tally, frontier, quick=True, skip_lines=held)
    try:
        send(job, router.pieces(foreseen.faults if foreseen else None))
        if not tally.may_repeat_a_key:
            changes = comparison.find_changes(job, tally, frontier)
            merge.apply(job, changes)
            _add_primary_key(job)
            breaks_a_foreign_key = foreseen is not None and foreseen.breaks_a_foreign_key
            return Outcome(tally, changes, held, LineSet(), breaks_a_foreign_key=breaks_a_foreign_key)
    except psycopg.Error as error:
        if not faults_a_row(error) and error.sqlstate not in ("42601", "XX000"):  # tsvector and the like raise these
            raise
    run(job.conn, "rollback to csv_ingest_quick")
    return None


def _careful(job: Job, frontier: Frontier, held: Ints, ask_server_about: LaterKeys | None) -> Outcome:
    tally = Tally()
    _add_primary_key(job)
    send(job, Router(job, tally, frontier, quick=False).pieces(None))
    require_stage(job, tally)
    row_errors.create_table(job)
    screening.screen_types(job, tally)
    scouting.precheck_constraints(job)

    unwritten = LineSet()
    conflicts = 0
    hopeless = _is_hopeless(job, tally, conflicts)
    if job.key and (tally.may_repeat_a_key or not job.plain_key) and not hopeless:
        row_errors.mark_faulty(job, STAGE)
        unwritten, conflicts = resolve_duplicates(job)
        tally.duplicates = len(unwritten)
        hopeless = _is_hopeless(job, tally, conflicts)

    changes = Changes(STAGE)
    if not hopeless:
        row_errors.mark_faulty(job, STAGE)
        if ask_server_about:
            held = _drop_held_by_the_servers_equality(job, ask_server_about)
        elif held.size:
            held = _drop_lines(job, held)
        tally.superseded = len(held)
        [(tally.staged,)] = run(job.conn, f"select count(*) from {STAGE} where line > 0")
        changes = comparison.find_changes(job, tally, frontier)
        diagnosis.apply_all_that_the_table_takes(job, tally, changes)

    faulty = fetch_lines(job.conn, FAULTS)
    if conflicts or tally.bad.rows + len(faulty) > row_errors.allowance(job, tally):
        row_errors.report(job, tally, faulty)
    else:
        row_errors.reject(job, tally, faulty)
    unwritten.update(faulty)
    return Outcome(tally, changes, held, unwritten, conflicts, row_errors.breaks_a_foreign_key(job))


def _is_hopeless(job: Job, tally: Tally, conflicts: int) -> bool:
    """Tell whether the file is sure to be refused, with so many faults that its report needs no more."""
    past_the_limit = tally.bad.rows + row_errors.count_rows(job) - row_errors.allowance(job, tally)
    return max(past_the_limit, conflicts) > FAULTS_PAST_THE_LIMIT


def _drop_lines(job: Job, lines: Ints) -> Ints:
    """Take these lines out of the stage, and return those that were good rows of it."""
    held = temporary("held")
    destination = Destination(held, f"create temp table {held} (line bigint) on commit drop")
    batches = np.array_split(lines, len(lines) // row_errors.BATCH_ROWS + 1)
    send(job, ((destination, wire.encode([wrap(batch)])) for batch in batches))
    return _lines(job, f"delete from {STAGE} where line in (table {held})")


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


def _lines(job: Job, deletion: str) -> Ints:
    return fetch_lines(job.conn, "gone", f"with gone as ({deletion} returning line)").to_array()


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
    with limitations.explained(job):
        deleted = run(job.conn, f"delete {its_rows}", str(load.id)).rowcount
    if job.table.intercepts and run(job.conn, f"select {its_rows} limit 1", str(load.id)).rowcount:
        raise FeedError(f"the triggers or rules of {job.table} keep the rows of {load}, so they cannot be replaced")
    if deleted > load.held:
        raise FeedError(f"{deleted:,} rows have {column} = {load.id}, but that load wrote only {load.held:,}")
    if deleted < load.held and job.table.row_security and load.id >= job.ledger.emptied_before:
        raise FeedError(f"row-level security may hide rows of {load} from this role, so they cannot be replaced")
    return deleted


def _add_primary_key(job: Job) -> None:
    """Give a table that this load created its key. That is faster after the rows are in, but then names no line."""
    if job.table.created and job.key:
        columns = ", ".join(map(quoted, job.identifying_columns))
        run(job.conn, f"alter table {job.table.sql} add primary key ({columns})")


def finish_new_table(job: Job) -> None:
    """Give a table that this load created what later loads need to find and replace its rows."""
    table = job.table
    bounds = job.layout.bounds
    statements = []
    if not job.key and not table.has_primary_key:  # a publication would otherwise forbid deletes
        statements.append(f"alter table {table.sql} replica identity full")
    if job.deletes and bounds and (not job.key or set(job.key) & set(bounds)):
        statements.append(f"create index on {table.sql} ({', '.join(map(quoted, bounds))})")
    if statements:
        run(job.conn, "; ".join(statements))
