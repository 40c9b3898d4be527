"""Finding the staged values that do not fit their column's type, where only the server can tell."""

from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.write.server_faults import FAULTS
from airflow_csv_ingest.orders_loader.write.stage import PROTECTED_KEYS, STAGE
from airflow_csv_ingest.postgres import Connection, literal, run

# It first casts all values at once, and goes through them one by one only if that fails.
# The input functions of some types, such as tsvector, raise a syntax error or an internal one for a bad value.
_CAST_EACH = r"""
    begin
        begin
            perform from {table} s where s.{column} is not null and {is_cut};
            if not found then
                return;
            end if;
        exception when {bad_value} then
            null;
        end;
        declare
            s record;
        begin
            for s in select line, {column} from {table} where {column} is not null loop
                begin
                    if ({is_cut}) then
                        insert into {faults} values (s.line, {name}, s.{column}::text, {cut_reason});
                    end if;
                exception when {bad_value} then
                    insert into {faults} values (s.line, {name}, s.{column}::text,
                        {invalid_reason}, translate(left(sqlerrm, 200), E'\r\n', '  '));
                end;
            end loop;
        end;
    end"""
_QUOTING = '"\\ '
_LAST_ZEROS = r"(\.\d*[1-9])0+\M|\.0+\M"
_FIRST_GROUP = r"\1"
_BAD_VALUE = "data_exception or integrity_constraint_violation or syntax_error or internal_error"


def check_types(conn: Connection, plan: Plan, has_protected_keys: bool) -> int:
    """Record a fault for each value that the server cannot parse or a domain refuses, and make that value null.

    Later casts are then safe. Returns how many keys could not be read.
    """
    unreadable_keys = 0
    if has_protected_keys:
        for column in plan.key:
            unreadable_keys += _check_column(conn, PROTECTED_KEYS, column)
        run(conn, f"delete from {FAULTS}")  # those rows are bad rows already
    for column in plan.columns:
        faults = _check_column(conn, STAGE, column)
        if column in plan.key:
            unreadable_keys += faults
    return unreadable_keys


def _check_column(conn: Connection, table: str, column: PlanColumn) -> int:
    if column.stage_type == column.declared_type:
        return 0
    body = _CAST_EACH.format(
        table=table,
        faults=FAULTS,
        column=column.stage_name,
        name=literal(column.name),
        is_cut=f"case when s.{column.stage_name}::{column.declared_type} is not null then {_is_cut(column)} end",
        cut_reason=literal(f"does not fit {column.base_type} unchanged"),
        invalid_reason=literal(f"is not a valid {column.declared_type}"),
        bad_value=_BAD_VALUE,
    )
    run(conn, f"do {literal(body)}")
    make_null = f"""update {table} s set {column.stage_name} = null
                    from {FAULTS} f
                    where f.line = s.line and f.column_name = $1"""
    return run(conn, make_null, column.name).rowcount


def _is_cut(column: PlanColumn) -> str:
    """Return SQL that is true where the cast to the column's length or scale changes a staged value."""
    if not column.is_cut_by_a_cast or column.rounded:
        return "false"
    whole = f"s.{column.stage_name}::{column.unsized_type}"
    fitted = f"s.{column.stage_name}::{column.base_type}"
    if column.has_fields:  # the server rounds and guesses in each field, so only its own spelling is safe
        return f"{_loosely(f's.{column.stage_name}')} <> {_loosely(fitted)}"
    element = column.type.element
    if element and element.kind in ("numeric", "text"):
        return f"{whole} <> {fitted}"
    return f"{whole}::text <> {fitted}::text"


def _loosely(value: str) -> str:
    """Return SQL for a value's text without quotes, spaces and the zeros that end a fraction."""
    without_quotes = f"translate({value}::text, {literal(_QUOTING)}, '')"
    return f"regexp_replace({without_quotes}, {literal(_LAST_ZEROS)}, {literal(_FIRST_GROUP)}, 'g')"
