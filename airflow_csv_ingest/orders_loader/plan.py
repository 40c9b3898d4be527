"""What one load is to write: which columns, by which key, and within which bounds. It holds no connection."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, Self

from airflow_csv_ingest.feed import Allowance
from airflow_csv_ingest.postgres.catalog import Table, TableColumn

DEFAULT_LOAD_ID_COLUMN = "_load_id"
ColumnSource = Literal["file", "constant", "day", "load_id", "validity", "deleted", "delete_flag"]


@dataclass(frozen=True, kw_only=True)
class PlanColumn(TableColumn):
    """A column that the load supplies."""

    source: ColumnSource
    """A value that an expression gives is the file's. The last three are for `target.valid_from` and `valid_to`, for
    `deleted_column`, and for `delete_when`."""
    stored: bool
    """False for the delete flag, and in the rehearsal before a column is added."""
    compared: bool
    """Whether a row that differs in it has changed."""
    rounded: bool
    """The feed allows its values to be rounded."""
    is_secret: bool
    """It is worked out from a column that is not stored, so a value that the table refuses must not be shown."""

    @classmethod
    def of(cls, column: TableColumn, source: ColumnSource = "file") -> Self:
        """Describe a column of the table that is stored and compared as it is."""
        described = {field.name: getattr(column, field.name) for field in fields(TableColumn)}
        return cls(**described, source=source, stored=True, compared=True, rounded=False, is_secret=False)

    @property
    def stage_name(self) -> str:
        """Its name in our temporary tables, where the table's own names could clash with ours."""
        return f"c{self.number}"

    @property
    def in_table_sql(self) -> str:
        """SQL for its value in the row `t` of the table."""
        return f"t.{self.sql}" if self.stored else "null"

    @property
    def is_cut_by_a_cast(self) -> bool:
        """Whether the server would shorten a value without an error, as for `bit(3)` or `varchar(3)[]`."""
        return self.type.kind == "other" and (self.base_type != self.unsized_type or self.has_fields)

    @property
    def has_fields(self) -> bool:
        """Whether it is of a composite type, or an array of one."""
        return (self.type.element or self.type).is_composite

    @property
    def equal_implies_same_text(self) -> bool:
        """Whether two equal values also look the same. `1.0` and `1.00` do not, in a numeric without a scale."""
        has_no_scale = self.type.kind == "numeric" and self.type.scale is None
        return self.has_exact_equality and not has_no_scale

    def staged(self, alias: str = "s") -> str:
        """Return SQL for its value in a staged row, as it compares with the table's."""
        value = f"{alias}.{self.stage_name}"
        if self.stage_type != self.base_type:
            value += f"::{self.base_type}"
        if self.loose_collation:
            value += f" collate {self.loose_collation}"
        return value


def staged_values(columns: Iterable[PlanColumn], alias: str = "s") -> str:
    """Return SQL that lists the values of these columns in a staged row."""
    return ", ".join(column.staged(alias) for column in columns)


def stage_names(columns: Iterable[PlanColumn]) -> str:
    return ", ".join(column.stage_name for column in columns)


@dataclass(frozen=True)
class JournalTables:
    """Where a load's changes are kept. The names are SQL."""

    load_id: int
    changes: str
    own_writes: str


