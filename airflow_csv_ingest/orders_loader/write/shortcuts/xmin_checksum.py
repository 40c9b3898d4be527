"""Proving that nobody has written to some rows of the table, without reading their values.

PostgreSQL marks each version of a row with the transaction that wrote it, in `xmin`. A vacuum keeps that mark. Once a
transaction has ended, no further row can get its mark. So if each mark is still on as many rows, none has changed.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.transaction import temporary

_AT_THE_DIFF = temporary("checksum")
_OWN_ROW = temporary("own_row")

CREATE_OWN_ROW = f"create temp table {_OWN_ROW} on commit drop as select"
OWN_ROW = f"{_OWN_ROW} t"
"""One row with the mark that ours get. Each savepoint has a mark of its own."""

_CHECKSUM = """
    select coalesce(sum(count), 0), coalesce(sum(count * hashtextextended(mark::text, 0)::numeric), 0)
    from (select {mark} as mark, count(*) from {rows} group by 1) marks"""


@dataclass(frozen=True)
class XminChecksum:
    """How many rows there are, and the sum of a hash of each one's mark."""

    row_count: int = 0
    checksum: int = 0

    @classmethod
    def of(cls, row_count: int | Decimal, checksum: Decimal) -> Self:
        """Make it from what `checksum_sql` selects."""
        return cls(int(row_count), int(checksum))

    @classmethod
    def of_old_rows(cls, conn: Connection, plan: Plan, changes: ChangeSet) -> Self:
        """Count the rows that the changes are about to update or delete."""
        if not (changes.to_update or changes.to_delete):
            return cls()
        if plan.deletes:
            rows = f"{plan.table.sql} t join {changes.relation} s on {SAME_ADDRESS} and {plan.is_live_sql}"
        else:
            rows = f"{plan.table.sql} t join {changes.updates} s on {plan.same_key_sql}"
        [sums] = run(conn, checksum_sql(rows))
        return cls.of(*sums)

    @classmethod
    def of_an_own_row(cls, conn: Connection) -> Self:
        [sums] = run(conn, f"{CREATE_OWN_ROW}; {checksum_sql(OWN_ROW)}").set_result(-1)
        return cls.of(*sums)

    def __add__(self, other: "XminChecksum") -> "XminChecksum":
        return XminChecksum(self.row_count + other.row_count, self.checksum + other.checksum)

    def __sub__(self, other: "XminChecksum") -> "XminChecksum":
        return self + other * -1

    def __mul__(self, times: int) -> "XminChecksum":
        return XminChecksum(self.row_count * times, self.checksum * times)


def checksum_sql(rows: str, mark: str = "t.xmin") -> str:
    """Return the query for the checksum of `rows`, which is the SQL that follows `from`."""
    return _CHECKSUM.format(rows=rows, mark=mark)


def rows_in_reach(plan: Plan) -> str:
    """Return SQL for the rows `t` that a file of this plan can meet. It ends in a condition."""
    return f"{plan.table.sql} t where {plan.within_bounds_sql} and {plan.is_live_sql}"


def prepare_at_the_diff(conn: Connection, plan: Plan) -> str:
    """Return a statement that takes the checksum. It runs within the diff's, so no writer can come between."""
    run(conn, f"create temp table {_AT_THE_DIFF} (row_count bigint, checksum numeric) on commit drop")
    return f"insert into {_AT_THE_DIFF} {checksum_sql(rows_in_reach(plan))}"


def read_at_the_diff(conn: Connection) -> XminChecksum:
    [sums] = run(conn, f"table {_AT_THE_DIFF}")
    return XminChecksum.of(*sums)
