import argparse
import sys
from pathlib import Path

SUMMARY = "Read sample files whole, and print a feed that loads them. Lines marked TODO are for you to decide."
EXAMPLE = "csv-ingest init incoming/orders-*.csv > feeds/orders.yaml"


def describe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="samples of one feed; more days tell more")
    parser.add_argument("--encoding", type=_encoding, default="utf-8", help="that of the samples (default: utf-8)")
    parser.add_argument("--member", metavar="GLOB", help="which file of a zip to read (default: the largest CSV)")
    parser.add_argument(
        "--key-file",
        type=Path,
        metavar="FILE",
        help="the secret key for PGP-encrypted samples. Its passphrase is read from PGP_PASSPHRASE",
    )


def _encoding(name: str) -> str:
    from airflow_csv_ingest.feed.units import encoding

    try:
        return encoding(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest.drafting import draft_feed

    sys.stdout.buffer.write(draft_feed(args.files, args.encoding, args.member, args.key_file).encode())
    return 0
