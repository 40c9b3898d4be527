"""Talking to PostgreSQL. The names here need no CSV engine; `catalog`, `ddl` and the COPY modules do."""

from airflow_csv_ingest.postgres.connection import CONNECTION_DEFAULTS, connect
from airflow_csv_ingest.postgres.errors import translated
from airflow_csv_ingest.postgres.statements import Connection, fetch, has_rows, literal, quoted, run

__all__ = [
    "CONNECTION_DEFAULTS",
    "Connection",
    "connect",
    "fetch",
    "has_rows",
    "literal",
    "quoted",
    "run",
    "translated",
]
