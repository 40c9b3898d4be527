"""What all converters of text to typed values share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.reading.arrays import Ints, Mask
from airflow_csv_ingest.reading.columns import ColumnSpec, ColumnType
from airflow_csv_ingest.reading.types.inferred_format import InferredFormat, WholeFile

NULL_ADVICE = "; if it stands for no value, add it to null_values"
SQL_ADVICE = "; to work the value out from such a text, use `sql`"


class Fault(NamedTuple):
    """The values of a batch that are bad for one reason. The reason follows the value in a message."""

    rows: Mask
    reason: str


def would_round(type: ColumnType, rows: Mask) -> Fault:
    advice = "give the column a type that keeps them, or allow rounding with `round: true` on it"
    return Fault(rows, f"has more digits than {type.name} keeps; {advice}")


@dataclass(frozen=True)
class Converted:
    """One value for each text. Those with a fault hold no meaning."""

    values: pa.Array
    faults: list[Fault] = field(default_factory=list)
    amounts: NDArray[Any] | None = None
    """Each number's approximate value, for recognising a row of totals."""

    def first_reason(self) -> str | None:
        """Return the reason of the first fault that any value has, or None if all are good."""
        return next((reason for rows, reason in self.faults if rows.any()), None)


@dataclass(frozen=True)
class Context:
    """What a converter knows of the file."""

    format: Format
    delimiter: str = ","
    whole_file: WholeFile = field(default_factory=WholeFile)


class Converter:
    """Reads one column of one file, batch by batch. It is given no nulls and no empty batch."""

    inferred: InferredFormat | None = None

    def __init__(self, column: ColumnSpec, context: Context) -> None:
        self.column = column
        self.type = column.type
        self.context = context
        self.format = context.format

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        raise NotImplementedError

    def convert_without_lines(self, texts: pa.Array) -> Converted:
        """Convert texts that are not rows of a file, such as a constant."""
        return self.convert(texts, np.zeros(len(texts), np.int64))

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.string()

    def undecided(self) -> bool:
        """Tell whether the values have yet to show how the column reads."""
        return self.inferred is not None and not self.inferred.choice

    def observe(self, texts: pa.Array, lines: Ints) -> None:
        """Learn from these values how the column reads."""

    def note(self) -> str | None:
        """Return what the user should know about how the column was read, once the file has ended."""
        return None

    def convention(self) -> str:
        """Spell out all that the values have shown of how the column reads."""
        return self.inferred.describe() if self.inferred else ""

    def witness_lines(self) -> list[int]:
        """Return the lines that have shown what `convention` says."""
        return self.inferred.example_lines() if self.inferred else []

    def would_round(self, rows: Mask) -> Fault:
        return would_round(self.type, rows)
