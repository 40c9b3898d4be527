"""Entering the end of an attempt in the ledger, and making its result."""

import os
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import psycopg

from airflow_csv_ingest.errors import (
    ConflictError,
    FileGoneError,
    IngestError,
    NotDueError,
    TemporaryError,
    ValidationError,
)
from airflow_csv_ingest.ledger import Counts, Ledger, file_state, journal
from airflow_csv_ingest.ledger.records import NewLoad, Status
from airflow_csv_ingest.orders_loader.attempt import Attempt
from airflow_csv_ingest.orders_loader.outcome import Outcome
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.write.rejects import chunk_of_rejects
from airflow_csv_ingest.postgres import Connection, has_rows
from airflow_csv_ingest.postgres.copy_writer import copy_chunks
from airflow_csv_ingest.postgres.transaction import transaction

FAILURE_LOCK_TIMEOUT = timedelta(seconds=2)


def record(placement: Placement, outcome: Outcome) -> LoadResult:
    """Enter a load that has gone well, in its own transaction, and return its result."""
    attempt = placement.attempt
    ledger = placement.ledger
    if earlier := outcome.recorded_as:
        _save_verdict(ledger, attempt, earlier.id)
        return replace(_result(attempt, outcome, earlier.id), day=earlier.day)

    attempt.require_unchanged()
    is_written = outcome.status == "loaded"
    wrote_rows = outcome.counts.inserted + outcome.counts.updated > 0
    leaves_rows = is_written and (wrote_rows or has_rows(ledger.conn, ledger.table.sql))
    with ledger.conn.pipeline():
        ledger.record(_new_load(attempt, outcome, placement.load_id))
        if is_written:
            ledger.count_write(expects_rows=leaves_rows)
            journal.drop_expired(ledger)
        if outcome.journal:
            journal.save_header(ledger, placement.load_id, outcome.journal)
            for part in outcome.direct_keys:
                journal.add_inserted_keys(ledger, placement.load_id, part)
        if outcome.journal or outcome.status == "superseded":  # an undo may have it loaded after all
            journal.note_own_writes(ledger, placement.load_id)
        _save_verdict(ledger, attempt, placement.load_id)
    if attempt.options.accept:
        accepted = [f"accepted: {alarm}" for alarm in outcome.alarms]
        outcome = replace(outcome, notes=[*outcome.notes, *accepted], alarms=())
    return _result(attempt, outcome, placement.load_id)


def record_failure(
    conn: Connection, attempt: Attempt, outcome: Outcome | None, problem: OSError | IngestError
) -> IngestError:
    """Enter an attempt that was rolled back, and return the error to raise, with its result."""
    error = as_ingest_error(_change_under_the_load(attempt) or problem, attempt.delivery.name)
    counts = outcome.counts if outcome else Counts()
    if not attempt.options.dry_run:
        counts = replace(counts, inserted=0, updated=0, unchanged=0, deleted=0)
    failure = Outcome(status_of(error), counts, outcome.notes if outcome else ())
    for_the_ledger = replace(failure, counts=Counts())
    if outcome and error is outcome.refusal:
        for_the_ledger = replace(
            failure,
            counts=Counts(rejected=counts.rejected),
            first_rejects=outcome.first_rejects,
            lines_before=outcome.lines_before,
        )

    load_id = None
    if not attempt.options.dry_run and not isinstance(error, FileGoneError):
        with suppress(psycopg.Error, IngestError):  # if the database cannot take it, the first error stands
            load_id = _enter_failure(conn, attempt, for_the_ledger, error)
    error.result = _result(attempt, failure, load_id, str(error))
    return error


def as_ingest_error(problem: OSError | IngestError, file: str) -> IngestError:
    """Return the problem as an error of ours that names a file. One that cannot be read is a temporary failure."""
    if isinstance(problem, OSError):
        return TemporaryError(f"cannot be read: {problem.strerror or problem}", file=file)
    problem.file = problem.file or file
    return problem


def status_of(error: IngestError) -> Status:
    return "refused" if isinstance(error, ValidationError) else "failed"


