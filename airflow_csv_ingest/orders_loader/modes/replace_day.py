"""`replace_day`: the rows of the file's day become those of the file."""

from collections.abc import Mapping

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.ledger import Counts, LoadRecord
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes.base import WriteRequest
from airflow_csv_ingest.orders_loader.modes.replacing import Replacing
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import has_rows
from airflow_csv_ingest.postgres.catalog import TableColumn


class ReplaceDay(Replacing):
    """A late day loads, since other days are other rows."""

    name = "replace_day"
    keeps_versions = False
    repeats_rows = False

    def leaves_alone(self, later: LoadRecord, delivery: Delivery, scope: Mapping[str, str]) -> bool:
        return later.window is not None and delivery.day not in later.window

    def write(self, request: WriteRequest) -> WriteResult:
        written = super().write(request)
        if not written.has_too_many_bad_rows(request.plan):
            _require_no_rows_left_over(request, written.counts)
        return written

    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        return {**scope, **day}


def _require_no_rows_left_over(request: WriteRequest, counts: Counts) -> None:
    """Refuse if the table has rows of this day under another value of the day column, since they would stay."""
    plan = request.plan
    day = plan.table.find_column(request.ledger.feed.target.day_column or "")
    assert day
    tests = _other_times_of_the_day(request, day) if day.type.kind in ("timestamp", "timestamptz") else []
    met_no_rows = not (counts.updated or counts.unchanged or counts.deleted)
    if met_no_rows and request.corrects and request.corrects.rows_in_table:  # someone may have blanked the column
        tests.append(f"t.{day.sql} is null")
    in_scope = plan.has_values_sql({name: value for name, value in plan.bounds.items() if name != day.name})
    if tests and has_rows(request.ledger.conn, f"{plan.table.sql} t where {in_scope} and ({' or '.join(tests)})"):
        raise ConflictError(
            f"{plan.table} has rows of this day whose {day.name} is not {plan.bounds[day.name]}, so they would not be "
            "replaced. Update or delete those rows first"
        )


def _other_times_of_the_day(request: WriteRequest, day: TableColumn) -> list[str]:
    """Return SQL tests for the rows of this day that have another time than its midnight."""
    midnight = request.plan.bounds[day.name]
    next_day = request.delivery.period.shifted(1)
    end = next_day.starts_at(request.ledger.feed.timezone) if day.type.kind == "timestamptz" else next_day.start
    tests = [f"t.{day.sql} > {day.constant(midnight)} and t.{day.sql} < {day.constant(end.isoformat())}"]
    if day.type.kind == "timestamptz":  # the feed's timezone may have changed
        earlier = request.ledger.fixed_values_of_day(request.delivery.day, day.name)
        tests += [f"t.{day.sql} = {day.constant(value)}" for value in earlier if value != midnight]
    return tests
