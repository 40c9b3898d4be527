"""`watch --airflow`: starts a feed's DAG through Airflow's REST API, from a host near the files."""

import hashlib
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from airflow_csv_ingest.arrival.announcing import announcement_id, batches
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.memory import Memory
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.arrival.store import Store
from airflow_csv_ingest.arrival.watch.visit import VisitResult
from airflow_csv_ingest.errors import FeedError, TemporaryError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.secrets import redacted

log = logging.getLogger("csv_ingest")
RUN_PREFIX = "arrival__"
TOKEN = "CSV_INGEST_AIRFLOW_TOKEN"
USERNAME = "CSV_INGEST_AIRFLOW_USERNAME"
PASSWORD = "CSV_INGEST_AIRFLOW_PASSWORD"


class AirflowApi:
    def __init__(self, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise FeedError(f"--airflow: {redacted(url)!r} is not an http:// or https:// URL")
        if not os.environ.get(TOKEN) and not os.environ.get(USERNAME):
            raise FeedError(f"--airflow needs {TOKEN}, or {USERNAME} and {PASSWORD}, in the environment")
        self._client = httpx.Client(base_url=url, timeout=30)
        self._token = os.environ.get(TOKEN)

    def start_run(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> bool:
        """Start a DAG run. Return False if one with this id is there already."""
        body = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        return self._call("POST", f"api/v2/dags/{dag_id}/dagRuns", json=body).status_code != 409

    def runs(self, dag_id: str) -> Iterator[dict[str, Any]]:
        """Yield the runs that agents have started, newest first."""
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
            token = self._log_in()
            self._token = token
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
    """Raise for a failed response. Its body is left out, since Airflow's validation errors repeat the request."""
    if response.is_success or response.status_code == 409:
        return response
    kind = TemporaryError if response.is_server_error or response.status_code in (404, 429) else FeedError
    raise kind(f"Airflow answered {what} with {response.status_code} {response.reason_phrase}")


class RunStarter:
    """Starts a run for each new file. Airflow's own runs are the record of what has been announced, by any agent."""

    def __init__(self, api: AirflowApi, wait_until_stable: bool = False) -> None:
        """`wait_until_stable` is for a process that visits only once, and so cannot compare with an earlier scan."""
        self._api = api
        self._wait_until_stable = wait_until_stable
        self._memories: dict[str, Memory] = defaultdict(Memory)
        self._announced: dict[str, set[str]] = defaultdict(set)
        self._runs_read: dict[str, set[str]] = defaultdict(set)

    def __call__(self, feed: Feed, store: Store, stop: threading.Event) -> VisitResult:
        inbox = Inbox(feed, store, self._memories[feed.dag_id])
        scan = inbox.scan()
        if self._wait_until_stable and scan.next_due:
            stopped = stop.wait(feed.source.stable_for.total_seconds())
            if not stopped:
                scan = inbox.scan()
        files = self._unannounced(feed, scan.ready)
        if files:
            self._read_new_runs(feed.dag_id)  # another agent may have announced them
            for batch in batches(self._unannounced(feed, files)):
                self._start_run(feed, batch)
        return VisitResult(next_due=scan.next_due)

    def _unannounced(self, feed: Feed, files: list[SourceFile]) -> list[SourceFile]:
        announced = self._announced[feed.dag_id]
        return [file for file in files if announcement_id(feed, file) not in announced]

    def _start_run(self, feed: Feed, files: Sequence[SourceFile]) -> None:
        """Start a run whose id follows from its files, so that two agents cannot both start it."""
        versions = [announcement_id(feed, file) for file in files]
        run_id = RUN_PREFIX + hashlib.sha256("".join(versions).encode()).hexdigest()[:24]
        conf = {"files": [file.path for file in files], "versions": versions}
        started = self._api.start_run(feed.dag_id, run_id, conf)
        self._announced[feed.dag_id].update(versions)
        for file in files:
            log.info("%s: %s: %s run %s", feed.name, file.path, "started" if started else "is in", run_id)

    def _read_new_runs(self, dag_id: str) -> None:
        """Note the files of the runs that any agent has started since the last call."""
        read = set()
        for run in self._api.runs(dag_id):
            if run["dag_run_id"] in self._runs_read[dag_id]:
                break
            read.add(run["dag_run_id"])
            self._announced[dag_id].update(map(str, (run["conf"] or {}).get("versions") or ()))
        self._runs_read[dag_id] |= read
