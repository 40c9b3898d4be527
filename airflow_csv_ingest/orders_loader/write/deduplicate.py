"""Staged rows that share a key, by the server's own idea of equal."""

from collections.abc import Mapping

from airflow_csv_ingest.orders_loader.plan import Plan, staged_values
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.write.server_faults import FAULTS, REPEATED_KEY
from airflow_csv_ingest.orders_loader.write.stage import STAGE
from airflow_csv_ingest.postgres import Connection, literal

_REASON = "is not unique: the key repeats with other values"
_ADVICE = "; set target.duplicates to first, last or reject"

_DEDUPLICATE = """
    with repeated as (
        select *, row({compared})::text collate "C" as image
        from {stage} s
        where ({key}) in (select {key} from {stage} s group by {key} having count(*) > 1)
    ), judged as (
        select line, concat_ws(', ', {key}) as value, {is_conflict} as is_conflict,
               min(line) over same_key as first_line, max(line) over same_key as last_line
        from repeated s
        window same_key as (partition by {key})
    ), faults as (
        insert into {faults} (line, column_name, value, reason, detail, error_code)
        select line, {key_names}, value, {reason},
            {both_lines},
            {error_code}
        from judged
        where is_conflict and {is_at_fault}
    ), dropped as (
        delete from {stage}
        where line in (select line from judged where not is_conflict and line <> {line_to_keep})
        returning line
    )"""


def deduplicate(conn: Connection, plan: Plan, lines_before: Mapping[str, int]) -> LineSet:
    """Drop all rows of a key but one, or record their conflict as faults. Returns the lines that were dropped."""
    takes_one = plan.duplicates in ("first", "last")
    refuses = plan.duplicates == "refuse"
    statement = _DEDUPLICATE.format(
        stage=STAGE,
        faults=FAULTS,
        key=staged_values(plan.key),
        key_names=literal(", ".join(plan.key_names)),
        compared=staged_values([*plan.compared, *plan.with_source("delete_flag")]),
        is_conflict="false" if takes_one else "min(image) over same_key <> max(image) over same_key",
        is_at_fault="line <> first_line" if refuses else "true",
        line_to_keep="last_line" if plan.duplicates == "last" else "first_line",
        reason=literal(_REASON + _ADVICE if refuses else _REASON),
        both_lines=_both_lines_sql(lines_before),
        error_code=literal(REPEATED_KEY),
    )
    return fetch_lines(conn, "dropped", statement)


def _both_lines_sql(lines_before: Mapping[str, int]) -> str:
    """Return SQL that names the two lines of a conflict. In a set, `lines_before` tells which parts they are in."""
    other_line = "case line when first_line then last_line else line end"
    if not lines_before:
        return f"concat('lines ', first_line, ' and ', {other_line})"
    names = f"({literal(list(lines_before))}::text[])"
    starts = f"({literal(list(lines_before.values()))}::bigint[])"

    def place(line: str) -> str:
        part = f"width_bucket(({line} - 1)::bigint, {starts})"
        return f"{names}[{part}], ', line ', {line} - {starts}[{part}]"

    return f"concat({place('first_line')}, ' and ', {place(other_line)})"
