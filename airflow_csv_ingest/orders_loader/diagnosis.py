"""Finding the changes that the table refuses by trying them on it, which finds every kind of fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

import psycopg

from airflow_csv_ingest.errors import TemporaryError, ValidationError
from airflow_csv_ingest.orders_loader import merge, row_errors, triggers, write_order
from airflow_csv_ingest.orders_loader.comparison import CHANGES, Changes
from airflow_csv_ingest.orders_loader.database import faults_a_row, literal, quoted, refusal, run
from airflow_csv_ingest.orders_loader.job import Job, staged
from airflow_csv_ingest.orders_loader.row_errors import (
    BATCH_ROWS,
    EXCLUSION_VIOLATION,
    FAULTS,
    FAULTS_PAST_THE_LIMIT,
    UNIQUE_VIOLATION,
)
from airflow_csv_ingest.orders_loader.stage import Tally

_WRITE_IN_RUNS = (files(__package__) / "diagnosis.sql").read_text("utf-8")
_ROW_ERRORS = (
    "data_exception or integrity_constraint_violation or with_check_option_violation"
    " or program_limit_exceeded or plpgsql_error"
)
_JOIN_SETTINGS = "select current_setting('enable_hashjoin'), current_setting('enable_mergejoin')"
_RESTORE_JOIN_SETTINGS = "select set_config('enable_hashjoin', $1, true), set_config('enable_mergejoin', $2, true)"

_SET_STEPS = f"""
    update {CHANGES} s set step = steps.step
    from unnest($1::bigint[], $2::bigint[]) steps (line, step)
    where s.step = steps.line and s.line = steps.line"""

_FAULTED_INSERT_HAS_A_ROW = f"""
    select from {CHANGES} s join {FAULTS} f using (line) join {{table}} t on {{same_key}}
    where s.old_row is null
    limit 1"""

# The key's own index refused a row, though no other row has the key that the file gives it.
_CLASH_ON_ANOTHER_KEY = f"""
    select from {CHANGES} s join {FAULTS} f using (line)
    where f.error_code = '{UNIQUE_VIOLATION}'
      and string_to_array(f.column_name, ', ') @> $1::text[]
      and string_to_array(f.column_name, ', ') <@ $2::text[]
      and (s.old_row is not null or not exists (select from {{table}} t where {{same_key}}))
    limit 1"""


def apply_all_that_the_table_takes(job: Job, tally: Tally, changes: Changes) -> None:
    """Apply the changes, less those that the table refuses. Nothing is applied if those are too many."""
    if _try_to_apply(job, changes) is None:
        return
    allowed = row_errors.allowance(job, tally)
    most_faults = min(allowed + FAULTS_PAST_THE_LIMIT, 2**30)
    _number_steps(job, changes)
    with _blaming_the_deletes(job):
        _write_in_runs(job, changes, most_faults, keep=False)
    _require_rows_at_fault(job)
    if tally.bad.rows + row_errors.count_rows(job) > allowed:
        return
    row_errors.mark_faulty(job, CHANGES)
    changes.count(job, tally)
    error = _try_to_apply(job, changes)
    if error is None:
        return
    if error.sqlstate not in (UNIQUE_VIOLATION, EXCLUSION_VIOLATION):
        raise _refusal_of_the_whole(job, changes, error)

    def write_in_order() -> int:
        written = _write_in_runs(job, changes, most_faults, keep=True)
        row_errors.mark_faulty(job, CHANGES)
        changes.count(job, tally)
        return written

    with _blaming_the_deletes(job):
        merge.apply(job, changes, write_in_order)


def _try_to_apply(job: Job, changes: Changes) -> psycopg.Error | None:
    """Apply all changes at once, or undo that and return the error with which the table refused a row."""
    try:
        with job.conn.transaction():
            merge.apply(job, changes)
    except psycopg.Error as error:
        if not faults_a_row(error):
            raise
        return error
    return None


def _number_steps(job: Job, changes: Changes) -> None:
    """Give the changes a column `step`, by which they can be written one after another."""
    if changes.source != CHANGES:
        run(job.conn, f"create temp table {CHANGES} on commit drop as select * from {changes.source} s")
        changes.source = CHANGES
    run(job.conn, f"alter table {CHANGES} add step bigint; alter table {CHANGES} alter step type bigint using line")
    run(job.conn, f"create index on {CHANGES} (step); analyze {CHANGES}")
    lines, steps = write_order.find_steps(job, CHANGES)
    for start in range(0, len(lines), BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        run(job.conn, _SET_STEPS, lines[batch].tolist(), steps[batch].tolist())


def _write_in_runs(job: Job, changes: Changes, most_faults: int, keep: bool) -> int:
    """Write the changes a few at a time, record those that fail, and return the count of rows written.

    Unless they are to be kept, the deletes are tried too, and all is undone.
    """
    [join_settings] = run(job.conn, _JOIN_SETTINGS)
    body = _WRITE_IN_RUNS.format(
        changes=CHANGES,
        faults=FAULTS,
        table=f"{literal(job.table.sql)}::regclass",
        delete=merge.first_deletion(job, changes) if changes.to_delete and not keep else "null",
        write=_write_a_run(job, changes),
        check_deferrable=merge.check_deferrable(job.table) or "null",
        row_errors=_ROW_ERRORS,
        most_faults=most_faults,
        keep=literal(keep),
    )
    run(job.conn, f"do {literal(body)}")
    run(job.conn, _RESTORE_JOIN_SETTINGS, *join_settings)
    [(written,)] = run(job.conn, "select current_setting('csv_ingest.rows_written')::bigint")
    return int(written)


def _write_a_run(job: Job, changes: Changes) -> str:
    """Return PL/pgSQL that writes the rows of `_steps`, and adds their count to `_touched`."""
    only = "s.step = any (_steps) and s.line > 0"
    by_address = not job.key_is_guarded  # the key may have no index, and the table's lock keeps the rows in place
    if job.table.self_references:
        return f"{merge.update_and_insert(job, changes, only, by_address)} into _touched"
    statements = []
    if changes.to_update:
        statements.append(merge.update(job, changes, only, by_address))
    if changes.to_insert:
        statements.append(merge.insert(job, changes, only))
    counted = (f"{it}; get diagnostics _count = row_count; _touched := _touched + _count" for it in statements)
    return "; ".join(counted) or "null"


def _require_rows_at_fault(job: Job) -> None:
    """Raise if a fault is the doing of another writer or of a trigger that changes the key, and not of the file."""
    if not job.matches_by_key:
        return
    table = job.table
    if run(job.conn, _FAULTED_INSERT_HAS_A_ROW.format(table=table.sql, same_key=merge.same_key(job))).rowcount:
        raise TemporaryError(f"another writer inserted some of these keys into {table} under the load")
    if table.intercepts and not table.row_security:
        same_key = " and ".join(f"t.{quoted(column.name)} = {staged(column)}" for column in job.key_columns)
        query = _CLASH_ON_ANOTHER_KEY.format(table=table.sql, same_key=same_key)
        if run(job.conn, query, job.key, job.identifying_columns).rowcount:
            raise triggers.changed_key_error(job)


@contextmanager
def _blaming_the_deletes(job: Job) -> Iterator[None]:
    """Explain a refusal that no row of the file has caused, since those are all caught one by one."""
    try:
        yield
    except psycopg.Error as error:
        if not faults_a_row(error):
            raise
        raise _refusal_of_the_deletes(job, error) from error


def _refusal_of_the_deletes(job: Job, error: psycopg.Error) -> ValidationError:
    advice = "" if job.key else ". Without target.key, a changed row is deleted and inserted again"
    return refusal(error, f"it lacks rows that the table refuses to delete{advice}")


def _refusal_of_the_whole(job: Job, changes: Changes, error: psycopg.Error) -> ValidationError:
    """Explain a refusal of rows that the table takes one by one, as by a statement trigger."""
    [(first, last)] = run(job.conn, f"select min(line), max(line) from {changes.source} where line > 0")
    if first is None:
        return _refusal_of_the_deletes(job, error)
    return refusal(error, f"the table refuses the changes from here to line {last} as a whole", line=first)
