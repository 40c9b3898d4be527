"""Loads the files, and undoes the days, that are named on standard input, one a line. Answers each with a line."""

import sys
from contextlib import closing
from datetime import date

from airflow_csv_ingest import Feed, TemporaryError, ValidationError
from airflow_csv_ingest.arrival.past_files import PastFiles
from airflow_csv_ingest.arrival.store.opening import open_store
from airflow_csv_ingest.orders_loader import load_file
from airflow_csv_ingest.orders_loader.repair.undo import undo
from airflow_csv_ingest.postgres import connect


def work(feed, file_or_day, conn):
    if file_or_day.endswith(".csv"):
        return load_file(feed, file_or_day, conn).status
    try:
        undo(feed, conn, PastFiles(feed, conn, open_store).open, day=date.fromisoformat(file_or_day))
    except ValidationError as refusal:
        return "undone before" if "has no load" in str(refusal) else str(refusal)
    return "undone"


print("ready", flush=True)
for line in sys.stdin:
    feed, file_or_day, dsn = line.rstrip("\n").split("\t")
    try:
        with closing(connect(dsn)) as conn:
            print(work(Feed.from_yaml(feed), file_or_day, conn), flush=True)
    except TemporaryError:
        print("temporary", flush=True)
