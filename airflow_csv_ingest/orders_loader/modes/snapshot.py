"""`snapshot`: the table, or the file's scope of it, becomes the file."""

from collections.abc import Mapping

from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes.replacing import Replacing


class Snapshot(Replacing):
    """A late day is superseded, since a later file has replaced all its rows."""

    name = "snapshot"
    keeps_versions = False
    repeats_rows = True

    def leaves_alone(self, later: LoadRecord, delivery: Delivery, scope: Mapping[str, str]) -> bool:
        return False

    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        return scope
