"""The record of every load, kept in the target database. Nothing here imports a CSV engine."""

from airflow_csv_ingest.orders_loader.ledger.book import Ledger
from airflow_csv_ingest.orders_loader.ledger.schema import FORMAT_VERSION, setup_sql

__all__ = ["FORMAT_VERSION", "Ledger", "setup_sql"]
