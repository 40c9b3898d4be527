"""One cheap look at the table, to learn which rows cannot be in it yet."""

from dataclasses import dataclass, replace

import numpy as np

from airflow_csv_ingest.orders_loader.database import Connection, quoted, run
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.layout import Layout
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import Mask, to_numpy

# A value as the number that Arrow holds for it.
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
        return to_numpy(rows.values[self.column]) > self.highest

    def for_job(self, job: Job) -> "Frontier":
        if self.nothing_to_meet or job.mode == "append":
            return Frontier(nothing_to_meet=True)
        any_in_bounds = f"select from {job.table.sql} t where {job.within_bounds} limit 1"
        if job.within_bounds != "true" and not run(job.conn, any_in_bounds).rowcount:
            return Frontier(nothing_to_meet=True)
        return self if self.column in job.key else replace(self, column=None)


def find_frontier(conn: Connection, layout: Layout) -> Frontier:
    """Of the whole table, so `nothing_to_meet` says that it is empty. Under row security that cannot be known."""
    table = layout.table
    if table.created or table.row_security:
        return Frontier(nothing_to_meet=table.created)
    leaders = [table.columns[name] for index in table.indexes if (name := index.columns[0])]
    rising = next((c for c in leaders if c.name in layout.intended_key and c.type.kind in _AS_A_NUMBER), None)
    number = _AS_A_NUMBER[rising.type.kind].format(f"t.{quoted(rising.name)}") if rising else "null"
    # By an index where there is one, since a table's first pages may hold only dead rows.
    order = f"order by t.{quoted((rising or leaders[0]).name)} desc" if leaders else ""
    last = run(conn, f"select ({number})::numeric as highest from {table.sql} t {order} limit 1").fetchone()
    if rising and last and last.highest is not None and last.highest.is_finite():
        return Frontier(False, rising.name, int(last.highest))
    return Frontier(nothing_to_meet=last is None)
