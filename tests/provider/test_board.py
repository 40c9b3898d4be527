"""The board, on an API server that has no feed files."""

import os
import shutil
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from devtools.processes import free_port
from devtools.programs import program
from devtools.sample_history import write_history

PAGES = ["/csv-ingest/", "/csv-ingest/dags/load_payments", "/csv-ingest/dags/load_payments/rejects.csv"]
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def settings():
    return {"core__auth_manager": "tests.provider.picky_auth.PickyAuthManager"}


@pytest.fixture(scope="module")
def airflow(deployment):
    airflow = deployment.airflow
    write_history(airflow.dags, deployment.site.dsn)
    (airflow.dags / "feeds" / "depot.yaml").write_text(
        "name: depot\nsource: {file: a.csv}\ntarget: {table: a, conn_id: down}"
    )
    (airflow.dags / "feeds" / "typo.yaml").write_text("name: typo\nsorce: {}")
    airflow.env["AIRFLOW_CONN_DOWN"] = f"postgres://user:hunter2pw@127.0.0.1:{free_port()}/db"
    airflow.run("dags", "reserialize")
    shutil.rmtree(airflow.dags / "feeds")
    airflow.start("api-server")
    return airflow


def get(airflow, path, user=None):
    return httpx.get(
        airflow.url + path, headers={"Authorization": f"Bearer {airflow.login(user)}"} if user else {}, timeout=60
    )


@pytest.fixture(scope="module")
def board(airflow):
    return get(airflow, PAGES[0], "admin").text


@pytest.mark.parametrize(("user", "codes"), [(None, [401] * 3), ("admin", [200] * 3), ("viewer", [200, 403, 403])])
def test_every_page_needs_a_login_and_the_right_to_read_its_dag(airflow, user, codes):
    assert [get(airflow, page, user).status_code for page in PAGES] == codes


def test_the_board_shows_only_the_feeds_that_a_user_may_read(airflow):
    board = get(airflow, PAGES[0], "viewer").text
    assert "load_orders" in board and "payments" not in board


@pytest.mark.parametrize("state", ["loaded", "corrected", "late", "missing", "refused", "alarm"])
def test_the_board_shows_each_state_although_one_database_is_down(board, state):
    assert f'cell {state}" role' in board


def test_an_unreachable_database_is_named_without_its_password(board):
    assert "connection failed" in board and "hunter2pw" not in board


def test_a_broken_feed_shows_its_error(board):
    assert "unknown key" in board


def test_a_feeds_page_says_that_its_database_is_unreachable(airflow):
    assert "connection failed" in get(airflow, "/csv-ingest/dags/load_depot", "admin").text


def test_text_from_a_file_is_escaped(airflow):
    for dag in ("load_payments", "load_returns"):
        page = get(airflow, f"/csv-ingest/dags/{dag}", "admin").text
        assert "&lt;script&gt;" in page and "<script" not in page


@pytest.mark.system
@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(13, 19, 34)")])
def test_in_airflows_ui(airflow, tmp_path, scheme, background):
    pictures, dialogs = Path(os.environ.get("CSV_INGEST_SCREENSHOTS", tmp_path)), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-background-networking"]
        )
        context = browser.new_context(color_scheme=scheme, viewport={"width": 1360, "height": 560})
        context.add_cookies([{"name": "_token", "value": airflow.login(), "url": airflow.url}])
        page = context.new_page()
        page.on("dialog", dialogs.append)
        page.goto(f"{airflow.url}/plugin/deliveries")
        frame = page.frame_locator("iframe")
        expect(frame.get_by_role("link", name="payments")).to_be_visible(timeout=60_000)
        expect(frame.locator("body")).to_have_css("background-color", background)
        page.screenshot(path=pictures / f"board-{scheme}.png")

        page.set_viewport_size({"width": 1600, "height": 1200})
        page.goto(f"{airflow.url}/dags/load_payments/plugin/loads")
        expect(frame.locator("#rejects code").get_by_text(SCRIPT, exact=True)).to_be_visible(timeout=60_000)
        page.screenshot(path=pictures / f"feed-{scheme}.png")
        with page.expect_download() as download:
            frame.get_by_role("link", name="Download").click()
        assert SCRIPT in download.value.path().read_text() and dialogs == []
