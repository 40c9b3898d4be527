"""A table, as PostgreSQL's catalog describes it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import psycopg
from psycopg.rows import dict_row

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.postgres.column_types import TypeCatalog
from airflow_csv_ingest.postgres.statements import Connection, literal, quoted
from airflow_csv_ingest.reading import ColumnType, comparable

ADDED_COMMENT = "Added by csv-ingest; a file may lack it."

WITH_PARTITIONS = "(select $1::regclass union select relid from pg_partition_tree($1)) family (oid)"
"""SQL for the table `$1` and its partitions."""
_DESCRIBE = (files(__package__) / "catalog.sql").read_text("utf-8")


@dataclass(frozen=True)
class TableColumn:
    number: int
    name: str
    type: ColumnType
    declared_type: str
    """As SQL, like the next two."""
    base_type: str
    """The type under any domain."""
    unsized_type: str
    """The base type without its length or scale."""
    not_null: bool = False
    has_default: bool = False
    """The table fills it where a row lacks it, by a default or as an identity."""
    is_filled_per_row: bool = False
    """Its default calls a function, as an id or a time of writing does, or it is an identity."""
    always_generated: bool = False
    is_computed: bool = False
    """It is generated from other columns, so no statement can set it."""
    added: bool = False
    """The loader has added it for a new column of a file."""
    loose_collation: str | None = None
    """Its collation, if that takes some different texts for equal."""

    @property
    def sql(self) -> str:
        return quoted(self.name)

    @property
    def stage_type(self) -> str:
        """Its type in our temporary tables. What has no binary form here travels as text or numeric."""
        if self.type.kind == "other":
            return "text"
        return "numeric" if self.type.name == "money" else self.base_type

    @property
    def has_exact_equality(self) -> bool:
        """Whether the server's `=` holds only between values that we would spell alike."""
        is_loose = self.loose_collation or self.unsized_type.rpartition(".")[2] in ("citext", "bpchar")
        return self.type.kind != "other" and not is_loose

    def constant(self, text: str) -> str:
        """Return SQL for a value of this column."""
        return f"{literal(text)}::{self.stage_type}::{self.base_type}"


@dataclass(frozen=True)
class Index:
    columns: tuple[str | None, ...]
    """None stands for an expression."""
    primary: bool
    unique: bool


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    columns: Mapping[str, TableColumn]
    indexes: Sequence[Index]
    """Those that are valid, ordered and not partial."""
    deferrable: Mapping[str, bool]
    """Each deferrable constraint, and whether it starts deferred."""
    deferrable_foreign_keys: Collection[str]
    self_references: Sequence[Mapping[str, str]]
    """For each foreign key to the table itself, its columns and those that they name."""
    has_triggers_or_rules: bool
    has_row_security: bool
    is_readable: bool
    """This role may read all its columns, `xmin` too, and not only some."""
    has_children: bool
    """Other tables inherit from it, as TimescaleDB's chunks do. Partitions do not count."""
    cascades_on_delete: bool
    """A foreign key deletes or blanks the rows that point at a deleted one."""
    blanks_on_update: bool
    """A foreign key blanks the rows that point at an updated one."""
    has_unvalidated_domain: bool = False
    """A domain of its columns has a `NOT VALID` check, which the stored values may break."""
    is_new: bool = False
    """This load has created it."""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return quoted(self.schema, self.name)

    @property
    def primary_key(self) -> list[str]:
        return [name for index in self.indexes if index.primary for name in index.columns if name]

    @property
    def writes_rows_as_given(self) -> bool:
        """Whether a statement writes just the rows that it names: no trigger, rule, policy or own key steps in."""
        return not (self.has_triggers_or_rules or self.has_row_security or self.self_references)

    def with_foreign_keys_left_to_the_commit(self) -> "Table":
        """Describe it for a load in a caller's transaction, which may yet load the other table of a deferred key."""
        deferrable = {name: it for name, it in self.deferrable.items() if name not in self.deferrable_foreign_keys}
        return replace(self, deferrable=deferrable)

    def is_unique_by(self, names: Collection[str]) -> bool:
        """Tell whether an index keeps two rows from being equal in all these columns."""
        return any(index.unique and set(index.columns) <= set(names) for index in self.indexes)

    def find_column(self, name: str) -> TableColumn | None:
        """Find the column of this name, or else the only one whose name differs just in spelling."""
        if name in self.columns:
            return self.columns[name]
        similar = [column for column in self.columns.values() if comparable(column.name) == comparable(name)]
        return similar[0] if len(similar) == 1 else None


def describe(conn: Connection, schema: str, name: str) -> Table | None:
    """Read a table's description in one round trip. Returns None if there is no such table."""
    cursor = psycopg.RawCursor(conn, row_factory=dict_row)
    found = cursor.execute(_DESCRIBE, [schema, name], prepare=False).fetchone()
    if found is None:
        return None
    if not found["is_table"]:
        raise FeedError(f"target.table: {schema}.{name} is not a table")
    types = TypeCatalog(found["types"], found["money_scale"])
    columns = [_column(column, types) for column in found["columns"] or []]
    names = {column.number: column.name for column in columns}
    return Table(
        schema=schema,
        name=name,
        columns={column.name: column for column in columns},
        indexes=[
            Index(tuple(map(names.get, index["columns"])), index["primary"], index["unique"])
            for index in found["indexes"] or []
        ],
        deferrable={constraint["name"]: constraint["deferred"] for constraint in found["deferrable"] or []},
        deferrable_foreign_keys=[it["name"] for it in found["deferrable"] or [] if it["is_foreign_key"]],
        self_references=[
            {names[child]: names[parent] for child, parent in zip(children, parents, strict=True)}
            for children, parents in found["self_references"] or []
        ],
        has_triggers_or_rules=found["has_triggers_or_rules"],
        has_row_security=found["row_security"],
        is_readable=found["is_readable"],
        has_children=found["has_children"],
        has_unvalidated_domain=found["has_unvalidated_domain"],
        cascades_on_delete=bool(found["referential_actions"][0]),
        blanks_on_update=bool(found["referential_actions"][1]),
    )


def _column(column: dict[str, Any], types: TypeCatalog) -> TableColumn:
    base = types.base_of(column["type"], column["typmod"], column["sql"])
    return TableColumn(
        number=column["number"],
        name=column["name"],
        type=types.column_type(base),
        declared_type=column["sql"],
        base_type=base.sql,
        unsized_type=base.unsized_sql,
        not_null=column["not_null"] or base.not_null,
        has_default=bool(column["identity"]) or column["has_default"] or base.has_default,
        is_filled_per_row=bool(column["identity"]) or column["constant_default"] is False,
        always_generated=column["generated"] or column["identity"] == "a",
        is_computed=column["generated"],
        added=column["comment"] == ADDED_COMMENT,
        loose_collation=column["collation"],
    )
