"""The transaction that loads one file. It knows nothing of Airflow, and imports the CSV engine only to load."""

from typing import TYPE_CHECKING, Any

from airflow_csv_ingest.orders_loader.delivery import Delivery, DeliveryFile
from airflow_csv_ingest.orders_loader.manifest import Manifest
from airflow_csv_ingest.orders_loader.result import LoadResult

if TYPE_CHECKING:
    from airflow_csv_ingest.orders_loader.load import load_delivery, load_file, load_orders

__all__ = ["Delivery", "DeliveryFile", "LoadResult", "Manifest", "load_delivery", "load_file", "load_orders"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from airflow_csv_ingest.orders_loader import load

    return getattr(load, name)
