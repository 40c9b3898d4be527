"""The manual's `grants.sql` is enough to load in every mode, and each of its lines is needed."""

import re
import uuid
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from airflow_csv_ingest import FeedError, load_file
from tests.site import csv_ingest

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
GRANTS = re.search(r'^```sql title="grants.sql"\n(.*?)^```$', PAGE, re.MULTILINE | re.DOTALL)[1].splitlines()
TARGETS = {
    "upsert": {},
    "append": {"load_id_column": "_load_id"},
    "replace_day": {"day_column": "day"},
    "snapshot": {},
}


@pytest.fixture
def role(site):
    """A new role with a ledger from `ledger-sql`, in a database that gives nothing to PUBLIC but the login."""
    name = f"loader_{uuid.uuid4().hex}"
    site.sql("create table orders (id int primary key, v text, day date, _load_id bigint)")
    site.sql(f"revoke temporary on database {site.conn.info.dbname} from public")
    site.sql("revoke all on schema public from public")
    site.sql(f"create role {name} login password 'x'")
    try:
        site.sql(csv_ingest("ledger-sql", "--role", name, check=True).stdout)
        yield name
    finally:
        site.sql(f"drop owned by {name}; drop role {name}")


def grant(site, role, lines):
    for line in lines:
        site.sql(line.replace("database shop", f"database {site.conn.info.dbname}").replace("to loader", f"to {role}"))


def load_a_file_and_its_correction(site, role, mode):
    """The correction keeps a row, changes one, lacks one, and has a new row twice and a bad row."""
    site.define(
        target={"table": "public.orders", "mode": mode, **TARGETS[mode]},
        columns={"id": "int", "v": "text"},
        checks={"max_bad_rows": 1},
    )
    with psycopg.connect(make_conninfo(site.dsn, user=role, password="x")) as conn:
        load_file(site.feed, site.write("id,v\n1,a\n2,a\n3,a\n"), conn)
        load_file(site.feed, site.write("id,v\n1,a\n2,b\n4,b\n4,b\n5,\0\n"), conn)
    return site.sql("select id, v from orders order by id")


@pytest.mark.parametrize("mode", ["append", "replace_day", "snapshot"])
def test_the_grants_are_enough_for_a_mode_that_deletes(site, role, mode):
    grant(site, role, GRANTS)
    assert load_a_file_and_its_correction(site, role, mode) == [(1, "a"), (2, "b"), (4, "b")]


@pytest.mark.parametrize("lines", [GRANTS, [line for line in GRANTS if "delete" not in line]], ids=["all", "no delete"])
def test_the_grants_are_enough_for_upsert(site, role, lines):
    grant(site, role, lines)
    assert load_a_file_and_its_correction(site, role, "upsert") == [(1, "a"), (2, "b"), (3, "a"), (4, "b")]


@pytest.mark.parametrize("mode", TARGETS)
def test_a_role_without_the_grants_loads_nothing(site, role, mode):
    with pytest.raises(FeedError, match="permission denied"):
        load_a_file_and_its_correction(site, role, mode)
    assert site.rows("table orders") == []


@pytest.mark.parametrize("left_out", GRANTS)
def test_each_grant_is_needed(site, role, left_out):
    grant(site, role, [line for line in GRANTS if line != left_out])
    with pytest.raises(FeedError, match="permission denied"):
        load_a_file_and_its_correction(site, role, "snapshot")
