"""Finding the rows that break a CHECK or a foreign key, from those columns alone and with one query each.

The write can then pass over them at full speed. Whatever this misses, `screening.diagnose` finds.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg
import pyarrow as pa

from airflow_csv_ingest.orders_loader.database import literal, quoted, run
from airflow_csv_ingest.orders_loader.job import Job, listed, staged
from airflow_csv_ingest.orders_loader.screening import CREATE_FAULTS, FAULTS, found_faults
from airflow_csv_ingest.orders_loader.stage import STAGE, Piece, send, staged_rows
from airflow_csv_ingest.orders_loader.table import TableColumn

_CONSTRAINTS = """
    select conname as name, conkey as numbers, pg_get_expr(conbin, conrelid) as test,
        nullif(confrelid, 0)::regclass::text as parent,
        array (select attname::text from unnest(confkey) with ordinality k (number, place)
               join pg_attribute on attrelid = confrelid and attnum = number order by place) as parent_columns
    from pg_constraint
    where conrelid = $1::regclass and convalidated and conkey is not null and conparentid = 0
      and (contype = 'c' or contype = 'f' and confrelid <> conrelid and not row_security_active(confrelid))
    order by conname"""


def scout(job: Job) -> pa.Table | None:
    if job.table.intercepts:  # a trigger may yet mend the row
        return None
    supplied = {column.number: column for column in job.columns}
    constraints = [it for it in run(job.conn, _CONSTRAINTS, job.table.sql) if supplied.keys() >= set(it.numbers)]
    columns = [column for column in job.columns if any(column.number in it.numbers for it in constraints)]
    if not columns:
        return None

    def pieces() -> Iterator[Piece]:
        for batch in job.reader.batches(only=[column.name for column in columns]):
            if len(batch.good):
                yield staged_rows(columns, list(batch.good.values.values()), batch.good.lines)

    with job.conn.transaction(force_rollback=True):
        run(job.conn, CREATE_FAULTS)
        with suppress(psycopg.DataError), job.conn.transaction():
            send(job, pieces())
        for constraint in constraints:
            with suppress(psycopg.DataError, psycopg.ProgrammingError), job.conn.transaction():
                run(job.conn, _breaches(constraint, [supplied[number] for number in constraint.numbers]))
        return found_faults(job)


def _breaches(constraint: Any, columns: list[TableColumn]) -> str:
    if constraint.parent:
        pairs = zip(constraint.parent_columns, columns, strict=True)
        match = " and ".join(f"p.{quoted(name)} = {staged(column)}" for name, column in pairs)
        fails = f"row({listed(columns)}) is not null and not exists (select from {constraint.parent} p where {match})"
        reason = f"is not in {constraint.parent}, as the foreign key {constraint.name} requires"
    else:
        named = ", ".join(f"{staged(column)} as {quoted(column.name)}" for column in columns)
        fails = f"(select not ({constraint.test}) from (select {named}) t)"
        reason = f"violates the check constraint {constraint.name}: {constraint.test}"
    names = literal(", ".join(column.name for column in columns))
    return f"""insert into {FAULTS} select line, {names}, concat_ws(', ', {listed(columns)}), {literal(reason)}
               from {STAGE} s where {fails}"""
