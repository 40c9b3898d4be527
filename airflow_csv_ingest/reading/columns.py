"""What the reader is told about the columns that it should find."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from airflow_csv_ingest.feed import Column

DELETE_FLAG = "(delete_when)"
"""The name of the derived column that says which rows delete their key."""

Kind = Literal[
    "integer", "numeric", "float", "boolean", "date", "timestamp", "timestamptz", "time", "uuid", "text", "other"
]


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    name: str
    bits: int = 64
    precision: int | None = None
    """Digits of a numeric, or characters of a text."""
    scale: int | None = None
    """Digits after the point, of a number or of the seconds."""
    labels: tuple[str, ...] | None = None
    element: "ColumnType | None" = None
    """Of an array or a range."""
    is_composite: bool = False


class ValueRange(NamedTuple):
    """The values that a column may have, as the numbers that Arrow holds for them."""

    lowest: int
    end: int
    reason: str
    """For a value outside it."""


@dataclass(frozen=True)
class ColumnSpec:
    name: str
    type: ColumnType
    options: Column = field(default_factory=Column)
    expected: bool = True
    """A file without it is refused."""
    not_null: bool = False
    constant: str | None = None
    """The value of every row, in place of a field of the file."""
    may_repeat_constant: bool = False
    """The file may have the column too, and must then agree."""
    always_null: bool = False
    """It has no value in any row, and no field of the file."""
    allowed: ValueRange | None = None
    needed_to_delete: bool = False
    """A row that deletes its key must have it, as it must have the key."""
    is_secret: bool = False
    """Its values may reach no message and no ledger."""

    @property
    def headers(self) -> tuple[str, ...]:
        """The names that it may have in a file. One that is found by its position has none."""
        return () if self.options.position else self.options.from_ or (self.name,)

    @cached_property
    def comparable_headers(self) -> frozenset[str]:
        return frozenset(map(comparable, self.headers))

    @property
    def from_file(self) -> bool:
        return not (self.options.sql or self.always_null) and (self.constant is None or self.may_repeat_constant)


def comparable(name: str) -> str:
    """Reduce a name to what counts when names are matched, so that `Order ID` is `order_id`."""
    letters = re.sub(r"[\s_.\ufeff-]", "", unicodedata.normalize("NFC", name))
    return letters.casefold() or name.strip()
