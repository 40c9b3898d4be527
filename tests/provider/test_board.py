"""The board, on an API server that has no feed files."""

import csv
import html
import io
import json
import os
import re
import shutil
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psycopg
import pytest
from playwright.sync_api import expect

from airflow_csv_ingest import Feed, ValidationError, load_file
from airflow_csv_ingest.feed import Period
from devtools.postgres import as_url
from devtools.processes import free_port
from devtools.sample_history import write_history
from tests.provider.browser import browser_page
from tests.site import csv_ingest, numbered

TODAY = datetime.now(UTC).date()
SCRIPT = "<script>alert(1)</script>"
FILLERS = 40
BY_HAND = """
from airflow.sdk import DAG
from airflow_csv_ingest import Feed
from airflow_csv_ingest.provider.operators import LoadFilesOperator

class OurLoad(LoadFilesOperator): ...

with DAG("by_hand"):
    for name in ("apples", "pears"):
        keys = {"name": name, "source": {"root": "in", "file": name + "-{date}.csv"}, "target": {"table": name}}
        OurLoad(task_id=name, feed=Feed.model_validate(keys), files=[])
"""


def ago(days):
    return TODAY - timedelta(days)


def feed_url(name, *steps):
    return "/".join([f"/csv-ingest/dags/load_{name}/feeds/{name}", *map(str, steps)])


@pytest.fixture(scope="module")
def settings():
    return {"core__auth_manager": "tests.provider.picky_auth.PickyAuthManager"}


@pytest.fixture(scope="module")
def feeds(deployment):
    """Where the feed files are once Airflow has parsed them."""
    return deployment.airflow.dags / "moved"


@pytest.fixture(scope="module")
def airflow(deployment, feeds):
    airflow = deployment.airflow
    site = deployment.site
    write_history(airflow.dags, site.dsn)

    def add(name, more="", target=""):
        text = f"name: {name}\nsource: {{file: '{name}-{{date}}.csv', optional: true}}\n"
        (airflow.dags / "feeds" / f"{name}.yaml").write_text(f"{text}target: {{table: {name}, {target}}}\n{more}")

    add("depot", target="conn_id: down")
    add("ungranted", target="conn_id: ungranted")
    add("archive", "airflow: {is_paused_upon_creation: false}")
    for name in ["mended", "gone", *(f"filler_{number}" for number in range(FILLERS))]:
        add(name)
    (airflow.dags / "feeds" / "typo.yaml").write_text("name: typo\nsorce: {}")
    (airflow.dags / "by_hand.py").write_text(BY_HAND)
    role = f"ungranted_{uuid.uuid4().hex}"
    site.sql(f"create role {role} login password 'hunter2pw'")
    ungranted = psycopg.conninfo.make_conninfo(site.dsn, user=role, password="hunter2pw")
    airflow.env["AIRFLOW_CONN_UNGRANTED"] = as_url(ungranted, "postgres")
    airflow.env["AIRFLOW_CONN_DOWN"] = f"postgres://user:hunter2pw@127.0.0.1:{free_port()}/db"
    try:
        airflow.run("dags", "reserialize")
        shutil.move(airflow.dags / "feeds", feeds)
        airflow.start("api-server")
        yield airflow
    finally:
        site.sql(f"drop role {role}")


@pytest.fixture(scope="module")
def load(deployment, airflow, feeds):
    def load(name, day, rows):
        file = airflow.dags / "incoming" / f"{name}-{day}.csv"
        file.write_text(f"id,sku,quantity\n{rows}")
        try:
            return load_file(Feed.from_yaml(feeds / f"{name}.yaml"), file, deployment.site.conn)
        except ValidationError as error:
            return error.result

    return load


def get(airflow, path, user="admin"):
    headers = {"Authorization": f"Bearer {airflow.login(user)}"} if user else {}
    return httpx.get(airflow.url + path, headers=headers, timeout=60, follow_redirects=True)


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def row_of(board, name):
    [row] = [row for row in board.split("<tr>") if re.match(f'<th class="name"><a [^>]*>{name}</a>', row)]
    return row


def downloads(airflow, path):
    """Follow each of a page's links to one load's bad rows. Gives the rows by the name of the file."""
    links = set(re.findall(r'href="([^"]*/loads/\d+/rejects.csv)"', get(airflow, path).text))
    responses = [get(airflow, link) for link in links]
    return {
        response.headers["content-disposition"].split('"')[1]: list(
            csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")))
        )
        for response in responses
    }


@pytest.fixture(scope="module")
def board(airflow):
    return get(airflow, "/csv-ingest/").text


