"""The board's web app. Plugin routes are open by default, so the app as a whole asks for a login."""

from importlib.resources import files
from typing import Literal

from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response

from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.provider.board import buttons, downloads, pages
from airflow_csv_ingest.provider.board.rendering import page

_MEDIA_TYPES = {"board.css": "text/css", "board.js": "text/javascript"}

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None)
app.include_router(pages.router)
app.include_router(downloads.router)
app.include_router(buttons.router)


@app.get("/static/{name}")
def static_file(name: Literal["board.css", "board.js"]) -> Response:
    return Response((files(__package__) / "templates" / name).read_bytes(), media_type=_MEDIA_TYPES[name])


@app.exception_handler(HTTPException)
@app.exception_handler(404)  # these two come from the router, which raises another class
@app.exception_handler(405)
def refused(request: Request, error: HTTPException) -> Response:
    cause = "Log in to Airflow, and open this page again" if error.status_code == 401 else error.detail
    return page(request, "error.html", error.status_code, cause=cause)


@app.exception_handler(RequestValidationError)
def wrong_address(request: Request, error: RequestValidationError) -> Response:
    causes = [f"{mistake['loc'][-1]}: {mistake['msg']}" for mistake in error.errors()]
    return page(request, "error.html", 422, cause=f"This address is wrong. {'; '.join(causes)}")


@app.exception_handler(IngestError)
def database_failed(request: Request, error: IngestError) -> Response:
    return page(request, "error.html", 503, cause=str(error))
