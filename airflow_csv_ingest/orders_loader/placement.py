"""Placing a delivery in its table's history: its name, its day, its arrival, and the loads around it."""

import os
from dataclasses import dataclass, replace

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.ledger import History, Ledger, LoadRecord
from airflow_csv_ingest.orders_loader.attempt import Attempt
from airflow_csv_ingest.orders_loader.column_map import ColumnMap
from airflow_csv_ingest.orders_loader.modes import MODE_TRAITS, Mode, mode_of
from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.orders_loader.write.high_water_mark import HighWaterMark
from airflow_csv_ingest.postgres import ddl
from airflow_csv_ingest.postgres.catalog import Table, describe


@dataclass(frozen=True)
class Placement:
    """Where a file stands among its table's loads, and that table's state. It holds while the table is locked."""

    attempt: Attempt
    ledger: Ledger
    load_id: int
    columns: ColumnMap
    history: History
    mark: HighWaterMark
    found_emptied: bool
    """The table should have rows and has none. `ledger` and `history` already take its loads as void."""
    in_callers_transaction: bool

    @property
    def mode(self) -> Mode:
        return self.columns.mode

    @property
    def emptied_message(self) -> str:
        return f"the table {self.ledger.table} has since been emptied or dropped"


def place(attempt: Attempt, ledger: Ledger, load_id: int, in_callers_transaction: bool) -> Placement:
    """Find or create the table, and ask the ledger where in the order the file stands."""
    attempt.require_unchanged()
    mode = mode_of(attempt.feed.target)
    table = describe(ledger.conn, ledger.table.schema, ledger.table.name) or _create_table(ledger, mode)
    if in_callers_transaction:
        table = table.with_foreign_keys_left_to_the_commit()
    unstored_types = {name: column.type or "text" for name, column in attempt.feed.unstored.items()}
    unstored = ddl.describe_types(ledger.conn, unstored_types) if unstored_types else {}
    columns = _under_original_name(ledger, ColumnMap(attempt.feed, mode, table, attempt.delivery, unstored))

    attempt, history = _read_history(attempt, ledger, load_id, columns)
    earlier = _attempt_whose_place_it_keeps(attempt, history, mode)
    if earlier and not is_plain_rerun(attempt, history, ledger):
        columns = replace(columns, delivery=columns.delivery.arrived(earlier.arrival, earlier.day))
        attempt, history = _read_history(attempt, ledger, load_id, columns)

    mark = HighWaterMark.find(ledger.conn, table, columns.intended_key)
    found_emptied = mark.no_rows_can_match and ledger.state.expects_rows
    if found_emptied:  # recorded only with a write, since the rows may yet be put back
        ledger = replace(ledger, state=replace(ledger.state, emptied_at_load_id=load_id, baseline=None))
        history = replace(history, later=())
    return Placement(attempt, ledger, load_id, columns, history, mark, found_emptied, in_callers_transaction)


def is_plain_rerun(attempt: Attempt, history: History, ledger: Ledger) -> bool:
    """Tell whether these bytes are the name's latest load, and nothing asks for them to be written again."""
    last = history.last_of_name
    if last is None or last.sha256 != attempt.sha256:
        return False
    no_longer_superseded = last.status == "superseded" and ledger.state.emptied_since(last.id)
    return not (_asks_for_another_write(attempt.options, last) or no_longer_superseded)


def _asks_for_another_write(options: LoadOptions, last: LoadRecord) -> bool:
    return options.reload or (options.force and last.superseded > 0)


def _create_table(ledger: Ledger, mode: Mode) -> Table:
    """Create the table from the feed's `columns`."""
    feed = ledger.feed
    target = feed.target
    if not feed.columns:
        raise FeedError(f"the table {ledger.table} does not exist, and the feed has no `columns` to create it from")
    if mode.keeps_key_history and not target.key:
        raise FeedError(f"the table {ledger.table} does not exist, and creating it for {mode.name} needs target.key")
    types = {name: column.type or "text" for name, column in feed.columns.items() if column.store}
    if target.day_column:
        types.setdefault(target.day_column, "date not null")
    if target.deleted_column:
        types.setdefault(target.deleted_column, "date")
    if mode.keeps_versions:
        types.setdefault(target.valid_from, "date not null")
        types.setdefault(target.valid_to, "date")
    if load_id_column := target.load_id_column or mode.default_load_id_column:
        types.setdefault(load_id_column, "bigint")
    return ddl.create_table(ledger.conn, ledger.table.schema, ledger.table.name, types)


def _under_original_name(ledger: Ledger, columns: ColumnMap) -> ColumnMap:
    """Give a copy from outside the root the folders of its original, which its own path cannot tell."""
    delivery = columns.delivery
    pattern = columns.feed.source.file
    if not os.path.isabs(delivery.file.path) or not ("/" in pattern or "**" in pattern):
        return columns
    name = ledger.original_name(delivery.name, delivery.day, columns.footprint.day_independent)
    return replace(columns, delivery=delivery.renamed(name)) if name else columns


def _read_history(attempt: Attempt, ledger: Ledger, load_id: int, columns: ColumnMap) -> tuple[Attempt, History]:
    """Bring the attempt up to date with the delivery of `columns`, and read the history around it."""
    attempt = replace(
        attempt,
        delivery=columns.delivery,
        footprint=columns.footprint,
        write_counter_at_lock=ledger.state.write_counter,
    )
    return attempt, ledger.history(attempt.file_version(load_id), attempt.footprint, MODE_TRAITS)


def _attempt_whose_place_it_keeps(attempt: Attempt, history: History, mode: Mode) -> LoadRecord | None:
    """Find the attempt whose place in the order this file keeps, because it is tried again or has only grown."""
    delivery = attempt.delivery
    last = history.last_of_name
    earlier = history.first_attempt
    if delivery.file.seen_before and history.last_verdict:
        earlier = history.last_verdict
    if earlier is None and last and _has_grown_from(last, attempt, mode):
        earlier = last
    if earlier and earlier != last and delivery.day_given and earlier.day != delivery.day:
        return None
    return earlier


def _has_grown_from(last: LoadRecord, attempt: Attempt, mode: Mode) -> bool:
    """Tell whether an undated file is the whole of an upload of which `last` was only the beginning."""
    delivery = attempt.delivery
    if last.parts and last.rows and not delivery.dated and mode.only_inserts:
        return attempt.holds_the_set(last.parts, last.sha256)
    if delivery.dated or attempt.feed.source.ready != "stable" or (delivery.day_given and delivery.day != last.day):
        return False
    # In an insert-only mode, a grown file that counted as new would insert its first rows twice.
    would_double = mode.only_inserts and delivery.file.may_have_grown and last.rows_in_table > 0
    if last.day == delivery.day or last.in_the_last_hour or would_double:
        return attempt.starts_with(last.size, last.sha256)
    return False
