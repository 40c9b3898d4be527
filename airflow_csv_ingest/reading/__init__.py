"""Bytes to header to checked batches and bad rows, with line numbers. Whole columns at a time, never rows."""

from airflow_csv_ingest.reading.checking import Batch, Rows
from airflow_csv_ingest.reading.columns import ColumnSpec, ColumnType, comparable
from airflow_csv_ingest.reading.content import Checksums, Content
from airflow_csv_ingest.reading.parts import DeliveryReader, Part
from airflow_csv_ingest.reading.reader import Reader
from airflow_csv_ingest.reading.row_errors import BadRowReport

__all__ = [
    "BadRowReport",
    "Batch",
    "Checksums",
    "ColumnSpec",
    "ColumnType",
    "Content",
    "DeliveryReader",
    "Part",
    "Reader",
    "Rows",
    "comparable",
]
