"""The manual's examples, each page from a fresh copy of `dags/` and an empty database."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import yaml

from airflow_csv_ingest import Feed
from airflow_csv_ingest.cli import build_parser
from airflow_csv_ingest.feed.document import as_yaml, merged
from devtools import references
from devtools.airflow import Airflow
from devtools.postgres import as_url

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
MINIMAL_FEED = {"name": "t", "source": {"root": ".", "file": "t.csv"}, "target": {"table": "t"}}


@pytest.fixture(scope="module")
def airflow(server, tmp_path_factory):
    with Airflow(tmp_path_factory.mktemp("airflow"), server, server) as airflow:
        yield airflow


def pages_with_examples():
    for page in PAGES:
        text = page.read_text()
        if BLOCK.search(text):
            yield pytest.param(page, id=page.name, marks=[pytest.mark.system] if "\ngpg " in text else [])


@pytest.mark.slow
@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples(page, airflow, dsn, tmp_path):
    shutil.copytree(PROJECT / "dags", tmp_path / "dags")
    env = airflow.env | {"CSV_INGEST_DSN": dsn, "AIRFLOW_CONN_POSTGRES_DEFAULT": as_url(dsn, "postgres")}
    env["AIRFLOW__CORE__DAGS_FOLDER"] = str(tmp_path / "dags")

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    output = ""
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text)
        if language == "sh":
            output = run("bash", "-euo", "pipefail", "-c", text)
        elif language == "python":
            output = run(sys.executable, *([title] if title else ["-c", text]))
        elif language == "text":
            assert text.strip() in output
        elif language == "yaml":
            Feed.from_text(as_yaml(merged(MINIMAL_FEED, yaml.safe_load(text))), page)
        elif language == "sql" and not title:
            with psycopg.connect(dsn) as conn:
                assert conn.execute(text).fetchall()
        elif language == "console":
            for command in re.findall(r"^csv-ingest ([^|>\n]*)", text, re.MULTILINE):
                build_parser().parse_args(shlex.split(command))
        else:
            assert title, f"nothing checks a {language!r} block"


def anchors(page):
    """The anchors of a page's headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, PROJECT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)


def test_make_targets_exist():
    manual = "\n".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:^|`)make ([\w-]+)", manual, re.MULTILINE))
    targets = set(re.findall(r"^([\w-]+):", (PROJECT / "Makefile").read_text(), re.MULTILINE))
    assert "test" in named
    assert named <= targets


def test_the_generated_pages_are_current():
    assert {name: (references.DOCS / name).read_text("utf-8") for name in references.pages()} == references.pages()


def test_the_ledgers_page_names_every_table_and_every_column_of_loads(site):
    site.define("id int primary key").load("id\n1\n")
    names = site.sql(
        """select distinct case when table_name = 'loads' then column_name else table_name end
           from information_schema.columns where table_schema = 'csv_ingest'"""
    )
    page = (references.DOCS / "ledger.md").read_text()
    assert names and [name for (name,) in names if f"`{name}`" not in page] == []
