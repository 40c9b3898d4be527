"""Telling what a table's triggers and rules did to the changes: dropped them, diverted them or changed their key."""

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.postgres import Connection, run

_WITH_CHILDREN = """
    with recursive family (oid) as (
        select $1::regclass::oid
        union
        select inhrelid from pg_inherits join family on inhparent = family.oid
    )"""

_NET_ROWS_ADDED = f"""{_WITH_CHILDREN}
    select sum(pg_stat_get_xact_tuples_inserted(oid) - pg_stat_get_xact_tuples_deleted(oid))::bigint from family"""

# In tgtype, 4 stands for insert and 16 for update. In ev_type, 2 stands for update and 3 for insert.
_TRIGGERS_AND_RULES = f"""{_WITH_CHILDREN}
    select 'trigger ' || tgname as name from pg_trigger
    where tgrelid in (table family) and not tgisinternal and tgenabled <> 'D' and tgtype & (4 | 16) <> 0
    union
    select 'rule ' || rulename from pg_rewrite where ev_class = $1::regclass and ev_type in ('2', '3')
    order by name"""

_LOCK = """
    select count(distinct (line, old_table, old_row)) from (
        select s.line, s.old_table, s.old_row
        from {table} t join {changes} s on {match}
        for no key update of t
    ) locked"""


def lock_old_rows(conn: Connection, plan: Plan, changes: ChangeSet) -> bool:
    """Lock the rows to delete or update, so that a change which then touches no row is a trigger's doing.

    Returns False if another writer has already taken one of them away.
    """
    wanted = [
        (changes.to_delete, changes.deletes, SAME_ADDRESS),
        (changes.to_update, changes.updates, f"{plan.same_key_sql} and {changes.key_range}"),
    ]
    for expected, relation, match in wanted:
        if expected:
            [(locked,)] = run(conn, _LOCK.format(table=plan.table.sql, changes=relation, match=match))
            if locked < expected and _count_absent(conn, plan, relation, match):  # row security may forbid a lock
                return False
    return True


class TriggerWatch:
    """Made before the changes are applied, and asked afterwards."""

    def __init__(self, conn: Connection, plan: Plan) -> None:
        self._conn = conn
        self._plan = plan
        self._finds_rows_by_bounds = plan.deletes and bool(plan.bounds) and not plan.key
        self._net_rows_before = self._net_rows_added()
        self._rows_in_bounds_before = self._rows_in_bounds() if self._finds_rows_by_bounds else 0

    def count_diverted(self, changes: ChangeSet, deleted: int) -> int:
        """Count the written rows that are not in the table. Raise if they are there under another key or scope."""
        plan = self._plan
        if self._finds_rows_by_bounds:
            added_in_bounds = self._rows_in_bounds() - self._rows_in_bounds_before
            if self._net_rows_added() - self._net_rows_before > added_in_bounds:
                raise changed_key_error(self._conn, plan)
        if not plan.matches_by_key:
            return 0
        absent = _count_absent(self._conn, plan, changes.writes, plan.same_key_sql)
        added_if_diverted = changes.to_insert - deleted - absent
        if absent and self._net_rows_added() - self._net_rows_before > added_if_diverted:
            raise changed_key_error(self._conn, plan)
        return absent

    def _net_rows_added(self) -> int:
        """Return this session's inserts less its deletes, in the table and its children."""
        [(count,)] = run(self._conn, _NET_ROWS_ADDED, self._plan.table.sql)
        return int(count)

    def _rows_in_bounds(self) -> int:
        [(count,)] = run(
            self._conn, f"select count(*) from {self._plan.table.sql} t where {self._plan.within_bounds_sql}"
        )
        return int(count)


def changed_key_error(conn: Connection, plan: Plan) -> FeedError:
    suspects = [name for (name,) in run(conn, _TRIGGERS_AND_RULES, plan.table.sql)]
    if plan.table.has_row_security:
        suspects.append("row-level security, which may hide the rows")
    return FeedError(
        f"a trigger of {plan.table} changes the key ({', '.join(plan.identifying_names)}), so the rows could not be "
        f"found again. Make it leave the key alone, or set target.key to other columns. Look at: {', '.join(suspects)}"
    )


def _count_absent(conn: Connection, plan: Plan, changes: str, match: str) -> int:
    """Count the changes that match no row of the table."""
    query = f"select count(*) from {changes} s where not exists (select from {plan.table.sql} t where {match})"
    [(count,)] = run(conn, query)
    return int(count)
