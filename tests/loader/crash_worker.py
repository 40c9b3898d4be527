"""Loads the files named on standard input, one a line, and answers each with a line."""

import sys
from contextlib import closing

from airflow_csv_ingest import Feed, TemporaryError
from airflow_csv_ingest.orders_loader import load_file
from airflow_csv_ingest.postgres import connect

print("ready", flush=True)
for line in sys.stdin:
    feed, file, dsn = line.rstrip("\n").split("\t")
    try:
        with closing(connect(dsn)) as conn:
            print(load_file(Feed.from_yaml(feed), file, conn).status, flush=True)
    except TemporaryError:
        print("temporary", flush=True)
