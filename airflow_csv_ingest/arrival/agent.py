"""`watch --airflow`: starts a feed's DAG through Airflow's REST API, from a host near the files."""

import hashlib
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import httpx

from airflow_csv_ingest.arrival.announcing import batches, version_of
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.memory import Memory
from airflow_csv_ingest.arrival.store import Store
from airflow_csv_ingest.arrival.watching import Pass
from airflow_csv_ingest.errors import FeedError, TemporaryError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.secrets import redacted

log = logging.getLogger("csv_ingest")
RUN_PREFIX = "arrival__"
TOKEN, USERNAME, PASSWORD = (f"CSV_INGEST_AIRFLOW_{name}" for name in ("TOKEN", "USERNAME", "PASSWORD"))


class AirflowApi:
    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise FeedError(f"--airflow: {redacted(url)!r} is not an http:// or https:// URL")
        if not os.environ.get(TOKEN) and not os.environ.get(USERNAME):
            raise FeedError(f"--airflow needs {TOKEN}, or {USERNAME} and {PASSWORD}, in the environment")
        self._client, self._token = httpx.Client(base_url=url, timeout=30), os.environ.get(TOKEN)

    def start_run(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> bool:
        """False if a run with this id is there already."""
        body = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        return self._call("POST", f"api/v2/dags/{dag_id}/dagRuns", json=body).status_code != 409

    def runs(self, dag_id: str) -> Iterator[dict[str, Any]]:
        """Those that agents have started, newest first."""
        offset = 0
        while True:
            query = {"run_id_pattern": RUN_PREFIX, "order_by": "-id", "limit": 50, "offset": offset}
            page = self._call("GET", f"api/v2/dags/{dag_id}/dagRuns", params=query).json()["dag_runs"]
            if not page:
                return
            offset += len(page)
            yield from page

    def _call(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Make a request, and log in first if the token is missing or has expired. Several threads may do so."""
        token = self._token
        response = self._send(method, path, token, **request) if token else None
        if response is None or (response.status_code in (401, 403) and os.environ.get(USERNAME)):
            token = self._token = self._log_in()
            response = self._send(method, path, token, **request)
        return _checked(response, path)

    def _log_in(self) -> str:
        login = {"username": os.environ[USERNAME], "password": os.environ.get(PASSWORD, "")}
        response = _checked(self._send("POST", "auth/token", None, json=login), "the login")
        return str(response.json()["access_token"])

    def _send(self, method: str, path: str, token: str | None, **request: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            return self._client.request(method, path, headers=headers, **request)
        except httpx.HTTPError as error:
            raise TemporaryError(f"Airflow at {redacted(str(self._client.base_url))}: {type(error).__name__}") from None


def _checked(response: httpx.Response, what: str) -> httpx.Response:
    """The body is left out of the message, since Airflow's validation errors repeat the request."""
    if response.is_success or response.status_code == 409:
        return response
    kind = TemporaryError if response.is_server_error or response.status_code in (404, 429) else FeedError
    raise kind(f"Airflow answered {what} with {response.status_code} {response.reason_phrase}")


class Starting:
    """Starts a run for each new file. Airflow's own runs are the record of what has been announced, by any agent."""

    def __init__(self, api: AirflowApi, wait_out_the_window: bool = False) -> None:
        self._api, self._wait = api, wait_out_the_window
        self._memories: dict[str, Memory] = defaultdict(Memory)
        self._announced: dict[str, set[str]] = defaultdict(set)
        self._runs_read: dict[str, set[str]] = defaultdict(set)

    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> Pass:
        inbox, announced = Inbox(feed, store, self._memories[feed.dag_id]), self._announced[feed.dag_id]
        look = inbox.look()
        if self._wait and look.next_due and not stop.wait(feed.source.stable_for.total_seconds()):
            look = inbox.look()  # a single pass has no later one to remember for
        versions = {found.path: version_of(feed, found) for found in look.files}
        if any(versions[found.path] not in announced for found in look.files if not found.waiting):
            self._catch_up(feed.dag_id)
            for batch in batches([found for found in look.new if versions[found.path] not in announced]):
                conf = {"files": [found.path for found in batch], "versions": [versions[it.path] for it in batch]}
                run_id = RUN_PREFIX + hashlib.sha256("".join(conf["versions"]).encode()).hexdigest()[:24]
                started = self._api.start_run(feed.dag_id, run_id, conf)
                announced.update(conf["versions"])
                for found in batch:
                    log.info("%s: %s: %s run %s", feed.name, found.path, "started" if started else "is in", run_id)
        return Pass(next_due=look.next_due)

    def _catch_up(self, dag_id: str) -> None:
        read = set()
        for run in self._api.runs(dag_id):
            if run["dag_run_id"] in self._runs_read[dag_id]:
                break
            read.add(run["dag_run_id"])
            self._announced[dag_id].update(map(str, (run["conf"] or {}).get("versions") or ()))
        self._runs_read[dag_id] |= read
