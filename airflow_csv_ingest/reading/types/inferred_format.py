"""Deciding how a column reads when the feed does not say: its decimal mark, or the order of day and month."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.reading.arrays import Ints, Mask
from airflow_csv_ingest.reading.columns import ColumnSpec


class Example(NamedTuple):
    """A value to show in a message."""

    line: int
    text: str
    part: str | None

    @property
    def place(self) -> str:
        return f"line {self.line} of {self.part}" if self.part else f"line {self.line}"


@dataclass
class WholeFile:
    """What a column can learn from beyond its current batch."""

    scan: Callable[[], None] = lambda: None
    """Shows every column's values in the whole file to `Converter.observe`."""
    columns: list["InferredFormat"] = field(default_factory=list)
    """Each column enters itself here."""
    part: str | None = None
    """In a set, the part that the current batch is of."""


class InferredFormat:
    """Which of two readings a column has: the one that the feed declares, or the one that its values prove.

    `25/10/2026` proves that the day comes first. `02/10/2026` is ambiguous, and is read as the proof says.
    """

    def __init__(self, column: ColumnSpec, declared: str | None, setting: str, whole_file: WholeFile) -> None:
        self.declared = declared
        self.choice = declared
        self.proved_by = column.name
        self._column = column
        self._setting = setting  # what a refusal tells the user to set
        self._whole_file = whole_file
        self._assumed: str | None = None
        self._ambiguous: Example | None = None
        self._proofs: dict[str, Example] = {}
        whole_file.columns.append(self)

    def add_proofs(self, proofs: Mapping[str, Mask], texts: pa.Array, lines: Ints) -> None:
        """Learn from a batch. `proofs` marks, for each reading, the values that allow only that one."""
        if self.declared:
            return
        counts = {reading: int(np.count_nonzero(rows)) for reading, rows in proofs.items() if rows.any()}
        if not counts:
            return
        for reading in counts:
            self._proofs.setdefault(reading, self.first_example(proofs[reading], texts, lines))
        if not self.choice:
            self.choice = max(counts, key=lambda reading: counts[reading])
        self._require_consistent_proofs()

    def resolve(self, ambiguous: Mask, texts: pa.Array, lines: Ints) -> None:
        """Note the values that allow both readings, and scan the file for a proof if there is none yet."""
        if self.declared or not ambiguous.any():
            return
        if not self._ambiguous:
            self._ambiguous = self.first_example(ambiguous, texts, lines)
        if not self.choice:
            self._whole_file.scan()
        self._require_consistent_proofs()

    def borrow_proof(self) -> None:
        """Take the reading that the other columns prove, if this one has ambiguous values and no proof."""
        if self.choice or not self._ambiguous:
            return
        proved = {other.choice: other for other in self._others() if other.choice}
        if len(proved) > 1:
            names = " and ".join(other.proved_by for other in proved.values())
            raise self.refusal(self._ambiguous, f"the columns {names} disagree about which is meant")
        for choice, other in proved.items():
            self.choice = choice
            self.proved_by = other.proved_by

    def assume(self, reading: str | None) -> None:
        """Record that the column is read in the usual way without a proof, or with None that it no longer is."""
        self._assumed = reading

    def require_agreement(self) -> None:
        """Refuse an assumed reading if another column of the file has proved the opposite one."""
        if not self._ambiguous or not self._assumed:
            return
        for other in self._others():
            if other.choice not in (None, self._assumed):
                raise self.refusal(self._ambiguous, f"column {other.proved_by} shows the less usual one")

    def describe(self) -> str:
        """Name the reading, and those that any value proves."""
        return repr([self.choice, self._assumed if self._proofs else None, sorted(self._proofs)])

    def example_lines(self) -> list[int]:
        return [example.line for example in (self._ambiguous, *self._proofs.values()) if example]

    @property
    def is_disputed(self) -> bool:
        """Whether values prove both readings. The first ones in the file then decide."""
        return len(self._proofs) > 1

    def first_example(self, among: Mask, texts: pa.Array, lines: Ints) -> Example:
        first = int(among.argmax())
        return Example(int(lines[first]), texts[first].as_py(), self._whole_file.part)

    def refusal(self, ambiguous: Example, why: str) -> ValidationError:
        cause = f"{self._shown(ambiguous.text)} can be read in two ways, and {why}. Set {self._setting}"
        return ValidationError(f"column {self._column.name}: {cause}", file=ambiguous.part, line=ambiguous.line)

    def _others(self) -> list["InferredFormat"]:
        """Return the columns that have the same choice to make."""
        return [other for other in self._whole_file.columns if other._setting == self._setting]

    def _shown(self, text: str) -> str:
        return "a value" if self._column.is_secret else repr(text)

    def _require_consistent_proofs(self) -> None:
        if self._ambiguous and self.is_disputed:
            both = " and ".join(f"{self._shown(it.text)} on {it.place}" for it in sorted(self._proofs.values()))
            raise self.refusal(self._ambiguous, f"{both} disagree about which is meant")
