"""Which day a file under a name without a date, such as `stock.csv`, belongs to.

Each new version is a delivery of the day on which it first loads. A run for any other day must leave it alone.
"""

from datetime import date

from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.source_file import SourceFile


def why_not_for_day(inbox: Inbox, file: SourceFile, day: date, retry_failed: bool) -> str | None:
    """Say why a run for `day` must not take an undated file from the root. Return None if it may."""
    known_day = _day_of_content(inbox, file)
    if known_day == day:
        return None
    is_closed = is_day_closed(inbox, file, day, retry_failed)
    if known_day is None:
        return f"is a new version, which came after {day}" if is_closed else None
    if retry_failed and not is_closed:  # a person may load the same content for a further day
        return None
    return f"is the version that {known_day} has had"


def is_day_closed(inbox: Inbox, file: SourceFile, day: date, retry_failed: bool) -> bool:
    """Tell whether a day takes no new version of an undated file.

    That is so once the name has loaded for a later day, or when a person goes back to a day that has had its version.
    """
    latest_day = inbox.memory.latest_day(file.name)
    if latest_day is None:
        return False
    if latest_day == day:
        return retry_failed and day < inbox.feed.today()
    return latest_day > day


def _day_of_content(inbox: Inbox, file: SourceFile) -> date | None:
    """Return the day that has had these bytes under this name. A fresh upload of them is not a new version."""
    if file.last_verdict is None:
        return None
    load = inbox.memory.past_load(file.last_verdict.load_id)
    if load is None:
        return None
    if file.verdict or file.expired_refusal:
        return load.day
    has_same_bytes = load.size == file.info.size and inbox.sha256(file) == load.sha256
    return load.day if has_same_bytes else None
