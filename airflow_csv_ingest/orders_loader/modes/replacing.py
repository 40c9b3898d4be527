"""What the modes share in which a file has all rows within some bounds."""

from collections.abc import Mapping

from airflow_csv_ingest.ledger import History, LoadRecord
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes.base import Mode, WriteRequest
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres.catalog import Table


class Replacing(Mode):
    """The rows within the bounds become those of the file. A correction replaces them again."""

    only_inserts = False
    replaces = True
    max_delete_applies = True
    keeps_key_history = False
    default_load_id_column = None
    loads_every_file_of_a_day = False

    def write(self, request: WriteRequest) -> WriteResult:
        return request.write_rows(request.statements())

    def key(self, declared: list[str], scope: list[str], table: Table) -> list[str]:
        """Rows are looked for only within the bounds, so the key needs no scope."""
        return declared

    def reach(self, bounds: Mapping[str, str], key_values: Mapping[str, str]) -> Mapping[str, str]:
        return bounds

    def advice_for_parts(self, first: LoadRecord) -> str:
        return (
            f"If this file is one part of the day, or corrects some rows, join it into {first.file}, "
            "or have the parts sent with a marker such as _SUCCESS"
        )

    def skips_same_content(self, delivery: Delivery, history: History) -> bool:
        """The table may well return to an earlier state."""
        return False
