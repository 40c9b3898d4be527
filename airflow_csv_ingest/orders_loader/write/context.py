"""What each way of writing rows is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.orders_loader.day_column import DayColumn
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.held_rows import HolderGroup
from airflow_csv_ingest.orders_loader.write.high_water_mark import HighWaterMark
from airflow_csv_ingest.orders_loader.write.scan import RowSource
from airflow_csv_ingest.orders_loader.write.statements import Statements
from airflow_csv_ingest.postgres import Connection


@dataclass(frozen=True)
class WriteContext:
    ledger: Ledger
    source: RowSource
    statements: Statements
    mark: HighWaterMark
    holders: Sequence[HolderGroup]
    """The later loads whose rows must stay as they are."""
    is_forced: bool
    may_skip_unchanged_rows: bool
    """The file may well have the rows of the load before it, and the load commits by itself."""
    window_column: DayColumn | None
    """The column that holds the day, if the load is a window."""

    @property
    def conn(self) -> Connection:
        return self.ledger.conn

    @property
    def plan(self) -> Plan:
        return self.statements.plan
