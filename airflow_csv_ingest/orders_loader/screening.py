"""Finding the staged values that do not fit their column's type, where only the server can tell."""

from airflow_csv_ingest.orders_loader.database import literal, run
from airflow_csv_ingest.orders_loader.job import Job, slot, staged_type
from airflow_csv_ingest.orders_loader.row_errors import FAULTS, mark_faulty
from airflow_csv_ingest.orders_loader.stage import STAGE, Tally
from airflow_csv_ingest.orders_loader.table import TableColumn


def screen_types(job: Job, tally: Tally) -> None:
    """Fault the values that the server cannot parse or a domain refuses, and null them, so later casts are safe."""
    rounded = {column.name for column in job.reader.columns if column.options.round}
    for column in job.columns:
        if staged_type(column) != column.sql:
            run(job.conn, f"do {literal(_cast_each(column, column.name in rounded))}")
            nulled = run(
                job.conn,
                f"""update {STAGE} s set {slot(column)} = null from {FAULTS} f
                    where f.line = s.line and f.column_name = $1""",
                column.name,
            ).rowcount
            tally.unknown_keys += nulled if column.name in job.key else 0
    mark_faulty(job, STAGE)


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
                    {found}, {literal(f"is not a valid {column.sql} [")}
                        || translate(left(sqlerrm, 200), E'\\r\\n', '  ') || ']');
                end;
            end loop;
        end;
    end"""
