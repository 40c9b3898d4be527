"""Staged rows that share a key, by the server's own idea of equal."""

from airflow_csv_ingest.orders_loader.database import literal, run
from airflow_csv_ingest.orders_loader.job import Job, listed
from airflow_csv_ingest.orders_loader.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.row_errors import FAULTS
from airflow_csv_ingest.orders_loader.stage import STAGE

_CONFLICT = "is not unique: the key repeats with other values"
_ADVICE = "; set target.duplicates to first, last or reject"

_RESOLVE = """
    with repeated as (
        select *, row({compared})::text collate "C" as image
        from {stage} s
        where line > 0 and ({key}) in (select {key} from {stage} s where line > 0 group by {key} having count(*) > 1)
    ), judged as (
        select line, concat_ws(', ', {key}) as value, {conflict} as conflict,
               min(line) over same as first_line, max(line) over same as last_line
        from repeated s
        window same as (partition by {key})
    ), faulted as (
        insert into {faults} (line, column_name, value, reason)
        select line, {names}, value, concat(
            {reason}, ' [lines ', first_line, ' and ', case when line = first_line then last_line else line end, ']')
        from judged
        where conflict and {faulty}
    ), dropped as (
        delete from {stage}
        where line in (select line from judged where not conflict and line <> {kept})
        returning line
    )"""


def resolve_duplicates(job: Job) -> tuple[LineSet, int]:
    """Drop or fault all rows of a key but one. Return the lines dropped, and how many conflicts refuse the file."""
    policy = job.entry.feed.target.duplicates
    refuses = policy == "refuse"
    resolve = _RESOLVE.format(
        stage=STAGE,
        faults=FAULTS,
        key=listed(job.key_columns),
        names=literal(", ".join(job.key)),
        compared=listed(job.compared),
        conflict="false" if policy in ("first", "last") else "min(image) over same <> max(image) over same",
        faulty="line <> first_line" if refuses else "true",
        kept="last_line" if policy == "last" else "first_line",
        reason=literal(_CONFLICT + _ADVICE if refuses else _CONFLICT),
    )
    dropped = fetch_lines(job.conn, "dropped", resolve)
    if not refuses:
        return dropped, 0
    [(conflicts,)] = run(job.conn, f"select count(*) from {FAULTS} where starts_with(reason, $1)", _CONFLICT)
    return dropped, conflicts
