"""Which files the `load` task of a run takes, once it has located those that it was given."""

from typing import Literal

from airflow_csv_ingest.arrival.adoption import require_adopted
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.scan import Scan
from airflow_csv_ingest.arrival.source_file import SourceFile, in_load_order
from airflow_csv_ingest.orders_loader.options import LoadOptions

RunCause = Literal["event", "catch-up", "schedule", "person"]
"""What started a run. A backfill is a catch-up."""


def select_files(inbox: Inbox, files: list[SourceFile], cause: RunCause, options: LoadOptions) -> list[SourceFile]:
    """Return the files to load, in order. Raise `ConflictError` if the table may hold them, unknown to the ledger."""
    if options.force:
        return files
    if cause == "catch-up":
        require_adopted(inbox, lambda: files + inbox.scan().pending)
    elif cause == "event":
        scan = inbox.scan()
        require_adopted(inbox, lambda: scan.pending)
        if not options.by_a_person:
            due = [file for file in files if not file.passed_over]
            return in_load_order(due + _unannounced_files(scan, due))
    elif not inbox.source.pattern.dated and (cause == "schedule" or len(files) > 1):
        require_adopted(inbox, lambda: files)  # their names do not say that they are of the run's own day
    return files


def _unannounced_files(scan: Scan, announced: list[SourceFile]) -> list[SourceFile]:
    """Return the files that no event will bring in time.

    They are the refused ones that deserve another try, and undated ones that came earlier, and so must load first.
    """
    announced_paths = {file.path for file in announced}
    last = max((file.sort_key for file in announced), default=None)

    def must_load_first(file: SourceFile) -> bool:
        return file.match.day is None and last is not None and file.sort_key < last

    others = [file for file in scan.ready if file.path not in announced_paths]
    return [file for file in others if file.expired_refusal or must_load_first(file)]
