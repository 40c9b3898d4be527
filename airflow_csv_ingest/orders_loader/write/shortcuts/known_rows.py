"""Skipping the rows that the last load has left in the table, so that a full export costs only what has changed.

A row is neither sent nor compared if the ledger has its hash, and a checksum shows that nobody has written to the
table since. Where a row is just its line, the hash is of that line, and the reader need not even convert it. Otherwise
it is of the row's values.
"""

import hashlib
from dataclasses import asdict
from datetime import datetime, timedelta
from importlib.metadata import version
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.ledger.known_rows import KnownRowStore
from airflow_csv_ingest.orders_loader.plan import stage_names, staged_values
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.diff import ChangeSet, find_changes
from airflow_csv_ingest.orders_loader.write.key_history import in_stored_order
from airflow_csv_ingest.orders_loader.write.key_sets import copy_keys, keys_of
from airflow_csv_ingest.orders_loader.write.scan import ScanSummary
from airflow_csv_ingest.orders_loader.write.shortcuts import xmin_checksum
from airflow_csv_ingest.orders_loader.write.shortcuts.row_hashes import NewRows, StoredRows, halves
from airflow_csv_ingest.orders_loader.write.shortcuts.xmin_checksum import XminChecksum
from airflow_csv_ingest.orders_loader.write.stage import STAGE, create_sql
from airflow_csv_ingest.postgres import copy_binary, run
from airflow_csv_ingest.postgres.transaction import temporary
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.known_lines import LINE_HASH, LineHashing, Traits, hashes_of

SMALLEST_FILE = 4 << 20  # bytes
MOST_TABLE_BYTES_PER_FILE_BYTE = 8
"""The checksum reads the whole table, which an upsert of a much smaller file would not."""
MOST_ROWS = 20_000_000
"""Each known row takes 22 bytes of memory."""

_CANDIDATES = temporary("candidates")
_WITH_PARTITIONS = "(select $1::regclass union select relid from pg_partition_tree($1)) family (oid)"


def applies(context: WriteContext) -> bool:
    """Tell whether the file is large, and whether each row that is written ends up in the table just as it is."""
    plan = context.plan
    table = plan.table
    if not context.may_skip_unchanged_rows or context.source.size < SMALLEST_FILE or context.mark.no_rows_can_match:
        return False
    has_xmin = table.is_readable and not table.has_children  # a child may store its rows without it
    if not (has_xmin and table.writes_rows_as_given):
        return False
    if not plan.matches_by_key or not (plan.key_is_unique or plan.key_is_unique_within_bounds):
        return False
    if plan.deletes:
        return True
    [(table_bytes,)] = run(context.conn, f"select sum(pg_relation_size(oid)) from {_WITH_PARTITIONS}", table.sql)
    return bool(table_bytes <= MOST_TABLE_BYTES_PER_FILE_BYTE * context.source.size)


def forget(context: WriteContext) -> None:
    """Have the next try compare each row."""
    KnownRowStore(context.ledger, context.plan.bounds).forget()


