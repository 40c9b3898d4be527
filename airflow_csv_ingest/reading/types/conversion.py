"""What all converters of text to typed values share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.reading.arrays import Ints, Mask
from airflow_csv_ingest.reading.columns import ColumnSpec

NULL_ADVICE = "; if it stands for no value, add it to null_values"


@dataclass
class Converted:
    """One value for each text. Those with a fault hold no meaning."""

    values: pa.Array
    faults: list[tuple[Mask, str]] = field(default_factory=list)
    amounts: NDArray[Any] | None = None
    """A number's rough size, for recognising a row of totals."""


@dataclass(frozen=True)
class Context:
    format: Format
    delimiter: str = ","
    survey: Callable[[], None] = lambda: None
    """Shows every column's values in the whole file to `Converter.observe`."""


class InferredFormat:
    """Which of two readings a column has (its decimal mark, its date order): declared, or proved by its values."""

    def __init__(self, column: str, declared: str | None, key: str, survey: Callable[[], None]) -> None:
        self.column, self.declared, self.key, self._survey = column, declared, key, survey
        self.choice = declared
        self.assumed: str | None = None
        """The reading that was taken by custom alone."""
        self.doubt: tuple[int, str] | None = None
        self._proofs: dict[str, tuple[int, str]] = {}

    def vote(self, proofs: Mapping[str, Mask], texts: pa.Array, lines: Ints) -> None:
        """`proofs` marks, for each reading, the values that allow only that one."""
        counts = {reading: count for reading, rows in proofs.items() if (count := np.count_nonzero(rows))}
        if counts and not self.declared:
            self._proofs = {reading: example(proofs[reading], texts, lines) for reading in counts} | self._proofs
            self.choice = self.choice or max(counts, key=counts.__getitem__)
            self._require_agreement()

    def resolve(self, doubtful: Mask, texts: pa.Array, lines: Ints) -> None:
        """Note the values that allow both readings, and look through the file if nothing has decided them."""
        if not self.declared and doubtful.any():
            self.doubt = self.doubt or example(doubtful, texts, lines)
            if not self.choice:
                self._survey()
            self._require_agreement()

    def refusal(self, doubt: tuple[int, str], why: str) -> ValidationError:
        cause = f"column {self.column}: {doubt[1]!r} can be read in two ways, and {why}. Set {self.key}"
        return ValidationError(cause, line=doubt[0])

    def _require_agreement(self) -> None:
        if self.doubt and len(self._proofs) > 1:
            both = " and ".join(f"{text!r} on line {line}" for line, text in sorted(self._proofs.values()))
            raise self.refusal(self.doubt, f"{both} disagree about which is meant")


def require_agreement(conventions: list[InferredFormat]) -> None:
    """Custom is no guide in a file of which another column has shown the opposite."""
    for one in conventions:
        if one.doubt and one.assumed:
            for other in conventions:
                if other.key == one.key and other.choice not in (None, one.assumed):
                    raise one.refusal(one.doubt, f"column {other.column} shows the less usual one")


def example(among: Mask, texts: pa.Array, lines: Ints) -> tuple[int, str]:
    first = int(among.argmax())
    return int(lines[first]), texts[first].as_py()


class Converter:
    """Reads one column of one file, batch by batch. It is given no nulls and no empty batch."""

    convention: InferredFormat | None = None

    def __init__(self, column: ColumnSpec, context: Context) -> None:
        self.column, self.type, self.context, self.format = column, column.type, context, context.format

    def convert(self, texts: pa.Array, lines: Ints) -> Converted:
        raise NotImplementedError

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.string()

    def undecided(self) -> bool:
        """Whether its values have yet to show how the column reads."""
        return False

    def observe(self, texts: pa.Array, lines: Ints) -> None:
        """Learn from these values how the column reads."""

    def note(self) -> str | None:
        return None

    def would_round(self) -> str:
        return f"has more digits than {self.type.name} keeps; to allow rounding, set `round: true` on the column"
