"""Staged rows that share a key, by the server's own idea of equal."""

import numpy as np

from airflow_csv_ingest.orders_loader.database import literal, run
from airflow_csv_ingest.orders_loader.job import Job, listed
from airflow_csv_ingest.orders_loader.screening import FAULTS, drop_faulty
from airflow_csv_ingest.orders_loader.stage import STAGE
from airflow_csv_ingest.reading.arrays import Ints


def resolve_duplicates(job: Job) -> tuple[Ints, int]:
    """Leave one row for each key, or none. Gives the lines dropped as duplicates, and the count of conflicts."""
    policy, key = job.entry.feed.target.duplicates, listed(job.key_columns)
    conflict = "false" if policy in ("first", "last") else "min(image) over same <> max(image) over same"
    kept = "last_line" if policy == "last" else "first_line"
    faulty = "line <> first_line" if policy == "refuse" else "true"
    advice = "the key repeats with other values; set target.duplicates to first, last or reject"
    reason = literal(f"{advice if policy == 'refuse' else 'the key repeats with other values'} [lines ")
    [(dropped, conflicts)] = run(
        job.conn,
        f"""with repeated as (
                select *, row({listed(job.compared)})::text collate "C" as image from {STAGE} s
                where line > 0 and ({key}) in (
                    select {key} from {STAGE} s where line > 0 group by {key} having count(*) > 1)
            ), judged as (
                select line, concat_ws(', ', {key}) as value, {conflict} as conflict,
                       min(line) over same as first_line, max(line) over same as last_line
                from repeated s window same as (partition by {key})
            ), faulted as (
                insert into {FAULTS}
                select line, {literal(", ".join(job.key))}, value, concat('is not unique: ', {reason}, first_line,
                    ' and ', case when line = first_line then last_line else line end, ']')
                from judged where conflict and {faulty} returning line
            ), dropped as (
                delete from {STAGE} where line in (
                    select line from judged where not conflict and line <> {kept})
                returning line)
            select array (table dropped) as dropped, (select count(*) from faulted) as conflicts""",
    )
    if conflicts:
        drop_faulty(job, STAGE)
    return np.array(dropped, np.int64), conflicts
