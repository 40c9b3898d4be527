"""Writing on trust that no key repeats and that the table takes every row.

Where that proves wrong, all is undone and the staged path takes over. So a clean file pays nothing for the checks.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import psycopg

from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.held_rows import HolderGroup
from airflow_csv_ingest.orders_loader.write.key_sets import KeySet, keys_of, stored_parts
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.shortcuts import precheck
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows
from airflow_csv_ingest.orders_loader.write.shortcuts.precheck import KnownFaults
from airflow_csv_ingest.orders_loader.write.shortcuts.routed_path import routed_path
from airflow_csv_ingest.orders_loader.write.shortcuts.skip_path import skip_path
from airflow_csv_ingest.orders_loader.write.shortcuts.table_check import CannotSkipError
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.errors import is_row_error

# For a bad value of these types the server raises a data error. For others it may raise the error of bad SQL.
_TYPES_WITH_DATA_ERRORS = ("json", "jsonb", "bytea", "interval", "inet", "cidr", "macaddr", "time with time zone")


def applies(plan: Plan, holders: Sequence[HolderGroup]) -> bool:
    """Tell whether each fault would show as an error, and whether keys can be compared without the server."""
    if plan.version or plan.delete_flag:
        return False
    if plan.table.has_unvalidated_domain:  # an unchanged row is not written, so its fault would raise no error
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
    known = None if held_lines else KnownRows.if_applicable(context)
    if written := _try_to_write(context, held_lines, known, known_faults=None):
        return written
    if known_faults := precheck.check_file(context.conn, context.plan, context.source.reader, held_lines):
        written = _try_to_write(context, held_lines, known, known_faults)
        return written and replace(written, breaks_a_foreign_key=known_faults.breaks_a_foreign_key)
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


def _try_to_write(
    context: WriteContext, held_lines: LineSet, known: KnownRows | None, known_faults: KnownFaults | None
) -> WriteResult | None:
    """Skip the known rows if that is right, and else compare each row."""
    if known and (summary := known.summary()):
        try:
            return _all_or_nothing(context.conn, partial(skip_path, context, known, summary, known_faults))
        except CannotSkipError:
            known.store.forget()
    if known:
        known.count_a_miss()
    to_learn = known if known and known.are_worth_learning else None
    return _all_or_nothing(context.conn, partial(routed_path, context, held_lines, to_learn, known_faults))


def _all_or_nothing(conn: Connection, write: Callable[[], WriteResult | None]) -> WriteResult | None:
    """Take a write back unless it gives a result. It gives none if the table refuses a row."""
    run(conn, "savepoint csv_ingest_fast_path")
    try:
        if written := write():
            return written
    except CannotSkipError:
        run(conn, "rollback to csv_ingest_fast_path")
        raise
    except psycopg.Error as error:
        if not is_row_error(error):
            raise
    run(conn, "rollback to csv_ingest_fast_path")
    return None
