"""Plugins load in every task too, so the web app is imported only when its first request comes."""

from typing import Any
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import conf

from airflow_csv_ingest.provider import TAG

PREFIX = "/csv-ingest"
_BASE = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


class _LazyApp:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from airflow_csv_ingest.provider.board.app import app

        await app(scope, receive, send)


class BoardPlugin(AirflowPlugin):
    name = "csv_ingest"
    fastapi_apps = [{"name": "CSV ingest", "app": _LazyApp(), "url_prefix": PREFIX}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {"name": "Deliveries", "destination": "nav", "url_route": "deliveries", "href": f"{_BASE}{PREFIX}/"},
        {
            "name": "Loads",
            "destination": "dag",
            "url_route": "loads",
            "href": f"{_BASE}{PREFIX}/dags/{{DAG_ID}}",
            "applies_to": {"dag.tags.name": [TAG]},
        },
    ]
