"""The board's routes. Plugin routes are open by default, so the app as a whole asks for a login."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime
from importlib.resources import files
from itertools import islice
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep, get_user, requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, Response, StreamingResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_csv_ingest.due.calendar import last_days
from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.ledger.reports import recent_loads
from airflow_csv_ingest.postgres import translated
from airflow_csv_ingest.provider.board.feeds import known_feeds, overviews
from airflow_csv_ingest.provider.connections import connect
from airflow_csv_ingest.reporting.days import SYMBOLS
from airflow_csv_ingest.reporting.rejects import read_rejects, rejects_csv

LOADS_SHOWN = 100
REJECTS_SHOWN = 50
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_may_read_dag = [Depends(requires_access_dag("GET"))]
DayCount = Annotated[int, Query(ge=1, le=366)]

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None)
_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_templates.filters["count"] = "{:,}".format


@app.get("/")
def board(request: Request, user: GetUserDep, days: DayCount = 21) -> Response:
    feeds, broken = known_feeds(get_auth_manager().get_authorized_dag_ids(user=user, method="GET"))
    shown = last_days(days, max((feed.today() for feed in feeds.values()), default=datetime.now(UTC).date()))
    return _page(request, "board.html", days=shown, reports=overviews(feeds.values(), shown), broken=broken)


@app.get("/dags/{dag_id}", dependencies=_may_read_dag)
def feed_page(request: Request, dag_id: str, days: DayCount = 30) -> Response:
    feed = _feed(dag_id)
    shown = last_days(days, feed.today())
    [report] = overviews([feed], shown)
    loads = []
    rejects = []
    try:
        with translated(), closing(connect(feed.target.conn_id)) as conn:
            ledger = Ledger.find(conn, feed)
            if ledger:
                loads = recent_loads(ledger, LOADS_SHOWN)
                rejects = list(islice(read_rejects(ledger, page=REJECTS_SHOWN), REJECTS_SHOWN))
    except IngestError as error:
        report = replace(report, problem=str(error))
    return _page(request, "feed.html", days=shown, report=report, loads=loads, rejects=rejects)


@app.get("/dags/{dag_id}/rejects.csv", dependencies=_may_read_dag)
def download_rejects(dag_id: str, day: date | None = None) -> Response:
    feed = _feed(dag_id)
    try:
        conn = connect(feed.target.conn_id)
    except IngestError as error:
        raise HTTPException(503, str(error)) from None

    def content() -> Iterator[str]:
        with closing(conn):
            yield "\ufeff"  # without it Excel guesses another encoding
            yield from rejects_csv(Ledger.find(conn, feed), day)

    headers = _HEADERS | {"Content-Disposition": 'attachment; filename="rejects.csv"'}
    return StreamingResponse(content(), media_type="text/csv", headers=headers)


@app.get("/static/board.css")
def style() -> Response:
    return Response((files(__package__) / "templates" / "board.css").read_bytes(), media_type="text/css")


def _feed(dag_id: str) -> Feed:
    feeds, broken = known_feeds([dag_id])
    if dag_id not in feeds:
        raise HTTPException(404, broken.get(dag_id, "This DAG has no feed"))
    return feeds[dag_id]


def _page(request: Request, template: str, **values: Any) -> Response:
    html = _templates.get_template(template).render(base=request.scope["root_path"], symbols=SYMBOLS, **values)
    return HTMLResponse(html, headers=_HEADERS)
