"""The record of every load, kept in the target database. Nothing here imports a CSV engine."""

from airflow_csv_ingest.ledger.ledger import Ledger
from airflow_csv_ingest.ledger.records import COUNTS, Counts, Footprint, History, LoadRecord, SortKey

__all__ = ["COUNTS", "Counts", "Footprint", "History", "Ledger", "LoadRecord", "SortKey"]
