"""The board under the FAB auth manager, behind a path prefix."""

import re
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx
import psycopg
import pytest
from playwright.sync_api import expect

from airflow_csv_ingest import Feed, load_file
from devtools.airflow import Airflow
from devtools.postgres import fresh_database
from devtools.processes import free_port
from tests.provider.browser import browser_page
from tests.provider.conftest import Deployment
from tests.site import Site

PREFIX = "/data/airflow"
YESTERDAY = datetime.now(UTC).date() - timedelta(1)
DAY = f"/csv-ingest/dags/load_ours/feeds/ours/days/{YESTERDAY}"
READER = [("can_read", "Website"), ("can_read", "Plugins"), ("can_read", "DAG:load_ours")]
ROLES = {
    "reader": READER,
    "operator": [*READER, ("can_edit", "DAG:load_ours"), ("can_create", "DAG Runs")],
    "menuless": [permission for permission in READER if permission[1] != "Plugins"],
}
ADD_USERS = """
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

with get_application_builder() as builder:
    for name, permissions in {roles!r}.items():
        role = builder.sm.add_role(name)
        for action, resource in permissions:
            builder.sm.add_permission_to_role(role, builder.sm.create_permission(action, resource))
        builder.sm.add_user(name, name, name, name + "@example.com", role, {password!r})
"""


@pytest.fixture(scope="module")
def deployment(server, tmp_path_factory):
    """Two feeds, each with an alarm yesterday. The users may see only `ours`."""
    folder = tmp_path_factory.mktemp("airflow")
    port = free_port()
    url = f"http://127.0.0.1:{port}{PREFIX}"
    settings = {
        "core__auth_manager": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "database__external_db_managers": "airflow.providers.fab.auth_manager.models.db.FABDBManager",
        "api__base_url": f"{url}/",
    }
    with (
        fresh_database(server) as dsn,
        Site(dsn, folder) as site,
        Airflow(folder / "home", server, dsn, port=port, **settings) as airflow,
    ):
        airflow.url = url
        deployment = Deployment(airflow, site)
        for name in ("ours", "theirs"):
            deployment.feed(name)
            feed = Feed.from_yaml(airflow.dags / "feeds" / f"{name}.yaml")
            for day in (YESTERDAY - timedelta(1), YESTERDAY):
                load_file(feed, site.write("id,v\n1,a\n", name=f"{name}/{day}.csv"), site.conn)
        airflow.run("dags", "reserialize")
        airflow.passwords = dict.fromkeys(ROLES, airflow.passwords["admin"])
        script = ADD_USERS.format(roles=ROLES, password=airflow.passwords["reader"])
        subprocess.run([sys.executable, "-c", script], env=airflow.env, check=True, timeout=300)
        airflow.start("api-server")
        yield deployment


@pytest.fixture(scope="module")
def clients(deployment):
    """For each user, a client that sends the cookie, as a browser does."""
    airflow = deployment.airflow
    with ExitStack() as stack:
        yield {
            user: stack.enter_context(
                httpx.Client(base_url=airflow.url, cookies={"_token": airflow.login(user)}, timeout=60)
            )
            for user in ROLES
        }


def token_of(client):
    return re.search(r'name="token" value="(\w+)"', client.get(DAY).text)[1]


def presses(deployment):
    return deployment.site.sql(
        "select who, button from csv_ingest.runs union all select who, why from csv_ingest.dismissals"
    )


def test_a_user_sees_only_the_feeds_of_dags_that_they_may_read(clients):
    board = clients["reader"].get("/csv-ingest/").text
    assert "load_ours" in board and "theirs" not in board
    assert clients["reader"].get(DAY.replace("ours", "theirs")).status_code == 403


def test_the_menu_needs_the_right_to_read_plugins(clients):
    assert clients["menuless"].get("/api/v2/plugins").status_code == 403
    assert clients["menuless"].get("/csv-ingest/").status_code == 200
    [plugin] = [it for it in clients["reader"].get("/api/v2/plugins").json()["plugins"] if it["name"] == "csv_ingest"]
    assert plugin["external_views"][0]["href"] == f"{PREFIX}/csv-ingest/"


def test_every_link_keeps_the_prefix(clients):
    for path in ("/csv-ingest/", "/csv-ingest/dags/load_ours", DAY):
        links = re.findall(r'(?:href|src|action)="(/[^"]*)"', clients["operator"].get(path).text)
        assert len(links) > 5 and all(link.startswith(f"{PREFIX}/") and link.count(PREFIX) == 1 for link in links)


@pytest.mark.parametrize("button", ["run", "accept", "dismiss"])
def test_a_button_needs_the_right_to_trigger_that_dag_and_a_press_on_the_page(deployment, clients, button):
    reader, operator = clients["reader"], clients["operator"]
    before = presses(deployment)
    form = {"token": token_of(operator), "why": "because"}
    assert "<button" not in reader.get(DAY).text
    assert "right to trigger" in reader.post(f"{DAY}/{button}", data=form).text
    assert "right to trigger" in operator.post(f"{DAY.replace('ours', 'theirs')}/{button}", data=form).text
    assert operator.post(f"{DAY}/{button}", data={"why": "because"}).status_code == 403
    assert operator.post(f"{DAY}/{button}", data=form, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert operator.get(f"{DAY}/{button}", params=form).status_code == 405
    assert presses(deployment) == before


def test_accept_closes_the_alarm_starts_a_run_and_records_who_pressed_it(deployment, clients):
    operator = clients["operator"]
    response = operator.post(f"{DAY}/accept", data={"token": token_of(operator)}, follow_redirects=True)
    assert "operator pressed Accept" in response.text and 'id="state"><span class="tag accepted"' in response.text
    with psycopg.connect(deployment.airflow.metadata) as conn:
        runs = conn.execute("select triggering_user_name, conf from dag_run").fetchall()
    assert runs == [("operator", {"day": str(YESTERDAY), "accept": True, "only_feed": "ours"})]


@pytest.mark.slow
@pytest.mark.system
def test_the_menu_leads_to_the_board_and_on_to_a_feeds_tab(deployment):
    airflow = deployment.airflow
    with browser_page(airflow.url, airflow.login("reader")) as page:
        page.goto(f"{airflow.url}/dags")
        page.get_by_role("link", name="Deliveries").click()
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="ours", exact=True).click()
        expect(page).to_have_url(f"{airflow.url}/dags/load_ours/plugin/loads")
        expect(frame.locator("h1")).to_have_text("Deliveries / ours")
