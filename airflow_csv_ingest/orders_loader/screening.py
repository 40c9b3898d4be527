"""Finding the staged rows that only the server can fault, in a few statements however many there are."""

from collections.abc import Iterator
from importlib.resources import files

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.errors import TemporaryError
from airflow_csv_ingest.orders_loader import merge
from airflow_csv_ingest.orders_loader.comparison import CHANGES, Changes
from airflow_csv_ingest.orders_loader.database import literal, run
from airflow_csv_ingest.orders_loader.job import Job, slot, staged_type
from airflow_csv_ingest.orders_loader.key_sets import NO_LINES
from airflow_csv_ingest.orders_loader.stage import STAGE, Piece, Tally, send, set_aside
from airflow_csv_ingest.orders_loader.table import TableColumn
from airflow_csv_ingest.orders_loader.transaction import temporary
from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, unwrap
from airflow_csv_ingest.reading.bad_rows import fault_table, with_raw_text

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


def drop_faulty(job: Job, table: str) -> None:
    run(job.conn, f"update {table} set line = -line where line > 0 and line in (select line from {FAULTS})")


def found_faults(job: Job) -> pa.Table | None:
    found = run(job.conn, f"select * from {FAULTS} where line > 0 order by line").fetchall()
    if not found:
        return None
    lines, names, values, reasons = zip(*found, strict=True)
    return fault_table(np.array(lines), _texts(names), _texts(values), _texts(reasons))


def collect(job: Job, tally: Tally) -> Ints:
    """Set the faulty rows aside, with their text from a further pass over the file. Gives their lines."""
    if (faults := found_faults(job)) is None:
        return NO_LINES
    lines = unwrap(faults["line"].chunk(0))

    def pieces() -> Iterator[Piece]:
        for records in job.reader.records_at(lines):
            start, end = np.searchsorted(lines, [records.lines[0], records.lines[-1] + 1])
            yield from set_aside(job, tally, with_raw_text(faults.slice(start, end - start), records))

    send(job, pieces())
    return lines


def _texts(values: tuple[str | None, ...]) -> pa.Array:
    present = np.array([value is not None for value in values])
    return arrays.spread(arrays.texts_of(*(value for value in values if value is not None), ""), present)


def _do(job: Job, body: str) -> None:
    run(job.conn, f"do {literal(body)}")
