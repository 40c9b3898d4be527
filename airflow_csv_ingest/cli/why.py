import argparse
from contextlib import closing
from pathlib import Path

from airflow_csv_ingest.cli import options

SUMMARY = "Show the loads that wrote a row: their files and lines, and its old and new values."
EXAMPLE = "csv-ingest why feeds/orders.yaml order_id=1002"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feed", metavar="FEED.yaml", type=Path, help="the feed file")
    parser.add_argument("key", metavar="COLUMN=VALUE", nargs="+", type=_pair, help="one for each column of the key")
    options.add_dsn(parser)


def _pair(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not (column and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not a column and its value, such as id=7")
    if text != text.encode(errors="replace").decode():
        raise argparse.ArgumentTypeError(f"{text!a} is not UTF-8")
    return column, value


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest import Feed
    from airflow_csv_ingest.orders_loader.repair.why import why

    feed = Feed.from_yaml(args.feed)
    with closing(options.open_database(feed, args.dsn)) as conn:
        print(why(feed, conn, dict(args.key)).describe())
    return 0
