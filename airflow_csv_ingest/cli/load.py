import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_csv_ingest.cli import options
from airflow_csv_ingest.cli.progress import progress_bar
from airflow_csv_ingest.errors import IngestError

if TYPE_CHECKING:
    from airflow_csv_ingest.orders_loader import LoadResult

SUMMARY = "Load files through a feed, each in a transaction of its own."
EXAMPLE = "csv-ingest load feeds/orders.yaml incoming/orders-2026-10-02.csv --dsn postgresql://localhost/shop"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feed", metavar="FEED.yaml", type=Path, help="the feed file")
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="finished CSV files, compressed or not")
    options.add_dsn(parser)
    parser.add_argument("--day", type=options.day, help="the day of a file whose name gives none, or does not fit")
    parser.add_argument("--reload", action="store_true", help="apply a file again despite the ledger")
    parser.add_argument("--accept", action="store_true", help="waive the guards that are judgements; clear alarms")
    parser.add_argument("--force", action="store_true", help="write a file even over newer data")
    parser.add_argument("--dry-run", action="store_true", help="give the counts and verdicts, and keep nothing")
    parser.add_argument("--json", action="store_true", help="print one JSON object a file")


def run(args: argparse.Namespace) -> int:
    """Load each file, and return the highest exit code. A refused file does not stop the others."""
    from airflow_csv_ingest import Feed, LoadResult, load_file
    from airflow_csv_ingest.feed import without_compression

    flags = {name: getattr(args, name) for name in ("day", "reload", "accept", "force", "dry_run")}
    exit_code = 0
    feed = None
    conn = None
    parts_done: set[tuple[Path, str]] = set()
    with ExitStack() as stack:
        for file in args.files:
            if (file.parent, without_compression(file.name)) in parts_done:  # it has loaded with its set
                continue
            try:
                feed = feed or options.with_connections(Feed.from_yaml(args.feed))
                if conn is None or conn.closed:
                    conn = options.open_database(feed, args.dsn)
                    stack.callback(conn.close)
                with progress_bar(file.name) as progress:
                    result = load_file(feed, file, conn, **flags, progress=progress)
            except IngestError as error:
                name = feed.name if feed else args.feed.stem
                result = error.result or LoadResult("failed", name, file.name, error=str(error))
                exit_code = max(exit_code, error.exit_code)
            if len(result.files) > 1:
                parts_done.update((file.parent, Path(name).name) for name in result.files)
            _report(result, args)
    return exit_code


def _report(result: "LoadResult", args: argparse.Namespace) -> None:
    if args.json:
        print(json.dumps(result.as_json()), flush=True)
    elif not result.error:
        print(result.summary() + (" (dry run: nothing was kept)" if args.dry_run else ""), flush=True)
    if result.error:
        print(f"{result.status}: {result.error}", file=sys.stderr)
    if not args.json:
        for note in result.notes:
            print(f"  note: {note}")
    for alarm in result.alarms:
        print(f"alarm: {result.file}: {alarm}", file=sys.stderr)
