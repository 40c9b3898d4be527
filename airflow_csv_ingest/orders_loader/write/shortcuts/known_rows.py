"""Making a file's rows known, so that the next load can skip those that it has too.

The ledger keeps a hash and the key of each row, and the `xmin` counts that show whether anyone has written to the
table since. Where a row is just its line, the hash is of that line. Otherwise it is of the row's values.
"""

import hashlib
from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import cache
from importlib.metadata import version
from zoneinfo import ZoneInfo

from airflow_csv_ingest.ledger.known_rows import KnownRowsSummary, KnownRowStore, KnownState
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.diff import ChangeSet
from airflow_csv_ingest.orders_loader.write.key_sets import keys_of
from airflow_csv_ingest.orders_loader.write.shortcuts import xmin_counts
from airflow_csv_ingest.orders_loader.write.shortcuts.row_hashes import NewHashes, StoredHashes
from airflow_csv_ingest.orders_loader.write.shortcuts.xmin_counts import MOST_WRITERS, DiffWatch, XminCounts
from airflow_csv_ingest.postgres import copy_binary, run
from airflow_csv_ingest.postgres.catalog import WITH_PARTITIONS
from airflow_csv_ingest.reading import Rows
from airflow_csv_ingest.reading.known_lines import LINE_HASH, Hashes, LineHashing, halves, hashes_of

SMALLEST_FILE = 4 << 20  # bytes
MOST_TABLE_BYTES_PER_FILE_BYTE = 8
"""Counting by `xmin` reads the whole table, which an upsert of a much smaller file would not."""
MOST_ROWS = 20_000_000
"""Each known row takes about 20 bytes of memory."""
MOST_CHANGED_SHARE = 0.5
"""If a load changes more of its rows, the next one is not expected to have many of them."""
TRIES_IN_A_ROW = 2
LOADS_BETWEEN_TRIES = 8
"""Learning costs time. So after those tries have led to no skipping, only one in so many loads tries again."""

_TABLES_AND_SIZE = f"select array_agg(oid::oid order by oid), sum(pg_relation_size(oid)) from {WITH_PARTITIONS}"


class KnownRows:
    """What the ledger knows of the rows that this load can meet."""

    def __init__(self, context: WriteContext, signature: str) -> None:
        self.store = KnownRowStore(context.ledger, context.plan.bounds)
        self._context = context
        self._signature = signature
        self._misses = 0

    @classmethod
    def if_applicable(cls, context: WriteContext) -> "KnownRows | None":
        """Return None unless the file is large, and each row that is written ends up in the table just as it is."""
        plan = context.plan
        table = plan.table
        if not context.may_skip_unchanged_rows or context.source.size < SMALLEST_FILE:
            return None
        if context.mark.no_rows_can_match and not plan.deletes:  # nothing shows yet that the files are full exports
            return None
        has_xmin = table.is_readable and not table.has_children  # a child may store its rows without it
        if not (has_xmin and table.writes_rows_as_given) or table.blanks_on_update:
            return None
        if not plan.matches_by_key or not (table.is_new or plan.key_is_unique or plan.key_is_unique_within_bounds):
            return None
        [(tables, table_bytes)] = run(context.conn, _TABLES_AND_SIZE, table.sql)
        if not plan.deletes and table_bytes > MOST_TABLE_BYTES_PER_FILE_BYTE * context.source.size:
            return None
        return cls(context, _signature(context, tables))

    def summary(self) -> KnownRowsSummary | None:
        """Return None unless the ledger has rows whose hashes mean what this file's would."""
        if self._context.mark.no_rows_can_match:
            return None
        summary = self.store.summary()
        return summary if summary and summary.signature == self._signature else None

    def count_a_miss(self) -> None:
        """Count this load, once, as one that skips no rows."""
        self._misses = self._misses or self.store.count_a_miss()

    @property
    def are_worth_learning(self) -> bool:
        return self._misses <= TRIES_IN_A_ROW or self._misses % LOADS_BETWEEN_TRIES == 0

    def hashes_of(self, rows: Rows) -> Hashes:
        if LINE_HASH in rows.values:
            return halves(rows.values[LINE_HASH])
        values = [rows.values[column.name] for column in self._context.plan.compared]
        return halves(hashes_of(copy_binary.encode_each(values)))

    def are_worth_saving(self, rows: int, written_rows: int) -> bool:
        has_changed_little = written_rows <= MOST_CHANGED_SHARE * rows or self._context.mark.no_rows_can_match
        return 0 < rows <= MOST_ROWS and has_changed_little

    def save(self, new: NewHashes, stored: StoredHashes | None, counts: XminCounts, written_rows: int) -> None:
        """Record the file's rows, which are the new ones and the stored ones that it had, unless most have changed.

        `counts` are computed from our own changes, so whatever another writer does meanwhile shows next time.
        """
        context = self._context
        rows = new.count + (stored.seen if stored else 0)
        keeps_unknown_rows = context.plan.deletes and counts.total() != rows  # as for a bad row's key
        if not self.are_worth_saving(rows, written_rows) or keeps_unknown_rows or len(counts) > MOST_WRITERS:
            self.store.forget()
            return
        state = KnownState(
            load_id=context.source.load_id,
            signature=self._signature,
            traits=asdict(context.source.reader.findings.traits),
            xmin_counts=counts,
            xor_of_second_halves=new.xor ^ (stored.seen_xor if stored else 0),
        )
        self.store.save(state, kept=stored.compact_into(new) if stored else {}, has_skipped=stored is not None)
        new.add_to(self.store)


