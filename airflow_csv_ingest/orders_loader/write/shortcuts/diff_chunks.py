"""Comparing a file that is in key order one stretch at a time, while the reader goes on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.diff import ChangeSet, diff_sql, find_changes
from airflow_csv_ingest.orders_loader.write.high_water_mark import HighWaterMark
from airflow_csv_ingest.orders_loader.write.stage import STAGE
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import to_numpy

Also = Callable[[str], str]
"""Given the condition on the rows that a diff reads, returns a statement to run at the same moment, if any."""


@dataclass(frozen=True)
class KeyRange:
    """The lowest and highest value that some rows have in the column of the high-water mark."""

    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low

    def joined(self, other: "KeyRange | None") -> "KeyRange":
        return KeyRange(min(self.low, other.low), max(self.high, other.high)) if other else self

    def as_sql(self, mark: HighWaterMark) -> str:
        """Return SQL that is true of the rows `t` in this range."""
        assert mark.column
        return f"t.{mark.column.sql} between {mark.value_sql(self.low)} and {mark.value_sql(self.high)}"


class ChunkedDiff:
    """Finds the changes of a load that deletes nothing, and reads only the table's rows in the range of its keys."""

    def __init__(self, conn: Connection, plan: Plan, mark: HighWaterMark) -> None:
        self._conn = conn
        self._plan = plan
        self._mark = mark
        self._all_keys: KeyRange | None = None
        self._keys_in_stage: KeyRange | None = None
        self._is_in_key_order = False
        self._has_changes = False

    def note_staged(self, rows: Rows) -> None:
        """Take note of a batch that goes to the stage."""
        if self._mark.column is None:
            return
        values = to_numpy(rows.values[self._mark.column.name])
        keys = KeyRange(int(values.min()), int(values.max()))
        self._all_keys = keys.joined(self._all_keys)
        self._keys_in_stage = keys.joined(self._keys_in_stage)
        self._is_in_key_order = keys.width <= self._keys_in_stage.width * 2 / 3

    def diff_chunk(self, staged_rows: int, also: Also) -> None:
        """Compare what is staged, and empty the stage. Out of key order, each chunk would read the whole table."""
        if not self._is_in_key_order:
            return
        key_range = self._key_range_sql(self._keys_in_stage)
        diff = diff_sql(self._plan, staged_rows, key_range, self._has_changes, also(key_range))
        run(self._conn, f"{diff}; truncate {STAGE}")
        self._keys_in_stage = None
        self._is_in_key_order = False
        self._has_changes = True

    def finish(self, staged_rows: int, also: Also, among: str) -> ChangeSet:
        """Compare the rest with those rows `t` that `among` is true of, and return all changes."""
        key_range = f"{self._key_range_sql(self._keys_in_stage)} and {among}"
        changes = find_changes(
            self._conn, self._plan, staged_rows, False, key_range, self._has_changes, also(key_range)
        )
        return replace(changes, key_range=self._key_range_sql(self._all_keys))

    def _key_range_sql(self, keys: KeyRange | None) -> str:
        return keys.as_sql(self._mark) if keys else "true"
