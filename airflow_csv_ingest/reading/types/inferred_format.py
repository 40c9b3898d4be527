"""Deciding how a column reads when the feed does not say: its decimal mark, or the order of day and month."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.reading.arrays import Ints, Mask


class Example(NamedTuple):
    """A value to show in a message."""

    line: int
    text: str


def first_example(among: Mask, texts: pa.Array, lines: Ints) -> Example:
    first = int(among.argmax())
    return Example(int(lines[first]), texts[first].as_py())


class InferredFormat:
    """Which of two readings a column has: the one that the feed declares, or the one that its values prove.

    `25/10/2026` proves that the day comes first. `02/10/2026` is ambiguous, and is read as the proof says.
    """

    def __init__(self, column: str, declared: str | None, setting: str, scan_file: Callable[[], None]) -> None:
        self.column = column
        self.declared = declared
        self.choice = declared
        self._setting = setting  # what a refusal tells the user to set
        self._scan_file = scan_file
        self._assumed: str | None = None
        self._ambiguous: Example | None = None
        self._proofs: dict[str, Example] = {}

    def add_proofs(self, proofs: Mapping[str, Mask], texts: pa.Array, lines: Ints) -> None:
        """Learn from a batch. `proofs` marks, for each reading, the values that allow only that one."""
        if self.declared:
            return
        counts = {reading: int(np.count_nonzero(rows)) for reading, rows in proofs.items() if rows.any()}
        if not counts:
            return
        for reading in counts:
            self._proofs.setdefault(reading, first_example(proofs[reading], texts, lines))
        if not self.choice:
            self.choice = max(counts, key=lambda reading: counts[reading])
        self._require_consistent_proofs()

    def resolve(self, ambiguous: Mask, texts: pa.Array, lines: Ints) -> None:
        """Note the values that allow both readings, and scan the file for a proof if there is none yet."""
        if self.declared or not ambiguous.any():
            return
        if not self._ambiguous:
            self._ambiguous = first_example(ambiguous, texts, lines)
        if not self.choice:
            self._scan_file()
        self._require_consistent_proofs()

    def assume(self, reading: str | None) -> None:
        """Record that the column is read in the usual way without a proof, or with None that it no longer is."""
        self._assumed = reading

    def require_agreement(self, others: Sequence["InferredFormat"]) -> None:
        """Refuse an assumed reading if another column of the file has proved the opposite one."""
        if not self._ambiguous or not self._assumed:
            return
        for other in others:
            if other._setting == self._setting and other.choice not in (None, self._assumed):
                raise self.refusal(self._ambiguous, f"column {other.column} shows the less usual one")

    def refusal(self, ambiguous: Example, why: str) -> ValidationError:
        cause = f"column {self.column}: {ambiguous.text!r} can be read in two ways, and {why}. Set {self._setting}"
        return ValidationError(cause, line=ambiguous.line)

    def _require_consistent_proofs(self) -> None:
        if self._ambiguous and len(self._proofs) > 1:
            both = " and ".join(f"{text!r} on line {line}" for line, text in sorted(self._proofs.values()))
            raise self.refusal(self._ambiguous, f"{both} disagree about which is meant")
