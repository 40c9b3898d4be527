"""The rows that only the server can find fault with. They wait in a temporary table, and are fetched in batches.

A fault's `reason` may reach the vendor. Whatever quotes our SQL, our rows or a message of the server is its `detail`.
"""

from contextlib import closing

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.orders_loader.plan import Plan, stage_names
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.rejects import Rejects
from airflow_csv_ingest.orders_loader.write.stage import PROTECTED_KEYS, STAGE
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.copy_writer import copy_chunks
from airflow_csv_ingest.postgres.transaction import temporary
from airflow_csv_ingest.reading import DeliveryReader, arrays
from airflow_csv_ingest.reading.row_errors import fault_table, with_raw_text

FAULTS = temporary("faults")
FAULTS_PAST_THE_LIMIT = 10_000  # how many more to look for, for the report, once the file is sure to be refused
BATCH_ROWS = 50_000

# Values of `error_code`: SQLSTATEs, and one of our own.
FOREIGN_KEY_VIOLATION = "23503"
UNIQUE_VIOLATION = "23505"
CHECK_VIOLATION = "23514"
EXCLUSION_VIOLATION = "23P01"
REPEATED_KEY = "repeated key"

_CREATE = f"""
    create temp table {FAULTS} (line bigint, column_name text, value text, reason text, detail text, error_code text)
    on commit drop"""

_HIDE = f"""
    update {FAULTS} set value = null, detail = case when error_code = $2 then detail end
    where column_name is null or exists (select from unnest($1::text[]) name where strpos(column_name, name) > 0)"""

# Each column comes as one value, which spares a Python object for each fault. A null has the length -1.
_FETCH = f"""
    select string_agg(int8send(line), ''),
           string_agg(column_name, ''), string_agg(int4send(coalesce(length(column_name), -1)), ''),
           string_agg(value, ''), string_agg(int4send(coalesce(length(value), -1)), ''),
           string_agg(reason, ''), string_agg(int4send(length(reason)), ''),
           string_agg(detail, ''), string_agg(int4send(coalesce(length(detail), -1)), '')
    from (
        select line, textsend(column_name) as column_name, textsend(value) as value, textsend(reason) as reason,
               textsend(detail) as detail
        from {FAULTS}
        where line between $1 and $2
        order by line, ctid
    ) faults"""


def create_table(conn: Connection) -> None:
    run(conn, _CREATE)


def count_rows(conn: Connection, error_code: str | None = None) -> int:
    """Count the rows that have a fault: any, or one with this code."""
    query = f"select count(distinct line) from {FAULTS} where $1::text is null or error_code = $1"
    [(count,)] = run(conn, query, error_code)
    return int(count)


def remove_from_stage(conn: Connection, plan: Plan) -> None:
    """Take the rows that have a fault out of the stage. Their keys are still not to be deleted from the table."""
    delete = f"delete from {STAGE} where line in (select line from {FAULTS})"
    if plan.deletes and plan.key:
        protect = f"insert into {PROTECTED_KEYS} select {stage_names(plan.key)}, line from gone"
        run(conn, f"with gone as ({delete} returning *) {protect}")
    else:
        run(conn, delete)


def hide_secrets(conn: Connection, plan: Plan) -> None:
    """Blank what may quote a value that was worked out from a column which is not stored."""
    secrets = [column.name for column in plan.columns if column.is_secret]
    if secrets:
        run(conn, _HIDE, secrets, REPEATED_KEY)


def fetch(conn: Connection, first_line: int = 1, last_line: int = 2**62) -> pa.Table:
    """Return the faults of these lines, by line. There must be at least one."""
    [row] = run(conn, _FETCH, first_line, last_line, binary=True)
    lines, names, name_sizes, values, value_sizes, reasons, reason_sizes, details, detail_sizes = row
    return fault_table(
        np.frombuffer(lines, ">i8"),
        _texts(names, name_sizes),
        _texts(values, value_sizes),
        _texts(reasons, reason_sizes),
        details=_texts(details, detail_sizes),
    )


def count_for_report(conn: Connection, lines: LineSet, rejects: Rejects, reader: DeliveryReader) -> None:
    """Count the faults of a file that is sure to be refused. Only those that the ledger keeps need their text."""
    kept, lines = lines.split(rejects.room)
    store_rejects(conn, kept, rejects, reader)
    _index_by_line(conn, lines)
    for batch in lines.batches(BATCH_ROWS):
        rejects.add_to_report(fetch(conn, int(batch[0]), int(batch[-1])))


def store_rejects(conn: Connection, lines: LineSet, rejects: Rejects, reader: DeliveryReader) -> None:
    """Set the rows aside, with their text from a further pass over the file."""
    remaining = len(lines)
    if not remaining:
        return
    _index_by_line(conn, lines)
    with closing(reader.records()) as whole_file:
        for records in whole_file:
            found = records.lines[lines.contains(records.lines)]
            for start in range(0, len(found), BATCH_ROWS):
                batch = found[start : start + BATCH_ROWS]
                faults = with_raw_text(fetch(conn, int(batch[0]), int(batch[-1])), records)
                copy_chunks(conn, rejects.reject(faults))
            remaining -= len(found)
            if not remaining:
                break


def _index_by_line(conn: Connection, lines: LineSet) -> None:
    if len(lines) > BATCH_ROWS:
        run(conn, f"create index on {FAULTS} (line); analyze {FAULTS} (line)")


def _texts(data: bytes | None, packed_sizes: bytes) -> pa.Array:
    """Cut one of the joined columns of `_FETCH` into its texts."""
    sizes = np.frombuffer(packed_sizes, ">i4")
    if data is None:
        return pa.nulls(len(sizes), pa.string())
    present = sizes >= 0
    return arrays.spread(arrays.from_bytes(data, arrays.offsets_of(sizes[present])), present)
