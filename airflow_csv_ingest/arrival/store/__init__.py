"""A feed's root, on whichever filesystem. Each kind of store has a module, which is imported when it is needed.

To add a kind, subclass `Store` in a new module and name the class in `opening.py`. If fsspec has a filesystem for it,
start from `FsspecStore`, or from `BucketStore` for an object store.
"""

from airflow_csv_ingest.arrival.store.base import FileInfo, Listing, NameFilter, Store
from airflow_csv_ingest.arrival.store.failures import MissingRootError, UnreadableFolderError
from airflow_csv_ingest.arrival.store.local import LocalStore

__all__ = ["FileInfo", "Listing", "LocalStore", "MissingRootError", "NameFilter", "Store", "UnreadableFolderError"]
