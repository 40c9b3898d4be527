"""Telling what a table's triggers and rules did to the changes: dropped them, diverted them or changed their key."""

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.orders_loader.database import run
from airflow_csv_ingest.orders_loader.job import Job

_FAMILY = """
    with recursive family (oid) as (
        select $1::regclass::oid
        union
        select inhrelid from pg_inherits join family on inhparent = family.oid
    )"""

_NET_ROWS_ADDED = f"""{_FAMILY}
    select sum(pg_stat_get_xact_tuples_inserted(oid) - pg_stat_get_xact_tuples_deleted(oid))::bigint from family"""

# In tgtype, 4 stands for insert and 16 for update. In ev_type, 2 stands for update and 3 for insert.
_SUSPECTS = f"""{_FAMILY}
    select 'trigger ' || tgname as name from pg_trigger
    where tgrelid in (table family) and not tgisinternal and tgenabled <> 'D' and tgtype & (4 | 16) <> 0
    union
    select 'rule ' || rulename from pg_rewrite where ev_class = $1::regclass and ev_type in ('2', '3')
    order by name"""


def net_rows_added(job: Job) -> int:
    """Return this session's inserts less its deletes, in the table and its children. Other writers do not count."""
    [(count,)] = run(job.conn, _NET_ROWS_ADDED, job.table.sql)
    return int(count)


def changed_key_error(job: Job) -> FeedError:
    suspects = [row.name for row in run(job.conn, _SUSPECTS, job.table.sql)]
    if job.table.row_security:
        suspects.append("row-level security, which may hide the rows")
    return FeedError(
        f"a trigger of {job.table} changes the key ({', '.join(job.identifying_columns)}), so the rows could not be "
        f"found again. Make it leave the key alone, or set target.key to other columns. Look at: {', '.join(suspects)}"
    )
