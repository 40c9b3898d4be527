"""Load vendors' CSV drops into PostgreSQL. Names resolve on first use, so importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_csv_ingest.errors import FeedError, IngestError, TemporaryError, ValidationError

if TYPE_CHECKING:
    from airflow_csv_ingest.feed import Feed
    from airflow_csv_ingest.orders_loader import LoadResult, load_file
    from airflow_csv_ingest.provider.factory import build_dags

__all__ = [
    "Feed",
    "FeedError",
    "IngestError",
    "LoadResult",
    "TemporaryError",
    "ValidationError",
    "build_dags",
    "load_file",
]

_HOMES = {"Feed": "feed", "LoadResult": "orders_loader", "load_file": "orders_loader", "build_dags": "provider.factory"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
