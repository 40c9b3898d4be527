"""Checking constraints on the constrained columns alone, so that a file with a few bad rows can take the fast path."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.write import server_faults, stage
from airflow_csv_ingest.orders_loader.write.constraints import checkable_constraints, record_violations
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.orders_loader.write.server_faults import FOREIGN_KEY_VIOLATION
from airflow_csv_ingest.orders_loader.write.stage import STAGE
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, copy_chunks
from airflow_csv_ingest.reading import DeliveryReader
from airflow_csv_ingest.reading.read_ahead import read_ahead

MOST_KNOWN_FAULTS = 100_000  # that are held in memory; any more stay in the server


@dataclass(frozen=True)
class KnownFaults:
    faults: pa.Table
    breaks_a_foreign_key: bool


def check_file(conn: Connection, plan: Plan, reader: DeliveryReader, held_lines: LineSet) -> KnownFaults | None:
    """Find the rows that break a CHECK or a foreign key.

    Returns None if there are none, or too many to hold.
    """
    constraints = checkable_constraints(conn, plan)
    numbers = {number for constraint in constraints for number in constraint.column_numbers}
    columns = [column for column in plan.columns if column.number in numbers]
    if not columns:
        return None
    with conn.transaction(force_rollback=True):
        server_faults.create_table(conn)
        run(conn, stage.create_sql(STAGE, columns))
        with read_ahead(_chunks(reader, columns, held_lines)) as chunks:
            copy_chunks(conn, chunks)
        record_violations(conn, plan, constraints, limit=MOST_KNOWN_FAULTS + 1)
        if not 0 < server_faults.count_rows(conn) <= MOST_KNOWN_FAULTS:
            return None
        server_faults.hide_secrets(conn, plan)
        return KnownFaults(server_faults.fetch(conn), server_faults.count_rows(conn, FOREIGN_KEY_VIOLATION) > 0)


def _chunks(reader: DeliveryReader, columns: Sequence[PlanColumn], held_lines: LineSet) -> Iterator[CopyChunk]:
    with closing(reader.batches(only=[column.name for column in columns])) as batches:
        for batch in batches:
            rows = batch.good.where(~held_lines.contains(batch.good.lines))
            if len(rows):
                yield stage.chunk_for(STAGE, columns, rows)
