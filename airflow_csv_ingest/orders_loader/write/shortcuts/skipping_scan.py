"""One pass over the file that leaves out the known rows. Their keys come from the ledger."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.orders_loader.write import stage
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet, RepeatWatch, keys_of
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.orders_loader.write.scan import FileScan, ScanSummary
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows
from airflow_csv_ingest.orders_loader.write.shortcuts.precheck import KnownFaults
from airflow_csv_ingest.orders_loader.write.shortcuts.row_hashes import NewHashes, StoredHashes
from airflow_csv_ingest.orders_loader.write.shortcuts.table_check import CannotSkipError
from airflow_csv_ingest.orders_loader.write.written import SkippedKeys
from airflow_csv_ingest.postgres.copy_writer import CopyChunk
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.known_lines import LineHashing


class SkippingScan:
    """Reads a file, and yields its unknown rows. A second thread runs `chunks` to its end, and then `outcome` is ready.

    `keys_of_others` are those of the rows that someone else has written since the last load.
    """

    def __init__(
        self,
        context: WriteContext,
        known: KnownRows,
        stored: StoredHashes,
        known_faults: KnownFaults | None,
        keys_of_others: pa.Array | None = None,
    ) -> None:
        plan = context.plan
        self.new = NewHashes()
        self.rejects = Rejects(context.ledger, context.source.load_id, plan.max_bad_rows)
        self._plan = plan
        self._reader = context.source.reader
        self._known = known
        self._stored = stored
        self._keys_of_others = keys_of_others
        self._faults = known_faults.faults if known_faults else None
        self._passes_over_lines = not (known_faults or stored.traits.needs_all_rows)
        self._repeats = RepeatWatch()
        self._scan = FileScan(plan, context.source, self.rejects, self._leave_out_known, self._repeats)
        self._converted_known_rows = 0
        self._outcome: tuple[ScanSummary, SkippedKeys] | None = None

    def chunks(self) -> Iterator[CopyChunk]:
        """Yield the rows to stage, and the bad ones."""
        hashing = LineHashing(self._stored if self._passes_over_lines else None) if self._reader.layout else None
        with self._stored.indexed(), self._scan.batches(None, self._faults, hashing) as batches:
            for rows, chunks_of_bad_rows in batches:
                yield from chunks_of_bad_rows
                if len(rows):
                    yield stage.chunk_for(stage.STAGE, self._plan.columns, rows)
        self._outcome = self._compare_keys()  # here, as the server is still busy

    def outcome(self) -> tuple[ScanSummary, SkippedKeys]:
        """Raises `CannotSkipError` unless the rows that were left out are the known ones, and mean what they did."""
        assert self._outcome
        scanned, skipped = self._outcome
        traits = self._reader.findings.traits
        is_in_doubt = self._passes_over_lines and traits.needs_all_rows
        if self._reader.layout and (is_in_doubt or traits.conventions != self._stored.traits.conventions):
            raise CannotSkipError
        if not scanned.may_repeat_a_key and not self._stored.second_halves_agree():
            raise CannotSkipError
        return scanned, skipped

    def _leave_out_known(self, rows: Rows) -> Rows:
        hashes = self._known.hashes_of(rows)
        places = self._stored.look_up(hashes)
        is_new = places < 0
        self._stored.note_seen(places[~is_new], hashes[~is_new])
        self._converted_known_rows += int(np.count_nonzero(~is_new))
        rows = rows.where(is_new)
        if len(rows):
            self.new.add(hashes[is_new], keys_of(rows, self._plan.key_names))
        return rows

    def _compare_keys(self) -> tuple[ScanSummary, SkippedKeys]:
        """Find whether a key repeats, and which keys have come and gone."""
        stored = self._stored
        unseen = KeySet()
        for seen_keys, unseen_keys in stored.seen_and_unseen_keys():
            self._repeats.add(seen_keys)
            unseen.add_without_lines(unseen_keys)
        if self._plan.deletes and self._keys_of_others is not None:  # their rows go too, unless the file has them
            unseen.add_without_lines(self._keys_of_others)
        scanned = self._scan.summary()
        sent = scanned.keys
        skipped = SkippedKeys(
            read=lambda: (seen for seen, _ in stored.seen_and_unseen_keys()),
            last_load_id=stored.summary.load_id,
            keys_of_last_load=stored.count,
            gone=unseen.without(unseen.lines_among(sent.parts)),
            new_lines=sent.without(sent.lines_among(unseen.parts)).lines(),
        )
        rows = scanned.rows + stored.seen - self._converted_known_rows
        may_repeat_a_key = scanned.may_repeat_a_key or stored.saw_a_row_twice
        return replace(scanned, rows=rows, may_repeat_a_key=may_repeat_a_key), skipped
