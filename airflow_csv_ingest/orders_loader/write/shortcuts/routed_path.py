"""Sending each row where it costs least: straight into the table if it is surely new, and else into the stage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from airflow_csv_ingest.orders_loader.write import new_table, stage
from airflow_csv_ingest.orders_loader.write.apply import apply_changes
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.diff import ChangeSet, find_changes
from airflow_csv_ingest.orders_loader.write.journal import DirectKeys
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.orders_loader.write.scan import FileScan, ScanSummary
from airflow_csv_ingest.orders_loader.write.shortcuts import direct, key_filter
from airflow_csv_ingest.orders_loader.write.shortcuts.diff_chunks import ChunkedDiff
from airflow_csv_ingest.orders_loader.write.shortcuts.key_filter import KeyFilter
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows, Learner
from airflow_csv_ingest.orders_loader.write.shortcuts.precheck import KnownFaults
from airflow_csv_ingest.orders_loader.write.written import FileKeys, WriteResult, result_of
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, CopyWriter
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.read_ahead import read_ahead

DIFF_AFTER_BYTES = 8 << 20  # of staged rows
SAMPLE_AFTER_ROWS = 5000  # that are staged


def routed_path(
    context: WriteContext, held_lines: LineSet, known: KnownRows | None, known_faults: KnownFaults | None
) -> WriteResult | None:
    """Write the file, and make its rows `known`. Returns None if a key may repeat."""
    conn = context.conn
    plan = context.plan
    rejects = Rejects(context.ledger, context.source.load_id, plan.max_bad_rows)
    scan = FileScan(plan, context.source, rejects)
    router = _Router(context, Learner(context, known) if known else None)
    router.send(scan, held_lines, known_faults)
    summary = scan.summary()
    if summary.may_repeat_a_key:
        return None
    changes = router.find_changes(summary).sparing_deletes(plan, summary.unreadable_keys)
    if router.learner:
        router.learner.save(changes, router.direct)
    applied = apply_changes(conn, context.statements, context.statements.prepare(conn, changes))
    new_table.add_primary_key(conn, plan)
    keys = FileKeys(summary.keys, summary.bad_keys, held_lines)
    written = result_of(summary, applied, rejects, keys, router.direct)
    return replace(written, direct_keys=router.direct_keys)


@dataclass(frozen=True)
class _RoutedRows:
    """A chunk that is ready to be sent, and what it holds."""

    chunk: CopyChunk
    direct: int = 0
    staged: Rows | None = None
    is_filtered: bool = False
    """The staged rows have been checked against the key filter."""


class _Router:
    """Sends one file. A second thread runs `_route`, and changes only the learner and the direct rows and keys."""

    def __init__(self, context: WriteContext, learner: Learner | None) -> None:
        conn = context.conn
        plan = context.plan
        mark = context.mark
        self.learner = learner
        self.direct = 0
        self.direct_keys = DirectKeys(plan.key_names)
        self._staged = 0
        self._bytes_since_diff = 0
        self._rows_since_sample = 0
        self._conn = conn
        self._plan = plan
        self._source = context.source
        self._mark = mark
        self._goes_direct = direct.applies(plan)
        self._direct_rows = direct.DirectRows(plan)
        self._key_filter: KeyFilter | None = None
        self._chunked_diff = None if plan.deletes or mark.no_rows_can_match else ChunkedDiff(conn, plan, mark)
        self._may_filter = self._chunked_diff is not None and self._goes_direct and key_filter.applies(plan)

    def send(self, scan: FileScan, held_lines: LineSet, known_faults: KnownFaults | None) -> None:
        with CopyWriter(self._conn) as writer, read_ahead(self._route(scan, held_lines, known_faults)) as ready:
            for routed in ready:
                if self._may_filter and routed.staged and not routed.is_filtered:
                    self._send_unfiltered(writer, routed, routed.staged)
                else:
                    self._write(writer, routed)
                if self.learner and self.learner.give_up_if_pointless(self.direct):
                    self.learner = None
                if self._chunked_diff and self._bytes_since_diff > DIFF_AFTER_BYTES:
                    self._bytes_since_diff = 0
                    writer.flush()
                    self._chunked_diff.diff_chunk(self._staged, self._note_writers_sql)
            for chunk in self._direct_rows.last_chunks():
                writer.write(chunk)
            writer.flush()

    def find_changes(self, summary: ScanSummary) -> ChangeSet:
        """Compare the staged rows with the table."""
        plan = self._plan
        mark = self._mark
        key_range = "true"
        if mark.column and self.direct:  # the rows that went straight in are not to be deleted
            key_range = f"(t.{mark.column.sql} > {mark.value_sql(mark.highest)}) is not true"
        if mark.no_rows_can_match or not (self._staged or plan.deletes):
            return ChangeSet.of_inserts(self._staged)
        if self._chunked_diff:
            among = self._key_filter.earlier_rows_sql if self._key_filter else "true"
            return self._chunked_diff.finish(self._staged, self._note_writers_sql, among)
        also = self._note_writers_sql(key_range)
        return find_changes(self._conn, plan, self._staged, summary.has_protected_keys, key_range, also=also)

    def _note_writers_sql(self, key_range: str) -> str:
        return self.learner.note_writers_sql(key_range) if self.learner else ""

    def _send_unfiltered(self, writer: CopyWriter, routed: _RoutedRows, rows: Rows) -> None:
        """Read the key filter if many of these rows are new. If there is one by then, route them again."""
        self._rows_since_sample += len(rows)
        if self._key_filter is None and self._rows_since_sample >= SAMPLE_AFTER_ROWS:
            self._rows_since_sample = 0
            writer.flush()
            bytes_left = self._source.size - self._source.reader.bytes_read + len(routed.chunk.data)
            self._key_filter = KeyFilter.read_if_worthwhile(self._conn, self._plan, rows, bytes_left)
        for again in self._route_good_rows(rows) if self._key_filter else [routed]:
            self._write(writer, again)

    def _write(self, writer: CopyWriter, routed: _RoutedRows) -> None:
        writer.write(routed.chunk)
        self.direct += routed.direct
        if routed.staged:
            self._staged += len(routed.staged)
            self._bytes_since_diff += len(routed.chunk.data)
            if self._chunked_diff:
                self._chunked_diff.note_staged(routed.staged)

    def _route(self, scan: FileScan, held_lines: LineSet, known_faults: KnownFaults | None) -> Iterator[_RoutedRows]:
        line_hashing = self.learner.line_hashing() if self.learner else None
        with scan.batches(held_lines, known_faults.faults if known_faults else None, line_hashing) as batches:
            for rows, chunks_of_bad_rows in batches:
                if len(rows) and (learner := self.learner):
                    learner.add(rows)
                if len(rows):
                    yield from self._route_good_rows(rows)
                yield from map(_RoutedRows, chunks_of_bad_rows)

    def _route_good_rows(self, rows: Rows) -> Iterator[_RoutedRows]:
        is_new = self._mark.flag_new_rows(rows) if self._goes_direct else np.zeros(len(rows), bool)
        if its_filter := self._key_filter:
            is_new |= its_filter.flag_new_rows(rows)
        if is_new.any():
            new_rows = rows.where(is_new)
            if self._plan.journal and self._plan.key:
                self.direct_keys.add(new_rows)
            yield _RoutedRows(self._direct_rows.chunk_for(new_rows), direct=len(new_rows))
        if not is_new.all():
            others = rows.where(~is_new)
            chunk = stage.chunk_for(stage.STAGE, self._plan.columns, others)
            yield _RoutedRows(chunk, staged=others, is_filtered=its_filter is not None)
