"""Keeping a load's changes in the ledger, for `undo` and `why`.

The server writes down the rows that a change set meets. Of the rows that go straight in, only keys and lines are kept.
"""

from collections.abc import Callable, Iterator, Sequence
from threading import Lock

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.ledger.journal import InsertedKeys
from airflow_csv_ingest.orders_loader.plan import JournalTables, Plan, PlanColumn, staged_values
from airflow_csv_ingest.orders_loader.write.diff import CHANGES, SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.orders_loader.write.key_sets import as_parquet, keys_of
from airflow_csv_ingest.postgres import literal
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.arrays import Ints, to_arrow
from airflow_csv_ingest.reading.fingerprints import fingerprints
from airflow_csv_ingest.reading.spill import Spill

CHUNK_BYTES = 1 << 20
PART_KEYS = 1 << 18

_STORE = f"""
    with own as (
        insert into {{own_writes}} (load_id, ledger_oid) values ({{load_id}}, {{own_writes_name}}::regclass)
    )
    insert into {{changes}} (load_id, lines, key_hashes, keys, old_rows, new_rows)
    select {{load_id}}, array_agg(line::bigint), array_agg(key_hash), array_agg(key),
        array_agg(old_row), array_agg(new_row)
    from (
        select *, sum(40 + coalesce(octet_length(old_row), 0) + coalesce(octet_length(new_row), 0))
                  over (rows unbounded preceding) / {CHUNK_BYTES} as chunk
        from ({{entries}} offset 0) entries (line, key_hash, key, old_row, new_row)
    ) entries
    group by chunk"""
_NO_ENTRY = "select null::bigint, null::integer, null::text, null::text, null::text where false"


def store_sql(tables: JournalTables, entries: Sequence[str]) -> str:
    """Return the statement that stores what these queries give: line, key hash, key, old row and new row.

    It also notes the rows that are written under the same savepoint as our own.
    """
    queries = " union all ".join([_NO_ENTRY, *entries])
    return _STORE.format(**vars(tables), own_writes_name=literal(tables.own_writes), entries=queries)


def changes_sql(plan: Plan, changes: ChangeSet) -> str | None:
    """Return the statement that stores a change set, if the plan keeps a journal. It must run before the changes."""
    if plan.journal is None:
        return None
    table = plan.table.sql
    line_and_key = f"s.line, {key_sql(plan.key, PlanColumn.staged)}"
    new_row = f"row({staged_values(plan.stored)})::text"
    entries = []
    if changes.to_update:
        old_row = _old_row(plan, [column.sql for column in plan.stored])
        match = SAME_ADDRESS if plan.deletes else f"{plan.same_key_sql} and {changes.key_range}"
        entries.append(
            f"select {line_and_key}, {old_row}, {new_row} from {table} t join {changes.updates} s on {match}"
        )
    has_met_rows = changes.relation == CHANGES
    if changes.to_insert and (plan.key or (plan.deletes and has_met_rows)):
        values = new_row if plan.version or not plan.key else "null"  # otherwise the key is enough
        entries.append(f"select {line_and_key}, null, {values} from {changes.inserts} s")
    if changes.to_delete:
        entries.append(deleted_rows(plan, f"{table} t join {changes.deletes} s on {SAME_ADDRESS}"))
    return store_sql(plan.journal, entries)


def deleted_rows(plan: Plan, rows: str) -> str:
    """Return the query for the entries of rows that are to be deleted. `rows` follows `from`, and gives them as `t`."""
    key = key_sql(plan.key, lambda column: column.in_table_sql)
    return f"select null, {key}, {_old_row(plan, [it.sql for it in plan.table.columns.values()])}, null from {rows}"


def key_sql(key: Sequence[PlanColumn], value_of: Callable[[PlanColumn], str]) -> str:
    """Return SQL for a key's hash and its text. Equal keys have one hash, under any settings."""
    if not key:
        return "0, null"
    hashed = ", ".join(_hashable(column, value_of(column)) for column in key)
    return f"hash_record(row({hashed})), row({', '.join(map(value_of, key))})::text"


def _hashable(column: PlanColumn, value: str) -> str:
    if column.type.kind == "text" and not column.has_exact_equality:
        return f'lower(({value})::text collate "default") collate "C"'
    if column.type.kind in ("text", "other"):
        return f'({value})::text collate "C"'
    return f"({value})::{column.stage_type}"


def _old_row(plan: Plan, names: Sequence[str]) -> str:
    xmin = "null" if plan.table.has_children else "t.xmin"  # a child may store its rows without it
    return f"row({', '.join(f't.{name}' for name in names)}, {xmin})::text"


def key_fingerprints(keys: pa.Array) -> bytes:
    """Return four bytes for each of the keys that `keys_of` gives."""
    as_bytes = keys.view(pa.binary(8)).cast(pa.binary()) if pa.types.is_integer(keys.type) else keys
    return fingerprints(as_bytes).astype("<u4").tobytes()


class DirectKeys:
    """The keys and lines of the rows that go straight into the table. They wait outside memory."""

    def __init__(self, key: Sequence[str]) -> None:
        self._key = key
        self._pending: list[tuple[pa.Array, Ints]] = []
        self._parts: list[list[Callable[[], bytes]]] = []
        self._spill = Spill()
        self._lock = Lock()

    def add(self, rows: Rows) -> None:
        """Keep the keys and lines of a batch. Two threads may call it."""
        with self._lock:
            self._pending.append((keys_of(rows, self._key), rows.lines))
            if sum(len(lines) for _, lines in self._pending) >= PART_KEYS:
                self._pack()

    def __iter__(self) -> Iterator[InsertedKeys]:
        self._pack()
        for part in self._parts:
            yield InsertedKeys(*(read() for read in part))

    def _pack(self) -> None:
        if self._pending:
            keys = pa.concat_arrays([keys for keys, _ in self._pending])
            lines = to_arrow(np.concatenate([lines for _, lines in self._pending], dtype=np.int64))
            self._pending = []
            self._parts.append(
                list(map(self._spill.keep, (key_fingerprints(keys), as_parquet(keys), as_parquet(lines))))
            )
