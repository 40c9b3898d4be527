"""Symbolic links and unreadable entries, in a local folder and over SFTP."""

import os
import subprocess

import pytest

from airflow_csv_ingest import FeedError, TemporaryError
from airflow_csv_ingest.arrival import Store
from tests.site import CSV_INGEST, ID_AND_V

NAME = "t-2026-10-01.csv"
ROWS = "id,v\n1,a\n"


@pytest.fixture(params=["local", "sftp"])
def source(request, site):
    site.sql(f"create table t ({ID_AND_V})")
    return {"root": request.getfixturevalue(request.param).root, "ready": "rename"}


@pytest.fixture
def outside(site):
    folder = site.folder / "outside"
    folder.mkdir()
    (folder / NAME).write_text(ROWS)
    return folder


@pytest.mark.parametrize(
    ("pattern", "link", "target", "path"),
    [
        ("t-{date}.csv", NAME, f"../outside/{NAME}", NAME),
        ("**/t-{date}.csv", "sub", "../outside", f"sub/{NAME}"),
        ("sub/t-{date}.csv", "sub", "../outside", f"sub/{NAME}"),
    ],
)
def test_a_link_out_of_the_root_is_not_followed(site, poll, source, outside, caplog, pattern, link, target, path):
    site.define(source=source | {"file": pattern})
    (site.root / link).symlink_to(target)
    assert poll() == []
    assert f"{link!r} is passed over: it is a link that leads out of the root" in caplog.text
    store = Store.of(site.feed)
    assert store.info(path) is None
    with store.fetched(path, 1000) as open_file, pytest.raises((FileNotFoundError, TemporaryError)):
        open_file()


def test_a_link_inside_the_root_loads_and_its_content_is_archived(site, poll, source):
    site.define(source=source | {"archive": "done"})
    real = site.write(ROWS, name="data/real.txt")
    (site.root / NAME).symlink_to("data/real.txt")
    assert poll() == [(NAME, "loaded")] and poll() == []
    assert not (site.root / NAME).is_symlink()
    assert not (site.root / "done" / NAME).is_symlink()
    assert (site.root / "done" / NAME).read_text() == real.read_text() == ROWS


def test_the_root_may_be_a_link_and_the_archive_may_lie_outside(site, poll, source):
    (site.folder / "inbox").symlink_to("in")
    site.define(source=source | {"root": source["root"] + "box", "archive": "../done/{date:%Y}"})
    site.write(ROWS)
    assert poll() == [(NAME, "loaded")]
    assert (site.folder / "done/2026" / NAME).read_text() == ROWS


def test_nothing_is_written_through_a_link(site, source, outside):
    store = Store.of(site.define(source=source).feed)
    site.write("other", name="a.csv")
    (site.root / "done").symlink_to("../outside")
    (site.root / "reason.txt").symlink_to(f"../outside/{NAME}")
    with pytest.raises(FeedError, match=r"source\.archive"):
        store.move("a.csv", "done/2026/a.csv", store.info("a.csv").version)
    store.write("reason.txt", "refused")
    assert {path.name: path.read_text() for path in outside.iterdir()} == {NAME: ROWS}


def test_loops_and_dangling_links_do_not_stop_a_feed(site, poll, source, caplog):
    site.define(source=source | {"file": "**/t-{date}.csv"})
    site.write(ROWS)
    for folder, other in ("ab", "ba"):
        (site.root / folder).mkdir()
        (site.root / folder / "link").symlink_to(f"../{other}")
    (site.root / "latest").symlink_to("latest")
    (site.root / "t-2026-10-02.csv").symlink_to("nothing")
    assert poll() == [(NAME, "loaded")]
    assert "'t-2026-10-02.csv' is passed over" in caplog.text


def test_over_sftp_only_an_unreadable_folder_among_many_is_passed_over(site, poll, sftp, caplog):
    site.define(ID_AND_V, source={"root": sftp.root, "ready": "rename", "file": "**/t-{date}.csv"})
    site.write(ROWS)
    site.write(ROWS, name=f"private/{NAME}")
    sftp.unreadable.add("/in/private")
    assert poll() == [(NAME, "loaded")]
    assert "'private' is passed over: no permission" in caplog.text
    site.define(source={"root": sftp.root, "file": "private/t-{date}.csv"})
    with pytest.raises(FeedError, match="no permission to read the folder private"):
        poll()


def test_unreadable_entries_are_named_and_the_rest_loads(site):
    site.define(ID_AND_V, source={"ready": "rename", "file": "**/t-{date}.csv"})
    site.write(ROWS, day=1).chmod(0)
    site.write(ROWS, day=2)
    (site.root / "lost+found").mkdir(mode=0)
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    command = [*as_a_user, CSV_INGEST, "watch", site.feed_file, "--dsn", site.dsn, "--once"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    (site.root / "lost+found").rmdir()
    assert "'lost+found' is passed over" in done.stderr
    assert f"{NAME}: cannot be read" in done.stderr
    assert done.returncode == 75
    assert site.rows() == [("1", "a")]
