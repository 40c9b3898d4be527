"""The target table, as the catalog describes it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import psycopg

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.database import Connection, literal, quoted, run
from airflow_csv_ingest.reading import ColumnType, comparable
from airflow_csv_ingest.reading.columns import Kind

DEFAULT_LOAD_ID_COLUMN = "_load_id"
ADDED_COMMENT = "Added by csv-ingest; a file may lack it."

_DESCRIBE = (files(__package__) / "table.sql").read_text("utf-8")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["int2", "int4", "int8"], "integer"),
    **dict.fromkeys(["float4", "float8"], "float"),
    **dict.fromkeys(["numeric", "money"], "numeric"),
    **dict.fromkeys(["text", "varchar", "bpchar", "citext"], "text"),
    "bool": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "time": "time",
    "uuid": "uuid",
}


@dataclass(frozen=True)
class TableColumn:
    number: int
    name: str
    type: ColumnType
    sql: str
    """The type as declared. `base_sql` is that under any domain, and `bare_sql` also lacks its length or scale."""
    base_sql: str
    bare_sql: str
    not_null: bool
    fills_itself: bool
    always_generated: bool
    added: bool
    loose_collation: str | None
    pretended: bool = False
    """It is yet to be added, and stands for an empty column while the load is rehearsed."""

    @property
    def equal_only_if_same(self) -> bool:
        """Whether the server's `=` holds only between values that we would spell alike."""
        loose = self.loose_collation or self.bare_sql.rpartition(".")[2] in ("citext", "bpchar")
        return self.type.kind != "other" and not loose


@dataclass(frozen=True)
class Index:
    columns: tuple[str | None, ...]
    primary: bool
    unique: bool


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    columns: Mapping[str, TableColumn]
    indexes: Sequence[Index]
    deferrable: Mapping[str, bool]
    """Each deferrable constraint, and whether it starts deferred."""
    intercepts: bool
    """It has triggers or rules, which may change or drop a row."""
    row_security: bool
    self_references: Sequence[Mapping[str, str]]
    """For each foreign key to the table itself, its columns and those that they name."""
    cascades_on_delete: bool
    """A foreign key deletes or blanks rows that point at a deleted one."""
    blanks_on_update: bool
    has_children: bool
    """Other tables inherit from it, as TimescaleDB's chunks do. Partitions do not count."""
    created: bool = False
    """By this load. Its primary key is built after the rows are in, which is faster."""

    @property
    def sql(self) -> str:
        return quoted(self.schema, self.name)

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def has_primary_key(self) -> bool:
        return any(index.primary for index in self.indexes)

    def unique_by(self, names: Collection[str]) -> bool:
        return any(index.unique and set(index.columns) <= set(names) for index in self.indexes)

    def column(self, name: str) -> TableColumn | None:
        if name in self.columns:
            return self.columns[name]
        similar = [column for column in self.columns.values() if comparable(column.name) == comparable(name)]
        return similar[0] if len(similar) == 1 else None


def describe(conn: Connection, schema: str, name: str) -> Table | None:
    found = run(conn, _DESCRIBE, schema, name).fetchone()
    if found is None:
        return None
    if found.kind not in "rp":
        raise FeedError(f"target.table: {schema}.{name} is not a table")
    columns = [_column(column, found.types, found.money_scale) for column in found.columns or []]
    names = {column.number: column.name for column in columns}
    return Table(
        schema,
        name,
        {column.name: column for column in columns},
        [Index(tuple(map(names.get, it["columns"])), it["primary"], it["unique"]) for it in found.indexes or []],
        {constraint["name"]: constraint["deferred"] for constraint in found.deferrable or []},
        found.intercepts,
        found.row_security,
        [{names[ours]: names[theirs] for ours, theirs in zip(*it, strict=True)} for it in found.self_references or []],
        bool(found.referential_actions[0]),
        bool(found.referential_actions[1]),
        found.has_children,
    )


