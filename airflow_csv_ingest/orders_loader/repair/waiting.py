"""Marking the changes of an undone load that lie under those of later loads."""

from airflow_csv_ingest.orders_loader.plan import PlanColumn
from airflow_csv_ingest.orders_loader.repair.entries import ENTRIES, Entries
from airflow_csv_ingest.orders_loader.repair.later_loads import Cover
from airflow_csv_ingest.orders_loader.repair.own_rows import is_own_sql
from airflow_csv_ingest.orders_loader.write.change_feed import is_its_delete_sql
from airflow_csv_ingest.orders_loader.write.held_rows import HELD, copy_held_keys
from airflow_csv_ingest.postgres import run


def mark_all(entries: Entries) -> None:
    _mark(entries, "true")


def mark_other_days(entries: Entries) -> None:
    """Mark a window's changes outside the days of its plan."""
    plan = entries.plan
    day = plan.column(entries.header.roles["window"])
    its_day = f"coalesce({entries.before_update(day)}, {entries.before_delete(day)}, {entries.as_written(day)})"
    is_on_the_days = f"exists (select from (select {its_day} as {day.sql}) t where {plan.restriction_sql})"
    _mark(entries, f"{its_day} is not null and not {is_on_the_days}")
    _mark(entries, f"{its_day} is null and not exists (select from {plan.table.sql} t where {plan.same_key_sql})")


def mark_held_keys(entries: Entries, cover: Cover) -> None:
    ledger = entries.ledger
    for key in {key for _, key in cover.holders}:
        load_ids = [load_id for load_id, its_key in cover.holders if its_key == key]
        copy_held_keys(ledger, HELD, key, load_ids)
        is_held = " and ".join(f"{_value_in(entries, column)} = {column.staged('h')}" for column in key)
        _mark(entries, f"exists (select from {HELD} h where {is_held})")
        run(ledger.conn, f"drop table {HELD}")


def mark_higher_versions(entries: Entries) -> None:
    """Mark the keys to which a load of any day has since given another version, or which one has deleted."""
    ledger = entries.ledger
    plan = entries.plan
    assert plan.version
    deleted_since = f"{is_its_delete_sql(ledger, plan)} and d.load_id > {entries.load_id}"
    _mark(entries, f"exists (select from {ledger.sql_name('deleted_keys')} d where {deleted_since})")
    is_another = f"t.{plan.version.sql} is distinct from {entries.as_written(plan.version)} and {plan.is_live_sql}"
    is_by_a_load = f"{plan.same_key_sql} and {is_another} and {is_own_sql(ledger)}"
    _mark(entries, f"exists (select from {plan.table.sql} t where {is_by_a_load})")


def _value_in(entries: Entries, column: PlanColumn) -> str:
    plan = entries.plan
    if column in plan.key:
        return column.staged()
    return entries.as_written(column) if column == plan.version else column.constant(plan.bounds[column.name])


def _mark(entries: Entries, condition: str) -> None:
    run(entries.ledger.conn, f"update {ENTRIES} s set waits = true where not waits and {condition}")
