"""Writing the few rows that are not skipped, one batch at a time."""

from collections import Counter
from dataclasses import replace

from airflow_csv_ingest.orders_loader.plan import stage_names, staged_values
from airflow_csv_ingest.orders_loader.write import diff
from airflow_csv_ingest.orders_loader.write.apply import ApplyResult, apply_changes
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.diff import CHANGES, ChangeSet
from airflow_csv_ingest.orders_loader.write.key_history import in_stored_order
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet, copy_keys
from airflow_csv_ingest.orders_loader.write.scan import ScanSummary
from airflow_csv_ingest.orders_loader.write.shortcuts import xmin_counts
from airflow_csv_ingest.orders_loader.write.shortcuts.table_check import CannotSkipError, TableAtStart
from airflow_csv_ingest.orders_loader.write.stage import STAGE
from airflow_csv_ingest.postgres import has_rows, run
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, CopyWriter
from airflow_csv_ingest.postgres.transaction import temporary
from airflow_csv_ingest.reading.read_ahead import ReadAhead

_GONE = temporary("gone")

_MATCH = f"""
    analyze {STAGE} ({{key}});
    drop table if exists {CHANGES};
    create temp table {CHANGES} on commit drop as
        select s.*, t.old_row, t.old_table, t.old_xmin, t.is_live, t.old_row is null or {{differs}} as has_changed
        from {STAGE} s left join ({{stored}}) t on {{same_key}};
    truncate {STAGE};
    with unchanged as (delete from {CHANGES} where not has_changed returning old_xmin)
    select count(*) filter (where old_row is null), count(old_row) filter (where has_changed),
        {{of_changed_rows}}, {{of_unchanged_rows}}
    from {CHANGES}"""


class ChangedRows:
    """Changes the table, and keeps track of its `xmin` counts."""

    def __init__(self, context: WriteContext, start: TableAtStart) -> None:
        self._context = context
        self._conn = context.conn
        self._plan = context.plan
        self._start = start
        self.inserted = 0
        self.updated = 0
        self.counts = start.counts.copy()
        """As they are after the changes so far, unless another writer is at work."""
        self.has_met_another_writer = False

    def write(self, chunks: ReadAhead[CopyChunk]) -> None:
        """Send the chunks. Whenever the next one is not ready, use the time to apply the staged rows."""
        has_staged_rows = False
        with CopyWriter(self._conn) as writer:
            for chunk in chunks:
                writer.write(chunk)
                has_staged_rows |= chunk.destination.table_and_columns == STAGE
                if has_staged_rows and not chunks.is_ahead:
                    writer.flush()
                    self.apply_stage()
                    has_staged_rows = False
            writer.flush()
        if has_staged_rows:
            self.apply_stage()

    def apply_stage(self) -> None:
        """Insert or update the staged rows that differ from the table's, and empty the stage."""
        plan = self._plan
        query = _MATCH.format(
            key=stage_names(plan.key),
            stored=diff.stored_rows(plan, "true", also=["t.xmin as old_xmin", f"{plan.is_live_sql} as is_live"]),
            same_key=diff.match_sql(plan, [column.stage_name for column in plan.key]),
            differs=diff.differs_sql(plan),
            of_changed_rows=xmin_counts.counts_sql(f"{CHANGES} where has_changed and is_live", "old_xmin"),
            of_unchanged_rows=xmin_counts.counts_sql("unchanged", "old_xmin"),
        )
        [(to_insert, to_update, changed, unchanged)] = run(self._conn, query).set_result(-1)
        self._apply(ChangeSet(CHANGES, to_insert, to_update))
        self.inserted += to_insert
        self.updated += to_update
        last_writers = {*changed, *unchanged}
        self.has_met_another_writer |= not last_writers <= self._start.counts.keys()
        self.counts -= Counter(changed)
        self.counts += Counter({self._start.own_xmin: to_insert + to_update})

    def finish(self, gone: KeySet, scan: ScanSummary) -> ApplyResult:
        """Delete the rows whose keys are `gone` from the file, if the mode deletes. Returns all changes."""
        plan = self._plan
        left_behind = self._start.rows_left_behind
        applied = ApplyResult(ChangeSet(CHANGES))
        if plan.deletes and (gone.parts or left_behind):
            is_gone = self._send_keys(gone)
            if left_behind and has_rows(self._conn, f"{left_behind} and not {is_gone}"):
                raise CannotSkipError  # a skipped line is of a day that the file must not have
            run(self._conn, f"drop table if exists {CHANGES}")
            changes = diff.find_changes(self._conn, plan, 0, scan.has_protected_keys, key_range=is_gone)
            changes = changes.sparing_deletes(plan, scan.unreadable_keys)
            self.counts -= xmin_counts.of_old_rows(self._conn, plan, changes)
            applied = self._apply(changes)
        return replace(applied, changes=replace(applied.changes, to_insert=self.inserted, to_update=self.updated))

    def _apply(self, changes: ChangeSet) -> ApplyResult:
        statements = self._context.statements
        return apply_changes(self._conn, statements, statements.prepare(self._conn, changes))

    def _send_keys(self, keys: KeySet) -> str:
        """Return SQL that is true of the rows `t` with these keys."""
        key = in_stored_order(self._plan.key)
        copy_keys(self._conn, _GONE, key, (part.keys() for part in keys.parts))
        own_key = ", ".join(f"t.{column.sql}" for column in key)
        return f"({own_key}) in (select {staged_values(key)} from {_GONE} s)"
