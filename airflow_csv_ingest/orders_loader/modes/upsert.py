"""`upsert`: insert new keys, update changed rows, and delete only what `delete_when` says."""

from collections.abc import Mapping
from dataclasses import replace

from airflow_csv_ingest.ledger import History, LoadRecord
from airflow_csv_ingest.ledger.key_history import EarlierLoadHints
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes.base import Mode, WriteRequest
from airflow_csv_ingest.orders_loader.write.key_history import signature_of, store_keys
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres.catalog import Table


class Upsert(Mode):
    """A correction applies on top. A late day loads, but leaves alone the keys that later days hold."""

    name = "upsert"
    only_inserts = False
    replaces = False
    max_delete_applies = False
    keeps_key_history = True
    keeps_versions = False
    repeats_rows = True
    default_load_id_column = None
    loads_every_file_of_a_day = True

    def write(self, request: WriteRequest) -> WriteResult:
        plan = request.plan
        written = request.write_rows(request.statements())
        if written.has_too_many_bad_rows(plan):
            return written
        ledger = request.ledger
        hints = EarlierLoadHints(
            corrects=request.corrects.id if request.corrects else None,
            previous=request.history.previous.id if request.history.previous else None,
            names_on_earlier_days=ledger.feed.source.pattern.names_before(request.delivery.name),
            columns=plan.names,
            by_arrival=request.delivery.sort_key.by_arrival,
        )
        withdrawn = store_keys(ledger, request.source.load_id, signature_of(plan.history_key), written.keys, hints)
        return replace(written, withdrawn_keys=withdrawn)

    def key(self, declared: list[str], scope: list[str], table: Table) -> list[str]:
        """The scope becomes part of the key, unless the key is unique without it."""
        if table.is_unique_by(declared):
            return declared
        return [name for name in scope if name not in declared] + declared

    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        return scope

    def reach(self, bounds: Mapping[str, str], key_values: Mapping[str, str]) -> Mapping[str, str]:
        """It matches by key across scopes, so only the key's fixed values limit the rows that it touches."""
        return key_values

    def leaves_alone(self, later: LoadRecord, delivery: Delivery, scope: Mapping[str, str]) -> bool:
        return False

    def advice_for_parts(self, first: LoadRecord) -> str:
        return "Each file of a day loads"

    def skips_same_content(self, delivery: Delivery, history: History) -> bool:
        """Under a new name without a date, old bytes would count as the newest, and put old values back."""
        return not delivery.dated and history.last_of_name is None
