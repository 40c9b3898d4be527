"""Writing only the rows that the ledger does not know, so that a full export costs little more than what has changed.

The server writes each batch of changed rows while the reader looks for the next. Deletes come last.
"""

import psycopg

from airflow_csv_ingest.errors import TemporaryError, ValidationError
from airflow_csv_ingest.ledger.known_rows import KnownRowsSummary
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.shortcuts.changed_rows import ChangedRows
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows
from airflow_csv_ingest.orders_loader.write.shortcuts.precheck import KnownFaults
from airflow_csv_ingest.orders_loader.write.shortcuts.row_hashes import StoredHashes
from airflow_csv_ingest.orders_loader.write.shortcuts.skipping_scan import SkippingScan
from airflow_csv_ingest.orders_loader.write.shortcuts.table_check import CannotSkipError, check_table
from airflow_csv_ingest.orders_loader.write.written import FileKeys, WriteResult, result_of
from airflow_csv_ingest.postgres.transaction import preferring_index_scans
from airflow_csv_ingest.reading.read_ahead import read_ahead

CHUNKS_AHEAD = 5
"""How many the reader may prepare. Those that are ready are applied together, which spares round trips."""


def skip_path(
    context: WriteContext, known: KnownRows, summary: KnownRowsSummary, known_faults: KnownFaults | None
) -> WriteResult | None:
    """Write the file, or return None if a key may repeat. Raises `CannotSkipError` if each row must be compared."""
    stored = StoredHashes(known.store, summary)
    with preferring_index_scans(context.conn):
        try:
            scan, writer = _write_unknown_rows(context, known, stored, known_faults)
        except (ValidationError, TemporaryError, psycopg.errors.UniqueViolation):
            # The shortcut may have caused these. A new row may want the unique value of one that is yet to be deleted.
            raise CannotSkipError from None
        scanned, skipped = scan.outcome()
        if scanned.may_repeat_a_key:
            return None
        applied = writer.finish(skipped.gone, scanned)
    # Which of the table's own rows a cascade reaches depends on the order of the writes, and here deletes come last.
    if any(cascade.is_own for cascade in applied.losses.cascades):
        raise CannotSkipError

    if applied.changes.spared_deletes or writer.has_met_another_writer:
        known.store.forget()
    else:
        known.save(scan.new, stored, writer.counts, written_rows=writer.inserted + writer.updated)
    keys = FileKeys(scanned.keys, scanned.bad_keys, held_lines=LineSet(), skipped=skipped)
    return result_of(scanned, applied, scan.rejects, keys)


def _write_unknown_rows(
    context: WriteContext, known: KnownRows, stored: StoredHashes, known_faults: KnownFaults | None
) -> tuple[SkippingScan, ChangedRows]:
    """Start to read while the table is checked. If others have written to it, start again without their rows."""
    scan = SkippingScan(context, known, stored, known_faults)
    with read_ahead(scan.chunks(), CHUNKS_AHEAD) as chunks:
        start = check_table(context, stored.summary)
        writer = ChangedRows(context, start)
        if start.edits is None:
            writer.write(chunks)
            return scan, writer

    # A row that has gone must be a known one that was updated. Otherwise one was deleted, and nothing shows which.
    if stored.start_again_without(start.edits.keys) != start.edits.lost_rows:
        raise CannotSkipError
    scan = SkippingScan(context, known, stored, known_faults, start.edits.keys)
    with read_ahead(scan.chunks(), CHUNKS_AHEAD) as chunks:
        writer.write(chunks)
    return scan, writer
