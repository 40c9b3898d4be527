"""A feed's root, on whichever filesystem. Each kind of store has a module, which is imported when it is needed."""

from airflow_csv_ingest.arrival.store.base import Listing, State, Store, Wanted
from airflow_csv_ingest.arrival.store.failures import MissingRootError, UnreadableFolderError
from airflow_csv_ingest.arrival.store.local import LocalStore

__all__ = ["Listing", "LocalStore", "MissingRootError", "State", "Store", "UnreadableFolderError", "Wanted"]
