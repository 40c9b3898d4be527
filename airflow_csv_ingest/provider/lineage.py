"""Which files filled which table, in OpenLineage's names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from airflow_csv_ingest.arrival import Inbox
from airflow_csv_ingest.arrival.intake import Taken
from airflow_csv_ingest.orders_loader.ledger import Ledger


@dataclass(frozen=True)
class Lineage:
    """Each dataset is a namespace and a name."""

    files: list[tuple[str, str]]
    table: tuple[str, str]

    @classmethod
    def of(cls, inbox: Inbox, ledger: Ledger, taken: Sequence[Taken]) -> Self:
        url, info = urlsplit(inbox.feed.root), ledger.conn.info
        namespace = f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if url.netloc else url.scheme or "file"
        root = (
            url.path.strip("/") if inbox.store.has_buckets else url.path.rstrip("/") if url.scheme else inbox.store.root
        )
        paths = [it.found.path for it in taken if it.result.status == "loaded"]
        return cls(
            [(namespace, f"{root}/{path}" if root else path) for path in paths],
            (f"postgres://{info.host}:{info.port}", f"{info.dbname}.{ledger.table_schema}.{ledger.table_name}"),
        )

    def for_openlineage(self) -> Any:
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import Dataset

        tables = [Dataset(*self.table)] if self.files else []
        return OperatorLineage(inputs=[Dataset(*file) for file in self.files], outputs=tables)
