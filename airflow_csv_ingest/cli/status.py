import argparse
import json
import sys
from contextlib import ExitStack, closing
from datetime import date
from typing import TYPE_CHECKING

from airflow_csv_ingest.cli import options
from airflow_csv_ingest.errors import IngestError

if TYPE_CHECKING:
    from airflow_csv_ingest.feed import Feed
    from airflow_csv_ingest.postgres import Connection
    from airflow_csv_ingest.reporting.overview import Overview

SUMMARY = "Show feeds by days, and list their problems of any age. Exits 1 when something needs a person."
EXAMPLE = "csv-ingest status feeds --days 7"


def describe(parser: argparse.ArgumentParser) -> None:
    options.add_feeds(parser)
    options.add_dsn(parser)
    parser.add_argument("--days", type=_day_count, default=14, help="how many days to show (default: 14)")
    parser.add_argument("--until", type=options.day, help="the last of them, and of the problems (default: today)")
    parser.add_argument("--json", action="store_true", help="print one JSON object a feed")


def _day_count(text: str) -> int:
    if not text.isdigit() or not 1 <= int(text) <= 3660:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 3660")
    return int(text)


def run(args: argparse.Namespace) -> int:
    from airflow_csv_ingest.due.calendar import last_days
    from airflow_csv_ingest.feed import read_feeds

    feeds, errors = read_feeds(args.feeds)
    for error in errors.values():
        print(f"invalid: {error}", file=sys.stderr)
    if not feeds:
        return next(iter(errors.values())).exit_code
    days = last_days(args.days, args.until or max(feed.today() for feed in feeds))
    reports = _reports(feeds, days, args.until, args.dsn)
    if args.json:
        for report in reports:
            print(json.dumps(report.as_json()))
    else:
        _print_table(reports, days)
        _print_reasons(reports, days[0])
    return 1 if errors or any(report.needs_a_person for report in reports) else 0


def _reports(feeds: "list[Feed]", days: list[date], until: date | None, dsn: str | None) -> "list[Overview]":
    """Report on each feed. Each database is connected to once, even if that fails."""
    from airflow_csv_ingest.reporting.overview import Overview

    connections: dict[str, Connection | IngestError] = {}
    reports = []
    with ExitStack() as stack:
        for feed in feeds:
            conn_id = feed.target.conn_id
            if conn_id not in connections:
                try:
                    connections[conn_id] = stack.enter_context(options.open_database(feed, dsn))
                except IngestError as error:
                    connections[conn_id] = error
            conn = connections[conn_id]
            if isinstance(conn, IngestError):
                reports.append(Overview(feed, problem=str(conn)))
            else:
                reports.append(_report(feed, conn, days, until))
    return reports


def _report(feed: "Feed", conn: "Connection", days: list[date], until: date | None) -> "Overview":
    """Report on one feed, with what its store shows if this host can reach that."""
    from airflow_csv_ingest.arrival import Inbox, LedgerMemory
    from airflow_csv_ingest.arrival.explanation import SourceView
    from airflow_csv_ingest.reporting.overview import Overview, overview

    source: SourceView | IngestError
    with ExitStack() as stack:
        try:
            store = stack.enter_context(closing(options.open_store(feed, conn, read_only=True)))
            source = SourceView(Inbox(feed, store, LedgerMemory(conn, feed, read_only=True)), days)
        except IngestError as error:
            source = error
        try:
            return overview(conn, feed, days, source=source, until=until)
        except IngestError as error:
            return Overview(feed, problem=str(error))


def _print_table(reports: "list[Overview]", days: list[date]) -> None:
    from airflow_csv_ingest.reporting.days import MARKS

    width = max(len(report.feed.name) for report in reports)
    print(f"{days[0]} to {days[-1]}")
    print(" " * width, *(f"{day:%d}" for day in days))
    for report in reports:
        cells = [MARKS[day.mark].symbol.rjust(2) for day in report.days]
        print(" ".join([report.feed.name.ljust(width), *cells]))
    used = {day.mark for report in reports for day in report.days}
    print()
    print(*(f"{mark.symbol} {mark.label}" for name, mark in MARKS.items() if name in used), sep="  ")


def _print_reasons(reports: "list[Overview]", first_shown: date) -> None:
    """List each feed's problems, and after them what needs nobody."""
    from airflow_csv_ingest.reporting.stretches import stretches

    for report in reports:
        reasons = [report.problem] if report.problem else []
        reasons += [f"{it.label} {it.last.state}: {it.why}" for it in stretches(report.problems, first_shown)]
        reasons += [f"{day.day} {day.state}: {day.why}" for day in report.days if day.why and not day.needs_a_person]
        if report.remark:
            reasons.append(report.remark)
        if reasons:
            print(f"\n{report.feed.name}")
        for reason in reasons:
            print("  " + reason.replace("\n", "\n    "))
