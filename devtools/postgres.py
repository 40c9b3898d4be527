"""A real PostgreSQL: the one given, else Docker's, else a throwaway cluster."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from devtools.processes import free_port, running, unprivileged, wait_for
from devtools.programs import postgres_bin, program

COMPOSE_FILE = Path(__file__).parents[1] / "docker-compose.yaml"


@contextmanager
def server(durable=False):
    """Gives a superuser's DSN. `CSV_INGEST_TEST_POSTGRES=18` asks for a throwaway cluster of that version."""
    if dsn := os.environ.get("CSV_INGEST_TEST_DSN"):
        yield dsn
    elif not os.environ.get("CSV_INGEST_TEST_POSTGRES") and _docker_answers():
        with _in_docker() as dsn:
            yield dsn
    else:
        with Cluster(durable=durable) as cluster:
            yield cluster.dsn


@contextmanager
def fresh_database(server_dsn, options=""):
    name = f"csv_ingest_{uuid.uuid4().hex}"
    with psycopg.connect(server_dsn, autocommit=True) as admin:
        admin.execute(f"create database {name} {options}")
    try:
        yield make_conninfo(server_dsn, dbname=name)
    finally:
        with psycopg.connect(server_dsn, autocommit=True) as admin:
            admin.execute(f"drop database {name} with (force)")


def as_url(dsn, scheme="postgresql"):
    parts = {"host": "127.0.0.1", "port": 5432, "user": "postgres", "password": ""} | conninfo_to_dict(dsn)
    return "{scheme}://{user}:{password}@{host}:{port}/{dbname}".format(scheme=scheme, **parts)


def answers(dsn):
    try:
        psycopg.connect(dsn, connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True


class Cluster(ExitStack):
    """A cluster in a temporary folder, which can be crashed and started again."""

    def __init__(self, major=None, durable=False):
        super().__init__()
        self._bin = postgres_bin(major or os.environ.get("CSV_INGEST_TEST_POSTGRES"))
        self._durable, self._port = durable, free_port()
        self.dsn = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="csv-ingest-pg-")))
        self._process = self.enter_context(ExitStack())
        try:
            initdb = [self._bin / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
            subprocess.run([*initdb, "--locale=C"], check=True, stdout=subprocess.DEVNULL, **unprivileged(self._folder))
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def start(self):
        settings = ["listen_addresses=127.0.0.1", f"port={self._port}", "unix_socket_directories="]
        settings += [] if self._durable else ["fsync=off"]
        command = [self._bin / "postgres", "-D", "data", *(part for setting in settings for part in ("-c", setting))]
        log = self._folder / "log"
        self._process.enter_context(running(command, log, self._port, signal.SIGQUIT, **unprivileged(self._folder)))
        wait_for(lambda: answers(self.dsn), log.read_text)

    def crash(self):
        """An immediate shutdown, after which the server must recover from its log."""
        self._process.close()


@contextmanager
def pgbouncer(dsn):
    """Gives the DSN of the same database through PgBouncer in transaction mode."""
    target, port = conninfo_to_dict(dsn), free_port()
    upstream = " ".join(f"{key}={target[key]}" for key in ("host", "port", "user", "password") if target.get(key))
    with tempfile.TemporaryDirectory(prefix="csv-ingest-pgbouncer-") as folder:
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = {upstream}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3\n"
        )
        command = [program("pgbouncer"), "pgbouncer.ini"]
        with running(command, Path(folder, "log"), port, signal.SIGQUIT, **unprivileged(folder)):
            yield make_conninfo(dsn, host="127.0.0.1", port=port)


def _docker_answers():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def _in_docker():
    from pytest_docker.plugin import get_docker_services

    port, project = free_port(), f"csv-ingest-{uuid.uuid4().hex[:8]}"
    compose = f"POSTGRES_PORT={port} docker compose"
    with get_docker_services(compose, str(COMPOSE_FILE), project, "up --wait postgres", "down --volumes"):
        dsn = f"postgresql://airflow:airflow@127.0.0.1:{port}/postgres"
        wait_for(lambda: answers(dsn), "PostgreSQL in Docker")
        yield dsn
