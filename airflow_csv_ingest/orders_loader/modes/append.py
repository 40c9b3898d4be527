"""`append`: insert every row, and never the same file's rows twice."""

from collections.abc import Mapping
from dataclasses import replace

from airflow_csv_ingest.errors import ConflictError, FeedError, ValidationError
from airflow_csv_ingest.ledger import History, LoadRecord
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes.base import Mode, WriteRequest
from airflow_csv_ingest.orders_loader.plan import DEFAULT_LOAD_ID_COLUMN, PlanColumn
from airflow_csv_ingest.orders_loader.write import journal, limitations
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch, Losses
from airflow_csv_ingest.orders_loader.write.statements import Statements
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import has_rows, literal, run
from airflow_csv_ingest.postgres.catalog import Table


class Append(Mode):
    """A late day loads. A correction replaces the rows that carry the id of the load which it corrects."""

    name = "append"
    only_inserts = True
    replaces = False
    max_delete_applies = True
    keeps_key_history = False
    keeps_versions = False
    repeats_rows = False
    default_load_id_column = DEFAULT_LOAD_ID_COLUMN
    loads_every_file_of_a_day = False

    def write(self, request: WriteRequest) -> WriteResult:
        statements = Statements(request.plan)
        id_column = next((column for column in request.plan.columns if column.source == "load_id"), None)
        corrects = request.corrects
        if corrects and corrects.rows_in_table and id_column and id_column.name in corrects.columns:
            deleted, losses = _delete_rows_of(request, corrects, id_column)
            written = request.write_rows(statements, _adopted_lines(request))
            return replace(written, counts=replace(written.counts, deleted=deleted), losses=losses)

        # Without a load-id column we cannot delete earlier rows, so only a file that extends the earlier one loads.
        earlier = corrects if corrects or id_column else request.history.same_content
        if earlier and earlier.rows_in_table and not request.ledger.state.emptied_since(earlier.id):
            return request.write_rows(statements, _lines_already_appended(request, earlier))
        return request.write_rows(statements, _adopted_lines(request))

    def key(self, declared: list[str], scope: list[str], table: Table) -> list[str]:
        """A key only finds repeats within the file."""
        return declared

    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        return scope

    def reach(self, bounds: Mapping[str, str], key_values: Mapping[str, str]) -> Mapping[str, str]:
        return bounds

    def leaves_alone(self, later: LoadRecord, delivery: Delivery, scope: Mapping[str, str]) -> bool:
        return False

    def advice_for_parts(self, first: LoadRecord) -> str:
        return "If this file adds rows, set source.several to parts"

    def skips_same_content(self, delivery: Delivery, history: History) -> bool:
        """Always skip it, since the same bytes would double the rows."""
        return True


def _delete_rows_of(request: WriteRequest, load: LoadRecord, id_column: PlanColumn) -> tuple[int, Losses]:
    """Delete the rows that a load has appended. Returns their count, and what went with them."""
    conn = request.ledger.conn
    table = request.plan.table
    its_rows = f"{table.sql} t where {id_column.sql} = {literal(str(load.id))}"
    watch = DeletionWatch(conn, request.plan)
    with limitations.explained(table):
        watch.inspect(its_rows)
        if tables := request.plan.journal:
            run(conn, journal.store_sql(tables, [journal.deleted_rows(request.plan, its_rows)]))
        deleted = watch.delete(f"delete from {its_rows}")
    if table.has_triggers_or_rules and has_rows(conn, its_rows):
        raise FeedError(f"the triggers or rules of {table} keep the rows of {load}, so they cannot be replaced")
    if deleted > load.rows_in_table:
        raise FeedError(
            f"{deleted:,} rows have {id_column.name} = {load.id}, but that load wrote only {load.rows_in_table:,}"
        )
    some_are_missing = deleted < load.inserted and not request.ledger.state.emptied_since(load.id)
    if some_are_missing and table.has_row_security:
        raise FeedError(f"row-level security may hide rows of {load} from this role, so they cannot be replaced")
    if some_are_missing and has_rows(conn, f"{table.sql} where {id_column.sql} is null"):
        raise ConflictError(
            f"some rows of {load} cannot be found to replace them, and may be those whose {id_column.name} is null. "
            f"Set it to {load.id} in the rows of that load, and to 0 in any others"
        )
    return deleted, watch.losses()


def _lines_already_appended(request: WriteRequest, earlier: LoadRecord) -> int:
    """Count the lines of an earlier version, to which this file only adds. Any other change is refused."""
    if earlier.ends_with_line_end and _only_adds_to(request, earlier):
        return request.source.reader.last_line(earlier.size)
    raise ValidationError(
        f"{earlier} is already loaded, and its rows cannot be told from the others to replace them. "
        "That needs target.load_id_column, set before the first load"
    )


def _adopted_lines(request: WriteRequest) -> int:
    """Count the lines that the table has from an adopted version of this file, which has since grown."""
    adopted = request.history.adopted
    if not adopted or request.ledger.state.emptied_since(adopted.id) or not _only_adds_to(request, adopted):
        return 0
    if not adopted.ends_with_line_end:
        raise ValidationError(
            f"it goes on inside the last line of {adopted}, which was adopted. Send only the new rows"
        )
    return request.source.reader.last_line(adopted.size)


def _only_adds_to(request: WriteRequest, earlier: LoadRecord) -> bool:
    return earlier.size < request.source.size and request.starts_with(earlier.size, earlier.sha256)
