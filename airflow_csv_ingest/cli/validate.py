import argparse
import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_csv_ingest.cli import options
from airflow_csv_ingest.errors import FeedError, IngestError

if TYPE_CHECKING:
    from airflow_csv_ingest.feed import Feed

SUMMARY = "Check feed files, and read samples through a feed, without a database."
EXAMPLE = "csv-ingest validate dags/feeds/orders.yaml dags/incoming/orders-2026-10-01.csv"
USAGE_EXIT_CODE = 2


def describe(parser: argparse.ArgumentParser) -> None:
    options.add_feeds(parser)
    parser.add_argument("files", metavar="FILE", nargs="*", type=Path, help="samples to read through one feed file")
    parser.add_argument("--day", type=options.day, help="the day of a sample whose name gives none, or does not fit")
    parser.add_argument(
        "--dags-folder",
        type=Path,
        metavar="FOLDER",
        help="where callbacks are imported from, with `plugins` and `config` beside it. "
        "By default the nearest folder named `dags` above the feeds, or else the parent of their folder",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each feed file and sample")


def run(args: argparse.Namespace) -> int:
    """Check the feeds and then the samples, and return the highest exit code."""
    from airflow_csv_ingest.feed import read_feeds

    if mistake := _mistake_in_usage(args):
        print(f"csv-ingest validate: {mistake}", file=sys.stderr)
        return USAGE_EXIT_CODE
    feeds, errors = read_feeds(args.feeds)
    _extend_import_path(args.dags_folder or _likely_dags_folder(Path(args.feeds)))
    for feed in feeds:
        try:
            notes = _check_feed(feed)
        except FeedError as error:
            errors[feed.path or Path()] = error
        else:
            summary = f"{feed.name}: {feed.source.file} -> {feed.target.table} ({feed.target.mode})"
            _report_valid(args, feed.path, feed.name, summary, [f"note: {note}" for note in notes])
    for path, problem in errors.items():
        _report_invalid(args, path, None, problem)
    if errors:
        return FeedError.exit_code
    return _check_samples(args, feeds[0]) if args.files else 0


def _mistake_in_usage(args: argparse.Namespace) -> str | None:
    if any(file.suffix.lower() in (".yaml", ".yml") for file in args.files):
        return "to check several feed files, give their folder"
    if args.files and args.feeds.is_dir():
        return "samples need one feed file, not a folder"
    return None


def _check_feed(feed: "Feed") -> list[str]:
    """Look for what reading the feed file has not. Return notes, or raise `FeedError`."""
    from airflow_csv_ingest.drafting.column_checks import check_columns
    from airflow_csv_ingest.feed.callbacks import with_imported_callbacks
    from airflow_csv_ingest.feed.folder import feeds_before

    with redirect_stdout(sys.stderr):  # a module may print when it is imported
        with_imported_callbacks(feed)
    feeds_before(feed)
    return check_columns(feed)


def _check_samples(args: argparse.Namespace, feed: "Feed") -> int:
    from airflow_csv_ingest.drafting.sample_check import check_samples

    exit_code = 0
    for file, verdict in check_samples(options.with_connections(feed), args.files, args.day):
        if isinstance(verdict, IngestError):
            _report_invalid(args, file.absolute(), feed.name, verdict)
            exit_code = max(exit_code, verdict.exit_code)
            continue
        summary = f"{file.name}: {verdict.rows:,} {'row' if verdict.rows == 1 else 'rows'}"
        if len(verdict.parts) > 1:
            summary += f" in the {len(verdict.parts):,} parts of its set"
        remarks = [f"note: {note}" for note in verdict.notes]
        remarks += [f"not checked without a database: {what}" for what in verdict.unchecked]
        _report_valid(args, file.absolute(), feed.name, summary, remarks)
    return exit_code


def _report_valid(args: argparse.Namespace, file: Path | None, feed: str, summary: str, remarks: list[str]) -> None:
    if args.json:
        print(json.dumps({"file": str(file), "feed": feed, "status": "valid", "error": None}), flush=True)
    else:
        print(f"valid: {summary}", flush=True)
    for remark in remarks:
        print(f"  {remark}", file=sys.stderr if args.json else sys.stdout, flush=True)


def _report_invalid(args: argparse.Namespace, file: Path, feed: str | None, error: IngestError) -> None:
    if args.json:
        print(json.dumps({"file": str(file), "feed": feed, "status": "invalid", "error": str(error)}), flush=True)
    print(f"invalid: {error}", file=sys.stderr)


def _likely_dags_folder(feeds: Path) -> Path:
    place = Path(os.path.abspath(feeds))
    folder = place if place.is_dir() else place.parent
    for candidate in (folder, *folder.parents):
        if candidate.name == "dags":
            return candidate
    return folder.parent


def _extend_import_path(dags_folder: Path) -> None:
    """Add the folders that Airflow adds to `sys.path`."""
    dags = Path(os.path.abspath(dags_folder))
    sys.path += [str(dags), str(dags.parent / "config"), str(dags.parent / "plugins")]