class Learner:
    """Follows a load that compares each row, and makes its rows known."""

    def __init__(self, context: WriteContext, known: KnownRows) -> None:
        self._context = context
        self._known = known
        self._new = NewHashes()
        self._watch: DiffWatch | None = None
        self._is_given_up = False

    def line_hashing(self) -> LineHashing | None:
        """Tell the reader what to do about the file's lines."""
        return LineHashing(is_wanted=lambda: not self._is_given_up) if self._context.source.reader.layout else None

    def add(self, rows: Rows) -> None:
        self._new.add(self._known.hashes_of(rows), keys_of(rows, self._context.plan.key_names))

    def give_up_if_pointless(self, direct_rows: int) -> bool:
        """Stop hashing a file of too many rows, or one that adds mostly new ones. Returns whether it has stopped."""
        source = self._context.source
        rows_in_file = self._new.count * source.size / max(source.reader.bytes_read, 1)
        enough_to_tell = max(self._new.count / 2, rows_in_file / 5)  # the new rows may all be at the top
        is_mostly_new = direct_rows > enough_to_tell and not self._context.mark.no_rows_can_match
        self._is_given_up = is_mostly_new or self._new.count > MOST_ROWS
        return self._is_given_up

    def note_writers_sql(self, key_range: str) -> str:
        """Return the statement that must run within a diff of the table's rows in this range."""
        self._watch = self._watch or DiffWatch(self._context.conn, self._context.plan)
        return self._watch.note_writers_sql(key_range)

    def save(self, changes: ChangeSet, direct_rows: int) -> None:
        """Store the file's hashes, and the `xmin` counts that the table will have. Call it just before the changes."""
        conn = self._context.conn
        written_rows = changes.to_insert + changes.to_update + direct_rows
        if changes.spared_deletes or not self._known.are_worth_saving(self._new.count, written_rows):
            self._known.store.forget()
            return
        own_xmin = xmin_counts.own_xmin(conn)
        counts = self._watch.counts.copy() if self._watch else Counter()
        old_rows = xmin_counts.of_old_rows(conn, self._context.plan, changes)
        writers = {*old_rows, *(self._watch.writers() if self._watch else ())}
        has_met_another_writer = not writers <= {*counts, own_xmin}
        if has_met_another_writer or len(counts) > MOST_WRITERS:
            self._known.store.forget()
            return
        counts[own_xmin] = written_rows  # the counts may already have some of the direct rows
        self._known.save(self._new, None, counts - old_rows, written_rows)


def _signature(context: WriteContext, table_oids: list[int]) -> str:
    """Name all that the hashes and the counts depend on. A restored table has another oid."""
    plan = context.plan
    feed = context.ledger.feed
    columns = [(it.number, it.name, it.declared_type, it.base_type, it.type) for it in plan.compared]
    facts: list[object] = [table_oids, columns, sorted(plan.key_names), plan.deletes]
    if window := context.window_column:  # its days move, so they are checked apart from this
        facts += [window.column.number, window.timezone]
        plan = replace(plan, restriction_sql=None)
    facts.append(xmin_counts.rows_in_reach(plan))
    if layout := context.source.reader.layout:
        compared = [column.name for column in plan.compared]
        specs = [spec for spec in context.source.reader.columns if spec.name in compared]
        specs = [replace(spec, allowed=None) for spec in specs]  # `allowed` has the window's days
        facts += [layout, specs, feed.format, _offsets(feed.format.timezone), _own_version()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


@cache
def _own_version() -> str:
    return version("airflow-csv-ingest")


def _offsets(zone: str | None) -> list[timedelta | None]:
    """Sample a time zone's rules around this year, since an update of them changes what a local time means."""
    if zone is None:
        return []
    start = datetime(datetime.now().year - 1, 1, 1, 12, tzinfo=ZoneInfo(zone))
    return [(start + timedelta(days=count)).utcoffset() for count in range(4 * 366)]
