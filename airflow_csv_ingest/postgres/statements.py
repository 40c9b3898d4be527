"""Running statements, and putting names and values into them."""

from functools import lru_cache
from typing import Any, TypeVar

import psycopg
from psycopg import sql
from psycopg.rows import class_row, tuple_row

Connection = psycopg.Connection[Any]
Row = TypeVar("Row")


def run(conn: Connection, statement: str, *values: Any, binary: bool = False) -> psycopg.RawCursor[tuple[Any, ...]]:
    """Run a statement, and return its cursor, whose rows are tuples.

    Values bind to `$1`, `$2` and so on, so a `%` in a name is harmless. Nothing is prepared, for PgBouncer's sake.
    """
    cursor = psycopg.RawCursor(conn, row_factory=tuple_row)
    return cursor.execute(statement, values or None, prepare=False, binary=binary)


def fetch(conn: Connection, row_class: type[Row], query: str, *values: Any) -> list[Row]:
    """Run a query, and return its rows as objects of a class whose fields are named like the columns."""
    cursor = psycopg.RawCursor(conn, row_factory=class_row(row_class))
    return cursor.execute(query, values or None, prepare=False).fetchall()


def has_rows(conn: Connection, rows: str) -> bool:
    """Tell whether there is any row in `rows`, which is the SQL that follows `from`."""
    return run(conn, f"select from {rows} limit 1").rowcount > 0


@lru_cache(maxsize=4096)
def quoted(*names: str) -> str:
    """Return a name as SQL. Several names are joined by dots."""
    return sql.Identifier(*names).as_string()


def literal(value: Any) -> str:
    """Return a value as SQL, for the places that cannot bind one, such as the body of a DO block."""
    return sql.Literal(value).as_string()
