import argparse
import getpass
import os
from collections import Counter
from contextlib import closing
from pathlib import Path

from airflow_csv_ingest.cli import options

SUMMARY = "Close a day's problems and alarms, and record who did so and why. It needs no file."
EXAMPLE = 'csv-ingest dismiss feeds/orders.yaml --day 2026-10-02 --why "the shop was closed"'


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feed", metavar="FEED.yaml", type=Path, help="the feed file")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--day", type=options.day, help="the day to dismiss")
    which.add_argument("--through", metavar="DAY", type=options.day, help="dismiss this day and all before it")
    parser.add_argument("--why", metavar="TEXT", type=_reason, required=True, help="the reason, for the record")
    options.add_dsn(parser)


def _reason(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("give a reason")
    return text.strip()


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest import Feed
    from airflow_csv_ingest.reporting.dismiss import dismiss

    feed = Feed.from_yaml(args.feed)
    with closing(options.open_database(feed, args.dsn)) as conn:
        closed = dismiss(conn, feed, args.day or args.through, _user_name(), args.why, and_earlier=bool(args.through))
    counts = [f"{count:,} {state}" for state, count in Counter(day.state for day in closed).items()]
    days = args.day or f"all days through {args.through}"
    print(f"{feed.name}: dismissed {days} ({', '.join(counts) or 'no problem was open'})")
    return 0


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return f"uid {os.getuid()}"
