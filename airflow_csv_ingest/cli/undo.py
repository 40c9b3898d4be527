import argparse
from contextlib import closing
from pathlib import Path

from airflow_csv_ingest.cli import options

SUMMARY = "Take a delivery out of its table again, as if it had never come."
EXAMPLE = "csv-ingest undo feeds/orders.yaml --day 2026-10-02 --dry-run"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feed", metavar="FEED.yaml", type=Path, help="the feed file")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--day", type=options.day, help="take out all files of this day, in all their versions")
    which.add_argument("--load", metavar="ID", type=int, help="take out one load, and bring back the version before it")
    options.add_dsn(parser)
    parser.add_argument(
        "--force",
        action="store_true",
        help="also over rows that someone else has changed; waives guards as accept does",
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and keep nothing")


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest import Feed
    from airflow_csv_ingest.arrival.past_files import PastFiles
    from airflow_csv_ingest.orders_loader.repair.undo import undo

    feed = Feed.from_yaml(args.feed)
    with closing(options.open_database(feed, args.dsn)) as conn:
        files = PastFiles(feed, conn, options.open_store, options.with_connections)
        result = undo(feed, conn, files.open, day=args.day, load_id=args.load, force=args.force, dry_run=args.dry_run)

    print(result.summary() + (" (dry run: nothing was kept)" if args.dry_run else ""))
    for note in result.notes:
        print(f"  note: {note}")
    return 0
