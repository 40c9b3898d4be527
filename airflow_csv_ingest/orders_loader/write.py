"""Putting a file's rows into the table.

The quick attempt trusts that no key repeats and that the server takes every row. Where that proves wrong it is
undone. Unless scouting finds the cause, the careful attempt stages everything and has the server sort the rows
out first. Both then merge alike.
"""

from dataclasses import dataclass, replace

import numpy as np
import psycopg

from airflow_csv_ingest.orders_loader import (
    comparison,
    diagnosis,
    later_rows,
    limitations,
    merge,
    row_errors,
    scouting,
    screening,
)
from airflow_csv_ingest.orders_loader.comparison import Changes
from airflow_csv_ingest.orders_loader.database import faults_a_row, quoted, run
from airflow_csv_ingest.orders_loader.duplicates import resolve_duplicates
from airflow_csv_ingest.orders_loader.frontier import Frontier, find_frontier
from airflow_csv_ingest.orders_loader.held_keys import hold
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.key_sets import NO_LINES
from airflow_csv_ingest.orders_loader.later_rows import Holders
from airflow_csv_ingest.orders_loader.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.routing import Router
from airflow_csv_ingest.orders_loader.row_errors import FAULTS, FAULTS_PAST_THE_LIMIT
from airflow_csv_ingest.orders_loader.scouting import Foreseen
from airflow_csv_ingest.orders_loader.stage import STAGE, Tally, require_stage, send
from airflow_csv_ingest.reading.arrays import Ints, to_arrow, to_numpy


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

    def count_into(self, result: LoadResult) -> None:
        tally, changes = self.tally, self.changes
        result.rows, result.rejected = tally.rows, tally.bad.rows
        result.superseded, result.duplicates = tally.superseded, tally.duplicates
        result.inserted, result.updated = tally.direct + changes.to_insert, changes.to_update
        result.deleted = changes.to_delete
        others = result.inserted + result.updated + result.superseded + result.duplicates + result.rejected
        result.unchanged = result.rows - others


def write(job: Job, frontier: Frontier, lines_in_table: int = 0) -> Outcome:
    """Write the file's rows after `lines_in_table` to the table, and its keys to the ledger."""
    limitations.require_sortable_key(job)
    if job.matches_by_key and not job.key_is_guarded and not job.table.created:
        frontier = _lock_out_other_writers(job)
    holders = later_rows.find_holders(job)
    held = NO_LINES
    if holders and later_rows.can_skip_held_lines(job, holders):
        held = later_rows.held_lines(job, holders)
        holders = []
    if lines_in_table:
        held = np.union1d(held, np.arange(lines_in_table + 1))
    with limitations.explained(job):
        outcome = None if holders else _try_quickly(job, frontier, held)
        if outcome is None:
            outcome = _careful(job, frontier, held, holders)
    if lines_in_table:
        outcome.tally.superseded = 0  # those rows count as unchanged
    refused = outcome.conflicts or outcome.tally.bad.rows > row_errors.allowance(job, outcome.tally)
    if job.mode == "upsert" and not refused:
        outcome.withdrawn = _hold_keys(job, outcome)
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
        is_written = ~np.isin(to_numpy(foreseen.faults["line"].combine_chunks()), held)
        if is_written.any():
            return _quick(job, frontier, held, replace(foreseen, faults=foreseen.faults.filter(to_arrow(is_written))))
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


def _careful(job: Job, frontier: Frontier, held: Ints, holders: list[Holders]) -> Outcome:
    tally = Tally()
    _add_primary_key(job)
    send(job, Router(job, tally, frontier, quick=False, skip_lines=held).pieces(None))
    require_stage(job, tally)
    row_errors.create_table(job)
    screening.screen_types(job, tally)
    if holders:
        held = later_rows.spare_held_rows(job, holders)
        tally.superseded = len(held)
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
