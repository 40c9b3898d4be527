"""Finding the staged rows that break a CHECK or a foreign key, with one query for each constraint.

This comes before repeated keys are settled, so that a bad row cannot win over a good one with its key.
`diagnosis` finds whatever this misses.
"""

from dataclasses import dataclass

from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn, staged_values
from airflow_csv_ingest.orders_loader.write.server_faults import CHECK_VIOLATION, FAULTS, FOREIGN_KEY_VIOLATION
from airflow_csv_ingest.orders_loader.write.stage import STAGE
from airflow_csv_ingest.postgres import Connection, fetch, literal, quoted, run
from airflow_csv_ingest.postgres.errors import if_the_table_allows

_CONSTRAINTS = """
    select conname as name, conkey as column_numbers, pg_get_expr(conbin, conrelid) as test,
        nullif(confrelid, 0)::regclass::text as parent,
        array (select attname::text from unnest(confkey) with ordinality k (number, place)
               join pg_attribute on attrelid = confrelid and attnum = number order by place) as parent_columns
    from pg_constraint
    where conrelid = $1::regclass and convalidated and conkey is not null and conparentid = 0
      and (not condeferrable or format('%s.%I', connamespace::regnamespace, conname) = any ($2::text[]))
      and (contype = 'c' or contype = 'f' and confrelid <> conrelid and not row_security_active(confrelid))
    order by conname"""

_RECORD_VIOLATIONS = f"""
    insert into {FAULTS} (line, column_name, value, reason, detail, error_code)
    select line, {{names}}, concat_ws(', ', {{values}}), {{reason}}, {{detail}}, {{error_code}}
    from {STAGE} s
    where {{violates}}
    limit {{limit}}"""


@dataclass(frozen=True)
class Constraint:
    """A CHECK, which has a `test`, or a foreign key, which has a `parent`."""

    name: str
    column_numbers: list[int]
    test: str | None
    parent: str | None
    parent_columns: list[str]


def check_constraints(conn: Connection, plan: Plan) -> None:
    """Record a fault for each staged row that breaks a constraint."""
    record_violations(conn, plan, checkable_constraints(conn, plan), limit=None)


def checkable_constraints(conn: Connection, plan: Plan) -> list[Constraint]:
    """List the constraints on columns that the load supplies. With triggers there are none, as one may repair a row."""
    if plan.table.has_triggers_or_rules:
        return []
    supplied = {column.number for column in plan.columns}
    constraints = fetch(conn, Constraint, _CONSTRAINTS, plan.table.sql, list(plan.table.deferrable))
    return [constraint for constraint in constraints if supplied >= set(constraint.column_numbers)]


def record_violations(conn: Connection, plan: Plan, constraints: list[Constraint], limit: int | None) -> None:
    by_number = {column.number: column for column in plan.columns}
    for constraint in constraints:
        columns = [by_number[number] for number in constraint.column_numbers]
        with if_the_table_allows(conn):
            run(conn, _violations_sql(constraint, columns, limit))


def _violations_sql(constraint: Constraint, columns: list[PlanColumn], limit: int | None) -> str:
    values = staged_values(columns)
    if constraint.test is None:
        pairs = zip(constraint.parent_columns, columns, strict=True)
        match = " and ".join(f"p.{quoted(name)} = {column.staged()}" for name, column in pairs)
        violates = f"row({values}) is not null and not exists (select from {constraint.parent} p where {match})"
        reason = f"is not in {constraint.parent}, as the foreign key {constraint.name} requires"
        detail = None
        error_code = FOREIGN_KEY_VIOLATION
    else:
        under_own_names = ", ".join(f"{column.staged()} as {column.sql}" for column in columns)
        violates = f"(select not ({constraint.test}) from (select {under_own_names}) t)"
        reason = f"violates the check constraint {constraint.name}"
        detail = " ".join(constraint.test.split())
        error_code = CHECK_VIOLATION
    return _RECORD_VIOLATIONS.format(
        names=literal(", ".join(column.name for column in columns)),
        values=values,
        reason=literal(reason),
        detail=literal(detail),
        error_code=literal(error_code),
        violates=violates,
        limit=literal(limit),
    )
