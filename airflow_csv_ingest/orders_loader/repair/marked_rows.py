"""Under `deleted_column`, a row that a later load has only marked still has what an undone load wrote.

Such a row is put right here. Its entry stays in the ledger, since undoing the later load brings the row back as it was.
"""

from collections.abc import Sequence

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.feed import Period
from airflow_csv_ingest.ledger import Counts
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.day_column import DayColumn
from airflow_csv_ingest.orders_loader.repair import own_rows
from airflow_csv_ingest.orders_loader.repair.entries import ENTRIES, Entries
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch
from airflow_csv_ingest.postgres import has_rows, run

_WRITTEN_SINCE = """
    select from {changes} c join {loads} l on l.id = c.load_id,
        unnest(c.lines, c.key_hashes, c.keys) e (line, hash, key)
    where l.id > {load_id} and l.status = 'loaded' and l.feed_id = {feed_id}
      and e.line is not null and (e.hash, e.key) = (s.key_hash, s.key)"""


def revert_marked_rows(entries: Entries, load: JournaledLoad, later: Sequence[JournaledLoad], force: bool) -> Counts:
    """Give them what they would have without the load. Refuses if the `later` loads do not show what that is."""
    plan = entries.plan
    mark = plan.deleted_column
    if mark is None:
        return Counts()
    ledger = entries.ledger
    written_since = _WRITTEN_SINCE.format(
        changes=ledger.sql_name("changes"), loads=ledger.sql_name("loads"), load_id=load.id, feed_id=load.feed_id
    )
    is_marked = f"s.waits and {plan.same_key_sql} and not {plan.is_live_sql} and not exists ({written_since})"
    next_load = _load_that_marks(entries, later)
    if next_load is None:
        if not force and has_rows(ledger.conn, f"{plan.table.sql} t join {ENTRIES} s on {is_marked}"):
            raise ConflictError(
                f"later loads have marked rows of {load} as deleted, and those keep its values. Undo the later ones "
                "first, and load them again afterwards, with reload. To leave those values, use force"
            )
        return Counts()

    # A row with a later mark was in that load's file, and so has its values.
    day = mark.constant(DayColumn(mark, entries.header.timezone).text(Period(next_load.day)))
    picked = f"{is_marked} and t.{mark.sql} <= {day}"
    if not force:
        edited = f"select s.key from {plan.table.sql} t join {ENTRIES} s on {picked}"
        own_rows.require_no_edits(ledger, load, f"{edited} where not {own_rows.is_own_sql(ledger)}")
    return _put_right(entries, load, picked, day, force)


def _load_that_marks(entries: Entries, later: Sequence[JournaledLoad]) -> JournaledLoad | None:
    """Return the load that would have marked a row which no later file has. None if that may be one of several."""
    if entries.plan.version or not later:
        return None
    first = min(later, key=lambda load: load.id)
    others = [load for load in later if load is not first]
    if entries.plan.deletes:  # a snapshot marks every row that it lacks
        others = [load for load in others if load.day <= first.day]
    return None if others else first


def _put_right(entries: Entries, load: JournaledLoad, picked: str, day: str, force: bool) -> Counts:
    plan = entries.plan
    mark = plan.deleted_column
    assert mark
    ledger = entries.ledger
    watch = DeletionWatch(ledger.conn, plan)
    deleted = watch.delete(f"delete from {plan.table.sql} t using {ENTRIES} s where s.kind = 'insert' and {picked}")

    old_values = {it.sql: entries.before_update(it) for it in plan.stored if plan.may_differ(it)}
    old_values[mark.sql] = f"coalesce({entries.before_update(mark)}, {day})"
    settings = {
        "update": ", ".join(f"{name} = {value}" for name, value in old_values.items()),
        "delete": f"{mark.sql} = {day}",
    }
    updated = 0
    with watch.updating(), own_rows.writing(ledger, load.id, as_own=True):
        for kind, setting in settings.items():
            rows = f"{ENTRIES} s where s.kind = '{kind}' and {picked}"
            updated += run(ledger.conn, f"update {plan.table.sql} t set {setting} from {rows}").rowcount
    own_rows.require_no_cascades(load, watch, force)
    return Counts(updated=updated, deleted=deleted)
