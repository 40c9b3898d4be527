"""Finding the staged rows that only the server can fault, in a few statements however many there are."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files

import numpy as np
import psycopg
import pyarrow as pa

from airflow_csv_ingest.errors import TemporaryError
from airflow_csv_ingest.orders_loader import merge
from airflow_csv_ingest.orders_loader.database import literal, quoted, run
from airflow_csv_ingest.orders_loader.job import Job, listed, slot, staged, staged_type
from airflow_csv_ingest.orders_loader.key_sets import NO_LINES
from airflow_csv_ingest.orders_loader.merge import CHANGES, Changes
from airflow_csv_ingest.orders_loader.stage import STAGE, Piece, Tally, send, set_aside
from airflow_csv_ingest.orders_loader.table import TableColumn
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, wrap
from airflow_csv_ingest.reading.bad_rows import fault_table

FAULTS = temporary("faults")
CREATE_FAULTS = f"create temp table {FAULTS} (line bigint, column_name text, value text, reason text) on commit drop"
FAULTS_PAST_THE_LIMIT = 10_000  # how many more to look for, for the report, once the file is sure to be refused
_DIAGNOSIS = (files(__package__) / "diagnosis.sql").read_text("utf-8")


def screen_types(job: Job, tally: Tally) -> None:
    """Values that the server parses, and those of a domain. A faulty one is nulled, so later casts are safe."""
    rounded = {column.name for column in job.reader.columns if column.options.round}
    for column in job.columns:
        if staged_type(column) != column.sql:
            _do(job, _cast_each(column, column.name in rounded))
            nulled = run(
                job.conn,
                f"""update {STAGE} s set {slot(column)} = null from {FAULTS} f
                    where f.line = s.line and f.column_name = $1""",
                column.name,
            ).rowcount
            tally.unknown_keys += nulled if column.name in job.key else 0
    drop_faulty(job, STAGE)


def may_cut(column: TableColumn) -> bool:
    """A cast to `bit(3)` or `varchar(3)[]` cuts a value without an error."""
    return column.type.kind == "other" and column.base_sql != column.bare_sql


def _cast_each(column: TableColumn, may_round: bool) -> str:
    cut = "false"
    if may_cut(column) and not may_round:
        bare, fitted = (f"s.{slot(column)}::{type}" for type in (column.bare_sql, column.base_sql))
        comparable = column.type.element and column.type.element.kind in ("numeric", "text")
        cut = f"{bare} <> {fitted}" if comparable else f"{bare}::text <> {fitted}::text"
    test = f"case when s.{slot(column)}::{column.sql} is not null then {cut} end"
    found = f"insert into {FAULTS} values (s.line, {literal(column.name)}, s.{slot(column)}::text"
    bad_value = "data_exception or integrity_constraint_violation or syntax_error or internal_error"
    return f"""begin
        begin
            perform from {STAGE} s where s.{slot(column)} is not null and {test};
            if not found then return; end if;
        exception when {bad_value} then null;
        end;
        declare s record; begin
            for s in select line, {slot(column)} from {STAGE} where {slot(column)} is not null loop
                begin
                    if ({test}) then {found}, {literal(f"does not fit {column.base_sql} unchanged")}); end if;
                exception when {bad_value} then
                    {found}, {literal(f"is not a valid {column.sql} [")} || left(sqlerrm, 200) || ']');
                end;
            end loop;
        end;
    end"""


def screen_constraints(job: Job, changes: Changes) -> None:
    """CHECK constraints and foreign keys, a query each. This only spares `diagnose` its slower search."""
    if job.table.intercepts:  # a trigger may yet mend the row
        return
    supplied = {column.number: column for column in job.columns}
    for constraint in run(job.conn, _CONSTRAINTS, job.table.sql).fetchall():
        if not supplied.keys() >= set(constraint.numbers):
            continue
        columns = [supplied[number] for number in constraint.numbers]
        if constraint.parent:
            pairs = zip(constraint.parent_columns, columns, strict=True)
            match = " and ".join(f"p.{quoted(name)} = {staged(column)}" for name, column in pairs)
            fails = (
                f"row({listed(columns)}) is not null and not exists (select from {constraint.parent} p where {match})"
            )
            reason = f"is not in {constraint.parent}, as the foreign key {constraint.name} requires"
        else:
            named = ", ".join(f"{staged(column)} as {quoted(column.name)}" for column in columns)
            fails = f"(select not ({constraint.test}) from (select {named}) t)"
            reason = f"violates the check constraint {constraint.name}: {constraint.test}"
        with suppress(psycopg.DataError, psycopg.ProgrammingError), job.conn.transaction():
            names = literal(", ".join(column.name for column in columns))
            run(
                job.conn,
                f"""insert into {FAULTS} select line, {names}, concat_ws(', ', {listed(columns)}), {literal(reason)}
                    from {changes.source} s where line > 0 and {fails}""",
            )


_CONSTRAINTS = """
    select conname as name, conkey as numbers, pg_get_expr(conbin, conrelid) as test,
        nullif(confrelid, 0)::regclass::text as parent,
        array (select attname::text from unnest(confkey) with ordinality k (number, place)
               join pg_attribute on attrelid = confrelid and attnum = number order by place) as parent_columns
    from pg_constraint
    where conrelid = $1::regclass and convalidated and conkey is not null and conparentid = 0
      and (contype = 'c' or contype = 'f' and confrelid <> conrelid and not row_security_active(confrelid))
    order by conname"""


def diagnose(job: Job, tally: Tally, changes: Changes) -> bool:
    """Try the changes on the table itself, which finds every kind of fault. False if there are too many to go on."""
    allowed = int(job.entry.feed.checks.max_bad_rows.of(tally.rows))
    if changes.source != CHANGES:
        run(job.conn, f"create temp table {CHANGES} on commit drop as select * from {changes.source} s")
        changes.source = CHANGES
    run(job.conn, f"create index on {CHANGES} (line); analyze {CHANGES} (line, old_row)")
    delete, *writes = merge.statements(job, changes, only="s.line = any (_lines)")
    indexed = any(index.columns[0] in job.key for index in job.table.indexes)
    body = _DIAGNOSIS.format(
        changes=CHANGES,
        faults=FAULTS,
        table=f"{literal(job.table.sql)}::regclass",
        scans="off" if indexed else "on",
        delete=delete[1] if delete[0] else "null",
        write="; ".join(statement for expected, statement in writes if expected) or "null",
        sweeps=20,
        most_faults=min(allowed + FAULTS_PAST_THE_LIMIT, 2**30),
    )
    _do(job, body)
    if job.key and job.mode != "append":
        raced = f"""select from {CHANGES} s join {FAULTS} f using (line) join {job.table.sql} t on {merge.same_key(job)}
                    where s.old_row is null limit 1"""
        if run(job.conn, raced).rowcount:
            raise TemporaryError(f"another writer inserted some of these keys into {job.table} under the load")
    [(faulty,)] = run(job.conn, f"select count(distinct line) from {FAULTS} where line > 0")
    return bool(faulty <= allowed)


def drop_faulty(job: Job, table: str) -> int:
    return run(
        job.conn, f"update {table} set line = -line where line > 0 and line in (select line from {FAULTS})"
    ).rowcount


def collect(job: Job, tally: Tally) -> Ints:
    """Set the faulty rows aside, with their text from a further pass over the file. Gives their lines."""
    found = run(job.conn, f"select * from {FAULTS} where line > 0 order by line").fetchall()
    if not found:
        return NO_LINES
    lines = np.array([fault.line for fault in found])

    def pieces() -> Iterator[Piece]:
        for records in job.reader.records_at(lines):
            part = slice(*np.searchsorted(lines, [records.lines[0], records.lines[-1] + 1]))
            raw = records.raw().take(wrap(np.searchsorted(records.lines, lines[part])))
            texts = map(_texts, list(zip(*found[part], strict=True))[1:])
            yield from set_aside(job, tally, fault_table(lines[part], *texts, raw))

    send(job, pieces())
    return lines


def _texts(values: tuple[object, ...]) -> pa.Array:
    present = np.array([value is not None for value in values])
    return arrays.spread(arrays.texts_of(*(str(value) for value in values if value is not None), ""), present)


def _do(job: Job, body: str) -> None:
    run(job.conn, f"do {literal(body)}")
