"""The way of writing that defines the behaviour: stage, check, deduplicate, diff, apply."""

from collections.abc import Iterator

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write import change_feed, new_table, server_faults, stage
from airflow_csv_ingest.orders_loader.write.apply import ApplyResult
from airflow_csv_ingest.orders_loader.write.constraints import check_constraints
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.deduplicate import deduplicate
from airflow_csv_ingest.orders_loader.write.diagnosis import apply_or_find_faults
from airflow_csv_ingest.orders_loader.write.diff import ChangeSet, find_changes
from airflow_csv_ingest.orders_loader.write.held_rows import spare_held_rows
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.orders_loader.write.scan import FileScan, RowSource, ScanSummary
from airflow_csv_ingest.orders_loader.write.server_faults import FAULTS, FOREIGN_KEY_VIOLATION, REPEATED_KEY
from airflow_csv_ingest.orders_loader.write.stage import PROTECTED_KEYS, STAGE
from airflow_csv_ingest.orders_loader.write.type_check import check_types
from airflow_csv_ingest.orders_loader.write.written import FileKeys, WriteResult, count_rows
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, copy_chunks
from airflow_csv_ingest.reading.read_ahead import read_ahead


def staged_path(context: WriteContext) -> WriteResult:
    """Write any file to any table. A file with far too many faults is only reported on."""
    conn = context.conn
    plan = context.plan
    source = context.source
    rejects = Rejects(context.ledger, source.load_id, plan.max_bad_rows)
    new_table.add_primary_key(conn, plan)
    scan = _stage_file(conn, plan, source, rejects)
    faults_allowed = plan.bad_rows_allowed(scan.rows) - rejects.report.rows

    server_faults.create_table(conn)
    unreadable_keys = scan.unreadable_keys + check_types(conn, plan, scan.has_protected_keys)
    held_lines = spare_held_rows(context.ledger, plan, context.holders)
    stale_lines = LineSet() if context.is_forced else change_feed.drop_stale_rows(context.ledger, plan)
    server_faults.remove_from_stage(conn, plan)
    check_constraints(conn, plan)
    change_feed.clear_faults_of_deleting_rows(conn, plan)

    duplicates = LineSet()
    may_repeat_a_key = plan.key and (scan.may_repeat_a_key or not plan.can_compare_keys)
    if may_repeat_a_key and not _is_hopeless(conn, plan, faults_allowed):
        server_faults.remove_from_stage(conn, plan)
        duplicates = change_feed.drop_lower_versions(conn, plan) | deduplicate(conn, plan, source.reader.lines_before)

    applied = ApplyResult(ChangeSet(STAGE))
    deleting = 0
    if not _is_hopeless(conn, plan, faults_allowed):
        server_faults.remove_from_stage(conn, plan)
        if plan.delete_flag:
            change_feed.set_deleting_rows_aside(context.ledger, plan, source.load_id)
        changes = _diff(conn, plan, context.mark.no_rows_can_match).sparing_deletes(plan, unreadable_keys)
        if plan.delete_flag and not context.mark.no_rows_can_match:
            changes, deleting = change_feed.with_deletes(conn, plan, changes)
        changes = context.statements.prepare(conn, changes)
        applied = apply_or_find_faults(conn, context.statements, changes, faults_allowed)

    server_faults.hide_secrets(conn, plan)
    conflicting_duplicates = _count_conflicts(conn, plan)
    faulty_lines = fetch_lines(conn, FAULTS)
    if conflicting_duplicates or len(faulty_lines) > faults_allowed:
        server_faults.count_for_report(conn, faulty_lines, rejects, source.reader)
    else:
        server_faults.store_rejects(conn, faulty_lines, rejects, source.reader)
    return WriteResult(
        counts=count_rows(
            scan,
            applied,
            rejected=rejects.report.rows,
            superseded=len(held_lines | stale_lines) + scan.held_rows,
            duplicates=len(duplicates),
            deleting=deleting,
        ),
        bad_rows=rejects.report,
        first_rejects=rejects.kept,
        keys=FileKeys(scan.keys, scan.bad_keys, held_lines, dropped_lines=duplicates | faulty_lines),
        losses=applied.losses,
        dropped_by_triggers=applied.dropped_by_triggers,
        spared_deletes=applied.changes.spared_deletes,
        conflicting_duplicates=conflicting_duplicates,
        breaks_a_foreign_key=server_faults.count_rows(conn, FOREIGN_KEY_VIOLATION) > 0,
    )


def _stage_file(conn: Connection, plan: Plan, source: RowSource, rejects: Rejects) -> ScanSummary:
    """Copy all good rows into the stage."""
    run(conn, f"{stage.create_sql(STAGE, plan.columns)}; {stage.create_sql(PROTECTED_KEYS, plan.key)}")
    scan = FileScan(plan, source, rejects)
    with read_ahead(_chunks(plan, scan, source.superseded_lines)) as chunks:
        copy_chunks(conn, chunks)
    return scan.summary()


def _chunks(plan: Plan, scan: FileScan, superseded_lines: LineSet) -> Iterator[CopyChunk]:
    with scan.batches(superseded_lines) as batches:
        for rows, chunks_of_bad_rows in batches:
            if len(rows):
                yield stage.chunk_for(STAGE, plan.columns, rows)
            yield from chunks_of_bad_rows


def _diff(conn: Connection, plan: Plan, no_rows_can_match: bool) -> ChangeSet:
    [(staged_rows, has_protected_keys)] = run(
        conn, f"select count(*), exists (select from {PROTECTED_KEYS}) from {STAGE}"
    )
    if no_rows_can_match:
        return ChangeSet.of_inserts(staged_rows)
    return find_changes(conn, plan, staged_rows, has_protected_keys)


def _count_conflicts(conn: Connection, plan: Plan) -> int:
    """Count the repeated keys that refuse the file, however many bad rows are allowed."""
    return server_faults.count_rows(conn, REPEATED_KEY) if plan.duplicates == "refuse" else 0


def _is_hopeless(conn: Connection, plan: Plan, faults_allowed: int) -> bool:
    """Tell whether the file is sure to be refused, with so many faults that its report needs no more."""
    past_the_limit = server_faults.count_rows(conn) - faults_allowed
    return max(past_the_limit, _count_conflicts(conn, plan)) > server_faults.FAULTS_PAST_THE_LIMIT
