import argparse
import json
import sys

from airflow_csv_ingest.cli import options
from airflow_csv_ingest.errors import FeedError

SUMMARY = "Check feed files, without a database."
EXAMPLE = "csv-ingest validate dags/feeds"


def describe(parser: argparse.ArgumentParser) -> None:
    options.add_feeds(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object a feed file")


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest.feed import read_feeds

    feeds, errors = read_feeds(args.feeds)
    if args.json:
        for feed in feeds:
            print(json.dumps({"file": str(feed.path), "feed": feed.name, "status": "valid", "error": None}))
        for path, error in errors.items():
            print(json.dumps({"file": str(path), "feed": None, "status": "invalid", "error": str(error)}))
    else:
        for feed in feeds:
            print(f"valid: {feed.name}: {feed.source.file} -> {feed.target.table} ({feed.target.mode})")
    for error in errors.values():
        print(f"invalid: {error}", file=sys.stderr)
    return FeedError.exit_code if errors else 0