@pytest.fixture
def page(airflow):
    with browser_page(airflow.url, airflow.login()) as page:
        yield page


@pytest.mark.parametrize(("user", "board", "others"), [(None, 401, 401), ("admin", 200, 200), ("viewer", 200, 403)])
def test_every_page_needs_a_login_and_the_right_to_read_its_dag(airflow, deployment, user, board, others):
    load_id = deployment.site.value("select max(id) from csv_ingest.loads where feed = 'payments'")
    pages = ["/csv-ingest/dags/load_payments", "/csv-ingest/dags/load_payments/rejects.csv"]
    pages += [feed_url("payments", *steps) for steps in [(), ("days", TODAY), ("loads", load_id, "rejects.csv")]]
    assert get(airflow, "/csv-ingest/", user).status_code == board
    assert {get(airflow, page, user).status_code for page in pages} == {others}


def test_the_board_shows_only_the_feeds_that_a_user_may_read(airflow):
    board = get(airflow, "/csv-ingest/", "viewer").text
    assert "load_orders" in board and "payments" not in board


def test_one_feeds_address_gives_no_rows_of_another(airflow, deployment):
    load_id = deployment.site.value("select max(id) from csv_ingest.loads where feed = 'payments' and rejected > 0")
    assert get(airflow, feed_url("orders", "loads", load_id, "rejects.csv"), "viewer").status_code == 404
    assert "n/a" not in get(airflow, feed_url("orders", "days", ago(2)) + f"?load={load_id}", "viewer").text


@pytest.mark.parametrize(
    "mark", ["loaded", "corrected", "partial", "accepted", "late", "missing", "refused", "alarm", "dismissed"]
)
def test_the_board_shows_each_state_although_one_database_is_down(board, mark):
    assert f'<a class="cell {mark}"' in board


def test_text_from_a_file_is_escaped(airflow):
    for path in ("/csv-ingest/", feed_url("returns"), feed_url("payments", "days", ago(2))):
        page = get(airflow, path).text
        assert "&lt;script&gt;" in page and "<script>" not in page


def test_all_bad_rows_of_a_refused_file_can_be_downloaded_from_its_feed(airflow):
    files = downloads(airflow, feed_url("returns"))
    assert [len(rows) for name, rows in files.items() if name.startswith(f"returns-{ago(1)}.load-")] == [60]


def test_a_refused_correction_shows_its_own_rows(airflow, load):
    load("payments", ago(30), numbered(1, 20, "{},a,1\n") + "21,a,earlier\n")
    refusal = load("payments", ago(30), "1,a,corrected\n")
    day = get(airflow, feed_url("payments", "days", ago(30))).text
    rows = text_of(day.partition('id="bad-rows"')[2])
    assert f"load {refusal.load_id}, refused" in rows and "corrected" in rows and "earlier" not in rows
    files = downloads(airflow, feed_url("payments", "days", ago(30)))
    assert [row["value"] for row in files[f"payments-{ago(30)}.load-{refusal.load_id}.rejects.csv"]] == ["corrected"]


def test_a_day_has_its_own_bad_rows_in_pages_and_in_a_file(airflow, board):
    path = feed_url("payments", "days", ago(5))
    [(name, rows)] = downloads(airflow, path).items()
    assert name.startswith(f"payments-{ago(5)}.") and len(rows) == 120
    first = get(airflow, path).text
    assert "100 of 120 are on this page" in first and "1,000 rows, of which 120 are set aside" in first
    [more] = re.findall(r'href="([^"#]*)#bad-rows">More rows', first)
    assert "20 of 120 are on this page" in get(airflow, html.unescape(more)).text
    assert f'aria-label="{ago(5)} rows set aside"' in row_of(board, "payments")


def test_old_problems_are_on_the_board_on_the_feeds_page_and_in_status(airflow, deployment, feeds):
    month = Period.containing(TODAY, "month").shifted(-2)
    board = get(airflow, "/csv-ingest/?days=7").text
    old = {"returns": f"{ago(25)} refused", "payments": f"{ago(18)} alarm", "rebates": f"{month} missing"}
    for name, problem in old.items():
        assert problem in text_of(row_of(board, name))
        assert problem in text_of(get(airflow, feed_url(name) + "?days=7").text)
        done = csv_ingest("status", feeds / f"{name}.yaml", "--dsn", deployment.site.dsn, "--json")
        assert problem in [f"{day['day']} {day['state']}" for day in json.loads(done.stdout)["problems"]]


