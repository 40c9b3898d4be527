import argparse
import sys
from contextlib import closing
from pathlib import Path

from airflow_csv_ingest.cli import options

SUMMARY = "Write the rows that were set aside as CSV, safe to open in a spreadsheet."
EXAMPLE = "csv-ingest rejects feeds/orders.yaml --day 2026-10-02 > rejects.csv"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feed", metavar="FEED.yaml", type=Path, help="the feed file")
    options.add_dsn(parser)
    parser.add_argument("--day", type=options.day, help="only this day's")


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest import Feed
    from airflow_csv_ingest.ledger import Ledger
    from airflow_csv_ingest.postgres import translated
    from airflow_csv_ingest.reporting.rejects import rejects_csv

    feed = Feed.from_yaml(args.feed)
    with translated(), closing(options.open_database(feed, args.dsn)) as conn:
        sys.stdout.buffer.writelines(text.encode() for text in rejects_csv(Ledger.find(conn, feed), args.day))
    return 0
