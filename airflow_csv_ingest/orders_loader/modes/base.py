"""What each mode must decide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from airflow_csv_ingest.ledger import Counts, History, Ledger, LoadRecord
from airflow_csv_ingest.orders_loader.day_column import DayColumn
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch
from airflow_csv_ingest.orders_loader.write.held_rows import HolderGroup
from airflow_csv_ingest.orders_loader.write.high_water_mark import HighWaterMark
from airflow_csv_ingest.orders_loader.write.rows import write_rows
from airflow_csv_ingest.orders_loader.write.scan import RowSource
from airflow_csv_ingest.orders_loader.write.statements import MarkingStatements, Statements
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import Connection
from airflow_csv_ingest.postgres.catalog import Table, TableColumn


@dataclass(frozen=True)
class WriteRequest:
    """What a mode is given to write one delivery."""

    ledger: Ledger
    delivery: Delivery
    starts_with: Callable[[int, str], bool]
    """Tells whether the file has grown from one of this size and hash."""
    history: History
    corrects: LoadRecord | None
    plan: Plan
    source: RowSource
    mark: HighWaterMark
    holders: Sequence[HolderGroup]
    is_forced: bool
    may_skip_unchanged_rows: bool
    """As in `WriteContext`."""

    def days_in(self, column: TableColumn) -> DayColumn:
        return DayColumn(column, self.ledger.feed.timezone)

    def statements(self) -> Statements:
        """Return the usual statements, which mark a row as deleted if the feed has a column for that."""
        if column := self.plan.deleted_column:
            return MarkingStatements(self.plan, self.days_in(column).text(self.delivery.period))
        return Statements(self.plan)

    def write_rows(
        self, statements: Statements, lines_in_table: int = 0, window_column: DayColumn | None = None
    ) -> WriteResult:
        """Write the rows after line `lines_in_table`, applying their changes with these statements."""
        source = replace(self.source, lines_in_table=lines_in_table)
        context = WriteContext(
            self.ledger,
            source,
            statements,
            self.mark,
            self.holders,
            self.is_forced,
            self.may_skip_unchanged_rows,
            window_column,
        )
        return write_rows(context)


class Mode(ABC):
    """How a file's rows meet the table's. Nothing has a default, so that a new mode inherits nothing by accident."""

    # What it does to the table

    @property
    @abstractmethod
    def name(self) -> str:
        """As in `target.mode`."""

    @property
    @abstractmethod
    def only_inserts(self) -> bool:
        """Whether each row is inserted, without a look for it in the table."""

    @property
    @abstractmethod
    def replaces(self) -> bool:
        """Whether a file replaces all rows within its bounds. It then supersedes an earlier file for those rows."""

    @property
    @abstractmethod
    def max_delete_applies(self) -> bool:
        """Whether a load can take rows away, so that `checks.max_delete` applies."""

    @property
    @abstractmethod
    def keeps_key_history(self) -> bool:
        """Whether the ledger keeps its keys, so that a late file can leave its rows alone. It then needs a key."""

    @property
    @abstractmethod
    def keeps_versions(self) -> bool:
        """Whether the table has each version of a row, between `valid_from` and `valid_to`."""

    @property
    @abstractmethod
    def repeats_rows(self) -> bool:
        """Whether each day's file meets the same rows of the table, so that many may be unchanged."""

    @property
    @abstractmethod
    def default_load_id_column(self) -> str | None:
        """The column that gets the load's id, in a table that has it or that the loader creates."""

    @abstractmethod
    def write(self, request: WriteRequest) -> WriteResult:
        """Put the file's rows into the table."""

    # Which rows a file stands for

    @abstractmethod
    def key(self, declared: list[str], scope: list[str], table: Table) -> list[str]:
        """Return the columns that identify a row, given those of `target.key`."""

    @abstractmethod
    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        """Return the values that mark the file's own rows. `day` has the day column, if there is one."""

    @abstractmethod
    def reach(self, bounds: Mapping[str, str], key_values: Mapping[str, str]) -> Mapping[str, str]:
        """Return the values that limit which rows it can update or delete. `key_values` are the key's fixed ones."""

    # What a late file means

    @abstractmethod
    def leaves_alone(self, later: LoadRecord, delivery: Delivery, scope: Mapping[str, str]) -> bool:
        """Tell whether `write` keeps off the rows of a later load by itself, with no help from the key history."""

    def next_day(self, delivery: Delivery, history: History) -> date | None:
        """Return the day on which the file's versions end, in a mode that keeps versions."""
        if not self.keeps_versions:
            return None
        return min((load.day for load in history.later if load.day > delivery.day), default=None)

    def remove_day(self, conn: Connection, watch: DeletionWatch, plan: Plan, start: str, end: str | None) -> Counts:
        """In a mode that keeps versions, let the day before hold until `end`. Both are SQL for a day."""
        raise NotImplementedError

    # What a further file means

    @property
    @abstractmethod
    def loads_every_file_of_a_day(self) -> bool:
        """Whether a second file of one day loads beside the first, without `source.several`."""

    @abstractmethod
    def advice_for_parts(self, first: LoadRecord) -> str:
        """Say what to do if a second file of one day is a further part of that day."""

    @abstractmethod
    def skips_same_content(self, delivery: Delivery, history: History) -> bool:
        """Tell whether a file with the bytes of another delivery is a repeat, which must not load."""