def _change_under_the_load(attempt: Attempt) -> TemporaryError | None:
    """Return an error if the file has changed since. Whatever went wrong is then no verdict on it."""
    try:
        is_unchanged = attempt.delivery.file.is_unchanged()
    except FileNotFoundError:
        return FileGoneError("is gone, as when another watcher has loaded it and put it away")
    except (OSError, IngestError):
        return None
    return None if is_unchanged else TemporaryError("changed while it was being loaded")


def _enter_failure(conn: Connection, attempt: Attempt, failure: Outcome, error: IngestError) -> int:
    """Write the ledger's row, without the table's lock. A file that gets try after try adds only one."""
    with transaction(conn, FAILURE_LOCK_TIMEOUT) as own_transaction:
        ledger, load_id = Ledger.lock_and_open(own_transaction, attempt.feed, lock=False)
        load = _new_load(attempt, failure, load_id, error)
        is_final = isinstance(error, ValidationError) and not isinstance(error, ConflictError)
        same_as_before = None if is_final else ledger.same_failure(load)
        if same_as_before:
            load_id = same_as_before
        else:
            ledger.record(load)
            if isinstance(error, ValidationError):
                _keep_bad_rows(ledger, load, failure)
        if isinstance(error, ValidationError) and not isinstance(error, NotDueError):
            _save_verdict(ledger, attempt, load_id, error)
    return load_id


def _keep_bad_rows(ledger: Ledger, refusal: NewLoad, failure: Outcome) -> None:
    """Store the bad rows of a refusal, in place of those of the delivery's earlier ones."""
    ledger.run("drop_rejects_of_refusals", name=refusal.file.name, day=refusal.file.sort_key.day)
    copy_chunks(ledger.conn, (chunk_of_rejects(ledger, refusal.id, rows) for rows in failure.first_rejects))
    if failure.lines_before:
        ledger.name_parts_of_rejects(refusal.id, failure.lines_before)


def _save_verdict(ledger: Ledger, attempt: Attempt, load_id: int, refusal: ValidationError | None = None) -> None:
    """Record this version as handled, so that polls skip it. Polls never see a file outside the root."""
    if os.path.isabs(attempt.delivery.file.path):
        return
    file_state.save_verdict(
        ledger,
        attempt.file_version(load_id),
        load_id,
        refused=refusal is not None,
        refused_at_writes=attempt.write_counter_at_lock if isinstance(refusal, ConflictError) else None,
    )


def _new_load(attempt: Attempt, outcome: Outcome, load_id: int, error: IngestError | None = None) -> NewLoad:
    options = attempt.options
    return NewLoad(
        id=load_id,
        file=attempt.file_version(load_id),
        footprint=attempt.footprint,
        status=outcome.status,
        counts=outcome.counts,
        seconds=attempt.seconds,
        columns=outcome.columns,
        ignored_columns=outcome.ignored_columns,
        window_from=outcome.window.first if outcome.window else None,
        window_to=outcome.window.last if outcome.window else None,
        corrects=outcome.corrects.id if outcome.corrects else None,
        alarms=outcome.alarms,
        notes=outcome.notes,
        error=str(error) if error else None,
        error_for_sender=error.for_sender() if isinstance(error, ValidationError) else None,
        reload=options.reload,
        forced=options.force,
        adopted=outcome.adopted,
        accepted=options.accept and error is None,
    )


def _result(attempt: Attempt, outcome: Outcome, load_id: int | None, error: str | None = None) -> LoadResult:
    return LoadResult(
        status=outcome.status,
        feed=attempt.feed.name,
        file=attempt.delivery.name,
        day=attempt.delivery.day,
        sha256=attempt.sha256,
        load_id=None if attempt.options.dry_run else load_id,
        **vars(outcome.counts),
        alarms=list(outcome.alarms),
        notes=list(outcome.notes),
        error=error,
        seconds=attempt.seconds,
        files=attempt.part_names or [attempt.delivery.name],
    )
