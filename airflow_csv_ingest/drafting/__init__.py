"""Feeds and sample files, with no database: `init` drafts a feed, and `validate` checks one.

Drafting is the only place where anything is inferred.
"""

from airflow_csv_ingest.drafting.draft import draft_feed

__all__ = ["draft_feed"]
