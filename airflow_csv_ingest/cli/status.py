import argparse
import json
import sys
import time
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from airflow_csv_ingest.cli import options
from airflow_csv_ingest.errors import IngestError

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival import Found
    from airflow_csv_ingest.feed import Feed
    from airflow_csv_ingest.orders_loader.database import Connection
    from airflow_csv_ingest.reporting.overview import Overview

SUMMARY = "Show feeds by days, and why a day has not loaded. Exits 1 when something needs a person."
EXAMPLE = "csv-ingest status feeds --days 7"


def describe(parser: argparse.ArgumentParser) -> None:
    options.add_feeds(parser)
    options.add_dsn(parser)
    parser.add_argument("--days", type=_day_count, default=14, help="how many days to show (default: 14)")
    parser.add_argument("--until", type=options.day, help="the last of them (default: today)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a feed")


def _day_count(text: str) -> int:
    if not text.isdigit() or not 1 <= int(text) <= 3660:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 3660")
    return int(text)


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest.feed import read_feeds
    from airflow_csv_ingest.reporting.overview import Overview, last_days, overview

    feeds, errors = read_feeds(args.feeds)
    for error in errors.values():
        print(f"invalid: {error}", file=sys.stderr)
    if not feeds:
        return next(iter(errors.values())).exit_code
    days, reports = last_days(args.days, args.until or max(feed.today() for feed in feeds)), []
    connections: dict[str, Connection] = {}
    unreachable: dict[str, IngestError] = {}
    with ExitStack() as stack:
        for feed in feeds:
            conn_id = feed.target.conn_id
            try:
                if conn_id in unreachable:
                    raise unreachable[conn_id]
                if conn_id not in connections:
                    connections[conn_id] = stack.enter_context(options.open_database(feed, args.dsn))
                reports.append(overview(connections[conn_id], feed, days))
                _add_what_the_source_shows(reports[-1], connections[conn_id])
            except IngestError as error:
                unreachable |= {} if conn_id in connections else {conn_id: error}
                reports.append(Overview(feed, problem=str(error)))
    if args.json:
        print(*(json.dumps(report.as_json()) for report in reports), sep="\n")
    else:
        _print_table(reports, [f"{day:%d}" for day in days], f"{days[0]} to {days[-1]}")
    return int(bool(errors) or any(report.needs_a_person for report in reports))


def _add_what_the_source_shows(report: "Overview", conn: "Connection") -> None:
    """The ledger cannot tell a missing marker or a misspelt name. Where this host can reach the files, they can."""
    from airflow_csv_ingest.arrival import Inbox, LedgerMemory
    from airflow_csv_ingest.arrival.search import account

    feed, waiting = report.feed, [day for day in report.days if day.state in ("late", "missing")]
    try:
        with closing(options.open_store(feed, conn, read_only=True)) as store:
            inbox = Inbox(feed, store, LedgerMemory(conn, feed, read_only=True))
            look = inbox.look({day.day for day in report.days})
            for day in waiting:
                day.why += f". {account(inbox, conn, look, day.day)}"
    except IngestError as error:
        for day in waiting:
            day.why += f". The files cannot be seen from here: {error}"
        return
    long_ago = time.time() - feed.source.wait.total_seconds()
    left = {it.match.day: it for it in look.pending if not it.touched and it.state.changed < long_ago}
    passed_over = {it.match.day: it for it in look.files if it.passed_over}
    for day in (it for it in report.days if it.day >= (feed.start_date or it.day)):
        found = left.get(day.day)
        if found and (day.state == "none" or (day.state in ("loaded", "corrected") and _is_stuck(found, feed))):
            day.state = "missing"
            day.why = f"{found.path} {found.waiting.reason if found.waiting else 'is there, but has not been loaded'}"
        elif day.state == "none" and (found := passed_over.get(day.day)) and day.day <= feed.today():
            day.why = f"{found.path} is taken to be in the table already. If it is not, use adopt with an earlier day"


def _is_stuck(found: "Found", feed: "Feed") -> bool:
    """Whether a further file of a loaded day waits for something other than time, or is too old for a look-back."""
    if found.waiting:
        return not found.waiting.seconds
    return found.match.day is not None and found.match.day < feed.today() - feed.source.lookback


def _print_table(reports: "list[Overview]", headings: list[str], span: str) -> None:
    from airflow_csv_ingest.reporting.overview import SYMBOLS

    width = max(len(report.feed.name) for report in reports)
    print(f"{span}\n{'':{width}}", *headings)
    for report in reports:
        print(f"{report.feed.name:{width}}", *(f"{SYMBOLS.get(day.state, '·'):>2}" for day in report.days))
    print("\n" + "  ".join(f"{symbol} {state}" for state, symbol in SYMBOLS.items()), " · none due")
    for report in reports:
        reasons = [f"{day.day} {day.state}: {day.why}" for day in report.days if day.why]
        if lines := [*filter(None, [report.problem]), *reasons]:
            print(f"\n{report.feed.name}", *(line.replace("\n", "\n    ") for line in lines), sep="\n  ")
