"""One cheap look at the table: whether it is empty, and how high its keys go."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.postgres import Connection, has_rows, literal, run
from airflow_csv_ingest.postgres.catalog import Table, TableColumn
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
class HighWaterMark:
    no_rows_can_match: bool
    """No row of the table can match one of the file, or be deleted by it."""
    column: TableColumn | None = None
    """A key column of numbers or times that leads an index."""
    highest: int = 0
    """Its highest value in the table."""

    @classmethod
    def find(cls, conn: Connection, table: Table, key: Collection[str]) -> Self:
        """Look at the whole table. Under row-level security nothing can be known, so it does not count as empty."""
        if table.is_new or table.has_row_security:
            return cls(no_rows_can_match=table.is_new)
        indexed = [table.columns[name] for index in table.indexes if (name := index.columns[0])]
        rising = next((it for it in indexed if it.name in key and it.type.kind in _AS_A_NUMBER), None)
        number = _AS_A_NUMBER[rising.type.kind].format(f"t.{rising.sql}") if rising else "null"
        # By an index where there is one, since a table's first pages may hold only dead rows.
        order = f"order by t.{(rising or indexed[0]).sql} desc" if indexed else ""
        last_row = run(conn, f"select ({number})::numeric from {table.sql} t {order} limit 1").fetchone()
        if last_row is None:
            return cls(no_rows_can_match=True)
        [highest] = last_row
        if highest is None or not highest.is_finite():
            return cls(no_rows_can_match=False)
        return cls(False, rising, int(highest))

    def for_plan(self, conn: Connection, plan: Plan) -> "HighWaterMark":
        """Narrow it to the rows that this load can meet, and to the key that it has turned out to have."""
        if self.no_rows_can_match or not plan.matches_rows:
            return HighWaterMark(no_rows_can_match=True)
        if (
            plan.deletes
            and (plan.bounds or plan.restriction_sql)
            and not has_rows(conn, f"{plan.table.sql} t where {plan.within_bounds_sql}")
        ):
            return HighWaterMark(no_rows_can_match=True)
        if self.column and self.column.name in plan.key_names:
            return self
        return HighWaterMark(no_rows_can_match=False)

    def flag_new_rows(self, rows: Rows) -> Mask:
        """Flag the rows that lie above the mark, and so cannot be in the table."""
        if self.column is None:
            return np.full(len(rows), self.no_rows_can_match)
        is_new: Mask = to_numpy(rows.values[self.column.name]) > self.highest
        return is_new

    def value_sql(self, number: int) -> str:
        """Return SQL for the value of `column` that a number stands for."""
        assert self.column
        match self.column.type.kind:
            case "integer":
                return str(number)
            case "date":
                return literal(str(np.datetime64(number, "D")))
            case "timestamp":
                return literal(str(np.datetime64(number, "us")))
            case _:
                return literal(f"{np.datetime64(number, 'us')}Z")