def test_a_row_names_its_missing_day_and_not_the_one_that_is_only_late(board):
    row = text_of(row_of(board, "shipments"))
    assert f"{ago(6)} missing" in row and "late" not in row


def test_a_day_names_the_sender_that_is_missing(airflow):
    assert "Not loaded: store quay" in text_of(get(airflow, feed_url("tills", "days", ago(2))).text)


def test_a_refused_day_clears_when_its_original_is_put_back(airflow, load):
    states = []
    for rows in ("1,a,1\n", "1,a,x\n", "1,a,1\n"):
        load("mended", ago(3), rows)
        states += re.findall(
            r'id="state"><span class="tag (\w+)', get(airflow, feed_url("mended", "days", ago(3))).text
        )
    assert states == ["loaded", "refused", "loaded"]


def test_any_load_and_any_day_of_a_long_history_can_be_reached(airflow, load):
    for back in range(120):
        load("archive", ago(back), f"{back},a,{'x' if back == 110 else 1}\n")
    first = get(airflow, feed_url("archive")).text
    [older] = re.findall(r'href="([^"#]*)#all-loads">Older loads', first)
    assert f"archive-{TODAY}.csv" not in first and f"archive-{TODAY}.csv" in get(airflow, html.unescape(older)).text
    assert get(airflow, feed_url("archive") + "?status=refused").text.partition('id="loads"')[2].count("<tbody") == 1
    assert f"archive-{ago(119)}.csv" in get(airflow, feed_url("archive", "days") + f"?day={ago(119)}").text
    assert f'aria-label="{ago(110)} refused"' in get(airflow, f"/csv-ingest/?until={ago(100)}").text


def test_a_locked_table_affects_only_its_own_feed(airflow, deployment):
    with psycopg.connect(deployment.site.dsn) as other:
        other.execute("alter table campaigns add more int")
        board = get(airflow, "/csv-ingest/").text
        other.rollback()
    assert "is locked" in row_of(board, "campaigns") and "cell loaded" in row_of(board, "campaigns")
    assert board.count(">unknown<") == 2  # depot and ungranted, as always


def test_a_database_that_hangs_is_named(airflow, deployment):
    with psycopg.connect(deployment.site.dsn) as other:
        other.execute("lock table csv_ingest.loads")
        pages = [get(airflow, path).text for path in ("/csv-ingest/", feed_url("orders"))]
    for page in pages:
        assert "postgres_default did not answer" in page and "Nothing has been loaded" not in page


@pytest.mark.parametrize(("name", "cause"), [("depot", "connection failed"), ("ungranted", "permission denied")])
def test_a_database_that_cannot_be_read_is_named_without_its_password(airflow, board, name, cause):
    pages = [get(airflow, feed_url(name, *steps)).text for steps in [(), ("days", TODAY), ("rejects.csv",)]]
    for page in [row_of(board, name), *pages]:
        assert cause in page and "hunter2pw" not in page and "Nothing has been loaded" not in page


@pytest.mark.parametrize(
    ("path", "user", "cause"),
    [
        ("/csv-ingest/dags/broken_feed_typo", "admin", "unknown key"),
        ("/csv-ingest/dags/load_payments", "viewer", "may not read"),
        ("/csv-ingest/dags/other", "admin", "loads no CSV feed"),
        ("/csv-ingest/nowhere", "admin", "Not Found"),
        ("/csv-ingest/?until=9999-12-31", "admin", "address is wrong"),
        ("/csv-ingest/", None, "Log in"),
    ],
)
def test_a_page_that_cannot_be_shown_says_why_in_words(airflow, path, user, cause):
    response = get(airflow, path, user)
    assert response.headers["content-type"].startswith("text/html") and cause in response.text


def test_a_broken_feed_shows_its_error(board):
    assert "unknown key" in row_of(board, "broken_feed_typo")


def test_the_feeds_of_a_hand_written_dag_appear(airflow, board):
    assert "/dags/by_hand/plugin/loads" in row_of(board, "apples")
    assert "/dags/by_hand/feeds/pears" in row_of(board, "pears")
    assert "This DAG also loads pears" in text_of(get(airflow, "/csv-ingest/dags/by_hand").text)


def test_paused_feeds_replaced_loads_and_accepted_alarms_are_marked(airflow, board):
    assert "paused" in row_of(board, "orders") and "paused" not in row_of(board, "archive")
    loads = text_of(get(airflow, feed_url("stock")).text.partition('id="loads"')[2])
    assert re.search(r" ([\d,]+) : \1 inserted", loads)
    assert loads.count("replaced by") == 1 and loads.count("alarm accepted") == 1


