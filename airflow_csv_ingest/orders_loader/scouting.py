"""Finding the rows that break a CHECK or a foreign key, with one query for each constraint.

Whatever this misses, `diagnosis` finds.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
import pyarrow as pa

from airflow_csv_ingest.orders_loader import row_errors
from airflow_csv_ingest.orders_loader.database import literal, quoted, run
from airflow_csv_ingest.orders_loader.job import Job, listed, staged
from airflow_csv_ingest.orders_loader.row_errors import CHECK_VIOLATION, FAULTS, FOREIGN_KEY_VIOLATION
from airflow_csv_ingest.orders_loader.stage import STAGE, Piece, send, staged_rows
from airflow_csv_ingest.orders_loader.table import TableColumn

MOST_FORESEEN = 100_000  # faults that are held in memory; any more stay in the server

_CONSTRAINTS = """
    select conname as name, conkey as numbers, pg_get_expr(conbin, conrelid) as test,
        nullif(confrelid, 0)::regclass::text as parent,
        array (select attname::text from unnest(confkey) with ordinality k (number, place)
               join pg_attribute on attrelid = confrelid and attnum = number order by place) as parent_columns
    from pg_constraint
    where conrelid = $1::regclass and convalidated and conkey is not null and conparentid = 0
      and (contype = 'c' or contype = 'f' and confrelid <> conrelid and not row_security_active(confrelid))
    order by conname"""

_RECORD_BREACHES = """
    insert into {faults} (line, column_name, value, reason, error_code)
    select line, {names}, concat_ws(', ', {values}), {reason}, {error_code}
    from {stage} s
    where line > 0 and {fails}
    limit {limit}"""


@dataclass(frozen=True)
class Foreseen:
    faults: pa.Table
    breaks_a_foreign_key: bool


def scout(job: Job) -> Foreseen | None:
    """Find the faults from the constrained columns alone, so that the write can pass over them at full speed.

    Returns None if there are none, or too many to hold.
    """
    constraints = _checkable_constraints(job)
    columns = [column for column in job.columns if any(column.number in it.numbers for it in constraints)]
    if not columns:
        return None

    def pieces() -> Iterator[Piece]:
        with closing(job.reader.batches(only=[column.name for column in columns])) as batches:
            for batch in batches:
                if len(batch.good):
                    yield staged_rows(columns, list(batch.good.values.values()), batch.good.lines)

    with job.conn.transaction(force_rollback=True):
        row_errors.create_table(job)
        with suppress(psycopg.DataError), job.conn.transaction():
            send(job, pieces())
        _record_breaches(job, constraints, limit=MOST_FORESEEN + 1)
        if not 0 < row_errors.count_rows(job) <= MOST_FORESEEN:
            return None
        return Foreseen(row_errors.fetch(job), row_errors.breaks_a_foreign_key(job))


def precheck_constraints(job: Job) -> None:
    """Fault the staged rows that break a constraint, however many they are."""
    _record_breaches(job, _checkable_constraints(job), limit=None)


def _checkable_constraints(job: Job) -> list[Any]:
    if job.table.intercepts:  # a trigger may yet mend the row
        return []
    supplied = {column.number for column in job.columns}
    return [it for it in run(job.conn, _CONSTRAINTS, job.table.sql) if supplied >= set(it.numbers)]


def _record_breaches(job: Job, constraints: list[Any], limit: int | None) -> None:
    by_number = {column.number: column for column in job.columns}
    for constraint in constraints:
        columns = [by_number[number] for number in constraint.numbers]
        with suppress(psycopg.DataError, psycopg.ProgrammingError), job.conn.transaction():
            run(job.conn, _breaches(constraint, columns, limit))


def _breaches(constraint: Any, columns: list[TableColumn], limit: int | None) -> str:
    if constraint.parent:
        pairs = zip(constraint.parent_columns, columns, strict=True)
        match = " and ".join(f"p.{quoted(name)} = {staged(column)}" for name, column in pairs)
        fails = f"row({listed(columns)}) is not null and not exists (select from {constraint.parent} p where {match})"
        reason = f"is not in {constraint.parent}, as the foreign key {constraint.name} requires"
        error_code = FOREIGN_KEY_VIOLATION
    else:
        named = ", ".join(f"{staged(column)} as {quoted(column.name)}" for column in columns)
        fails = f"(select not ({constraint.test}) from (select {named}) t)"
        reason = f"violates the check constraint {constraint.name} [{' '.join(constraint.test.split())}]"
        error_code = CHECK_VIOLATION
    return _RECORD_BREACHES.format(
        faults=FAULTS,
        names=literal(", ".join(column.name for column in columns)),
        values=listed(columns),
        reason=literal(reason),
        error_code=literal(error_code),
        stage=STAGE,
        fails=fails,
        limit=literal(limit),
    )
