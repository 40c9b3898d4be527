"""Bytes to header to checked batches and bad rows, with line numbers. Whole columns at a time, never rows."""

from airflow_csv_ingest.reading.bad_rows import BadRowReport
from airflow_csv_ingest.reading.checking import Batch, Rows
from airflow_csv_ingest.reading.columns import ColumnType, Wanted, comparable
from airflow_csv_ingest.reading.content import Checksums, Content
from airflow_csv_ingest.reading.reader import Reader

__all__ = ["BadRowReport", "Batch", "Checksums", "ColumnType", "Content", "Reader", "Rows", "Wanted", "comparable"]
