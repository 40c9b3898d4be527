import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from devtools import pgp_keys, postgres
from devtools.airflow import NO_CLOUD
from tests.site import Site

settings.register_profile(
    "seeded", max_examples=50, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
os.environ.update(NO_CLOUD)
os.environ.pop("CSV_INGEST_DSN", None)


@pytest.fixture(scope="session")
def server():
    with postgres.server() as dsn:
        yield dsn


@pytest.fixture
def dsn(server):
    with ExitStack() as stack:
        dsn = stack.enter_context(postgres.fresh_database(server))
        yield stack.enter_context(postgres.pgbouncer(dsn)) if os.environ.get("CSV_INGEST_TEST_PGBOUNCER") else dsn


@pytest.fixture
def site(dsn, tmp_path):
    with Site(dsn, tmp_path) as site:
        yield site


@pytest.fixture(scope="session")
def keyring():
    with pgp_keys.keyring() as keyring:
        yield keyring
