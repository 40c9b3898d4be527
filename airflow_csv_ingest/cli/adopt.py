import argparse
from contextlib import closing
from pathlib import Path

from airflow_csv_ingest.cli import options

SUMMARY = "Say that a table already holds a feed's files up to a day, so that they do not load again."
EXAMPLE = "csv-ingest adopt feeds/orders.yaml --through 2026-09-30"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feed", metavar="FEED.yaml", type=Path, help="the feed file")
    parser.add_argument("--through", metavar="DAY", type=options.day, required=True, help="the last day that it holds")
    options.add_dsn(parser)


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest import Feed
    from airflow_csv_ingest.arrival import Inbox, LedgerMemory
    from airflow_csv_ingest.arrival.adoption import adopt_undated_files
    from airflow_csv_ingest.orders_loader.baseline import adopt
    from airflow_csv_ingest.postgres import translated

    feed = options.with_connections(Feed.from_yaml(args.feed))
    undated = []
    with translated(), closing(options.open_database(feed, args.dsn)) as conn, conn.transaction():
        adopt(feed, conn, args.through)
        if not feed.source.pattern.dated:
            with closing(options.open_store(feed, conn)) as store:
                store.require_root()
                undated = adopt_undated_files(Inbox(feed, store, LedgerMemory(conn, feed)), conn, args.through)
    print(f"{feed.name}: files up to {args.through} now count as loaded into {feed.target.table}")
    for path in undated:
        print(f"  {path}")
    return 0
