"""A file's sidecar: the marker or the manifest that lies beside it."""

from airflow_csv_ingest.arrival.store import FileInfo, Store
from airflow_csv_ingest.feed import Source
from airflow_csv_ingest.ledger.file_state import Verdict
from airflow_csv_ingest.orders_loader import Manifest
from airflow_csv_ingest.orders_loader.manifest import MAX_MANIFEST_BYTES, path_beside

REASON_SUFFIX = ".reason.txt"
_VERSION_SEPARATOR = " with "


def sidecar_path(source: Source, path: str) -> str:
    return path_beside(source.sidecar, path)


def manifest_path(source: Source, path: str) -> str:
    return path_beside(source.manifest, path)


def read_manifest(store: Store, path: str) -> Manifest:
    with store.fetched(path, MAX_MANIFEST_BYTES) as open_manifest, open_manifest() as file:
        return Manifest.read(file, path)


def joint_version(file: FileInfo, sidecar: FileInfo | None) -> str:
    """Spell the versions of a file and its sidecar as one text, which the ledger stores."""
    if sidecar is None:
        return file.version
    return file.version + _VERSION_SEPARATOR + sidecar.version


def judged_versions(verdict: Verdict) -> tuple[str, str]:
    """Return the versions of the file and the sidecar that a verdict is on. Without a sidecar, the second is empty."""
    file_version, _, sidecar_version = verdict.version.partition(_VERSION_SEPARATOR)
    return file_version, sidecar_version
