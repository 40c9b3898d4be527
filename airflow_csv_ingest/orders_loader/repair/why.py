"""Which loads have written a row, and what each has changed in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from psycopg.types.composite import RecordLoader

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Column, Feed
from airflow_csv_ingest.ledger import Ledger, journal
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.plan import PlanColumn
from airflow_csv_ingest.orders_loader.write.journal import key_fingerprints, key_sql
from airflow_csv_ingest.orders_loader.write.key_sets import among, from_parquet, keys_of
from airflow_csv_ingest.postgres import Connection, literal, run, translated
from airflow_csv_ingest.postgres.catalog import Table, describe
from airflow_csv_ingest.reading import ColumnSpec, Rows
from airflow_csv_ingest.reading.arrays import to_numpy
from airflow_csv_ingest.reading.file_columns import read_constant
from airflow_csv_ingest.reading.types.converters import as_text

MOST_ROWS_SHOWN = 20

Values = Mapping[str, str | None]


@dataclass(frozen=True)
class Change:
    """What one load did to the row. An insert has no old values, and a delete has no line."""

    load: JournaledLoad
    line: int | None
    old: Values = field(default_factory=dict)
    new: Values = field(default_factory=dict)

    def describe(self) -> list[str]:
        load = self.load
        name = f"load {load.id}"
        if load.status == "undone":
            name += " (undone; a later load stands for the row)"
        if self.line is None:
            return [f"{load.day}  {name}  {load.file}: deleted", *_listed(self.old)]
        start = f"{load.day}  {name}  {self._place(self.line)}"
        if not self.old:
            return [f"{start}: inserted", *_listed(self.new)]
        changed = [name for name, value in self.new.items() if value != self.old[name]]
        return [f"{start}: updated", *(f"  {it}: {_shown(self.old[it])} -> {_shown(self.new[it])}" for it in changed)]

    def _place(self, line: int) -> str:
        assert self.load.header
        parts = [(before, name) for name, before in self.load.header.lines_before.items() if before < line]
        before, name = max(parts, default=(0, self.load.file))
        return f"{name}, line {line - before}"


@dataclass(frozen=True)
class Explanation:
    changes: Sequence[Change]
    """Oldest first."""
    rows: Sequence[Values]
    """Those that have the key now."""

    def describe(self) -> str:
        lines = [line for change in self.changes for line in change.describe()]
        if not self.changes:
            lines.append("The ledger keeps no change of this row. It may be from before target.undo_for, or purged.")
        for row in self.rows:
            lines += ["now", *_listed(row)]
        if not self.rows:
            lines.append("The table does not have it now.")
        return "\n".join(lines)


def why(feed: Feed, conn: Connection, key: Mapping[str, str]) -> Explanation:
    """Explain the row with this key. Its values are spelled as PostgreSQL does, and not as the vendor does."""
    with translated(), conn.transaction():
        ledger = Ledger.find_any(conn, feed)
        table = describe(conn, ledger.table.schema, ledger.table.name) if ledger else None
        if ledger is None or table is None:
            raise FeedError(f"nothing has been loaded into {feed.target.table}")
        wanted = _Key(table, key)

        by_key = defaultdict(list)
        for load in journal.read_loads(ledger, "loads_with_changes"):
            if load.header and wanted.may_be_in(load):
                by_key[tuple(load.header.key)].append(load)
        usable = [names for names in by_key if names and set(names) <= wanted.texts.keys()]
        if by_key and not usable:
            _refuse_other_columns(table, list(by_key)[-1])

        changes = [change for names in usable for change in _changes(ledger, wanted, names, by_key[names])]
        return Explanation(sorted(changes, key=lambda change: change.load.id), _rows_now(conn, table, wanted))


class _Key:
    """The values that were asked for, each checked against its column."""

    def __init__(self, table: Table, given: Mapping[str, str]) -> None:
        self.columns: dict[str, PlanColumn] = {}
        values = {}
        for name, text in given.items():
            column = table.find_column(name)
            if column is None:
                raise FeedError(f"{table} has no column {name!r}. It has {', '.join(table.columns):.600}")
            self.columns[column.name] = PlanColumn.of(column)
            values[column.name] = read_constant(ColumnSpec(column.name, column.type, Column(), constant=text))
        self.row = Rows(np.zeros(1, np.int64), values)
        self.texts: dict[str, str] = {name: as_text(value)[0].as_py() for name, value in values.items()}

    def value_sql(self, column: PlanColumn) -> str:
        return column.constant(self.texts[column.name])

    def may_be_in(self, load: JournaledLoad) -> bool:
        """Tell whether a load's bounds allow these values."""
        return all(self.texts.get(name, value) == value for name, value in (load.reach or {}).items())


def _refuse_other_columns(table: Table, key: Sequence[str]) -> None:
    if not key:
        raise FeedError(f"the loads of {table} have no key by which a row could be followed. Set target.key")
    raise ValidationError(f"give a value for each column of the key, as in {' '.join(f'{name}=…' for name in key)}")


def _changes(ledger: Ledger, wanted: _Key, key: Sequence[str], loads: Sequence[JournaledLoad]) -> Iterator[Change]:
    """Yield the changes that some loads with one key have made to the row."""
    columns = [wanted.columns[name] for name in key]
    [(key_hash, _)] = run(ledger.conn, f"select {key_sql(columns, wanted.value_sql)}")
    by_id = {load.id: load for load in loads}
    for load_id, line, its_key, old, new in ledger.run("changes_of_a_key", load_ids=list(by_id), hash=key_hash):
        load = by_id[load_id]
        assert load.header
        values = _values(key, its_key)
        tests = [f"{literal(values[it.name])}::{it.base_type} = {wanted.value_sql(it)}" for it in columns]
        with journal.reading_values_of(ledger, load_id):
            is_the_key = run(ledger.conn, f"select where {' and '.join(tests)}").rowcount  # and not just its hash
        if is_the_key:
            names = load.header.loaded_columns if line else load.header.all_columns
            yield Change(load, line, _values(names, old), _values(names, new))

    as_stored = keys_of(wanted.row, key)
    for load in loads:
        for part in journal.inserted_keys(ledger, load.id, with_hash=key_fingerprints(as_stored)):
            keys = from_parquet(part.keys)
            if keys.type == as_stored.type:
                for line in to_numpy(from_parquet(part.lines))[among(keys, as_stored)]:
                    yield Change(load, int(line))


def _rows_now(conn: Connection, table: Table, wanted: _Key) -> list[Values]:
    has_key = " and ".join(f"t.{column.sql} = {wanted.value_sql(column)}" for column in wanted.columns.values())
    rows = run(conn, f"select row(t.*)::text from {table.sql} t where {has_key} limit {MOST_ROWS_SHOWN}")
    return [_values(list(table.columns), row) for (row,) in rows]


def _values(names: Sequence[str], record: str | None) -> Values:
    """Read the text form of a record."""
    if record is None:
        return {}
    return dict(zip(names, RecordLoader(0).load(record.encode()) or (None,), strict=False))


def _listed(values: Values) -> list[str]:
    return [f"  {name}: {_shown(value)}" for name, value in values.items()]


def _shown(value: str | None) -> str:
    """Put quotes around a value that could be misread, or could move a terminal's cursor."""
    if value is None:
        return "null"
    is_plain = value.isprintable() and value == value.strip() and value not in ("", "null")
    return value if is_plain else repr(value)
