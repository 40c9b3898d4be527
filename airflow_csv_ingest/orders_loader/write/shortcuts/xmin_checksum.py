"""Proving that nobody has written to some rows of the table, without reading their values.

PostgreSQL marks each version of a row with the transaction that wrote it, in `xmin`. A vacuum keeps that mark. Once a
transaction has ended, no further row can get its mark. So if each mark is still on as many rows, none has changed.
"""

from dataclasses import dataclass
from typing import Self

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.transaction import temporary

_AT_THE_DIFF = temporary("checksum")
_OWN_ROW = temporary("own_row")

_CHECKSUM = """
    select coalesce(sum(count), 0), coalesce(sum(count * hashtextextended(xmin::text, 0)::numeric), 0)
    from (select t.xmin, count(*) from {rows} group by 1) marks"""


@dataclass(frozen=True)
class XminChecksum:
    """How many rows there are, and the sum of a hash of each one's mark."""

    row_count: int
    checksum: int

    @classmethod
    def take(cls, conn: Connection, plan: Plan) -> Self:
        """Count the rows that a file of this plan can meet."""
        return cls._of(conn, _rows_in_reach(plan))

    @classmethod
    def of_old_rows(cls, conn: Connection, plan: Plan, changes: ChangeSet) -> Self:
        """Count the rows that the changes are about to update or delete."""
        if plan.deletes:
            return cls._of(
                conn, f"{plan.table.sql} t join {changes.relation} s on {SAME_ADDRESS} and {plan.is_live_sql}"
            )
        return cls._of(conn, f"{plan.table.sql} t join {changes.updates} s on {plan.same_key_sql}")

    @classmethod
    def of_an_own_row(cls, conn: Connection) -> Self:
        """Count one row that is written now. Each savepoint has a mark of its own."""
        run(conn, f"create temp table {_OWN_ROW} on commit drop as select")
        return cls._of(conn, f"{_OWN_ROW} t")

    @classmethod
    def _of(cls, conn: Connection, rows: str) -> Self:
        [(row_count, checksum)] = run(conn, _CHECKSUM.format(rows=rows))
        return cls(int(row_count), int(checksum))

    def __add__(self, other: "XminChecksum") -> "XminChecksum":
        return XminChecksum(self.row_count + other.row_count, self.checksum + other.checksum)

    def __sub__(self, other: "XminChecksum") -> "XminChecksum":
        return self + other * -1

    def __mul__(self, times: int) -> "XminChecksum":
        return XminChecksum(self.row_count * times, self.checksum * times)


def prepare_at_the_diff(conn: Connection, plan: Plan) -> str:
    """Return a statement that takes the checksum. It runs within the diff's, so no writer can come between."""
    run(conn, f"create temp table {_AT_THE_DIFF} (row_count bigint, checksum numeric) on commit drop")
    return f"insert into {_AT_THE_DIFF} {_CHECKSUM.format(rows=_rows_in_reach(plan))}"


def read_at_the_diff(conn: Connection) -> XminChecksum:
    [(row_count, checksum)] = run(conn, f"table {_AT_THE_DIFF}")
    return XminChecksum(row_count, int(checksum))


def _rows_in_reach(plan: Plan) -> str:
    return f"{plan.table.sql} t where {plan.within_bounds_sql} and {plan.is_live_sql}"
