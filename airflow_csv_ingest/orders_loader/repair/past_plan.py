"""The plan of a past load, made again from its journal and from the table as it is now."""

from collections.abc import Sequence

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.feed import Allowance
from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger.journal import JournaledLoad, JournalHeader
from airflow_csv_ingest.orders_loader.day_column import DayColumn
from airflow_csv_ingest.orders_loader.modes import mode_named
from airflow_csv_ingest.orders_loader.plan import ColumnSource, Plan, PlanColumn
from airflow_csv_ingest.postgres.catalog import Table

_SOURCES: dict[str, ColumnSource] = {
    "load_id": "load_id",
    "deleted": "deleted",
    "valid_from": "validity",
    "valid_to": "validity",
}


def past_plan(table: Table, load: JournaledLoad, header: JournalHeader) -> Plan:
    """Make the plan. Refuses if the table no longer has a column that the load wrote, which may have been renamed."""
    if gone := [name for name in header.loaded_columns if name not in table.columns]:
        raise ConflictError(f"{table} no longer has the column {gone[0]}, which {load} wrote")

    sources = {name: _SOURCES.get(role, "file") for role, name in header.roles.items()}
    columns = {name: PlanColumn.of(table.columns[name], sources.get(name, "file")) for name in header.loaded_columns}
    by_role = {role: columns[name] for role, name in header.roles.items()}
    mode = mode_named(load.mode)
    return Plan(
        table=table,
        columns=tuple(columns.values()),
        key=tuple(columns[name] for name in header.key),
        bounds=(load.reach or {}) if mode.replaces else load.scope,
        feed_wide_values={},
        matches_rows=not mode.only_inserts,
        deletes=mode.replaces,
        keeps_key_history=mode.keeps_key_history,
        duplicates="refuse",
        max_bad_rows=Allowance(0),
        version=by_role.get("version"),
        validity=tuple(by_role[role] for role in ("valid_from", "valid_to") if role in by_role),
    )


def on_days_sql(plan: Plan, header: JournalHeader, stretches: Sequence[Days]) -> str:
    """Return SQL that is true of a window's rows `t` on these days."""
    column = DayColumn(plan.column(header.roles["window"]), header.timezone)
    return " or ".join(map(column.within_sql, stretches)) or "false"
