"""The outcome for a file that is written: plan, write, guard."""

from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.orders_loader import alarms, guards
from airflow_csv_ingest.orders_loader.baseline import note_rows_from_before
from airflow_csv_ingest.orders_loader.late_files import find_newer_rows
from airflow_csv_ingest.orders_loader.modes import WriteRequest
from airflow_csv_ingest.orders_loader.new_columns import RehearsalPassed
from airflow_csv_ingest.orders_loader.outcome import Outcome
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.planning import open_file
from airflow_csv_ingest.orders_loader.write.scan import RowSource


def write(placement: Placement, corrects: LoadRecord | None, rehearsal: RehearsalPassed | None) -> Outcome:
    """Write the file, and run the guards. Raises `RehearsalPassed` if the table first needs new columns."""
    attempt = placement.attempt
    ledger = placement.ledger
    assert attempt.checksums
    guards.verify_checksums(attempt)
    file = open_file(placement)
    plan = file.plan
    newer = find_newer_rows(placement, plan, corrects)
    if placement.found_emptied:
        ledger.mark_emptied(placement.load_id)
    if not ledger.state.knows_table and not plan.table.is_new:
        note_rows_from_before(ledger, attempt.delivery.day)

    request = WriteRequest(
        ledger=ledger,
        delivery=attempt.delivery,
        content=attempt.content,
        history=placement.history,
        corrects=corrects,
        plan=plan,
        source=RowSource(file.reader, placement.load_id, attempt.checksums.size),
        mark=placement.mark,
        holders=newer.holders,
    )
    written = placement.mode.write(request)

    report = guards.run_guards(placement, file, written)
    is_a_rehearsal = any(not column.stored for column in plan.columns)
    if is_a_rehearsal and not report.refusal and not attempt.options.dry_run:
        raise RehearsalPassed(file.added_columns, attempt.started)
    added_columns = [*(rehearsal.new_columns if rehearsal else ()), *file.added_columns]
    return Outcome(
        "refused" if report.refusal else "loaded",
        written.counts,
        notes=[*file.notes, *_notes(placement, corrects, added_columns), *file.reader.notes, *report.notes],
        alarms=[*file.reader.alarms, *alarms.find_alarms(placement, corrects, written, newer.unfilled_columns)],
        refusal=report.refusal,
        columns=plan.names,
        ignored_columns=file.ignored_columns,
        corrects=corrects,
    )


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
