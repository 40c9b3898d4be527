"""A throwaway Airflow on loopback, for `dags test` or with live components."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from devtools.postgres import as_url, fresh_database
from devtools.processes import free_port, running, wait_for

NO_CLOUD = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
DAG_FILE = Path(__file__).parents[1] / "dags" / "csv_feeds.py"
AIRFLOW = Path(sys.executable).with_name("airflow")
_OPTIONS = {"scheduler": ["--skip-serve-logs"], "triggerer": ["--skip-serve-logs"]}


class Airflow(ExitStack):
    def __init__(self, home, server, warehouse, dags=None, port=None, **settings):
        """`settings` are Airflow's, as `core__executor="…"`. `warehouse` is the DSN behind `postgres_default`."""
        super().__init__()
        self.home, self.port = Path(home), port or free_port()
        self.dags, self.url = Path(dags or self.home / "dags"), f"http://127.0.0.1:{self.port}"
        self.passwords = {user: secrets.token_hex(6) for user in ("admin", "viewer")}
        self._server, self._warehouse, self._settings, self._token = server, warehouse, settings, None

    def __enter__(self):
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "passwords.json").write_text(json.dumps(self.passwords))
        if not self.dags.exists():
            (self.dags / "feeds").mkdir(parents=True)
            (self.dags / DAG_FILE.name).write_text(DAG_FILE.read_text())
        self.metadata = self.enter_context(fresh_database(self._server))
        settings = {
            "core__dags_folder": self.dags,
            "core__load_examples": False,
            "core__parallelism": 2,
            "core__fernet_key": secrets.token_urlsafe(32) + "=",
            "core__default_task_retry_delay": 2,
            "core__execution_api_server_url": f"{self.url}/execution/",
            "core__simple_auth_manager_users": "admin:admin,viewer:viewer",
            "core__simple_auth_manager_passwords_file": self.home / "passwords.json",
            "core__min_serialized_dag_update_interval": 0,
            "database__sql_alchemy_conn": as_url(self.metadata, "postgresql+psycopg"),
            "api__host": "127.0.0.1",
            "api__port": self.port,
            "api__base_url": self.url,
            "api__secret_key": secrets.token_hex(),
            "api_auth__jwt_secret": secrets.token_hex(64),
            "dag_processor__parsing_processes": 1,
            "dag_processor__min_file_process_interval": 5,
            "openlineage__disabled": True,
        } | self._settings
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "CSV_INGEST_DSN", "AWS_"))}
        self.env = inherited | NO_CLOUD | {f"AIRFLOW__{key.upper()}": str(value) for key, value in settings.items()}
        self.env |= {"AIRFLOW_HOME": str(self.home), "PATH": f"{AIRFLOW.parent}{os.pathsep}{os.environ['PATH']}"}
        self.env["AIRFLOW_CONN_POSTGRES_DEFAULT"] = as_url(self._warehouse, "postgres")
        try:
            self.run("db", "migrate")
        except BaseException:
            self.close()
            raise
        return self

    def run(self, *arguments, check=True, env=None):
        command = [AIRFLOW, *map(str, arguments)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, env=self.env | (env or {}), timeout=300, **output)
        if check and done.returncode:
            raise RuntimeError(f"airflow {' '.join(map(str, arguments))} failed:\n{done.stdout[-4000:]}")
        return done

    @contextmanager
    def component(self, name, *arguments, log=None, env=None):
        command = [AIRFLOW, name, *_OPTIONS.get(name, []), *arguments]
        port = self.port if name == "api-server" else None
        with running(command, self.home / f"{log or name}.log", port, env=self.env | (env or {})) as process:
            yield process

    def start(self, *names):
        for name in names:
            self.enter_context(self.component(name))

    def login(self, user="admin"):
        credentials = {"username": user, "password": self.passwords[user]}
        return httpx.post(f"{self.url}/auth/token", json=credentials, timeout=60).json()["access_token"]

    def api(self, method, path, **request):
        def send():
            headers = {"Authorization": f"Bearer {self._token}"}
            return httpx.request(method, f"{self.url}/api/v2/{path}", headers=headers, timeout=60, **request)

        if (response := send()).status_code in (401, 403):
            self._token = self.login()
            response = send()
        return response.raise_for_status().json()

    def unpause(self, dag_id):
        wait_for(lambda: self.api("GET", "dags", params={"dag_id_pattern": dag_id})["dags"], dag_id, 120, 0.5)
        self.api("PATCH", f"dags/{dag_id}", json={"is_paused": False})

    def runs(self, dag_id):
        return self.api("GET", f"dags/{dag_id}/dagRuns", params={"limit": 100, "order_by": "id"})["dag_runs"]

    def finished_runs(self, dag_id, count, timeout=180):
        def finished():
            runs = self.runs(dag_id)
            return len(runs) >= count and all(run["state"] in ("success", "failed") for run in runs) and runs

        return wait_for(finished, lambda: f"{count} runs of {dag_id}: {self.runs(dag_id)}", timeout, 0.5)
