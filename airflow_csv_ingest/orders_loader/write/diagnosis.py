"""Finding the changes that the table refuses by trying them on it, which finds every kind of fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources import files

import psycopg

from airflow_csv_ingest.errors import TemporaryError, ValidationError
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write import server_faults
from airflow_csv_ingest.orders_loader.write.apply import ApplyResult, apply_changes, check_deferrable_sql
from airflow_csv_ingest.orders_loader.write.diff import CHANGES, ChangeSet, recount_writes
from airflow_csv_ingest.orders_loader.write.server_faults import EXCLUSION_VIOLATION, FAULTS, UNIQUE_VIOLATION
from airflow_csv_ingest.orders_loader.write.statements import Statements
from airflow_csv_ingest.orders_loader.write.triggers import changed_key_error
from airflow_csv_ingest.orders_loader.write.write_order import STEPS, number_steps
from airflow_csv_ingest.postgres import Connection, literal, run
from airflow_csv_ingest.postgres.errors import ROW_ERRORS, is_row_error, refusal

_WRITE_IN_RUNS = (files(__package__) / "diagnosis.sql").read_text("utf-8")
_JOIN_SETTINGS = "select current_setting('enable_hashjoin'), current_setting('enable_mergejoin')"
_RESTORE_JOIN_SETTINGS = "select set_config('enable_hashjoin', $1, true), set_config('enable_mergejoin', $2, true)"

_REFUSED_INSERT_HAS_A_ROW = f"""
    select from {CHANGES} s join {FAULTS} f using (line) join {{table}} t on {{same_key}}
    where s.old_row is null
    limit 1"""

# The key's own index refused a row, though no other row has the key that the file gives it.
_CLASH_ON_ANOTHER_KEY = f"""
    select from {CHANGES} s join {FAULTS} f using (line)
    where f.error_code = '{UNIQUE_VIOLATION}'
      and string_to_array(f.column_name, ', ') @> $1::text[]
      and string_to_array(f.column_name, ', ') <@ $2::text[]
      and (s.old_row is not null or not exists (select from {{table}} t where {{same_key}}))
    limit 1"""


def apply_or_find_faults(
    conn: Connection, statements: Statements, changes: ChangeSet, faults_allowed: int
) -> ApplyResult:
    """Apply the changes, less those that the table refuses, whose faults are recorded.

    Nothing is applied if more than `faults_allowed` rows then have a fault.
    """
    plan = statements.plan
    applied = _try_to_apply(conn, statements, changes)
    if isinstance(applied, ApplyResult):
        return applied

    if changes.relation != CHANGES:
        run(conn, f"create temp table {CHANGES} on commit drop as select * from {changes.relation} s")
        changes = replace(changes, relation=CHANGES)
    number_steps(conn, plan)
    most_faults = min(max(faults_allowed, 0) + server_faults.FAULTS_PAST_THE_LIMIT, 2**30)
    with _blaming_the_deletes(plan):
        _write_in_runs(conn, statements, changes, most_faults, keep=False)
    _require_rows_at_fault(conn, plan)
    if server_faults.count_rows(conn) > faults_allowed:
        return ApplyResult(changes)

    changes = _without_faulty(conn, plan, changes)
    applied = _try_to_apply(conn, statements, changes)
    if isinstance(applied, ApplyResult):
        return applied
    if applied.sqlstate not in (UNIQUE_VIOLATION, EXCLUSION_VIOLATION):
        raise _refusal_of_the_whole(conn, plan, changes, applied)

    # The rows hand unique values on to each other, so they go in only in their order.
    def write_in_order(changes: ChangeSet) -> tuple[ChangeSet, int]:
        written = _write_in_runs(conn, statements, changes, most_faults, keep=True)
        changes = _without_faulty(conn, plan, changes)
        return changes, max(changes.to_update + changes.to_insert - written, 0)

    with _blaming_the_deletes(plan):
        return apply_changes(conn, statements, changes, write_in_order)


def _try_to_apply(conn: Connection, statements: Statements, changes: ChangeSet) -> ApplyResult | psycopg.Error:
    """Apply all changes at once, or undo that and return the error with which the table refused a row."""
    try:
        with conn.transaction():
            return apply_changes(conn, statements, changes)
    except psycopg.Error as error:
        if not is_row_error(error):
            raise
        return error


def _without_faulty(conn: Connection, plan: Plan, changes: ChangeSet) -> ChangeSet:
    for table in (CHANGES, STEPS):
        run(conn, f"delete from {table} where line in (select line from {FAULTS})")
    return recount_writes(conn, plan, changes)


def _write_in_runs(conn: Connection, statements: Statements, changes: ChangeSet, most_faults: int, keep: bool) -> int:
    """Write the changes a few at a time, record those that fail, and return the count of rows written.

    Unless they are to be kept, the deletes are tried too, and all is undone.
    """
    table = statements.plan.table
    [join_settings] = run(conn, _JOIN_SETTINGS)
    body = _WRITE_IN_RUNS.format(
        steps=STEPS,
        faults=FAULTS,
        table=f"{literal(table.sql)}::regclass",
        delete=statements.delete_unreferenced(changes) if changes.to_delete and not keep else "null",
        write=_write_a_run(statements, changes),
        check_deferrable=check_deferrable_sql(table) or "null",
        row_errors=ROW_ERRORS,
        most_faults=most_faults,
        keep=literal(keep),
    )
    run(conn, f"do {literal(body)}")
    run(conn, _RESTORE_JOIN_SETTINGS, *join_settings)
    [(written,)] = run(conn, "select current_setting('csv_ingest.rows_written')::bigint")
    return int(written)


def _write_a_run(statements: Statements, changes: ChangeSet) -> str:
    """Return PL/pgSQL that writes the rows of `_steps`, and adds their count to `_touched`."""
    plan = statements.plan
    only = "s.line = any (_lines)"
    by_address = not plan.key_is_unique_within_bounds  # the key may have no index, and the table's lock holds the rows
    count = "get diagnostics _count = row_count; _touched := _touched + _count"
    code = [f"_lines := array (select line from {STEPS} where step = any (_steps))"]
    if plan.table.self_references:
        code.append(f"{statements.update_and_insert(changes, only, by_address)} into _touched")
    else:
        if changes.to_update:
            code += [statements.update(changes, only, by_address), count]
        if changes.to_insert:
            code += [statements.insert(changes, only), count]
    return "; ".join(code)


def _require_rows_at_fault(conn: Connection, plan: Plan) -> None:
    """Raise if a fault is the doing of another writer or of a trigger that changes the key, and not of the file."""
    if not plan.matches_by_key:
        return
    table = plan.table
    if run(conn, _REFUSED_INSERT_HAS_A_ROW.format(table=table.sql, same_key=plan.same_key_sql)).rowcount:
        raise TemporaryError(f"another writer inserted some of these keys into {table} under the load")
    if table.has_triggers_or_rules and not table.has_row_security:
        same_key = " and ".join(f"t.{column.sql} = {column.staged()}" for column in plan.key)
        query = _CLASH_ON_ANOTHER_KEY.format(table=table.sql, same_key=same_key)
        if run(conn, query, plan.key_names, plan.identifying_names).rowcount:
            raise changed_key_error(conn, plan)


@contextmanager
def _blaming_the_deletes(plan: Plan) -> Iterator[None]:
    """Explain a refusal that no row of the file has caused, since those are all caught one by one."""
    try:
        yield
    except psycopg.Error as error:
        if not is_row_error(error):
            raise
        raise _refusal_of_the_deletes(plan, error) from error


def _refusal_of_the_deletes(plan: Plan, error: psycopg.Error) -> ValidationError:
    advice = "" if plan.key else ". Without target.key, a changed row is deleted and inserted again"
    return refusal(error, f"it lacks rows that the table refuses to delete{advice}")


def _refusal_of_the_whole(conn: Connection, plan: Plan, changes: ChangeSet, error: psycopg.Error) -> ValidationError:
    """Explain a refusal of rows that the table takes one by one, as by a statement trigger."""
    [(first, count)] = run(conn, f"select min(line), count(*) from {changes.writes} s")
    if first is None:
        return _refusal_of_the_deletes(plan, error)
    return refusal(error, f"the table refuses the {count:,} changes from here on as a whole", line=first)
