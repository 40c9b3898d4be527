"""Who may see a feed, and who may press its buttons."""

import hmac
from typing import Annotated, Any
from urllib.parse import parse_qsl

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.configuration import conf
from fastapi import Depends, HTTPException, Request

from airflow_csv_ingest.provider.board.feeds import DagFeed, known_feeds

LONGEST_FORM = 20_000  # bytes
_require_reading = requires_access_dag("GET")
_require_triggering = requires_access_dag("POST", DagAccessEntity.RUN)


def _feeds_of_dag(request: Request, user: GetUserDep, dag_id: str) -> list[DagFeed]:
    """Return the feeds of the DAG in the path, to a user who may read it."""
    if not _passes(_require_reading, request, user):
        raise HTTPException(403, f"You may not read the DAG {dag_id}")
    known = known_feeds([dag_id])
    if dag_id in known.broken:
        raise HTTPException(404, f"This feed is broken, so it is not running: {known.broken[dag_id]}")
    if not known.feeds:
        raise HTTPException(404, f"The DAG {dag_id} loads no CSV feed")
    return known.feeds


FeedsOfDag = Annotated[list[DagFeed], Depends(_feeds_of_dag)]


def _feed_in_path(request: Request, feeds: FeedsOfDag) -> DagFeed:
    """Return the feed that the path names, or else the DAG's first."""
    name = request.path_params.get("feed_name")
    for it in feeds:
        if name in (None, it.feed.name):
            return it
    raise HTTPException(404, f"This DAG has no feed {name}")


FeedInPath = Annotated[DagFeed, Depends(_feed_in_path)]


def may_trigger(request: Request, user: Any) -> bool:
    """Tell whether a user may trigger the DAG in the path."""
    return _passes(_require_triggering, request, user)


def form_token(user: Any, dag_id: str) -> str:
    """Make the text that a form must send back. Another site can have the browser send a cookie, but not this."""
    key = conf.get_mandatory_value("api", "secret_key")
    return hmac.new(key.encode(), f"csv-ingest\0{user.get_id()}\0{dag_id}".encode(), "sha256").hexdigest()


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > LONGEST_FORM:
            raise HTTPException(413, "The form is too long")
    return dict(parse_qsl(body.decode(errors="replace")))


def _checked_form(
    request: Request, user: GetUserDep, dag_id: str, form: Annotated[dict[str, str], Depends(_read_form)]
) -> dict[str, str]:
    """Return a button's form, if it comes from the board's own page and its user may trigger the DAG."""
    if not may_trigger(request, user):
        raise HTTPException(403, f"This needs the right to trigger the DAG {dag_id}")
    is_same_origin = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    has_token = hmac.compare_digest(form.get("token", "").encode(), form_token(user, dag_id).encode())
    if not (is_same_origin and has_token):
        raise HTTPException(403, "This did not come from the day's page. Open that page, and press the button there")
    return form


CheckedForm = Annotated[dict[str, str], Depends(_checked_form)]


def _passes(check: Any, request: Request, user: Any) -> bool:
    try:
        check(request, user)
    except HTTPException:
        return False
    return True
