"""Finding a feed's files, telling when they are finished, loading them and putting them away."""

from airflow_csv_ingest.arrival.inbox import Found, Inbox, Look
from airflow_csv_ingest.arrival.memory import LedgerMemory, Memory
from airflow_csv_ingest.arrival.store import Store

__all__ = ["Found", "Inbox", "LedgerMemory", "Look", "Memory", "Store"]
