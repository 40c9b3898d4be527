"""Where an undone load deleted a row and a later one brought its key back, the columns that no file has are lost."""

from collections.abc import Sequence

from airflow_csv_ingest.ledger import Counts, Ledger
from airflow_csv_ingest.ledger.journal import JournaledLoad, JournalHeader
from airflow_csv_ingest.orders_loader.repair import own_rows
from airflow_csv_ingest.orders_loader.repair.entries import ENTRIES, Entries
from airflow_csv_ingest.orders_loader.repair.later_loads import loads_over
from airflow_csv_ingest.orders_loader.repair.past_plan import past_plan
from airflow_csv_ingest.postgres import literal, run
from airflow_csv_ingest.postgres.catalog import Table, TableColumn

_RESTORE = f"""
    update {{table}} t set ({{names}}) = row({{values}})
    from {ENTRIES} s
    where s.kind = 'delete' and {{picked}} and row({{stored}})::text <> row({{values}})::text"""


def restore_other_columns(ledger: Ledger, table: Table, load: JournaledLoad, header: JournalHeader) -> Counts:
    """Give such rows their old values in those columns, except where someone has since set one."""
    plan = past_plan(table, load, header)
    later_loads = [later for later in loads_over(ledger, load) if later.id > load.id]
    left_alone = {*plan.names, *table.primary_key, *(name for later in later_loads for name in later.columns)}
    columns = [
        column
        for column in table.columns.values()
        if column.name in header.all_columns and column.name not in left_alone and not column.always_generated
    ]
    if not (later_loads and columns and plan.matches_by_key) or plan.deleted_column:
        return Counts()

    entries = Entries(ledger, load.id, header, plan)
    updated = 0
    with entries.read():
        for is_own in (False, True):
            with own_rows.writing(ledger, load.id, as_own=is_own):
                updated += run(ledger.conn, _restoring_sql(entries, columns, is_own)).rowcount
    return Counts(updated=updated)


def _restoring_sql(entries: Entries, columns: Sequence[TableColumn], is_own: bool) -> str:
    """In a row that only loads have written, a default is no value that someone has set."""
    values = []
    for column in columns:
        old = entries.before_delete(column)
        values.append(old if is_own and column.has_default else f"coalesce(t.{column.sql}, {old})")
    return _RESTORE.format(
        table=entries.plan.table.sql,
        names=", ".join(column.sql for column in columns),
        values=", ".join(values),
        stored=", ".join(f"t.{column.sql}" for column in columns),
        picked=f"{entries.plan.same_key_sql} and {own_rows.is_own_sql(entries.ledger)} = {literal(is_own)}",
    )
