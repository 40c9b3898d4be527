"""Bad rows as a file to send to the vendor."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import date

from fastapi import APIRouter, HTTPException
from fastapi.responses import Response, StreamingResponse

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.ledger.reports import LoadSummary, list_loads
from airflow_csv_ingest.postgres import Connection
from airflow_csv_ingest.provider.board.access import FeedInPath
from airflow_csv_ingest.provider.board.databases import ask
from airflow_csv_ingest.provider.board.parameters import IdInPath
from airflow_csv_ingest.provider.board.rendering import HEADERS
from airflow_csv_ingest.provider.connections import connect
from airflow_csv_ingest.reporting.rejects import loads_with_bad_rows, read_rejects, rejects_csv

router = APIRouter()


@router.get("/dags/{dag_id}/feeds/{feed_name}/loads/{load_id}/rejects.csv")
def rejects_of_load(it: FeedInPath, load_id: IdInPath) -> Response:
    def find(conn: Connection) -> list[LoadSummary]:
        ledger = Ledger.find(conn, it.feed)
        return list_loads(ledger, 1, ids=[load_id]) if ledger else []

    loads = ask(it.feed, find)
    if not loads:
        raise HTTPException(404, f"{it.feed.name} has no load {load_id}")
    stem, _ = posixpath.splitext(loads[0].file)
    return _download(it.feed, [load_id], f"{stem[-150:]}.load-{load_id}")


@router.get("/dags/{dag_id}/rejects.csv")
@router.get("/dags/{dag_id}/feeds/{feed_name}/rejects.csv")
def rejects_of_feed(it: FeedInPath, day: date | None = None) -> Response:
    def find(conn: Connection) -> list[int]:
        ledger = Ledger.find(conn, it.feed)
        return loads_with_bad_rows(ledger, day) if ledger else []

    return _download(it.feed, ask(it.feed, find), f"{it.feed.name}-{day or 'all-days'}")


def _download(feed: Feed, load_ids: list[int], name: str) -> Response:
    """Send the bad rows of these loads. `name` may be the vendor's, so only plain characters of it are kept."""

    def content() -> Iterator[str]:
        with closing(connect(feed.target.conn_id)) as conn:
            ledger = Ledger.find(conn, feed)
            yield "\ufeff"  # without it Excel guesses another encoding
            yield from rejects_csv(read_rejects(ledger, load_ids) if ledger else ())

    plain_name = re.sub(r"[^A-Za-z0-9._-]+", "_", name)
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{plain_name}.rejects.csv"'}
    return StreamingResponse(content(), media_type="text/csv", headers=headers)
