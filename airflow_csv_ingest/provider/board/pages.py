"""The board's three pages: all feeds, one feed, and one day."""

from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, get_args

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from airflow_csv_ingest.due.calendar import last_days
from airflow_csv_ingest.due.slots import absent_slots, describe
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger, dismissals, runs
from airflow_csv_ingest.ledger.records import Status
from airflow_csv_ingest.ledger.reports import list_loads, rejected_rows
from airflow_csv_ingest.postgres import Connection
from airflow_csv_ingest.provider.board.access import FeedInPath, FeedsOfDag, form_token, may_trigger
from airflow_csv_ingest.provider.board.databases import ask, overviews
from airflow_csv_ingest.provider.board.feeds import DagFeed, known_feeds
from airflow_csv_ingest.provider.board.import_errors import FileError, import_errors
from airflow_csv_ingest.provider.board.parameters import DayCount, DayInPath, OptionalDay, OptionalId
from airflow_csv_ingest.provider.board.rendering import Links, page
from airflow_csv_ingest.reporting.overview import Overview, overview
from airflow_csv_ingest.reporting.rejects import loads_with_bad_rows
from airflow_csv_ingest.reporting.stretches import stretches

LOADS_SHOWN = 100
REJECTS_SHOWN = 100
FILES_WITH_BAD_ROWS_SHOWN = 20
RUNS_SHOWN = 20

router = APIRouter()


@router.get("/")
def board(request: Request, user: GetUserDep, days: DayCount = 21, until: OptionalDay = None) -> Response:
    readable = get_auth_manager().get_authorized_dag_ids(user=user, method="GET")
    known = known_feeds(readable)
    feeds = known.each_once()
    today = max((it.feed.today() for it in feeds), default=datetime.now(UTC).date())
    shown = last_days(days, until or today)
    rows = list(zip(feeds, overviews([it.feed for it in feeds], shown), strict=True))
    rows.sort(key=lambda row: (not _needs_a_person(*row), row[0].feed.name))
    return page(
        request,
        "board.html",
        rows=rows,
        broken=known.broken,
        troubled=sum(_needs_a_person(*row) for row in rows) + len(known.broken),
        import_errors=import_errors(user, readable, {it.dag_id for it in known.feeds} | known.broken.keys()),
        **_calendar(shown, today),
    )


@router.get("/dags/{dag_id}")
@router.get("/dags/{dag_id}/feeds/{feed_name}")
def feed_page(
    request: Request,
    user: GetUserDep,
    it: FeedInPath,
    feeds_of_dag: FeedsOfDag,
    days: DayCount = 30,
    until: OptionalDay = None,
    status: Status | Literal[""] = "",
    before: OptionalId = None,
) -> Response:
    shown = last_days(days, until or it.feed.today())
    return page(
        request,
        "feed.html",
        it=it,
        siblings=[other for other in feeds_of_dag if other != it],
        import_errors=_import_errors_of(it, user),
        status=status,
        statuses=get_args(Status),
        before=before,
        **_calendar(shown, it.feed.today()),
        **ask(it.feed, lambda conn: _read_feed(conn, it.feed, shown, status or None, before)),
    )


@router.get("/dags/{dag_id}/feeds/{feed_name}/days")
def go_to_day(request: Request, it: FeedInPath, day: OptionalDay = None) -> Response:
    return RedirectResponse(Links.of(request).feed(it, "days", day or it.feed.today()), 303)


@router.get("/dags/{dag_id}/feeds/{feed_name}/days/{day}")
def day_page(
    request: Request,
    user: GetUserDep,
    it: FeedInPath,
    day: DayInPath,
    load: OptionalId = None,
    after: OptionalId = None,
    before: OptionalId = None,
) -> Response:
    """Show a day, with the bad rows of one `load` from the line `after`, and the loads from the id `before`."""
    period = it.feed.source.pattern.period_of(day)
    return page(
        request,
        "day.html",
        it=it,
        period=period,
        import_errors=_import_errors_of(it, user),
        token=form_token(user, it.dag_id) if may_trigger(request, user) else None,
        after=after,
        before=before,
        **ask(it.feed, lambda conn: _read_day(conn, it.feed, period.start, load, after or 0, before)),
    )


def _calendar(shown: list[date], today: date) -> dict[str, Any]:
    """Return the days of a page, and the last days of the pages before and after it."""
    span = timedelta(days=len(shown))
    later = min(shown[-1] + span, today) if shown[-1] < today else None
    return {"days": shown, "earlier": shown[-1] - span, "later": later}


def _import_errors_of(it: DagFeed, user: Any) -> list[FileError]:
    if not it.has_import_error:
        return []
    return import_errors(user, get_auth_manager().get_authorized_dag_ids(user=user, method="GET"), [it.dag_id])


def _read_feed(
    conn: Connection, feed: Feed, days: list[date], status: str | None, before: int | None
) -> dict[str, Any]:
    report = overview(conn, feed, days)
    ledger = Ledger.find(conn, feed)
    loads = []
    with_bad_rows = []
    bad_ids = []
    if ledger:
        loads = list_loads(ledger, LOADS_SHOWN + 1, status=status, before=before)
        bad_ids = loads_with_bad_rows(ledger)
        with_bad_rows = list_loads(ledger, FILES_WITH_BAD_ROWS_SHOWN, ids=bad_ids[:FILES_WITH_BAD_ROWS_SHOWN])
    return {
        "report": report,
        "problems": list(stretches(report.problems, days[0])),
        "loads": loads[:LOADS_SHOWN],
        "has_more_loads": len(loads) > LOADS_SHOWN,
        "with_bad_rows": sorted(with_bad_rows, key=lambda load: load.day, reverse=True),
        "more_with_bad_rows": len(bad_ids) - len(with_bad_rows),
    }


def _read_day(
    conn: Connection, feed: Feed, day: date, load_id: int | None, after_line: int, before: int | None
) -> dict[str, Any]:
    report = overview(conn, feed, [day])
    [state] = report.days
    absent = absent_slots(conn, feed, [day]).get(day, []) if state.state != "none" and not report.problem else []
    ledger = Ledger.find(conn, feed)
    loads = list_loads(ledger, LOADS_SHOWN + 1, day=day, before=before) if ledger else []
    chosen = []
    rejects = []
    if ledger:
        load_ids = loads_with_bad_rows(ledger, day)[:1] if load_id is None else [load_id]
        chosen = list_loads(ledger, 1, day=day, ids=load_ids)
        rejects = rejected_rows(ledger, chosen[0].id, after_line, REJECTS_SHOWN + 1) if chosen else []
    return {
        "report": report,
        "state": state,
        "absent": describe(feed, absent, most=len(absent)),
        "loads": loads[:LOADS_SHOWN],
        "has_more_loads": len(loads) > LOADS_SHOWN,
        "chosen": chosen[0] if chosen else None,
        "rejects": rejects[:REJECTS_SHOWN],
        "has_more_rejects": len(rejects) > REJECTS_SHOWN,
        "runs": runs.runs_of_day(ledger, day, RUNS_SHOWN) if ledger else [],
        "dismissals": [it for it in dismissals.read(ledger) if it.covers(day)] if ledger else [],
    }


def _needs_a_person(it: DagFeed, report: Overview) -> bool:
    return report.needs_a_person or it.has_import_error
