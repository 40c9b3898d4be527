"""One feed's view of the ledger."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self, TypeVar

import psycopg
from psycopg.rows import RowFactory, dict_row, tuple_row

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger.feeds import FeedState, TableLocation, locate, read_state
from airflow_csv_ingest.ledger.queries import query
from airflow_csv_ingest.ledger.records import FileVersion, Footprint, History, LoadRecord, ModeTraits, NewLoad
from airflow_csv_ingest.ledger.schema import migrate
from airflow_csv_ingest.postgres import Connection, quoted
from airflow_csv_ingest.postgres.encoding import holds_unicode, storable, unescaped
from airflow_csv_ingest.postgres.transaction import Transaction, transaction

Row = TypeVar("Row")


@dataclass(frozen=True)
class Ledger:
    """The loads of one feed and its table. `file_state`, `key_history` and `publishing` use its other tables."""

    conn: Connection
    feed: Feed
    table: TableLocation
    state: FeedState

    # Opening

    @classmethod
    def find(cls, conn: Connection, feed: Feed) -> Self | None:
        """Open the ledger for reading. Returns None where the feed has made no attempt yet."""
        ledger = cls.find_any(conn, feed)
        return ledger if ledger and ledger.state.feed_id else None

    @classmethod
    def find_any(cls, conn: Connection, feed: Feed) -> Self | None:
        """Open the ledger if there is one, also for a feed that it does not know. An older one is upgraded."""
        table = locate(conn, feed.target)
        if table.ledger_state == "missing":
            return None
        if table.ledger_state == "older":
            with conn.transaction():
                migrate(conn, feed.target.ledger_schema)
        return cls(conn, feed, table, read_state(conn, feed, table))

    @classmethod
    def find_or_create(cls, conn: Connection, feed: Feed) -> Self:
        """Open the ledger for those who write to it without loading."""
        if ledger := cls.find(conn, feed):
            return ledger
        with transaction(conn, feed.target.lock_timeout) as own_transaction:
            ledger, _ = cls.lock_and_open(own_transaction, feed, lock=False)
            return ledger

    @classmethod
    def lock_and_open(cls, transaction: Transaction, feed: Feed, lock: bool = True) -> tuple[Self, int]:
        """Take the table's lock, and enter the feed in the ledger, which is set up on first use.

        Returns the ledger and the id for the next load.
        """
        conn = transaction.conn
        table = locate(conn, feed.target, lock)
        if table.ledger_state != "current":
            migrate(conn, feed.target.ledger_schema)
            transaction.commit_so_far()
            table = locate(conn, feed.target, lock)
        ledger = cls(conn, feed, table, read_state(conn, feed, table))
        [(feed_id, load_id)] = ledger.run(
            "register_feed",
            schema=table.schema,
            name=table.name,
            source_hash=feed.source_hash,
            load_ids=ledger.sql_name("load_ids"),
        )
        table_feed_ids = tuple({*ledger.state.table_feed_ids, feed_id})
        return replace(ledger, state=replace(ledger.state, feed_id=feed_id, table_feed_ids=table_feed_ids)), load_id

    # Reading loads

    def history(self, file: FileVersion, footprint: Footprint, modes: ModeTraits, **of_another_feed: Any) -> History:
        """Find the loads that bear on a file. `feed`, `feed_id` and `mode` may be given in place of the feed's own."""
        rows = self.fetch(
            "history",
            dict_row,
            **self._file_values(file, footprint),
            last_day=self.feed.source.pattern.period_of(file.sort_key.day).last_day,
            **of_another_feed,
            modes_in_order=modes.in_order,
            insert_only_modes=modes.insert_only,
            key_history_modes=modes.with_key_history,
            emptied_before=self.state.emptied_at_load_id,
        )
        found: dict[str, Any] = {"recent": [], "later": []}
        for row in rows:
            role = row.pop("role")
            if role in ("recent", "later"):
                found[role].append(LoadRecord(**row))
            else:
                found[role] = LoadRecord(**row)
        return History(**found)

    def original_name(self, name: str, day: date, day_independent: Mapping[str, str]) -> str | None:
        """Find the one loaded delivery of that day of which a file from another folder can be a copy."""
        names = self.run("names_like", name=name, day=day, day_independent=day_independent).fetchall()
        return self.path(names[0][0]) if len(names) == 1 else None

    def possible_former_feeds(self, day: date, footprint: Footprint) -> list[tuple[Any, ...]]:
        """List the feed and the name of each file that a day has from another feed which may be this one renamed."""
        if len(self.state.table_feed_ids) == 1:
            return []
        values = {"day_independent": footprint.day_independent, "emptied_before": self.state.emptied_at_load_id}
        return [(feed, self.path(name)) for feed, name in self.run("possible_former_feeds", day=day, **values)]

    def single_files(self, day: date, names: Sequence[str]) -> list[tuple[str, str]]:
        """List the name and hash of each file that has loaded by itself, on this day or under one of these names."""
        rows = self.run("single_files", day=day, names=names, emptied_before=self.state.emptied_at_load_id)
        return [(self.path(name), sha256) for name, sha256 in rows]

    def sets_tried(self, name: str, day: date, since_load_id: int) -> list[set[str]]:
        """List the parts of each set that has had a verdict under this name."""
        rows = self.run("sets_tried", name=name, day=day, since=since_load_id)
        return [set(map(self.path, parts)) for (parts,) in rows]

    def fixed_values_of_day(self, day: date, column: str) -> list[str]:
        """List the values with which the loads of a day, by any feed, have filled a column."""
        return [value for (value,) in self.run("fixed_values_of_day", day=day, column=column)]

    def supplied_under_format_1(self, feed_id: int, since: date, columns: Sequence[str]) -> bool:
        """Tell whether a feed supplied any of these columns, for that day or a later one, before the upgrade."""
        return self.run("supplied_under_format_1", of_feed=feed_id, since=since, columns=columns).rowcount > 0

    def same_failure(self, load: NewLoad) -> int | None:
        """Return the id of the file's last attempt, if that ended just as this one."""
        file = load.file
        found = self.run("same_failure", name=file.name, version=file.version, status=load.status, error=load.error)
        return next((load_id for (load_id,) in found), None)

    # Writing

    def record(self, load: NewLoad) -> None:
        """Add a row to `loads`, and mark the load that it corrects as replaced."""
        values = {**vars(load), **vars(load.counts), **self._file_values(load.file, load.footprint)}
        self.run("record_load", **values)

    def name_parts_of_rejects(self, load_id: int, lines_before: Mapping[str, int]) -> None:
        """Note with each rejected row of a set its part, and its line there."""
        parts = list(lines_before)
        self.run("name_parts_of_rejects", load_id=load_id, parts=parts, lines_before=list(lines_before.values()))

    def count_write(self, expects_rows: bool) -> None:
        """Note that the table has changed, which gives waiting files another try, and whether it has rows now."""
        self.run("count_write", table=self.table.sql, expects_rows=expects_rows)

    def accept_alarms(self, load_ids: Sequence[int]) -> None:
        self.run("accept_alarms", load_ids=load_ids)

    def mark_emptied(self, load_id: int) -> None:
        """Record that all rows from before this load are gone, those from before the feed too."""
        self.run("mark_emptied", load_id=load_id)

    def raise_baseline(self, day: date) -> None:
        """Record, for all feeds of the table, that it has rows which an earlier day's file could overwrite."""
        self.run("raise_baseline", day=day)

    def adopt(self, through: date) -> None:
        """Record that the table holds this feed's files up to a day, and none after it."""
        self.run("adopt", through=through)

    # Running the queries under sql/

    def run(self, query_name: str, /, **values: Any) -> psycopg.Cursor[tuple[Any, ...]]:
        """Run a query, and return its cursor, whose rows are tuples."""
        return self._execute(query_name, tuple_row, values)

    def fetch(self, query_name: str, row_factory: RowFactory[Row], /, **values: Any) -> list[Row]:
        """Run a query, and return its rows as one of psycopg's row factories makes them."""
        return self._execute(query_name, row_factory, values).fetchall()

    def stream(self, query_name: str, row_factory: RowFactory[Row], /, **values: Any) -> Iterator[Row]:
        """Yield a query's rows as they come, where they are too large to hold together."""
        cursor = psycopg.Cursor(self.conn, row_factory=row_factory)
        return cursor.stream(query(query_name, self.feed.target.ledger_schema), self._bound(values), binary=True)

    def sql_name(self, name: str) -> str:
        """Return the full name of one of the ledger's tables or sequences, as SQL."""
        return quoted(self.feed.target.ledger_schema, name)

    def path(self, stored: str) -> str:
        """Turn a path as the ledger holds it back into that of the file. See `storable`."""
        return stored if holds_unicode(self.conn) else unescaped(stored)

    def _execute(self, query_name: str, row_factory: RowFactory[Row], values: dict[str, Any]) -> psycopg.Cursor[Row]:
        cursor = psycopg.Cursor(self.conn, row_factory=row_factory)
        text = query(query_name, self.feed.target.ledger_schema)
        return cursor.execute(text, self._bound(values), prepare=False, binary=True)

    def _bound(self, values: dict[str, Any]) -> dict[str, Any]:
        """Each query can also use the feed's own values, without being given them."""
        own_values = {
            "feed": self.feed.name,
            "mode": self.feed.target.mode,
            "member": self.feed.source.member,
            "config_hash": self.feed.config_hash,
            "feed_id": self.state.feed_id or 0,
            "table_feed_ids": self.state.table_feed_ids,
        }
        return {name: self._adapt(value) for name, value in (own_values | values).items()}

    def _adapt(self, value: Any) -> Any:
        """Make texts storable, sequences arrays, and mappings JSON."""
        if isinstance(value, str):
            return storable(self.conn, value)
        if isinstance(value, list | tuple):
            return [self._adapt(item) for item in value]
        if isinstance(value, Mapping):
            return json.dumps(self._storable_json(value), ensure_ascii=False)
        return value

    def _storable_json(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._adapt(key): self._storable_json(item) for key, item in value.items()}
        return self._adapt(value)

    @staticmethod
    def _file_values(file: FileVersion, footprint: Footprint) -> dict[str, Any]:
        key = file.sort_key
        place = {"day": key.day, "rank": key.rank, "arrival": key.arrival, "by_arrival": key.by_arrival}
        return {**vars(file), **vars(footprint), **place}
