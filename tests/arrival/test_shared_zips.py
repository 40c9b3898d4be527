"""Several feeds read one zip. It moves only when each is done with it."""

import threading
from contextlib import closing

import pytest

from airflow_csv_ingest import Feed
from airflow_csv_ingest.arrival.watch import FileLoader
from airflow_csv_ingest.feed import read_feeds
from tests.loader.test_file_shapes import zipped

NAME = "export-2026-10-01.zip"
FEED = """name: {name}
source: {{root: ../in, file: "export-{{date}}.zip", member: {name}.csv, archive: done, failed: bad, {ready}}}
target: {{table: {table}, key: id, conn_id: {conn_id}}}
columns: {{id: int}}
"""


def define(site, name, ready="ready: rename", table=None, conn_id="one"):
    path = site.folder / "feeds" / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(FEED.format(name=name, ready=ready, table=table or name, conn_id=conn_id))


def poll(site, name):
    """One look by one feed. Gives the files that are then under the root."""
    feed = Feed.from_yaml(site.folder / "feeds" / f"{name}.yaml")
    loader = FileLoader(lambda feed: site.conn)
    with closing(loader.open_store(feed)) as store:
        loader(feed, store, threading.Event())
    return sorted(path.relative_to(site.root).as_posix() for path in site.root.rglob("*.zip"))


@pytest.fixture
def two_feeds(site):
    for name in "ab":
        define(site, name)
    site.write(zipped({"a.csv": "id\n1\n", "b.csv": "id\n2\n"}), name=NAME)


def test_the_last_feed_archives_it(site, two_feeds):
    assert [poll(site, name) for name in "aab"] == [[NAME], [NAME], [f"done/{NAME}"]]
    assert site.rows("table a union all table b") == [("1",), ("2",)]


def test_it_goes_to_failed_only_after_the_other_feeds_have_had_it(site, two_feeds):
    site.write(zipped({"a.csv": "id\nbad\n", "b.csv": "id\n2\n"}), name=NAME)
    assert [poll(site, name) for name in "aba"] == [[NAME], [NAME], [f"bad/{NAME}"]]
    assert site.rows("table b") == [("2",)]


def test_it_waits_for_a_feed_whose_file_is_broken(site, two_feeds):
    define(site, "b", ready="ready: [")
    assert poll(site, "a") == [NAME]


def test_under_stable_it_is_copied_once(site, two_feeds):
    for name in "ab":
        define(site, name, ready="stable_for: 0s")
    assert [poll(site, name) for name in "abab"][-1] == [f"done/{NAME}", NAME]


def test_two_members_may_fill_one_table(site, two_feeds):
    define(site, "b", table="a")
    assert [poll(site, name) for name in "ab"][-1] == [f"done/{NAME}"]
    assert site.rows("table a") == [("1",), ("2",)]


def test_feeds_that_move_one_zip_need_one_database(site, two_feeds):
    define(site, "b", conn_id="two")
    _, errors = read_feeds(site.folder / "feeds")
    assert "reads the same zips" in str(*errors.values())
