"""Keeping a late file off the rows that later upserts hold."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.orders_loader import wire
from airflow_csv_ingest.orders_loader.copying import Destination
from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.held_keys import key_by_signature, stored_parts
from airflow_csv_ingest.orders_loader.job import Job, slot, staged, staged_type
from airflow_csv_ingest.orders_loader.key_sets import KeySet, keys_of
from airflow_csv_ingest.orders_loader.ledger.history import PastLoad, supplied_under_format_1
from airflow_csv_ingest.orders_loader.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.merge import same_key
from airflow_csv_ingest.orders_loader.row_errors import FAULTS
from airflow_csv_ingest.orders_loader.stage import STAGE, send
from airflow_csv_ingest.orders_loader.table import TableColumn
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading.arrays import Ints
from airflow_csv_ingest.reading.types.converters import as_text

HELD = temporary("held")
Columns = tuple[TableColumn, ...]


@dataclass(frozen=True)
class Holders:
    """Later upserts that have one key, and the same columns in common with the file."""

    load_ids: list[int]
    key: Columns
    columns: Columns | None
    """The columns that they hold outside the key. None where they hold the whole row."""


def find_holders(job: Job) -> list[Holders]:
    """Group the later loads. One that has no column in common with the file matters only if the file deletes."""
    keys = key_by_signature(job)
    groups: dict[tuple[Columns, Columns | None], list[int]] = defaultdict(list)
    for load in job.history.later:
        key = tuple(keys[load.key or ""])
        shared = tuple(column for column in job.columns if column.name in load.columns and column not in key)
        if not job.not_among(load.columns) or _may_hold_more(job, load):
            groups[key, None].append(load.id)
        elif shared or job.deletes:
            groups[key, shared].append(load.id)
    return [Holders(load_ids, key, columns) for (key, columns), load_ids in groups.items()]


def unfilled_columns(job: Job) -> list[str]:
    """Name the columns that the file may not fill in held rows, although their holders lack them."""
    unsure = [load for load in job.history.later if job.not_among(load.columns) and _may_hold_more(job, load)]
    return list(dict.fromkeys(name for load in unsure for name in job.not_among(load.columns)))


def _may_hold_more(job: Job, load: PastLoad) -> bool:
    """Tell whether a load may stand for columns that it seems to lack.

    One of its columns may have been renamed. Or it has keys from format 1, in which a load took over the keys of
    one with more columns.
    """
    if any(name not in job.table.columns for name in load.columns):
        return True
    return supplied_under_format_1(job.ledger, load.feed_id, job.entry.delivery.day, job.not_among(load.columns))


def can_skip_held_lines(job: Job, holders: list[Holders]) -> bool:
    """Tell whether it is enough to leave some rows out, and we can find them without the server."""
    own_key = tuple(job.key_columns_by_name)
    return job.plain_key and not job.deletes and all(it.columns is None and it.key == own_key for it in holders)


def held_lines(job: Job, holders: list[Holders]) -> Ints:
    """Find the lines whose key is held, in a first pass over the file for its keys alone."""
    keys = KeySet()
    for batch in job.reader.batches(job.key, only=job.key):
        keys.add(keys_of(batch.good, job.key), batch.good.lines)
    load_ids = [load_id for group in holders for load_id in group.load_ids]
    return keys.lines_among(stored_parts(job.ledger, load_ids, near=keys.parts))


def spare_held_rows(job: Job, holders: list[Holders]) -> Ints:
    """Change the stage so that it neither overwrites nor deletes what is held. Return the lines taken out of it."""
    lines = LineSet()
    for group in holders:
        _send_keys(job, group)
        is_held = " and ".join(f"{staged(column)} = {staged(column, 'h')}" for column in group.key)
        if group.columns is None:
            lines.update(_drop_rows(job, is_held))
        elif group.columns:
            _keep_the_tables_values(job, group.columns, is_held)
        if job.deletes:
            _keep_from_deletion(job, group)
        run(job.conn, f"drop table {HELD}")
    return lines.to_array()


def _send_keys(job: Job, group: Holders) -> None:
    columns = ", ".join(f"{slot(column)} text" for column in group.key)
    run(job.conn, f"create temp table {HELD} ({columns}) on commit drop")
    for part in stored_parts(job.ledger, group.load_ids):
        send(job, iter([(Destination(HELD), wire.encode(list(_key_columns(part.keys(), len(group.key)))))]))
    casts = ", ".join(
        f"alter {slot(it)} type {staged_type(it)} using {slot(it)}::{staged_type(it)}" for it in group.key
    )
    run(job.conn, f"alter table {HELD} {casts}; analyze {HELD}")


def _key_columns(keys: pa.Array, count: int) -> Iterator[pa.Array]:
    """Split stored keys into the text of each of their columns."""
    is_uuid = pa.types.is_binary(keys.type)
    pieces = pc.split_pattern(as_text(keys.cast(pa.binary(16)) if is_uuid else keys), "\0")
    return (pc.list_element(pieces, place) for place in range(count))


def _drop_rows(job: Job, is_held: str) -> LineSet:
    """A row that is not written cannot be at fault, so its faults go too."""
    deletion = f"""
        with gone as (
            delete from {STAGE} s where line > 0 and exists (select from {HELD} h where {is_held}) returning line
        ), no_longer_faulty as (
            delete from {FAULTS} where line in (table gone)
        )"""
    return fetch_lines(job.conn, "gone", deletion)


def _keep_the_tables_values(job: Job, columns: Columns, is_held: str) -> None:
    settings = ", ".join(f"{slot(column)} = t.{quoted(column.name)}::{staged_type(column)}" for column in columns)
    run(
        job.conn,
        f"""update {STAGE} s set {settings}
            from {job.table.sql} t
            where s.line > 0 and {same_key(job)} and exists (select from {HELD} h where {is_held})""",
    )


def _keep_from_deletion(job: Job, group: Holders) -> None:
    """A staged row without a line of its own is not written, but its key counts as present in the file."""
    bounds = job.layout.bounds
    in_bounds = [f"{staged(it, 'h')} = {job.typed(it.name, bounds[it.name])}" for it in group.key if it.name in bounds]
    key = ", ".join(map(slot, group.key))
    condition = " and ".join(in_bounds) or "true"
    run(job.conn, f"insert into {STAGE} ({key}, line) select {key}, 0 from {HELD} h where {condition}")
