"""`csv-ingest init`: a feed from sample files. The only place where anything is inferred."""

from airflow_csv_ingest.drafting.draft import draft_feed

__all__ = ["draft_feed"]
