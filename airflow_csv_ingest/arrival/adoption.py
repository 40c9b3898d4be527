"""A table that had rows before its feed. Nothing loads old files into it until a person has said which it holds."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date
from zoneinfo import ZoneInfo

from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.orders_loader.baseline import ADOPT_ADVICE
from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.postgres import Connection


def require_adopted(inbox: Inbox, files: Callable[[], Iterable[SourceFile]]) -> None:
    """Refuse to go on if the table may already hold one of the files. They are asked for only if it may hold any."""
    feed = inbox.feed
    safe_from = inbox.memory.first_safe_day()
    if safe_from is None:
        return
    zone = ZoneInfo(feed.timezone)
    old = next((file for file in files() if file.day_sent(zone) < safe_from), None)
    if old:
        raise ConflictError(
            f"{feed.target.table} has rows that no feed has loaded, and they may come from this file or a later one. "
            f"{ADOPT_ADVICE}",
            file=old.path,
        )


def adopt_undated_files(inbox: Inbox, conn: Connection, through: date) -> list[str]:
    """Enter the files written by that day as already loaded, since their names will not tell. Return their paths."""
    from airflow_csv_ingest.orders_loader import load_delivery

    zone = ZoneInfo(inbox.feed.timezone)
    adopted = []
    for file in inbox.scan().pending:
        if file.day_sent(zone) <= through:
            with inbox.delivery(file, file.day_sent(zone)) as delivery:
                load_delivery(inbox.feed, replace(delivery, day_given=True), conn, LoadOptions(adopt=True))
            adopted.append(file.path)
    return adopted
