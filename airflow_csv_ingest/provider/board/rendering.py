"""Turning a template into a response, with its links and the headers that keep it safe."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_csv_ingest.ledger import COUNTS
from airflow_csv_ingest.ledger.runs import PastRun
from airflow_csv_ingest.provider.board.feeds import DagFeed
from airflow_csv_ingest.provider.board.plugin import PREFIX
from airflow_csv_ingest.reporting.days import MARKS

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; form-action 'self'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.filters["count"] = "{:,}".format
_templates.globals.update(marks=MARKS, count_names=COUNTS[1:])


@dataclass(frozen=True)
class Links:
    """The addresses of the board's pages and of Airflow's, under any path prefix."""

    board: str

    @classmethod
    def of(cls, request: Request) -> "Links":
        return cls(request.scope["root_path"])

    def feed(self, it: DagFeed, *steps: object, **query: object) -> str:
        """Link to a feed's page, or to one below it. Values that are None are left out of the query."""
        path = self.board + _path("dags", it.dag_id, "feeds", it.feed.name, *steps)
        given = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode(given)}" if given else path

    def airflow(self, *steps: object) -> str:
        return self.board.removesuffix(PREFIX) + _path(*steps)

    def tab(self, dag_id: str) -> str:
        """Link to the Loads tab of a DAG, with Airflow's page around it."""
        return self.airflow("dags", dag_id, "plugin", "loads")

    def log(self, run: PastRun) -> str:
        task = ["tasks", run.task_id] if run.task_id else []
        return self.airflow("dags", run.dag_id, "runs", run.run_id, *task)


def page(request: Request, template: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    html = _templates.get_template(template).render(links=Links.of(request), **values)
    return HTMLResponse(html, status_code, HEADERS)


def _path(*steps: object) -> str:
    return "".join("/" + quote(str(step), safe="") for step in steps)
