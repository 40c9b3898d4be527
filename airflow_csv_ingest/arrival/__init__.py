"""Finding a feed's files, telling when they are finished, loading them and archiving them.

`store` reaches the files, `scan` lists them, `readiness` tells which are finished, `loading` hands them to the loader
and `archive` moves them afterwards. `watch` does all that in a loop, and `search` finds the files of one DAG run.
"""

from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.memory import LedgerMemory, Memory
from airflow_csv_ingest.arrival.scan import Scan
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.arrival.store import Store

__all__ = ["Inbox", "LedgerMemory", "Memory", "Scan", "SourceFile", "Store"]