@pytest.mark.slow
@pytest.mark.system
def test_a_person_dismisses_an_alarm_whose_file_is_gone(airflow, load, page):
    load("gone", ago(2), "1,a,1\n")
    load("gone", ago(1), "1,a,1\n")
    (airflow.dags / "incoming" / f"gone-{ago(1)}.csv").unlink()
    page.goto(f"{airflow.url}/plugin/deliveries")
    frame = page.frame_locator("iframe")
    frame.get_by_label(f"{ago(1)} alarm", exact=True).click()
    frame.get_by_label("Reason").fill(SCRIPT)
    frame.get_by_role("button", name="Dismiss").click()
    expect(frame.locator("#events")).to_contain_text(f"admin dismissed this day: {SCRIPT}")
    expect(frame.locator("#state")).to_contain_text("alarm accepted")


@pytest.mark.slow
@pytest.mark.system
def test_a_person_runs_a_day_again_and_follows_the_link_to_the_run(airflow, page):
    page.goto(f"{airflow.url}/plugin/deliveries")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name=f"{ago(6)} missing").first.click()
    frame.get_by_role("button", name="Run again").click()
    expect(frame.locator("#events")).to_contain_text("admin pressed Run again")
    frame.locator("#events a").click()
    expect(page).to_have_url(re.compile("/dags/load_shipments/runs/manual__"))
    assert [run["conf"] for run in airflow.runs("load_shipments")] == [{"day": str(ago(6))}]


@pytest.mark.slow
@pytest.mark.system
def test_another_feed_opens_inside_its_own_dag(airflow, page):
    page.goto(f"{airflow.url}/dags/load_orders/plugin/loads")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Deliveries").click()
    expect(page).to_have_url(f"{airflow.url}/plugin/deliveries")
    frame.get_by_role("link", name="returns", exact=True).click()
    expect(page).to_have_url(f"{airflow.url}/dags/load_returns/plugin/loads")
    expect(frame.locator("h1")).to_have_text("Deliveries / returns")
    with page.expect_download() as download:
        frame.get_by_role("link", name="Download 60 rows").click()
    assert download.value.suggested_filename.startswith(f"returns-{ago(1)}.")
    assert SCRIPT in download.value.path().read_text()


@pytest.mark.slow
@pytest.mark.system
@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(13, 19, 34)")])
def test_all_is_in_view_at_1366_px_with_50_feeds(airflow, tmp_path, scheme, background):
    pictures = Path(os.environ.get("CSV_INGEST_SCREENSHOTS", tmp_path))
    with browser_page(airflow.url, airflow.login(), scheme) as page:
        frame = page.frame_locator("iframe")

        def check(name, last_element):
            expect(last_element).to_be_attached()
            expect(frame.locator("body")).to_have_css("background-color", background)
            page.screenshot(path=pictures / f"{name}-{scheme}.png")
            assert frame.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")
            last_element.scroll_into_view_if_needed()
            page.screenshot(path=pictures / f"{name}-end-{scheme}.png")

        page.goto(f"{airflow.url}/plugin/deliveries")
        check("board", frame.locator(".grid tbody tr").last)
        assert frame.locator(".grid tbody tr").count() > 50
        expect(frame.locator(".legend")).to_be_in_viewport(ratio=1)
        expect(frame.locator("thead th").last).to_be_in_viewport(ratio=0.99)

        frame.get_by_role("link", name=f"{ago(1)} refused").first.click()
        expect(frame.locator("#rejects code").get_by_text(SCRIPT, exact=True)).to_be_visible()
        check("day", frame.locator("#rejects tr").last)

        page.goto(f"{airflow.url}/dags/load_payments/plugin/loads")
        check("feed", frame.locator("#loads tr").nth(12))


def test_an_import_error_is_named_and_its_feeds_stay(airflow):
    """It comes last, since it leaves the DAGs stale."""
    dag_file = airflow.dags / "csv_feeds.py"
    dag_file.write_text(dag_file.read_text() + "\nimport not_installed\n")
    (airflow.dags / "new.py").write_text("# airflow DAG\nfrom airflow_csv_ingest import bild_dags\n")
    airflow.run("dags", "reserialize", check=False)
    board = get(airflow, "/csv-ingest/").text
    assert "No module named 'not_installed'" in text_of(board) and "bild_dags" in board
    assert "import error" in row_of(board, "orders") and "not_installed" in get(airflow, feed_url("orders")).text
    for_viewer = get(airflow, "/csv-ingest/", "viewer").text
    assert "has an import error" in for_viewer and "not_installed" not in for_viewer
