"""Proving that nobody has written to some rows of the table, without reading their values.

PostgreSQL notes in `xmin` which transaction wrote each version of a row, and a vacuum keeps that. Once a transaction
has ended, no further row can get its number. So if each number is still on as many rows, none of these has changed.
"""

from collections import Counter

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.transaction import temporary

MOST_WRITERS = 200_000
"""The counts stop just past so many transactions."""

XminCounts = Counter[str]
"""How many rows each transaction has written."""

_WRITERS = temporary("writers")
_OWN_ROW = temporary("own_row")

CREATE_OWN_ROW = f"create temp table {_OWN_ROW} on commit drop as select"
OWN_XMIN = f"(select xmin::text from {_OWN_ROW})"
"""That of the rows which we write now. Each savepoint has its own."""


def counts_sql(rows: str, xmin: str = "t.xmin") -> str:
    """Return an expression for the counts of `rows`, which is the SQL that follows `from`."""
    counts = f"select {xmin} as writer, count(*) from {rows} group by 1 limit {MOST_WRITERS + 1}"
    return f"(select coalesce(json_object_agg(writer::text, count), '{{}}') from ({counts}) counts)"


def rows_in_reach(plan: Plan) -> str:
    """Return SQL for the rows `t` that a file of this plan can meet. It ends in a condition."""
    of_the_key = plan.has_values_sql({name: value for name, value in plan.bounds.items() if name in plan.key_names})
    return f"{plan.table.sql} t where {plan.within_bounds_sql} and {of_the_key} and {plan.is_live_sql}"


def own_xmin(conn: Connection) -> str:
    [(xmin,)] = run(conn, f"{CREATE_OWN_ROW}; select {OWN_XMIN}").set_result(-1)
    return str(xmin)


def of_old_rows(conn: Connection, plan: Plan, changes: ChangeSet) -> XminCounts:
    """Count the rows that the changes are about to update or delete."""
    if not (changes.to_update or changes.to_delete):
        return Counter()
    if plan.deletes:
        rows = f"{plan.table.sql} t join {changes.relation} s on {SAME_ADDRESS} and {plan.is_live_sql}"
    else:
        rows = f"{plan.table.sql} t join {changes.updates} s on {plan.same_key_sql}"
    [(counts,)] = run(conn, f"select {counts_sql(rows)}")
    return Counter(counts)


class DiffWatch:
    """Counts the rows before the first diff of a load, and notes who has written the rows that each diff reads."""

    def __init__(self, conn: Connection, plan: Plan) -> None:
        self._conn = conn
        self._rows = rows_in_reach(plan)
        create = f"create temp table {_WRITERS} (writer text) on commit drop"
        [(counts,)] = run(conn, f"{create}; select {counts_sql(self._rows)}").set_result(-1)
        self.counts = Counter[str](counts)

    def note_writers_sql(self, key_range: str) -> str:
        """Return an INSERT that notes the `xmin` of the rows in a range. As a CTE of the diff, it has its snapshot."""
        return f"insert into {_WRITERS} select t.xmin::text from {self._rows} and {key_range} group by t.xmin"

    def writers(self) -> set[str]:
        query = f"select distinct writer from {_WRITERS} limit {MOST_WRITERS + 1}"
        return {writer for (writer,) in run(self._conn, query)}
