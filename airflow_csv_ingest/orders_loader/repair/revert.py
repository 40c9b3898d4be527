"""Taking back those changes of an undone load that no later load stands for."""

from dataclasses import replace

from airflow_csv_ingest.ledger import Counts, Ledger, journal
from airflow_csv_ingest.ledger.journal import JournaledLoad, JournalHeader
from airflow_csv_ingest.orders_loader.repair import marked_rows, waiting
from airflow_csv_ingest.orders_loader.repair.entries import Entries
from airflow_csv_ingest.orders_loader.repair.later_loads import find_cover
from airflow_csv_ingest.orders_loader.repair.past_plan import on_days_sql, past_plan
from airflow_csv_ingest.orders_loader.repair.reversal import Reversal
from airflow_csv_ingest.postgres.catalog import Table


def revert(ledger: Ledger, table: Table, load: JournaledLoad, header: JournalHeader, force: bool) -> Counts:
    """Returns how many rows it has inserted, updated and deleted. The other changes stay in the ledger."""
    plan = past_plan(table, load, header)
    cover = find_cover(ledger, load, plan, force)
    deleted_columns = marked_rows.columns_to_check(plan, header, [load, *cover.later])
    if cover.is_whole:
        if deleted_columns:
            entries = Entries(ledger, load.id, header, plan)
            with entries.read():
                waiting.mark_all(entries)
                journal.save_header(ledger, load.id, marked_rows.check(entries, load, deleted_columns, force))
        return Counts()

    waiting_days = None
    if header.stretches is not None:
        open_days = [days for stretch in header.stretches for days in stretch.without(cover.days)]
        waiting_days = [days for stretch in header.stretches for days in stretch.without(open_days)]
        plan = replace(plan, restriction_sql=on_days_sql(plan, header, open_days))

    entries = Entries(ledger, load.id, header, plan)
    with entries.read():
        if waiting_days:
            waiting.mark_other_days(entries)
        waiting.mark_held_keys(entries, cover)
        if plan.version:
            waiting.mark_higher_versions(entries)
        if deleted_columns:
            header = marked_rows.check(entries, load, deleted_columns, force)

        reversal = Reversal(load, entries)
        reversal.require_all_found()
        if not force:
            reversal.require_exact_old_rows()
            reversal.require_no_edits()
        counts = reversal.apply(force)
        some_wait = entries.keep_only_waiting() or bool(waiting_days)

    days = None if waiting_days is None else journal.as_texts(waiting_days)
    journal.save_header(ledger, load.id, replace(header, days=days, is_reverted=not some_wait))
    return counts
