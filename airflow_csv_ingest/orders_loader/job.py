"""Everything that the steps of one write share, and the SQL names of its columns."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from airflow_csv_ingest.orders_loader.database import Connection, literal, quoted
from airflow_csv_ingest.orders_loader.layout import Layout
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.entry import Entry
from airflow_csv_ingest.orders_loader.ledger.history import History
from airflow_csv_ingest.orders_loader.table import Table, TableColumn
from airflow_csv_ingest.reading import Reader


@dataclass(frozen=True)
class Job:
    entry: Entry
    ledger: Ledger
    history: History
    layout: Layout
    reader: Reader
    file_size: int
    """Unpacked."""

    @property
    def conn(self) -> Connection:
        return self.ledger.conn

    @property
    def table(self) -> Table:
        return self.layout.table

    @property
    def mode(self) -> str:
        return self.entry.feed.target.mode

    @property
    def deletes(self) -> bool:
        return self.mode in ("snapshot", "replace_day")

    @cached_property
    def columns(self) -> list[TableColumn]:
        return [self.table.columns[column.name] for column in self.reader.columns]

    @cached_property
    def written(self) -> list[TableColumn]:
        return [column for column in self.columns if not column.pretended]

    @cached_property
    def compared(self) -> list[TableColumn]:
        return [column for column in self.columns if column.name != self.layout.load_id_column]

    @cached_property
    def key(self) -> list[str]:
        return self.layout.key([column.name for column in self.columns])

    @property
    def key_columns(self) -> list[TableColumn]:
        return [self.table.columns[name] for name in self.key]

    @property
    def key_columns_by_name(self) -> list[TableColumn]:
        """The order of a key's parts in the ledger, which must not depend on how a feed lists them."""
        return [self.table.columns[name] for name in sorted(self.key)]

    @property
    def unique_key(self) -> bool:
        return self.table.unique_by(self.key)

    @property
    def key_is_guarded(self) -> bool:
        """Whether a unique index keeps a key from being twice among the rows that this file stands for."""
        return self.table.unique_by(self.identifying_columns)

    @property
    def identifying_columns(self) -> list[str]:
        """The columns by which a row of the file is found in the table."""
        bounds = self.layout.bounds if self.deletes else {}
        return [*(name for name in bounds if name not in self.key), *self.key]

    @property
    def matches_by_key(self) -> bool:
        return bool(self.key) and self.mode != "append"

    @cached_property
    def plain_key(self) -> bool:
        """Whether we can tell equal keys without the server."""
        rounded = any(column.options.round for column in self.reader.columns if column.name in self.key)
        return not rounded and all(column.equal_only_if_same for column in self.key_columns)

    @cached_property
    def inserts_by_key(self) -> bool:
        """In key order an index is filled page by page. Generated ids, though, should follow the file."""
        return bool(self.key) and not any(c.fills_itself and c not in self.columns for c in self.table.columns.values())

    @cached_property
    def within_bounds(self) -> str:
        """True of the rows of the table `t` that this file stands for."""
        bounds = self.layout.bounds.items() if self.deletes else ()
        return " and ".join(f"t.{quoted(name)} = {self.typed(name, text)}" for name, text in bounds) or "true"

    def not_among(self, columns: Collection[str]) -> list[str]:
        """What this file supplies, and a load of those columns did not."""
        return [it.name for it in self.compared if it.name not in columns and it.name != self.layout.day_column]

    def typed(self, name: str, text: str) -> str:
        column = self.table.columns[name]
        return f"{literal(text)}::{staged_type(column)}::{column.base_sql}"


def slot(column: TableColumn) -> str:
    """Its name in our temporary tables, where the table's own names could clash with ours."""
    return f"c{column.number}"


def staged_type(column: TableColumn) -> str:
    """What we cannot put in binary form travels as text or numeric, and the server casts it."""
    return "text" if column.type.kind == "other" else "numeric" if column.type.name == "money" else column.base_sql


def staged(column: TableColumn, alias: str = "s") -> str:
    """Its staged value, comparable with the table's."""
    cast = f"::{column.base_sql}" if staged_type(column) != column.base_sql else ""
    return f"{alias}.{slot(column)}{cast}" + (f" collate {column.loose_collation}" if column.loose_collation else "")


def listed(columns: list[TableColumn], alias: str = "s") -> str:
    return ", ".join(staged(column, alias) for column in columns)
