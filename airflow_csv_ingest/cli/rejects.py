import argparse
import sys
from contextlib import closing
from pathlib import Path

from airflow_csv_ingest.cli import options

SUMMARY = "Write the bad rows of loaded and refused files as CSV, safe to open in a spreadsheet."
EXAMPLE = "csv-ingest rejects feeds/orders.yaml --day 2026-10-02 > rejects.csv"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feed", metavar="FEED.yaml", type=Path, help="the feed file")
    options.add_dsn(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--day", type=options.day, help="only this day's")
    which.add_argument("--load", metavar="ID", type=int, help="only this load's, also if a later version has come")


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest import Feed
    from airflow_csv_ingest.errors import FeedError
    from airflow_csv_ingest.ledger import Ledger
    from airflow_csv_ingest.ledger.reports import list_loads
    from airflow_csv_ingest.postgres import translated
    from airflow_csv_ingest.reporting.rejects import loads_with_bad_rows, read_rejects, rejects_csv

    feed = Feed.from_yaml(args.feed)
    with translated(), closing(options.open_database(feed, args.dsn)) as conn:
        ledger = Ledger.find(conn, feed)
        load_ids: list[int] = []
        loads = []
        if ledger:
            load_ids = loads_with_bad_rows(ledger, args.day) if args.load is None else [args.load]
            loads = list_loads(ledger, len(load_ids), ids=load_ids)
        if args.load is not None and not loads:
            raise FeedError(f"{feed.name} has no load {args.load}")
        rows = read_rejects(ledger, load_ids) if ledger else ()
        sys.stdout.buffer.writelines(text.encode() for text in rejects_csv(rows))
    for load in loads:
        if load.rejects_kept < load.rejected:
            kept = f"the ledger has {load.rejects_kept:,} of its {load.rejected:,} bad rows"
            print(f"note: {load.file} (load {load.id}): {kept}", file=sys.stderr)
    return 0
