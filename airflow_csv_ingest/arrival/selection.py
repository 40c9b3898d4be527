"""Which files the `load` task of a run takes, once it has located those that it was given."""

from typing import Literal

from airflow_csv_ingest.arrival.adoption import require_adopted
from airflow_csv_ingest.arrival.inbox import Found, Inbox, Look, in_order
from airflow_csv_ingest.orders_loader.database import Connection
from airflow_csv_ingest.orders_loader.options import LoadOptions

Occasion = Literal["event", "catch-up", "schedule", "person"]
"""What started a run. A backfill is a catch-up."""


def select_files(
    inbox: Inbox, conn: Connection, files: list[Found], occasion: Occasion, options: LoadOptions
) -> list[Found]:
    """Give the files to load, in order. Raises `ConflictError` if the table may hold them, unknown to the ledger."""
    if options.force:
        return files
    if occasion == "catch-up":
        require_adopted(inbox, conn, lambda: files + inbox.look().pending)
    elif occasion == "event":
        look = inbox.look()
        require_adopted(inbox, conn, lambda: look.pending)
        if not options.by_a_person:
            return _with_those_left_behind(look, [found for found in files if not found.passed_over])
    elif not inbox.source.pattern.dated and (occasion == "schedule" or len(files) > 1):
        require_adopted(inbox, conn, lambda: files)  # their names do not say that they are of the run's own day
    return files


def _with_those_left_behind(look: Look, files: list[Found]) -> list[Found]:
    """Add the files that no event will bring in time.

    They are the refused ones that deserve another try, and undated ones that came earlier, and so must load first.
    """
    named = {found.path for found in files}
    last = max((found.order for found in files), default=None)
    others = [found for found in look.new if found.path not in named]
    left = [it for it in others if it.lapsed or (it.match.day is None and last and it.order < last)]
    return in_order(files + left)
