"""`replace_day`: the rows of the file's day become those of the file."""

from collections.abc import Mapping

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.orders_loader.modes.base import WriteRequest
from airflow_csv_ingest.orders_loader.modes.replacing import Replacing
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import has_rows

_SHORTEST_DAY = "interval '23 hours'"  # when daylight saving begins


class ReplaceDay(Replacing):
    """A late day loads, since other days are other rows."""

    name = "replace_day"

    def write(self, request: WriteRequest) -> WriteResult:
        written = super().write(request)
        if not written.has_too_many_bad_rows(request.plan):
            _require_day_marked_by_midnight(request)
        return written

    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        return {**scope, **day}


def _require_day_marked_by_midnight(request: WriteRequest) -> None:
    """A timestamp marks a day by its midnight. Refuse if rows of the day have another time, as they would stay."""
    plan = request.plan
    day = plan.table.find_column(request.ledger.feed.target.day_column or "")
    assert day
    if day.type.kind not in ("timestamp", "timestamptz"):
        return
    midnight = plan.bounds[day.name]
    start = day.constant(midnight)
    other_times = [f"t.{day.sql} > {start} and t.{day.sql} < {start} + {_SHORTEST_DAY}"]
    earlier = request.history.last_of_name
    if earlier and earlier.day == request.delivery.day and earlier.reach:
        earlier_midnight = earlier.reach.get(day.name, midnight)
        if earlier_midnight != midnight:  # the feed's timezone has changed
            other_times.append(f"t.{day.sql} = {day.constant(earlier_midnight)}")
    in_scope = plan.has_values_sql({name: value for name, value in plan.bounds.items() if name != day.name})
    if has_rows(request.ledger.conn, f"{plan.table.sql} t where {in_scope} and ({' or '.join(other_times)})"):
        raise ConflictError(
            f"{plan.table} has rows of this day whose {day.name} is not {midnight}, so they would not be replaced. "
            "Update or delete those rows first"
        )
