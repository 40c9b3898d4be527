"""Keeping a late file off the rows that later loads hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn, stage_names
from airflow_csv_ingest.orders_loader.write.key_sets import copy_keys, stored_parts
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.write.server_faults import FAULTS
from airflow_csv_ingest.orders_loader.write.stage import PROTECTED_KEYS, STAGE
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.transaction import temporary

HELD = temporary("held")

# A row that is not written cannot be at fault, so its faults go too.
_DROP_ROWS = f"""
    with gone as (
        delete from {STAGE} s where exists (select from {HELD} h where {{is_held}}) returning line
    ), no_longer_faulty as (
        delete from {FAULTS} where line in (table gone)
    )"""

_KEEP_STORED_VALUES = f"""
    update {STAGE} s set {{settings}}
    from {{table}} t
    where {{same_key}} and exists (select from {HELD} h where {{is_held}})"""


@dataclass(frozen=True)
class HolderGroup:
    """Later loads whose rows a late file must spare. They share their key columns, and those that the file has too."""

    load_ids: Sequence[int]
    key: tuple[PlanColumn, ...]
    """In the order of the key history, which is by name."""
    columns: tuple[PlanColumn, ...] | None
    """The columns that they hold outside the key. None where they hold the whole row."""


def spare_held_rows(ledger: Ledger, plan: Plan, holders: Sequence[HolderGroup]) -> LineSet:
    """Change the stage so that it neither overwrites nor deletes what is held. Returns the lines taken out of it."""
    conn = ledger.conn
    lines = LineSet()
    for group in holders:
        copy_held_keys(ledger, HELD, group.key, group.load_ids)
        is_held = " and ".join(f"{column.staged()} = {column.staged('h')}" for column in group.key)
        if group.columns is None:
            lines.update(fetch_lines(conn, "gone", _DROP_ROWS.format(is_held=is_held)))
        elif group.columns:
            settings = ", ".join(f"{it.stage_name} = {it.in_table_sql}::{it.stage_type}" for it in group.columns)
            table = plan.table.sql
            run(
                conn,
                _KEEP_STORED_VALUES.format(settings=settings, table=table, same_key=plan.same_key_sql, is_held=is_held),
            )
        if plan.deletes:
            _keep_from_deletion(conn, plan, group)
        run(conn, f"drop table {HELD}")
    return lines


def copy_held_keys(ledger: Ledger, table: str, key: Sequence[PlanColumn], load_ids: Sequence[int]) -> None:
    """Create a temporary table of the keys that these loads hold."""
    copy_keys(ledger.conn, table, key, (part.keys() for part in stored_parts(ledger, load_ids)))


def _keep_from_deletion(conn: Connection, plan: Plan, group: HolderGroup) -> None:
    bounds = [column for column in group.key if column.name in plan.bounds]
    in_bounds = [f"{column.staged('h')} = {column.constant(plan.bounds[column.name])}" for column in bounds]
    key = stage_names(plan.key)
    run(
        conn,
        f"insert into {PROTECTED_KEYS} ({key}) select {key} from {HELD} h where {' and '.join(in_bounds) or 'true'}",
    )
