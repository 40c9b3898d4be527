"""Which keys the table has, for a large file of new keys that do not rise. They can then go straight in.

A key that is wrongly taken to be there only goes through the stage. One that is wrongly taken to be new, because
another writer has just added it, meets the unique index.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn, stage_names
from airflow_csv_ingest.postgres import Connection, copy_binary, run
from airflow_csv_ingest.postgres.catalog import WITH_PARTITIONS
from airflow_csv_ingest.reading import Rows, arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask
from airflow_csv_ingest.reading.fingerprints import fingerprints
from airflow_csv_ingest.reading.types.converters import as_text

TABLE_BYTES_PER_NEW_BYTE = 6
"""The keys of so many bytes of table can be read in the time that one byte of new rows loses in the stage."""
SAMPLE_ROWS = 100
PAGE_BYTES = 8192
PAGES_AT_A_TIME = 4096
LAST_PAGE = 2**32 - 1
FLAGS_PER_PAGE = 1024
MOST_FLAGS = 1 << 26

# For the kinds of which equal values have one binary form, the SQL that gives that form.
_BINARY_FORM = {
    "integer": "int{bytes}send({value})",
    "text": "textsend({value}::text)",
    "uuid": "uuid_send({value})",
    "date": "date_send({value})",
    "timestamp": "timestamp_send({value})",
    "timestamptz": "timestamptz_send({value})",
}

# The table's size, and the share of new keys in a sample. Each of the arrays has a column of the key, as text.
_SIZE_AND_NEW_SHARE = f"""
    select sum(pages)::bigint, max(pages), (
        select avg((not exists (select from {{table}} t where {{same_key}} offset 0))::int)::float8
        from (select {{key}} from unnest({{arrays}}) texts ({{names}})) s)
    from {WITH_PARTITIONS},
         lateral (select pg_relation_size(oid) / {PAGE_BYTES} + 1 as pages) size"""

_KEYS_ON_PAGES = """
    select string_agg(key, ''), string_agg(int4send(length(key)), '')
    from (select {key} as key from {table} t where ctid >= $1::tid and ctid < $2::tid offset 0) t"""


def applies(plan: Plan) -> bool:
    has_binary_form = all(column.type.kind in _BINARY_FORM for column in plan.key)
    return has_binary_form and plan.key_is_unique and not plan.table.has_children


@dataclass(frozen=True)
class KeyFilter:
    """A Bloom filter: each key of the table sets two flags."""

    key: list[str]
    flags: Mask
    first_new_page: int
    """Neither the table nor any partition had it when the keys were read."""

    @classmethod
    def read_if_worthwhile(cls, conn: Connection, plan: Plan, rows: Rows, bytes_left: int) -> Self | None:
        """Read the table's keys if the rest of the file, judged by these rows, has enough new ones."""
        table = plan.table.sql
        query = _SIZE_AND_NEW_SHARE.format(
            table=table,
            same_key=plan.same_key_sql,
            key=", ".join(f"{column.stage_name}::{column.stage_type}" for column in plan.key),
            arrays=", ".join(f"${number}::text[]" for number in range(2, len(plan.key) + 2)),
            names=stage_names(plan.key),
        )
        sample = rows.where(np.arange(len(rows)) % max(len(rows) // SAMPLE_ROWS, 1) == 0)
        texts = [as_text(sample.values[name]).to_pylist() for name in plan.key_names]
        [(pages, longest_partition, new_share)] = run(conn, query, table, *texts)
        if TABLE_BYTES_PER_NEW_BYTE * (new_share or 0) * bytes_left <= PAGE_BYTES * pages:
            return None

        flags = np.zeros(min(1 << (FLAGS_PER_PAGE * pages).bit_length(), MOST_FLAGS), bool)
        query = _KEYS_ON_PAGES.format(table=table, key=" || ".join(map(_binary_form, plan.key)))
        step = max(PAGES_AT_A_TIME * longest_partition // pages, 1)
        for start, end in pairwise([*range(0, longest_partition, step), LAST_PAGE]):
            [(keys, sizes)] = run(conn, query, f"({start},0)", f"({end},0)", binary=True)
            if sizes:
                offsets = arrays.offsets_of(np.frombuffer(sizes, ">i4"))
                flags[_places(arrays.from_bytes(keys, offsets, pa.binary()), len(flags))] = True
        return cls(plan.key_names, flags, longest_partition)

    @property
    def earlier_rows_sql(self) -> str:
        """SQL that is true of the rows `t` on older pages. It keeps the diff from scanning the rows copied in since.

        A row that another writer has moved to a new page is then taken for a new one, and meets the unique index.
        """
        return f"t.ctid < '({self.first_new_page},0)'"

    def flag_new_rows(self, rows: Rows) -> Mask:
        """Flag the rows whose key the table surely lacks."""
        keys = copy_binary.end_to_end([rows.values[name] for name in self.key])
        return np.logical_not(self.flags[_places(keys, len(self.flags))].all(axis=0))


def _binary_form(column: PlanColumn) -> str:
    return _BINARY_FORM[column.type.kind].format(bytes=column.type.bits // 8, value=f"t.{column.sql}")


def _places(keys: pa.Array, flag_count: int) -> Ints:
    """Return the places of each key's two flags, as two rows. `flag_count` is a power of two."""
    hashes = fingerprints(keys)
    both = np.stack([hashes, hashes << np.uint64(32)])
    return (both >> np.uint64(65 - flag_count.bit_length())).view(np.int64)