@dataclass(frozen=True)
class Plan:
    """In the SQL that it gives, `t` is a row of the table and `s` a staged row."""

    table: Table
    columns: tuple[PlanColumn, ...]
    key: tuple[PlanColumn, ...]
    """Empty where rows have no key."""
    bounds: Mapping[str, str]
    """The values that mark the rows which the file stands for."""
    feed_wide_values: Mapping[str, str]
    """The values that the feed spells out, and that are not among the bounds."""
    matches_rows: bool
    """Whether a row of the file can stand for one of the table. If not, each is inserted."""
    deletes: bool
    """Whether the rows within the bounds that the file lacks are deleted."""
    keeps_key_history: bool
    duplicates: str
    """As `target.duplicates`."""
    max_bad_rows: Allowance
    version: PlanColumn | None = None
    validity: tuple[PlanColumn, ...] = ()
    """The columns for `valid_from` and `valid_to`, where the table keeps each version of a row."""
    restriction_sql: str | None = None
    """Narrows the bounds further, as to the days of a window."""
    journal: JournalTables | None = None
    """None where the changes are not kept."""

    def column(self, name: str) -> PlanColumn:
        return next(column for column in self.columns if column.name == name)

    def with_source(self, source: ColumnSource) -> list[PlanColumn]:
        return [column for column in self.columns if column.source == source]

    @cached_property
    def delete_flag(self) -> PlanColumn | None:
        """It is true in the rows that delete their key."""
        return next(iter(self.with_source("delete_flag")), None)

    @cached_property
    def deleted_column(self) -> PlanColumn | None:
        return next(iter(self.with_source("deleted")), None)

    @cached_property
    def history_key(self) -> tuple[PlanColumn, ...]:
        """What the key history has of a row. Order decides only between equal versions, so the version is in it."""
        return (*self.key, self.version) if self.version else self.key

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def key_names(self) -> list[str]:
        return [column.name for column in self.key]

    @cached_property
    def stored(self) -> list[PlanColumn]:
        return [column for column in self.columns if column.stored]

    @cached_property
    def compared(self) -> list[PlanColumn]:
        return [column for column in self.columns if column.compared]

    @property
    def matches_by_key(self) -> bool:
        return self.matches_rows and bool(self.key)

    @property
    def identifying_names(self) -> list[str]:
        """The columns by which a row of the file is found in the table."""
        bounds = [name for name in self.bounds if name not in self.key_names] if self.deletes else []
        return bounds + self.key_names

    @property
    def key_is_unique(self) -> bool:
        """Whether a key cannot be twice among the rows that the file meets."""
        return bool(self.validity) or self.table.is_unique_by(self.key_names)

    @property
    def key_is_unique_within_bounds(self) -> bool:
        return self.table.is_unique_by(self.identifying_names)

    @cached_property
    def can_compare_keys(self) -> bool:
        """Whether we can tell equal keys without the server. We cannot for `citext`, or for a rounded value."""
        return all(column.has_exact_equality and not column.rounded for column in self.key)

    @cached_property
    def inserts_in_key_order(self) -> bool:
        """Whether to sort new rows, which fills an index page by page. Generated ids should follow the file, though."""
        filled_by_table = [it for it in self.table.columns.values() if it.has_default and it.name not in self.names]
        return bool(self.key) and not filled_by_table

    @cached_property
    def within_bounds_sql(self) -> str:
        """SQL that is true of the rows which the file may delete, and of all rows if it deletes none."""
        if not self.deletes:
            return "true"
        return f"{self.has_values_sql(self.bounds)} and ({self.restriction_sql or 'true'})"

    @cached_property
    def same_key_sql(self) -> str:
        """SQL that is true where a staged row stands for a row of the table."""
        return " and ".join([*(f"t.{column.sql} = {column.staged()}" for column in self.key), self.within_bounds_sql])

    @property
    def is_live_sql(self) -> str:
        """SQL that is true of a row of the table which is not marked as deleted."""
        return f"t.{self.deleted_column.sql} is null" if self.deleted_column else "true"

    def may_differ(self, column: PlanColumn) -> bool:
        """Tell whether a column can differ between two rows with one key. A key can too, as `1.0` and `1.00` do."""
        return column not in self.key or not column.equal_implies_same_text

    def has_values_sql(self, values: Mapping[str, str]) -> str:
        """Return SQL that is true of a row of the table with these values."""
        columns = self.table.columns
        tests = [f"t.{columns[name].sql} = {columns[name].constant(text)}" for name, text in values.items()]
        return " and ".join(tests) or "true"

    def columns_beyond(self, names: Collection[str]) -> list[str]:
        """Return this load's file and constant columns that are not in `names`."""
        own = [column.name for column in self.columns if column.source in ("file", "constant")]
        return [name for name in own if name not in names]

    def bad_rows_allowed(self, rows: int) -> int:
        """Return how many bad rows `checks.max_bad_rows` allows among so many rows."""
        return int(self.max_bad_rows.of(rows))
