"""Writing the few rows that are not skipped, one batch at a time, and keeping track of the table's checksum."""

from dataclasses import replace

from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger.known_rows import Summary
from airflow_csv_ingest.orders_loader.plan import staged_values
from airflow_csv_ingest.orders_loader.write import diff
from airflow_csv_ingest.orders_loader.write.apply import ApplyResult, apply_changes
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.diff import CHANGES, ChangeSet
from airflow_csv_ingest.orders_loader.write.key_history import in_stored_order
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet, copy_keys
from airflow_csv_ingest.orders_loader.write.scan import ScanSummary
from airflow_csv_ingest.orders_loader.write.shortcuts.xmin_checksum import (
    CREATE_OWN_ROW,
    OWN_ROW,
    XminChecksum,
    checksum_sql,
    rows_in_reach,
)
from airflow_csv_ingest.orders_loader.write.stage import STAGE
from airflow_csv_ingest.postgres import has_rows, run
from airflow_csv_ingest.postgres.transaction import temporary

_GONE = temporary("gone")

# The checksum has just read the table's pages. At the usual cost, each batch would read them all again.
_PREFER_INDEXES = "set local random_page_cost = 0.05"

# One statement, so that all see the table at one moment. No transaction before the last column's is still running.
_CHECKSUMS = """
    select *, pg_snapshot_xmin(pg_current_snapshot())::xid::text
    from ({of_the_last_load}) last_load, ({of_days_left_behind}) left_behind, ({of_new_days}) new_days, ({own}) own"""

_MATCH = f"""
    analyze {STAGE} ({{key}});
    drop table if exists {CHANGES};
    create temp table {CHANGES} on commit drop as
        select s.*, t.old_row, t.old_table, t.old_mark, t.is_live, t.old_row is null or {{differs}} as has_changed
        from {STAGE} s left join ({{stored}}) t on {{same_key}};
    truncate {STAGE};
    with unchanged as (delete from {CHANGES} where not has_changed returning old_mark)
    select count(*), coalesce(bool_or(age(old_mark) <= age('{{horizon}}'::xid)), false) from unchanged;
    select * from (select count(*) filter (where old_row is null), count(old_row) from {CHANGES}) counts,
                  ({checksum_sql(f"{CHANGES} where is_live", mark="old_mark")}) old_rows"""


class CannotSkipError(Exception):
    """It was wrong to skip known rows, or may have been."""


class ChangedRows:
    """Changes a table in which the known rows are just as the last load left them."""

    def __init__(self, context: WriteContext, summary: Summary) -> None:
        """Raises `CannotSkipError` if they are not."""
        self._context = context
        self._conn = context.conn
        self._plan = context.plan
        self.inserted = 0
        self.updated = 0
        self.unchanged = 0
        self.may_have_met_an_uncounted_row = False
        """An unchanged row was so new that the checksum may not have it."""

        last_plan = self._plan
        today = then = "true"
        if context.window_column and summary.window_from and summary.window_to:
            today = self._plan.within_bounds_sql
            then = context.window_column.within_sql(Days(summary.window_from, summary.window_to))
            last_plan = replace(last_plan, restriction_sql=then)
        self._left_behind = f"{rows_in_reach(last_plan)} and not ({today})"
        query = _CHECKSUMS.format(
            of_the_last_load=checksum_sql(rows_in_reach(last_plan)),
            of_days_left_behind=checksum_sql(self._left_behind),
            of_new_days=checksum_sql(f"{rows_in_reach(self._plan)} and not ({then})"),
            own=checksum_sql(OWN_ROW),
        )
        statements = [CREATE_OWN_ROW, _PREFER_INDEXES, query]
        [(*sums, self._horizon)] = run(self._conn, "; ".join(statements)).set_result(-1)
        of_the_last_load, left_behind, new_days, self._own_row = map(XminChecksum.of, sums[::2], sums[1::2])
        if of_the_last_load != XminChecksum.of(summary.row_count, summary.checksum) or new_days.row_count:
            raise CannotSkipError
        self._rows_left_behind = left_behind.row_count
        self.expected = of_the_last_load - left_behind
        """The checksum after the changes so far."""

    def apply_stage(self) -> None:
        """Insert or update the staged rows that differ from the table's, and empty the stage."""
        plan = self._plan
        query = _MATCH.format(
            key=", ".join(column.stage_name for column in plan.key),
            stored=diff.stored_rows(plan, "true", also=["t.xmin as old_mark", f"{plan.is_live_sql} as is_live"]),
            same_key=" and ".join(f"{column.staged()} = t.{column.stage_name}" for column in plan.key),
            differs=diff.differs_sql(plan),
            horizon=self._horizon,
        )
        results = run(self._conn, query)
        [(unchanged, met_a_new_row)] = results.set_result(-2)
        [(to_insert, to_update, *old_rows)] = results.set_result(-1)
        self._apply(ChangeSet(CHANGES, to_insert, to_update))
        self.inserted += to_insert
        self.updated += to_update
        self.unchanged += unchanged
        self.may_have_met_an_uncounted_row |= met_a_new_row
        self.expected += self._own_row * (to_insert + to_update) - XminChecksum.of(*old_rows)

    def finish(self, gone: KeySet, scan: ScanSummary) -> ApplyResult:
        """Delete the known rows whose keys are `gone` from the file, if the mode deletes. Returns all changes."""
        plan = self._plan
        applied = ApplyResult(ChangeSet(CHANGES))
        if plan.deletes and (gone.parts or self._rows_left_behind):
            is_gone = self._send_keys(gone)
            if self._rows_left_behind and has_rows(self._conn, f"{self._left_behind} and not {is_gone}"):
                raise CannotSkipError  # a skipped line is of a day that the file must not have
            run(self._conn, f"drop table if exists {CHANGES}")
            changes = diff.find_changes(self._conn, plan, 0, scan.has_protected_keys, key_range=is_gone)
            changes = changes.sparing_deletes(plan, scan.unreadable_keys)
            self.expected -= XminChecksum.of_old_rows(self._conn, plan, changes)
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