def create(conn: Connection, feed: Feed, schema: str, name: str) -> Table:
    target = feed.target
    if not feed.columns:
        raise FeedError(f"the table {schema}.{name} does not exist, and the feed has no `columns` to create it from")
    if target.mode == "upsert" and not target.key:
        raise FeedError(f"the table {schema}.{name} does not exist, and creating it for upsert needs target.key")
    types = {name: column.type or "text" for name, column in feed.columns.items()}
    load_id_column = target.load_id_column or (DEFAULT_LOAD_ID_COLUMN if target.mode == "append" else None)
    for column, type in ((target.day_column, "date not null"), (load_id_column, "bigint")):
        if column:
            types.setdefault(column, type)
    if not run(conn, "select from pg_namespace where nspname = $1", schema).rowcount:
        run(conn, "select pg_advisory_xact_lock(hashtextextended($1, 0))", f"csv_ingest schema {schema}")
        # `if not exists` goes by a cache. A first lock on any table refreshes that, but an advisory lock does not.
        run(conn, "select from pg_catalog.pg_language limit 0")
        run(conn, f"create schema if not exists {quoted(schema)}")
    definitions = ", ".join(f"{quoted(column)} {type}" for column, type in types.items())
    try:
        run(conn, f"create table {quoted(schema, name)} ({definitions})")
    except (psycopg.DataError, psycopg.ProgrammingError) as error:
        raise FeedError(f"cannot create {schema}.{name} from `columns`: {error.diag.message_primary}") from None
    table = describe(conn, schema, name)
    assert table
    return replace(table, created=True)


def add_text_columns(conn: Connection, table: Table, names: Sequence[str]) -> None:
    additions = ", ".join(f"add {quoted(name)} text" for name in names)
    comments = [f"comment on column {table.sql}.{quoted(name)} is {literal(ADDED_COMMENT)}" for name in names]
    run(conn, "; ".join([f"alter table {table.sql} {additions}", *comments]))


def _column(column: dict[str, Any], types: dict[str, Any], money_scale: int) -> TableColumn:
    base, typmod, base_sql, domains = _under_domains(types, column["type"], column["typmod"], column["sql"])
    return TableColumn(
        number=column["number"],
        name=column["name"],
        type=_column_type(types, base, typmod, base_sql, money_scale),
        sql=column["sql"],
        base_sql=base_sql,
        bare_sql="text" if base["name"] in ("name", "char") else base["bare_sql"],  # their length is built in
        not_null=any(part["not_null"] for part in (column, *domains)),
        fills_itself=bool(column["identity"]) or any(part["has_default"] for part in (column, *domains)),
        always_generated=column["generated"] or column["identity"] == "a",
        added=column["comment"] == ADDED_COMMENT,
        loose_collation=column["collation"],
    )


def _under_domains(types: dict[str, Any], oid: str, typmod: int, sql: str) -> tuple[Any, int, str, list[Any]]:
    type, domains = types[oid], []
    while type["kind"] == "d":
        domains.append(type)
        type, typmod, sql = types[type["inner"]], type["inner_typmod"], type["inner_sql"]
    return type, typmod, sql, domains


def _column_type(types: dict[str, Any], base: Any, typmod: int, name: str, money_scale: int) -> ColumnType:
    if base["labels"] is not None:
        return ColumnType("text", name, labels=tuple(base["labels"]))
    if base["inner"]:
        inner = _under_domains(types, base["inner"], typmod, name.removesuffix("[]"))
        return ColumnType("other", name, element=_column_type(types, *inner[:3], money_scale))
    kind = _KINDS.get(base["name"], "other") if base["builtin"] or base["name"] == "citext" else "other"
    if kind in ("integer", "float"):
        return ColumnType(kind, name, bits=8 * int(base["name"][-1]))
    if kind == "numeric" and base["name"] == "money":
        return ColumnType(kind, "money", precision=19, scale=money_scale)
    if typmod < 0 or kind == "other":
        return ColumnType(kind, name)
    if kind == "numeric":  # as in PostgreSQL's numeric.c: precision above, and a signed scale in the low 11 bits
        return ColumnType(kind, name, precision=(typmod - 4) >> 16, scale=((typmod - 4) & 2047 ^ 1024) - 1024)
    return ColumnType(kind, name, precision=typmod - 4) if kind == "text" else ColumnType(kind, name, scale=typmod)
