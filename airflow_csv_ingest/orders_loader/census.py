"""Which keys the table has, for a large file of new keys that do not rise. They can then go straight in.

A key that is wrongly taken to be there only goes through the stage. One that is wrongly taken to be new, because
another writer has just added it, meets the unique index.
"""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.orders_loader import wire
from airflow_csv_ingest.orders_loader.database import quoted, run
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.merge import same_key
from airflow_csv_ingest.orders_loader.stage import STAGE
from airflow_csv_ingest.orders_loader.table import TableColumn
from airflow_csv_ingest.reading import Rows, arrays
from airflow_csv_ingest.reading.arrays import Ints, Mask
from airflow_csv_ingest.reading.fingerprints import fingerprints

WORTH = 6  # bytes of table whose keys can be read in the time that one byte of new rows loses in the stage
PAGES_AT_A_TIME, LAST_PAGE = 4096, 2**32 - 1
FLAGS_PER_PAGE, MOST_FLAGS = 2048, 1 << 26
# The kinds of which equal values have one binary form.
_SEND = {"integer": "int{bytes}send({value})", "text": "textsend({value}::text)"} | {
    kind: f"{kind}_send({{value}})" for kind in ("uuid", "date", "timestamp", "timestamptz")
}


class Census:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._flags: Mask | None = None
        sendable = all(column.type.kind in _SEND for column in job.key_columns)
        self._possible = sendable and job.unique_key and not job.table.has_children

    def lacks(self, rows: Rows) -> Mask:
        if (flags := self._flags) is None or not len(rows):
            return np.zeros(len(rows), bool)
        return ~flags[_places(wire.end_to_end([rows.values[name] for name in self._job.key]), len(flags))]

    def take_if_worthwhile(self) -> None:
        """Judges the rest of the file by the rows that were staged last."""
        if not self._possible or self._flags is not None:
            return
        job = self._job
        # COPY may leave up to 64 pages at the end empty.
        latest = f"""select * from {STAGE}
                     where ctid >= (select format('(%s,0)', greatest(pg_relation_size($2) / 8192 - 80, 0))::tid)"""
        [found] = run(
            job.conn,
            f"""select sum(pages)::bigint as pages, max(pages) as longest, (
                    select avg((not exists (select from {job.table.sql} t where {same_key(job)} offset 0))::int)::float8
                    from ({latest} limit 100) s) as new_share
                from (select $1::regclass union select relid from pg_partition_tree($1)) family (oid),
                     lateral (select pg_relation_size(oid) / 8192 + 1 as pages) size""",
            *(job.table.sql, STAGE),
        )
        if WORTH * (found.new_share or 0) * (job.file_size - job.reader.bytes_read) > 8192 * found.pages:
            self._flags = self._read(found.pages, found.longest)

    def _read(self, pages: int, longest_partition: int) -> Mask:
        flags = np.zeros(min(1 << (FLAGS_PER_PAGE * pages).bit_length(), MOST_FLAGS), bool)
        step = max(PAGES_AT_A_TIME * longest_partition // pages, 1)
        query = f"""select string_agg(key, '') as keys, string_agg(int4send(length(key)), '') as sizes
                    from (select {" || ".join(map(_sent, self._job.key_columns))} as key from {self._job.table.sql} t
                          where ctid >= $1::tid and ctid < $2::tid offset 0) t"""
        for start, end in pairwise([*range(0, longest_partition, step), LAST_PAGE]):
            [(keys, sizes)] = run(self._job.conn, query, f"({start},0)", f"({end},0)", binary=True)
            if sizes:
                offsets = arrays.offsets_of(np.frombuffer(sizes, ">i4"))
                flags[_places(arrays.from_bytes(keys, offsets, pa.binary()), len(flags))] = True
        return flags


def _sent(column: TableColumn) -> str:
    return _SEND[column.type.kind].format(bytes=column.type.bits // 8, value=f"t.{quoted(column.name)}")


def _places(keys: pa.Array, count: int) -> Ints:
    return (fingerprints(keys) >> np.uint64(65 - count.bit_length())).view(np.int64)
