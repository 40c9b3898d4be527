"""From the catalog's types to what the reader needs to know of a column."""

from dataclasses import dataclass
from typing import Any

from airflow_csv_ingest.reading import ColumnType
from airflow_csv_ingest.reading.columns import Kind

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
_TYPMOD_HEADER = 4  # PostgreSQL adds this to the length of a text, and to the precision and scale of a numeric


@dataclass(frozen=True)
class BaseType:
    """The type under any domains, and what those domains add."""

    entry: dict[str, Any]
    """As `catalog.sql` gives it."""
    typmod: int
    sql: str
    not_null: bool
    has_default: bool

    @property
    def unsized_sql(self) -> str:
        has_a_built_in_length = self.entry["name"] in ("name", "char")
        return "text" if has_a_built_in_length else self.entry["bare_sql"]


@dataclass(frozen=True)
class TypeCatalog:
    """The types that a table uses, by oid."""

    entries: dict[str, dict[str, Any]]
    money_scale: int

    def base_of(self, oid: str, typmod: int, sql: str) -> BaseType:
        """Follow domains down to their base type."""
        entry = self.entries[oid]
        domains = []
        while entry["kind"] == "d":
            domains.append(entry)
            typmod = entry["inner_typmod"]
            sql = entry["inner_sql"]
            entry = self.entries[entry["inner"]]
        not_null = any(domain["not_null"] for domain in domains)
        has_default = any(domain["has_default"] for domain in domains)
        return BaseType(entry, typmod, sql, not_null, has_default)

    def column_type(self, base: BaseType) -> ColumnType:
        """Tell the kind of a type, and its limits."""
        entry = base.entry
        if entry["labels"] is not None:  # an enum
            return ColumnType("text", base.sql, labels=tuple(entry["labels"]))
        if entry["inner"]:  # an array or a range
            element = self.base_of(entry["inner"], base.typmod, base.sql.removesuffix("[]"))
            return ColumnType("other", base.sql, element=self.column_type(element))
        if entry["kind"] == "c":
            return ColumnType("other", base.sql, is_composite=True)
        is_known = entry["builtin"] or entry["name"] == "citext"
        kind = _KINDS.get(entry["name"], "other") if is_known else "other"
        if kind in ("integer", "float"):
            return ColumnType(kind, base.sql, bits=8 * int(entry["name"][-1]))
        if kind == "numeric" and entry["name"] == "money":
            return ColumnType(kind, "money", precision=19, scale=self.money_scale)
        if base.typmod < 0 or kind == "other":
            return ColumnType(kind, base.sql)
        if kind == "numeric":
            return _sized_numeric(base)
        if kind == "text":
            return ColumnType(kind, base.sql, precision=base.typmod - _TYPMOD_HEADER)
        return ColumnType(kind, base.sql, scale=base.typmod)


def _sized_numeric(base: BaseType) -> ColumnType:
    """As in PostgreSQL's numeric.c, the precision is in the high 16 bits, and a signed scale in the low 11."""
    bits = base.typmod - _TYPMOD_HEADER
    scale = ((bits & 0x7FF) ^ 1024) - 1024
    return ColumnType("numeric", base.sql, precision=bits >> 16, scale=scale)