class KnownRows:
    """Follows one try at writing a file. It skips the known rows, and makes the others known."""

    def __init__(self, context: WriteContext) -> None:
        """Read the known rows, if the table still has them all. If not, this load compares each row."""
        self._is_given_up = False
        self._context = context
        self._plan = context.plan
        self._reader = context.source.reader
        self._store = KnownRowStore(context.ledger, context.plan.bounds)
        self._signature = _signature(context)
        self._new = NewRows()
        self._has_checksum_at_the_diff = False
        self._passes_over_lines = False

        self._stored: StoredRows | None = None
        self._checksum_at_start = XminChecksum(0, 0)
        self._traits = Traits()
        summary = self._store.summary()
        if summary is None or summary.signature != self._signature:
            return
        if XminChecksum.take(context.conn, context.plan) == (
            proof := XminChecksum(summary.row_count, int(summary.checksum))
        ):
            self._stored = StoredRows(self._store, summary.hash_bytes)
            self._checksum_at_start = proof
            self._traits = Traits(**summary.traits)

    @property
    def skips_rows(self) -> bool:
        return self._stored is not None

    def gives_up(self, direct_rows: int, staged_rows: int) -> bool:
        """Stop hashing a file of too many rows, or of mostly new ones, unless some have been skipped already."""
        self._is_given_up = not self.skips_rows and (direct_rows > staged_rows or self._new.count > MOST_ROWS)
        return self._is_given_up

    def line_hashing(self, may_pass_over: bool) -> LineHashing | None:
        """Tell the reader what to do about the file's lines."""
        if self._reader.layout is None:
            return None
        if self._stored and may_pass_over and not self._traits.needs_all_rows:
            self._passes_over_lines = True
            return LineHashing(self._stored.find, self._traits.signed_columns)
        return LineHashing(is_wanted=lambda: not self._is_given_up)

    def leave_out_known(self, rows: Rows) -> Rows:
        """Return those of the converted rows that must be compared."""
        hashes = rows.values[LINE_HASH] if LINE_HASH in rows.values else self._hashes_of_values(rows)
        is_new = ~self._stored.find(hashes) if self._stored else np.ones(len(rows), bool)
        rows = rows.where(is_new)
        if len(rows) and self._new.count <= MOST_ROWS:
            self._new.add(halves(hashes)[is_new], keys_of(rows, self._plan.key_names))
        return rows

    def was_right_to_skip(self) -> bool:
        """Tell, once the file is read, whether its known lines mean what they did."""
        if self._stored is None or self._reader.layout is None:
            return True
        traits = self._reader.findings.traits
        is_in_doubt = self._passes_over_lines and traits.needs_all_rows
        return traits.conventions == self._traits.conventions and not is_in_doubt

    def find_changes(self, scan: ScanSummary, staged_rows: int, key_range: str) -> ChangeSet:
        """Compare the stage with those rows of the table for which no skipped row stands."""
        conn = self._context.conn
        meets_only_known_rows = False
        if self._stored and self._plan.deletes:
            key_range += f" and {self._among_candidates(self._stored)}"
            meets_only_known_rows = not self._plan.deleted_column
        take_checksum = "" if meets_only_known_rows else xmin_checksum.prepare_at_the_diff(conn, self._plan)
        self._has_checksum_at_the_diff = not meets_only_known_rows
        return find_changes(conn, self._plan, staged_rows, scan.has_protected_keys, key_range, also=take_checksum)

    def remember(self, changes: ChangeSet, direct_rows: int) -> None:
        """Record the file's rows, and the checksum that the table will have. Call it just before applying the changes.

        That is worked out and not taken, so whatever another writer does from now on makes the next one differ.
        """
        rows = self._new.count + (self._stored.seen if self._stored else 0)
        is_worthwhile = 0 < rows <= MOST_ROWS and 2 * (changes.to_insert + changes.to_update + direct_rows) <= rows
        expected = (
            self._expected_checksum(changes, direct_rows) if is_worthwhile and not changes.spared_deletes else None
        )
        keeps_unknown_rows = self._plan.deletes and expected and expected.row_count != rows  # as for a bad row's key
        if expected is None or keeps_unknown_rows:
            self._store.forget()
            return

        kept = self._stored.compact_into(self._new) if self._stored else {}
        traits = self._reader.findings.traits
        if self._passes_over_lines:
            traits = self._traits.joined(traits)
        self._store.save(self._signature, asdict(traits), expected.row_count, expected.checksum, kept)
        self._new.add_to(self._store)

    def _expected_checksum(self, changes: ChangeSet, direct_rows: int) -> XminChecksum | None:
        """Take that of the rows now, less the old rows of the changes, plus the rows that they write.

        Returns None if another writer has been at work since the known rows were checked.
        """
        conn = self._context.conn
        own_row = XminChecksum.of_an_own_row(conn)
        by_our_writes = self._checksum_at_start + own_row * direct_rows
        now = xmin_checksum.read_at_the_diff(conn) if self._has_checksum_at_the_diff else by_our_writes
        if self._stored and now != by_our_writes:
            return None
        old_rows = XminChecksum.of_old_rows(conn, self._plan, changes)
        return now - old_rows + own_row * (changes.to_insert + changes.to_update)

    def _hashes_of_values(self, rows: Rows) -> pa.Array:
        return hashes_of(copy_binary.encode_each([rows.values[column.name] for column in self._plan.compared]))

    def _among_candidates(self, stored: StoredRows) -> str:
        """Return SQL that is true of the rows `t` which may be deleted or updated.

        Each live row is a known one. So these are the known rows that were not seen, and those that are marked as
        deleted and come back.
        """
        conn = self._context.conn
        key = in_stored_order(self._plan.key)
        copy_keys(conn, _CANDIDATES, key, stored.unseen_keys())
        if self._plan.deleted_column:
            run(conn, create_sql(STAGE, self._plan.columns))
            run(conn, f"insert into {_CANDIDATES} select {stage_names(key)} from {STAGE}; analyze {_CANDIDATES}")
        own_key = ", ".join(f"t.{column.sql}" for column in key)
        return f"({own_key}) in (select {staged_values(key)} from {_CANDIDATES} s)"


def _signature(context: WriteContext) -> str:
    """Name all that a hash and a checksum depend on. A restored table has another oid."""
    plan = context.plan
    columns = [(it.number, it.name, it.declared_type, it.base_type, it.type) for it in plan.compared]
    [(tables,)] = run(context.conn, f"select array_agg(oid::oid order by oid) from {_WITH_PARTITIONS}", plan.table.sql)
    rows_in_reach = [plan.deletes, plan.within_bounds_sql, plan.is_live_sql]
    facts: list[object] = [tables, columns, sorted(plan.key_names), rows_in_reach]
    if layout := context.source.reader.layout:
        feed = context.ledger.feed
        compared = [column.name for column in plan.compared]
        specs = [spec for spec in context.source.reader.columns if spec.name in compared]
        facts += [layout, specs, feed.format, _offsets(feed.format.timezone), version("airflow-csv-ingest")]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _offsets(zone: str | None) -> list[timedelta | None]:
    """Sample a time zone's rules around this year, since an update of them changes what a local time means."""
    if zone is None:
        return []
    start = datetime(datetime.now().year - 1, 1, 1, 12, tzinfo=ZoneInfo(zone))
    return [(start + timedelta(days=count)).utcoffset() for count in range(4 * 366)]
