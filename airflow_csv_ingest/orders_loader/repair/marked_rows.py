"""Under `deleted_column`, a row that a later load has only marked as deleted keeps the values of an undone load."""

from collections.abc import Sequence
from dataclasses import replace

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.ledger.journal import JournaledLoad, JournalHeader
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.repair.entries import ENTRIES, Entries
from airflow_csv_ingest.postgres import has_rows, literal, quoted

# The load's rows that are marked, less those that a later load has written again with all these columns.
# A row whose mark someone has cleared counts too. A mark is a change without a line.
_STILL_AS_WRITTEN = f"""(
    with later_changes as (
        select e.*, l.status = 'loaded' and l.columns @> {{columns}}::text[] as replaces_all_values
        from {{changes}} c join {{loads}} l on l.id = c.load_id,
            unnest(c.lines, c.key_hashes, c.keys) e (line, key_hash, key)
        where l.id > {{load_id}} and l.feed_id = any ({{feed_ids}}::integer[])
    ), own_rows as (
        select s.key_hash, s.key, {{is_marked}} as is_marked from {{table}} t join {ENTRIES} s on {{same_key}}
        where s.kind <> 'delete' and s.waits
    )
    select key_hash, key from own_rows where is_marked
    union
    (select key_hash, key from own_rows intersect select key_hash, key from later_changes where line is null)
    except
    select key_hash, key from later_changes where line is not null and replaces_all_values
) keys"""


def columns_to_check(plan: Plan, header: JournalHeader, loads: Sequence[JournaledLoad]) -> list[str]:
    """Return the columns in which these loads mark rows. There are none to check without a key, or after force."""
    if header.leaves_values_in_marked_rows or not plan.matches_by_key:
        return []
    names = {load.header.roles.get("deleted") for load in loads if load.header}
    return [name for name in plan.table.columns if name in names]


def check(entries: Entries, load: JournaledLoad, columns: Sequence[str], force: bool) -> JournalHeader:
    """Refuse if a marked row keeps the load's values, as the ledger does not show whether a later file had them too.

    Returns the load's header, which notes if `force` has left such values.
    """
    if not _any_keeps_values(entries, columns):
        return entries.header
    if not force:
        raise ConflictError(
            f"later loads have marked rows of {load} as deleted, and those keep its values. Undo the later ones "
            "first, and load them again afterwards, with reload. To leave those values, use force"
        )
    return replace(entries.header, leaves_values_in_marked_rows=True)


def _any_keeps_values(entries: Entries, columns: Sequence[str]) -> bool:
    plan = entries.plan
    ledger = entries.ledger
    query = _STILL_AS_WRITTEN.format(
        table=plan.table.sql,
        same_key=plan.same_key_sql,
        is_marked=" or ".join(f"t.{quoted(name)} is not null" for name in columns),
        changes=ledger.sql_name("changes"),
        loads=ledger.sql_name("loads"),
        load_id=entries.load_id,
        feed_ids=literal(list(ledger.state.table_feed_ids)),
        columns=literal(plan.columns_beyond(plan.bounds)),
    )
    return has_rows(ledger.conn, query)
