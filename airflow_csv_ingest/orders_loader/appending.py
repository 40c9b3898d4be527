"""What `append` does about rows that the table already has from an earlier version of the file."""

from dataclasses import dataclass, field

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.orders_loader import limitations
from airflow_csv_ingest.orders_loader.database import literal, quoted, run
from airflow_csv_ingest.orders_loader.deletions import DeletionWatch, Losses
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.ledger.history import PastLoad
from airflow_csv_ingest.reading import Content


@dataclass(frozen=True)
class Room:
    """What was done so that no row is doubled."""

    deleted: int = 0
    losses: Losses = field(default_factory=Losses)
    lines_in_table: int = 0
    """The rows up to this line are in the table already, and stay."""


def make_room(job: Job, corrects: PastLoad | None, content: Content) -> Room:
    """Take out the rows of the load that this one corrects. Where they cannot be found, it may only add to them."""
    column = job.layout.load_id_column
    load = corrects or job.history.twin
    adopted_lines = _adopted_lines(job, content)
    if not load or not load.held or (column and not corrects):
        return Room(lines_in_table=adopted_lines)
    if column and column in load.columns:
        watch = DeletionWatch(job)
        return Room(_delete_rows_of(job, load, column, watch), watch.losses(), adopted_lines)
    if load.id < job.ledger.emptied_before:
        return Room()
    if corrects and corrects.ends_with_line_end and _only_adds_to(corrects, job, content):
        return Room(lines_in_table=job.reader.last_line(corrects.size))
    raise ValidationError(
        f"{load} is already loaded, and its rows cannot be told from the others to replace them. "
        "That needs target.load_id_column, set before the first load"
    )


def _adopted_lines(job: Job, content: Content) -> int:
    """Count the lines that the table has from an adopted version of this file, which has since grown."""
    adopted = job.history.adopted
    if not adopted or adopted.id < job.ledger.emptied_before or not _only_adds_to(adopted, job, content):
        return 0
    if not adopted.ends_with_line_end:
        raise ValidationError(
            f"it goes on inside the last line of {adopted}, which was adopted. Send only the new rows"
        )
    return job.reader.last_line(adopted.size)


def _only_adds_to(earlier: PastLoad, job: Job, content: Content) -> bool:
    return earlier.size < job.file_size and content.starts_with(earlier.size, earlier.sha256)


def _delete_rows_of(job: Job, load: PastLoad, column: str, watch: DeletionWatch) -> int:
    its_rows = f"from {job.table.sql} t where {quoted(column)} = {literal(str(load.id))}"
    with limitations.explained(job):
        watch.inspect(its_rows)
        deleted = watch.delete(f"delete {its_rows}")
    if job.table.intercepts and run(job.conn, f"select {its_rows} limit 1").rowcount:
        raise FeedError(f"the triggers or rules of {job.table} keep the rows of {load}, so they cannot be replaced")
    if deleted > load.held:
        raise FeedError(f"{deleted:,} rows have {column} = {load.id}, but that load wrote only {load.held:,}")
    if deleted < load.held and job.table.row_security and load.id >= job.ledger.emptied_before:
        raise FeedError(f"row-level security may hide rows of {load} from this role, so they cannot be replaced")
    return deleted
