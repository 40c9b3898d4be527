import argparse
import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

from airflow_csv_ingest.cli import options
from airflow_csv_ingest.errors import FeedError

SUMMARY = "Check feed files, without a database."
EXAMPLE = "csv-ingest validate dags/feeds"


def describe(parser: argparse.ArgumentParser) -> None:
    options.add_feeds(parser)
    parser.add_argument(
        "--dags-folder",
        type=Path,
        metavar="FOLDER",
        help="where callbacks are imported from, with `plugins` and `config` beside it. "
        "By default the nearest folder named `dags` above the feeds, or else the parent of their folder",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a feed file")


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest.feed import read_feeds
    from airflow_csv_ingest.feed.callbacks import with_imported_callbacks
    from airflow_csv_ingest.feed.folder import feeds_before

    feeds, errors = read_feeds(args.feeds)
    _extend_import_path(args.dags_folder or _likely_dags_folder(Path(args.feeds)))
    valid = []
    for feed in feeds:
        try:
            with redirect_stdout(sys.stderr):  # a module may print when it is imported
                with_imported_callbacks(feed)
            feeds_before(feed)
        except FeedError as error:
            errors[feed.path or Path()] = error
        else:
            valid.append(feed)
    if args.json:
        for feed in valid:
            print(json.dumps({"file": str(feed.path), "feed": feed.name, "status": "valid", "error": None}))
        for path, problem in errors.items():
            print(json.dumps({"file": str(path), "feed": None, "status": "invalid", "error": str(problem)}))
    else:
        for feed in valid:
            print(f"valid: {feed.name}: {feed.source.file} -> {feed.target.table} ({feed.target.mode})")
    for problem in errors.values():
        print(f"invalid: {problem}", file=sys.stderr)
    return FeedError.exit_code if errors else 0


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
