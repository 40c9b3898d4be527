"""Writing only the rows that the ledger does not know, so that a full export costs little more than what has changed.

The server writes each batch of changed rows while the reader looks for the next. Deletes come last.
"""

from airflow_csv_ingest.errors import TemporaryError, ValidationError
from airflow_csv_ingest.ledger.known_rows import Summary
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.shortcuts.changed_rows import ChangedRows
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows
from airflow_csv_ingest.orders_loader.write.shortcuts.precheck import KnownFaults
from airflow_csv_ingest.orders_loader.write.shortcuts.row_hashes import StoredRows
from airflow_csv_ingest.orders_loader.write.shortcuts.skipping_scan import SkippingScan
from airflow_csv_ingest.orders_loader.write.shortcuts.table_check import CannotSkipError, check_table
from airflow_csv_ingest.orders_loader.write.written import FileKeys, WriteResult, result_of
from airflow_csv_ingest.postgres.transaction import looking_rows_up
from airflow_csv_ingest.reading.read_ahead import read_ahead


def skip_path(
    context: WriteContext, known: KnownRows, summary: Summary, known_faults: KnownFaults | None
) -> WriteResult | None:
    """Write the file, or return None if a key may repeat. Raises `CannotSkipError` if each row must be compared."""
    stored = StoredRows(known.store, summary)
    with looking_rows_up(context.conn):
        try:
            scan, table = _write_unknown_rows(context, known, stored, known_faults)
        except (ValidationError, TemporaryError):  # only all its rows can refuse a file, and a repeated key can clash
            raise CannotSkipError from None
        scanned, skipped = scan.outcome()
        if scanned.may_repeat_a_key:
            return None
        applied = table.finish(skipped.gone, scanned)

    if applied.changes.spared_deletes or table.has_met_another_writer:
        known.store.forget()
    else:
        known.save(scan.new, stored, table.counts, written_rows=table.inserted + table.updated)
    keys = FileKeys(scanned.keys, scanned.bad_keys, held_lines=LineSet(), skipped=skipped)
    breaks_a_foreign_key = known_faults is not None and known_faults.breaks_a_foreign_key
    return result_of(scanned, applied, scan.rejects, keys, breaks_a_foreign_key)


def _write_unknown_rows(
    context: WriteContext, known: KnownRows, stored: StoredRows, known_faults: KnownFaults | None
) -> tuple[SkippingScan, ChangedRows]:
    """Start to read while the table is checked. If others have written to it, start again without their rows."""
    scan = SkippingScan(context, known, stored, known_faults)
    with read_ahead(scan.chunks()) as chunks:
        start = check_table(context, stored.summary)
        table = ChangedRows(context, start)
        if start.edits is None:
            table.write(chunks)
            return scan, table

    if stored.start_again_without(start.edits.keys) != start.edits.lost_rows:
        raise CannotSkipError
    scan = SkippingScan(context, known, stored, known_faults, start.edits.keys)
    with read_ahead(scan.chunks()) as chunks:
        table.write(chunks)
    return scan, table
