import argparse
import sys
from contextlib import closing

from airflow_csv_ingest.cli import options
from airflow_csv_ingest.errors import IngestError

SUMMARY = "Erase from the ledger all that it has of the rows of old days: rejects, old rows, keys and quoted values."
EXAMPLE = "csv-ingest purge feeds --before 2026-01-01"


def describe(parser: argparse.ArgumentParser) -> None:
    options.add_feeds(parser)
    parser.add_argument("--before", metavar="DAY", type=options.day, required=True, help="the first day to keep")
    options.add_dsn(parser)


def run(args: argparse.Namespace) -> int:
    """Purge each feed, and return the highest exit code. One that fails does not stop the others."""
    from airflow_csv_ingest.feed import read_feeds
    from airflow_csv_ingest.ledger.purging import purge

    feeds, invalid = read_feeds(args.feeds)
    errors: list[IngestError] = list(invalid.values())
    for feed in feeds:
        try:
            with closing(options.open_database(feed, args.dsn)) as conn:
                count = purge(feed, conn, args.before)
        except IngestError as error:
            error.file = error.file or feed.name
            errors.append(error)
        else:
            print(f"{feed.name}: purged {count:,} {'load' if count == 1 else 'loads'} from before {args.before}")
    for problem in errors:
        print(f"not purged: {problem}", file=sys.stderr)
    return max((problem.exit_code for problem in errors), default=0)
