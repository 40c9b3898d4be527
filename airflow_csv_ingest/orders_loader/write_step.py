"""The outcome for a file that is written: plan, write, guard."""

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.ledger.journal import JournalHeader, as_texts
from airflow_csv_ingest.orders_loader import alarms, guards
from airflow_csv_ingest.orders_loader.baseline import note_rows_from_before
from airflow_csv_ingest.orders_loader.late_files import NewerRows, find_newer_rows
from airflow_csv_ingest.orders_loader.modes import WriteRequest
from airflow_csv_ingest.orders_loader.new_columns import RehearsalPassed
from airflow_csv_ingest.orders_loader.outcome import Outcome
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.planning import OpenedFile, open_file
from airflow_csv_ingest.orders_loader.write.scan import RowSource
from airflow_csv_ingest.orders_loader.write.written import WriteResult


def write(placement: Placement, corrects: LoadRecord | None, rehearsal: RehearsalPassed | None) -> Outcome:
    """Write the file, and run the guards. Raises `RehearsalPassed` if the table first needs new columns."""
    attempt = placement.attempt
    guards.verify_checksums(attempt)
    file = open_file(placement)
    added_columns = [*(rehearsal.new_columns if rehearsal else ()), *file.added_columns]
    notes = [*file.notes, *_notes(placement, corrects, added_columns)]
    try:
        newer = find_newer_rows(placement, file.plan, corrects)
        written = _write_rows(placement, file, corrects, newer)
    except ValidationError as refusal:
        if refusal.line and not refusal.file:
            refusal.file, refusal.line = file.reader.place_of(refusal.line)
        return Outcome("refused", notes=notes, refusal=refusal)

    report = guards.run_guards(placement, file, written)
    is_a_rehearsal = any(column.added and not column.stored for column in file.plan.columns)
    if is_a_rehearsal and not report.refusal and not attempt.options.dry_run:
        raise RehearsalPassed(file.added_columns)
    if written.counts.rejected and attempt.delivery.file.is_set:
        placement.ledger.name_parts_of_rejects(placement.load_id, file.reader.lines_before)
    return Outcome(
        "refused" if report.refusal else "loaded",
        written.counts,
        notes=[*notes, *file.reader.findings.notes, *report.notes],
        alarms=[
            *file.reader.findings.alarms,
            *alarms.find_alarms(placement, corrects, written, newer.unfilled_columns),
        ],
        refusal=report.refusal,
        first_rejects=written.first_rejects,
        lines_before=file.reader.lines_before,
        columns=file.plan.names,
        ignored_columns=file.ignored_columns,
        window=written.window,
        corrects=corrects,
        journal=_journal_header(placement, file, written) if file.plan.journal else None,
        direct_keys=written.direct_keys,
    )


def _journal_header(placement: Placement, file: OpenedFile, written: WriteResult) -> JournalHeader:
    plan = file.plan
    columns = placement.columns
    roles = {
        "load_id": columns.load_id_column,
        "deleted": columns.named("deleted_column"),
        "version": columns.named("version"),
        "window": columns.window_column,
        **dict(zip(("valid_from", "valid_to"), columns.validity_columns, strict=False)),
    }
    counts = written.counts
    return JournalHeader(
        key=plan.key_names,
        loaded_columns=[column.name for column in plan.stored],
        all_columns=list(plan.table.columns),
        timezone=columns.feed.timezone,
        roles={role: name for role, name in roles.items() if name},
        filled_bounds=plan.deletes and not (plan.key or counts.deleted or counts.unchanged),
        days=None if written.own_days is None else as_texts(written.own_days),
        lines_before=file.reader.lines_before,
    )


def _write_rows(placement: Placement, file: OpenedFile, corrects: LoadRecord | None, newer: NewerRows) -> WriteResult:
    """Note in the ledger what the table has shown of its past, and have the mode write."""
    attempt = placement.attempt
    ledger = placement.ledger
    assert attempt.checksums
    if placement.found_emptied:
        ledger.mark_emptied(placement.load_id)
    if not ledger.state.knows_table and not file.plan.table.is_new:
        note_rows_from_before(ledger, attempt.delivery.day)
    is_the_latest = not placement.history.later
    request = WriteRequest(
        ledger=ledger,
        delivery=attempt.delivery,
        starts_with=attempt.starts_with,
        history=placement.history,
        corrects=corrects,
        plan=file.plan,
        source=RowSource(file.reader, placement.load_id, attempt.checksums.size),
        mark=placement.mark,
        holders=newer.holders,
        is_forced=attempt.options.force,
        may_skip_unchanged_rows=placement.mode.repeats_rows and is_the_latest and not placement.in_callers_transaction,
    )
    return placement.mode.write(request)


def _notes(placement: Placement, corrects: LoadRecord | None, added_columns: list[str]) -> list[str]:
    attempt = placement.attempt
    source = attempt.feed.source
    notes = [f"added the column {name!r} as text" for name in added_columns]
    if source.pattern.dated and not attempt.delivery.dated:
        notes.append(f"its name does not fit {source.file}, so it counts as today's")
    if attempt.options.force:
        notes.append("forced: it was written without regard to order")
    if corrects and corrects.sha256 != attempt.sha256:
        notes.append(f"corrects {corrects}")
    return notes
