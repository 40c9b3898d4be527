"""One cheap look at the table, to learn which rows cannot be in it yet."""

from dataclasses import dataclass

import numpy as np

from airflow_csv_ingest.orders_loader.database import Connection, quoted, run
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.table import Table
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import Mask, unwrap

# The highest value, as the number that Arrow holds for it.
_AS_A_NUMBER = {
    "integer": "{}",
    "date": "extract(epoch from {}) / 86400",
    "timestamp": "extract(epoch from {}) * 1000000",
    "timestamptz": "extract(epoch from {}) * 1000000",
}


@dataclass(frozen=True)
class Frontier:
    nothing_to_meet: bool
    """No row of the table can match one of the file, or be deleted by it."""
    column: str | None = None
    highest: int | None = None

    def beyond(self, rows: Rows) -> Mask:
        if self.column is None:
            return np.full(len(rows), self.nothing_to_meet)
        return unwrap(rows.values[self.column]) > self.highest


def find_frontier(job: Job, table_is_empty: bool) -> Frontier:
    if job.mode == "append" or table_is_empty:
        return Frontier(nothing_to_meet=True)
    leaders = {index.columns[0] for index in job.table.indexes}
    rising = next((c for c in job.key_columns if c.name in leaders and c.type.kind in _AS_A_NUMBER), None)
    highest = _AS_A_NUMBER[rising.type.kind].format(f"max({quoted(rising.name)})") if rising else "null"
    bounded = job.within_bounds != "true"
    if not rising and not bounded:
        return Frontier(nothing_to_meet=False)
    any_in_bounds = f"exists (select from {job.table.sql} t where {job.within_bounds})" if bounded else "true"
    source = f"from {job.table.sql}" if rising else ""
    [(some, number)] = run(job.conn, f"select {any_in_bounds} as some, ({highest})::numeric as number {source}")
    if not (some and rising and number is not None and number.is_finite()):
        return Frontier(nothing_to_meet=not some)
    return Frontier(False, rising.name, int(number))


def is_empty(conn: Connection, table: Table) -> bool:
    """By an index where there is one, since a table's first pages may hold only dead rows."""
    if table.created or table.row_security:
        return table.created
    leader = next((index.columns[0] for index in table.indexes if index.columns[0]), None)
    order = f"order by {quoted(leader)} desc" if leader else ""
    return not run(conn, f"select from {table.sql} {order} limit 1").rowcount
