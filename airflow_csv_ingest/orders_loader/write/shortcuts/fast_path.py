"""Writing on trust that no key repeats and that the table takes every row.

Where that proves wrong, all is undone and the staged path takes over. So a clean file pays nothing for the checks.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import psycopg

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.write import new_table, stage
from airflow_csv_ingest.orders_loader.write.apply import apply_changes
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.diff import ChangeSet, find_changes
from airflow_csv_ingest.orders_loader.write.held_rows import HolderGroup
from airflow_csv_ingest.orders_loader.write.journal import DirectKeys
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet, keys_of, stored_parts
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.orders_loader.write.scan import FileScan, ScanSummary
from airflow_csv_ingest.orders_loader.write.shortcuts import direct, key_filter, known_rows, precheck
from airflow_csv_ingest.orders_loader.write.shortcuts.diff_chunks import ChunkedDiff, KeyRange
from airflow_csv_ingest.orders_loader.write.shortcuts.key_filter import KeyFilter
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows
from airflow_csv_ingest.orders_loader.write.shortcuts.precheck import KnownFaults
from airflow_csv_ingest.orders_loader.write.written import FileKeys, WriteResult, count_rows
from airflow_csv_ingest.postgres import run
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, CopyWriter
from airflow_csv_ingest.postgres.errors import is_row_error
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import to_numpy
from airflow_csv_ingest.reading.read_ahead import read_ahead

PAUSE_AFTER_BYTES = 8 << 20  # of staged rows, for the shortcuts that need the connection

# For a bad value of these types the server raises a data error. For others it may raise the error of bad SQL.
_TYPES_WITH_DATA_ERRORS = ("json", "jsonb", "bytea", "interval", "inet", "cidr", "macaddr", "time with time zone")


def applies(plan: Plan, holders: Sequence[HolderGroup]) -> bool:
    """Tell whether each fault would show as an error, and whether keys can be compared without the server."""
    if plan.version or plan.delete_flag:
        return False
    hold_whole_rows = all(group.columns is None and set(group.key) == set(plan.key) for group in holders)
    can_leave_out_held_rows = not holders or (hold_whole_rows and not plan.deletes)
    return plan.can_compare_keys and can_leave_out_held_rows and all(map(_shows_bad_values, plan.columns))


def _shows_bad_values(column: PlanColumn) -> bool:
    if column.is_cut_by_a_cast:
        return False
    return (column.type.element or column.type).kind != "other" or column.base_type in _TYPES_WITH_DATA_ERRORS


def fast_path(context: WriteContext) -> WriteResult | None:
    """Write the file, if need be once more without the rows that break a constraint. Returns None if neither works."""
    held_lines = _find_held_lines(context)
    if written := _try_to_write(context, held_lines, known_faults=None):
        return written
    if known_faults := precheck.check_file(context.conn, context.plan, context.source.reader, held_lines):
        return _try_to_write(context, held_lines, known_faults)
    return None


def _find_held_lines(context: WriteContext) -> LineSet:
    """Find the lines whose key a later load holds, in a first pass over the file for its keys alone."""
    if not context.holders:
        return context.source.superseded_lines
    key = context.plan.key_names
    keys = KeySet()
    with closing(context.source.reader.batches(key, only=key)) as batches:
        for batch in batches:
            keys.add(keys_of(batch.good, key), batch.good.lines)
    load_ids = [load_id for group in context.holders for load_id in group.load_ids]
    return keys.lines_among(stored_parts(context.ledger, load_ids, near=keys.parts))


def _try_to_write(context: WriteContext, held_lines: LineSet, known_faults: KnownFaults | None) -> WriteResult | None:
    conn = context.conn
    plan = context.plan
    rejects = Rejects(context.ledger, context.source.load_id, plan.max_bad_rows)
    scan = FileScan(plan, context.source, rejects)
    router = _Router(context, KnownRows(context) if known_rows.applies(context) else None)
    run(conn, "savepoint csv_ingest_fast_path")
    try:
        if not router.send_and_verify_skips(scan, held_lines, known_faults):
            run(conn, "rollback to csv_ingest_fast_path")
            known_rows.forget(context)
            return _try_to_write(context, held_lines, known_faults)
        summary = scan.summary()
        if not summary.may_repeat_a_key:
            changes = router.find_changes(summary).sparing_deletes(plan, summary.unreadable_keys)
            router.remember_rows(changes)
            changes = context.statements.prepare(conn, changes)
            applied = apply_changes(conn, context.statements, changes)
            new_table.add_primary_key(conn, plan)
            rejected = rejects.report.rows
            return WriteResult(
                counts=count_rows(
                    summary, applied, rejected=rejected, superseded=summary.held_rows, direct=router.direct
                ),
                bad_rows=rejects.report,
                first_rejects=rejects.kept,
                keys=FileKeys(summary.keys, summary.bad_keys, held_lines),
                direct_keys=router.direct_keys,
                losses=applied.losses,
                dropped_by_triggers=applied.dropped_by_triggers,
                spared_deletes=applied.changes.spared_deletes,
                breaks_a_foreign_key=known_faults is not None and known_faults.breaks_a_foreign_key,
            )
    except psycopg.Error as error:
        if not is_row_error(error):
            raise
    run(conn, "rollback to csv_ingest_fast_path")
    return None


@dataclass(frozen=True)
class _RoutedRows:
    """A chunk that is ready to be sent, and what it holds."""

    chunk: CopyChunk
    direct: int = 0
    staged: int = 0
    staged_keys: KeyRange | None = None


class _Router:
    """Sends the rows that are surely new straight into the table, and the rest into the stage.

    A second thread runs `_route`, and changes nothing here but the known rows and the direct keys.
    """

    def __init__(self, context: WriteContext, known_rows: KnownRows | None) -> None:
        conn = context.conn
        plan = context.plan
        mark = context.mark
        self.direct = 0
        self.direct_keys = DirectKeys(plan.key_names)
        self._staged = 0
        self._conn = conn
        self._plan = plan
        self._source = context.source
        self._known_rows = known_rows
        self._mark = mark
        self._goes_direct = direct.applies(plan)
        self._key_filter: KeyFilter | None = None
        self._chunked_diff = None if plan.deletes or mark.no_rows_can_match else ChunkedDiff(conn, plan, mark)

    def send_and_verify_skips(self, scan: FileScan, held_lines: LineSet, known_faults: KnownFaults | None) -> bool:
        """Send the whole file. Returns False if it was wrong to skip known rows, or may have been."""
        if self._known_rows is None or not self._known_rows.skips_rows:
            self._send(scan, held_lines, known_faults)
            return True
        try:
            self._send(scan, held_lines, known_faults)
        except ValidationError:  # only all its rows can refuse a file
            return False
        return self._known_rows.was_right_to_skip()

    def _send(self, scan: FileScan, held_lines: LineSet, known_faults: KnownFaults | None) -> None:
        bytes_since_pause = 0
        with CopyWriter(self._conn) as writer, read_ahead(self._route(scan, held_lines, known_faults)) as ready:
            for routed in ready:
                writer.write(routed.chunk)
                self.direct += routed.direct
                self._staged += routed.staged
                if self._known_rows and self._known_rows.gives_up(self.direct, self._staged):
                    self._known_rows = None
                if not (self._chunked_diff and routed.staged):
                    continue
                if routed.staged_keys:
                    self._chunked_diff.note_staged(routed.staged_keys)
                bytes_since_pause += len(routed.chunk.data)
                if bytes_since_pause > PAUSE_AFTER_BYTES:
                    bytes_since_pause = 0
                    writer.flush()
                    self._read_key_filter()
                    if not self._known_rows:  # its checksum needs the whole diff in one statement
                        self._chunked_diff.diff_chunk(self._staged)
            writer.flush()

    def find_changes(self, summary: ScanSummary) -> ChangeSet:
        """Compare the staged rows with the table."""
        plan = self._plan
        mark = self._mark
        key_range = "true"
        if mark.column and self.direct:  # the rows that went straight in are not to be deleted
            key_range = f"(t.{mark.column.sql} > {mark.value_sql(mark.highest)}) is not true"
        if self._known_rows:
            return self._known_rows.find_changes(summary, self._staged, key_range)
        if mark.no_rows_can_match or not (self._staged or plan.deletes):
            return ChangeSet.of_inserts(self._staged)
        if self._chunked_diff:
            return self._chunked_diff.finish(self._staged)
        return find_changes(self._conn, plan, self._staged, summary.has_protected_keys, key_range)

    def remember_rows(self, changes: ChangeSet) -> None:
        """Store the hashes by which the next load can skip rows."""
        if self._known_rows:
            self._known_rows.remember(changes, self.direct)

    def _read_key_filter(self) -> None:
        if self._key_filter is None and self._goes_direct and key_filter.applies(self._plan):
            bytes_left = self._source.size - self._source.reader.bytes_read
            self._key_filter = KeyFilter.read_if_worthwhile(self._conn, self._plan, bytes_left)

    def _route(self, scan: FileScan, held_lines: LineSet, known_faults: KnownFaults | None) -> Iterator[_RoutedRows]:
        line_hashing = self._known_rows.line_hashing(may_pass_over=known_faults is None) if self._known_rows else None
        with scan.batches(held_lines, known_faults.faults if known_faults else None, line_hashing) as batches:
            for rows, chunks_of_bad_rows in batches:
                if len(rows) and (still_hashing := self._known_rows):
                    rows = still_hashing.leave_out_known(rows)
                if len(rows):
                    yield from self._route_good_rows(rows)
                yield from map(_RoutedRows, chunks_of_bad_rows)

    def _route_good_rows(self, rows: Rows) -> Iterator[_RoutedRows]:
        is_new = self._mark.flag_new_rows(rows) if self._goes_direct else np.zeros(len(rows), bool)
        if self._key_filter:
            is_new |= self._key_filter.flag_new_rows(rows)
        if is_new.any():
            new_rows = rows.where(is_new)
            if self._plan.journal and self._plan.key:
                self.direct_keys.add(new_rows)
            yield _RoutedRows(direct.chunk_for_table(self._plan, new_rows), direct=len(new_rows))
        if not is_new.all():
            others = rows.where(~is_new)
            chunk = stage.chunk_for(stage.STAGE, self._plan.columns, others)
            yield _RoutedRows(chunk, staged=len(others), staged_keys=self._key_range(others))

    def _key_range(self, rows: Rows) -> KeyRange | None:
        if self._mark.column is None:
            return None
        values = to_numpy(rows.values[self._mark.column.name])
        return KeyRange(int(values.min()), int(values.max()))
