"""Taking a day out of a table that keeps versions. The table itself has all that this needs."""

from airflow_csv_ingest.feed import Period
from airflow_csv_ingest.ledger import Counts, Ledger
from airflow_csv_ingest.ledger.journal import JournaledLoad, JournalHeader
from airflow_csv_ingest.orders_loader.day_column import DayColumn
from airflow_csv_ingest.orders_loader.modes import mode_named
from airflow_csv_ingest.orders_loader.repair import own_rows
from airflow_csv_ingest.orders_loader.repair.later_loads import loads_over, require_all_values_replaced
from airflow_csv_ingest.orders_loader.repair.past_plan import past_plan
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch
from airflow_csv_ingest.postgres.catalog import Table


def remove_day(ledger: Ledger, table: Table, load: JournaledLoad, header: JournalHeader, force: bool) -> Counts:
    """Let the day before hold until the next loaded day."""
    plan = past_plan(table, load, header)
    valid_from, valid_to = plan.validity
    later_days = [later for later in loads_over(ledger, load) if later.day > load.day and not later.replaced_by]
    following = min(later_days, key=lambda later: later.day, default=None)
    if following and not force:
        require_all_values_replaced(load, following, plan)

    start = valid_from.constant(DayColumn(valid_from, header.timezone).text(Period(load.day)))
    end = valid_to.constant(DayColumn(valid_to, header.timezone).text(Period(following.day))) if following else None
    if not force:
        key = ", ".join(column.in_table_sql for column in plan.key)
        met = f"{plan.has_values_sql(plan.bounds)} and {start} in (t.{valid_from.sql}, t.{valid_to.sql})"
        edited = f"select row({key})::text from {table.sql} t where {met} and not {own_rows.is_own_sql(ledger)}"
        own_rows.require_no_edits(ledger, load, edited)

    watch = DeletionWatch(ledger.conn, plan)
    with own_rows.writing(ledger, load.id, as_own=True):
        counts = mode_named(load.mode).remove_day(ledger.conn, watch, plan, start, end)
    own_rows.require_no_cascades(load, watch, force)
    return counts
