"""Which files filled which table, in OpenLineage's names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from airflow_csv_ingest.arrival import Inbox
from airflow_csv_ingest.arrival.loading import FileOutcome
from airflow_csv_ingest.ledger import Ledger


@dataclass(frozen=True)
class Lineage:
    """Each dataset is a namespace and a name."""

    files: list[tuple[str, str]]
    table: tuple[str, str]

    @classmethod
    def of(cls, inbox: Inbox, ledger: Ledger, outcomes: Sequence[FileOutcome]) -> Self:
        namespace, root = _namespace_and_root(inbox)
        loaded = [outcome.file for outcome in outcomes if outcome.result.status == "loaded"]
        paths = [part.path for file in loaded for part in file.parts or [file]]
        files = [(namespace, f"{root}/{path}" if root else path) for path in paths]
        server = ledger.conn.info
        table = f"{server.dbname}.{ledger.table}"
        return cls(files, (f"postgres://{server.host}:{server.port}", table))

    def for_openlineage(self) -> Any:
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import Dataset

        tables = [Dataset(*self.table)] if self.files else []
        return OperatorLineage(inputs=[Dataset(*file) for file in self.files], outputs=tables)


def _namespace_and_root(inbox: Inbox) -> tuple[str, str]:
    """Split a feed's root into its server, without any login, and its folder there."""
    url = urlsplit(inbox.feed.root)
    if not url.scheme:
        return "file", inbox.store.root
    host = url.netloc.rpartition("@")[2]
    namespace = f"{url.scheme}://{host}" if host else url.scheme
    folder = url.path.strip("/") if inbox.store.has_buckets else url.path.rstrip("/")
    return namespace, folder
