"""Writing only the rows that the ledger does not know, so that a full export costs little more than what has changed.

The server writes each batch of changed rows while the reader looks for the next. Deletes come last.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from airflow_csv_ingest.errors import TemporaryError, ValidationError
from airflow_csv_ingest.ledger.known_rows import Summary
from airflow_csv_ingest.orders_loader.write import stage
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet, RepeatWatch, keys_of
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.orders_loader.write.scan import FileScan, ScanSummary
from airflow_csv_ingest.orders_loader.write.shortcuts.changed_rows import CannotSkipError, ChangedRows
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows
from airflow_csv_ingest.orders_loader.write.shortcuts.precheck import KnownFaults
from airflow_csv_ingest.orders_loader.write.shortcuts.row_hashes import NewRows, StoredRows
from airflow_csv_ingest.orders_loader.write.written import FileKeys, SkippedKeys, WriteResult, result_of
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, CopyWriter
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.known_lines import LineHashing
from airflow_csv_ingest.reading.read_ahead import read_ahead


def skip_path(
    context: WriteContext, known: KnownRows, summary: Summary, known_faults: KnownFaults | None
) -> WriteResult | None:
    """Write the file, or return None if a key may repeat. Raises `CannotSkipError` if each row must be compared."""
    rejects = Rejects(context.ledger, context.source.load_id, context.plan.max_bad_rows)
    sorter = _Sorter(context, known, summary, rejects, known_faults)
    try:
        with read_ahead(sorter.chunks()) as ready, CopyWriter(context.conn) as writer:
            table = ChangedRows(context, summary)
            has_staged_rows = False
            for chunk in ready:
                writer.write(chunk)
                has_staged_rows |= chunk.destination.table_and_columns == stage.STAGE
                if has_staged_rows and not ready.is_ahead:
                    writer.flush()
                    table.apply_stage()
                    has_staged_rows = False
            writer.flush()
            if has_staged_rows:
                table.apply_stage()
    except (ValidationError, TemporaryError):  # only all its rows can refuse a file, and a repeated key can clash
        raise CannotSkipError from None

    scan, skipped = sorter.outcome()
    if scan.may_repeat_a_key:
        return None
    applied = table.finish(skipped.gone, scan)
    met_unknown_keys = table.updated + table.unchanged > sorter.new.count - len(skipped.new_lines)
    if applied.changes.spared_deletes or (met_unknown_keys and table.may_have_met_an_uncounted_row):
        known.store.forget()
    else:
        known.save(sorter.new, sorter.stored, table.expected, written_rows=table.inserted + table.updated)
    keys = FileKeys(scan.keys, scan.bad_keys, held_lines=LineSet(), skipped=skipped)
    return result_of(scan, applied, rejects, keys, known_faults is not None and known_faults.breaks_a_foreign_key)


class _Sorter:
    """Tells known rows from the others. A second thread runs `chunks` to its end, before `outcome` is asked for."""

    def __init__(
        self,
        context: WriteContext,
        known: KnownRows,
        summary: Summary,
        rejects: Rejects,
        known_faults: KnownFaults | None,
    ) -> None:
        self.stored = StoredRows(known.store, summary)
        self.new = NewRows()
        self._known = known
        self._last_load_id = summary.load_id
        self._plan = context.plan
        self._reader = context.source.reader
        self._faults = known_faults.faults if known_faults else None
        self._passes_over_lines = not (known_faults or self.stored.traits.needs_all_rows)
        self._repeats = RepeatWatch()
        self._scan = FileScan(context.plan, context.source, rejects, self._leave_out_known, self._repeats)
        self._converted_known_rows = 0
        self._outcome: tuple[ScanSummary, SkippedKeys] | None = None

    def chunks(self) -> Iterator[CopyChunk]:
        """Yield the rows to stage, and the bad ones."""
        self.stored.build_index()
        hashing = LineHashing(self.stored if self._passes_over_lines else None) if self._reader.layout else None
        with self._scan.batches(None, self._faults, hashing) as batches:
            for rows, chunks_of_bad_rows in batches:
                yield from chunks_of_bad_rows
                if len(rows):
                    yield stage.chunk_for(stage.STAGE, self._plan.columns, rows)
        self.stored.drop_index()
        self._outcome = self._sum_up()

    def outcome(self) -> tuple[ScanSummary, SkippedKeys]:
        """Raises `CannotSkipError` unless the known lines mean what they did."""
        assert self._outcome
        traits = self._reader.findings.traits
        is_in_doubt = self._passes_over_lines and traits.needs_all_rows
        if self._reader.layout and (is_in_doubt or traits.conventions != self.stored.traits.conventions):
            raise CannotSkipError
        if not self._outcome[0].may_repeat_a_key and not self.stored.second_halves_agree():
            raise CannotSkipError
        return self._outcome

    def _leave_out_known(self, rows: Rows) -> Rows:
        hashes = self._known.hashes_of(rows)
        places = self.stored.look_up(hashes)
        is_new = places < 0
        self.stored.note_seen(places[~is_new], hashes[~is_new])
        self._converted_known_rows += int(np.count_nonzero(~is_new))
        rows = rows.where(is_new)
        if len(rows):
            self.new.add(hashes[is_new], keys_of(rows, self._plan.key_names))
        return rows

    def _sum_up(self) -> tuple[ScanSummary, SkippedKeys]:
        """Compare the keys of the other rows with those of the known ones, which the ledger has."""
        unseen = KeySet()
        for seen_keys, unseen_keys in self.stored.seen_and_unseen_keys():
            self._repeats.add(seen_keys)
            unseen.add_without_lines(unseen_keys)
        scan = self._scan.summary()
        skipped = SkippedKeys(
            last_load_id=self._last_load_id,
            keys_of_last_load=self.stored.count,
            gone=unseen.without(unseen.lines_among(scan.keys.parts)),
            new_lines=scan.keys.without(scan.keys.lines_among(unseen.parts)).lines(),
            read=lambda: (seen for seen, _ in self.stored.seen_and_unseen_keys()),
        )
        rows = scan.rows + self.stored.seen - self._converted_known_rows
        return replace(scan, rows=rows, may_repeat_a_key=scan.may_repeat_a_key or self.stored.saw_a_row_twice), skipped
