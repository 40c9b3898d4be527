"""The results of a feed's `sql` and `where` for one file.

The server works them out in a pass of their own. Later passes read them as further fields of the file, so a result is
checked like any other value, and is the same each time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import pyarrow as pa

from airflow_csv_ingest.errors import TemporaryError
from airflow_csv_ingest.reading.arrays import Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.spill import Spill

WHERE: Final = None
"""Stands in place of a column's name for the expression `target.where`."""


@dataclass(frozen=True)
class Expression:
    column: str | None
    """The column that it fills, or `WHERE`."""
    sql: str
    inputs: tuple[str, ...]
    """The columns that it uses."""
    gives_numbers: bool
    """Its results are spelled by the server, and not as the file spells numbers."""


class Result(NamedTuple):
    """What one expression gives for each of some rows."""

    texts: pa.Array
    errors: pa.Array
    """Null where it has not failed."""


Evaluate = Callable[[Sequence[Expression], Mapping[str, pa.Array], int], list[Result]]
"""Works expressions out for so many rows, given the values of their inputs."""


@dataclass(frozen=True)
class BatchResults:
    """Each array has an item for each row of a batch."""

    results: Mapping[str | None, Result]
    """By `Expression.column`."""
    filtered: Mask
    has_bad_input: Mask
    """The rows that have no results, because a value that an expression uses is bad."""


class DerivedValues:
    """Keeps the results of all batches, out of memory."""

    def __init__(self, expressions: Sequence[Expression], spill: Spill) -> None:
        self.expressions = {expression.column: expression for expression in expressions}
        self._spill = spill
        self._batches: dict[tuple[int, int], Callable[[], bytes]] = {}

    def add(self, rows: Records, batch: BatchResults) -> None:
        arrays = [to_arrow(batch.filtered), to_arrow(batch.has_bad_input)]
        for column in self.expressions:
            arrays += batch.results[column]
        table = pa.RecordBatch.from_arrays(arrays, list(map(str, range(len(arrays)))))
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_batch(table)
        self._batches[_identity(rows)] = self._spill.keep(sink.getvalue().to_pybytes())

    def results_for(self, rows: Records) -> BatchResults:
        """Return the results for a batch. Each pass cuts a file into the same batches."""
        read = self._batches.get(_identity(rows))
        if read is None:
            raise TemporaryError("changed while it was being loaded")
        filtered, has_bad_input, *arrays = pa.ipc.open_stream(read()).read_next_batch().columns
        results = dict(zip(self.expressions, map(Result, arrays[::2], arrays[1::2]), strict=True))
        return BatchResults(results, to_numpy(filtered), to_numpy(has_bad_input))


def _identity(rows: Records) -> tuple[int, int]:
    return int(rows.lines[0]), len(rows)
