"""The rows that only the server can fault. They wait in a temporary table, and are fetched a batch at a time.

A reason may reach the vendor up to its first ` [`. So whatever quotes our SQL, our rows or a message of the server
stands in the brackets at its end.
"""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.orders_loader.database import run
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.line_sets import LineSet
from airflow_csv_ingest.orders_loader.stage import Tally, send, set_aside
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints
from airflow_csv_ingest.reading.row_errors import fault_table, with_raw_text

FAULTS = temporary("faults")
FAULTS_PAST_THE_LIMIT = 10_000  # how many more to look for, for the report, once the file is sure to be refused
BATCH_ROWS = 50_000
FOREIGN_KEY_VIOLATION = "23503"
UNIQUE_VIOLATION = "23505"
CHECK_VIOLATION = "23514"
EXCLUSION_VIOLATION = "23P01"

_CREATE = f"""
    create temp table {FAULTS} (line bigint, column_name text, value text, reason text, error_code text)
    on commit drop"""

# Each column comes as one value, which spares a Python object for each fault. A null has the length -1.
_FETCH = f"""
    select string_agg(int8send(line), '') as lines,
           string_agg(column_name, '') as names, string_agg(int4send(coalesce(length(column_name), -1)), ''),
           string_agg(value, '') as "values", string_agg(int4send(coalesce(length(value), -1)), ''),
           string_agg(reason, '') as reasons, string_agg(int4send(length(reason)), '')
    from (
        select line, textsend(column_name) as column_name, textsend(value) as value, textsend(reason) as reason
        from {FAULTS}
        where line between $1 and $2
        order by line, ctid
    ) faults"""


def create_table(job: Job) -> None:
    run(job.conn, _CREATE)


def count_rows(job: Job) -> int:
    [(count,)] = run(job.conn, f"select count(distinct line) from {FAULTS}")
    return int(count)


def breaks_a_foreign_key(job: Job) -> bool:
    return bool(run(job.conn, f"select from {FAULTS} where error_code = $1 limit 1", FOREIGN_KEY_VIOLATION).rowcount)


def allowance(job: Job, tally: Tally) -> int:
    """Return how many bad rows `max_bad_rows` allows in this file."""
    return int(job.entry.feed.checks.max_bad_rows.of(tally.rows))


def mark_faulty(job: Job, table: str) -> None:
    """Negate the line of each faulty row. It is then not written, but still keeps its key from being deleted."""
    run(job.conn, f"update {table} set line = -line where line > 0 and line in (select line from {FAULTS})")


def fetch(job: Job, first_line: int = 1, last_line: int = 2**62) -> pa.Table:
    """Return the faults of these lines, by line. There must be at least one."""
    [row] = run(job.conn, _FETCH, first_line, last_line, binary=True)
    lines, names, name_sizes, values, value_sizes, reasons, reason_sizes = row
    return fault_table(
        np.frombuffer(lines, ">i8"),
        _texts(names, name_sizes),
        _texts(values, value_sizes),
        _texts(reasons, reason_sizes),
    )


def report(job: Job, tally: Tally, lines: LineSet) -> None:
    """Count the faults of a file that is sure to be refused. That needs no further pass over the file."""
    _index_by_line(job, lines)
    for batch in lines.batches(BATCH_ROWS):
        tally.bad.add(fetch(job, int(batch[0]), int(batch[-1])))


def reject(job: Job, tally: Tally, lines: LineSet) -> None:
    """Set the faulty rows aside, with their text from a further pass over the file."""
    remaining = len(lines)
    if not remaining:
        return
    _index_by_line(job, lines)
    with closing(job.reader.records()) as whole_file:
        for records in whole_file:
            for batch in _batches(records.lines[lines.contains(records.lines)]):
                faults = with_raw_text(fetch(job, int(batch[0]), int(batch[-1])), records)
                send(job, set_aside(job, tally, faults))
                remaining -= len(batch)
            if not remaining:
                break


def _index_by_line(job: Job, lines: LineSet) -> None:
    if len(lines) > BATCH_ROWS:
        run(job.conn, f"create index on {FAULTS} (line); analyze {FAULTS} (line)")


def _batches(lines: Ints) -> Iterator[Ints]:
    for start in range(0, len(lines), BATCH_ROWS):
        yield lines[start : start + BATCH_ROWS]


def _texts(data: bytes | None, packed_sizes: bytes) -> pa.Array:
    sizes = np.frombuffer(packed_sizes, ">i4")
    if data is None:
        return pa.nulls(len(sizes), pa.string())
    present = sizes >= 0
    return arrays.spread(arrays.from_bytes(data, arrays.offsets_of(sizes[present])), present)
