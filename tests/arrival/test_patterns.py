from datetime import date

import pytest

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.arrival import Inbox, Memory, Store
from airflow_csv_ingest.arrival.listing import require_feed_path
from airflow_csv_ingest.feed import FilePattern

DAY = date(2026, 10, 2)


@pytest.mark.parametrize(
    ("pattern", "name", "day", "fields"),
    [
        ("a-{date}.csv", "a-2026-10-02.CSV.gz", DAY, {}),
        ("{date:%Y/%m}/a_{date:%d%m%y}.csv", "2026/10/a_021026.csv", DAY, {}),
        ("{store}-{date:%d%b%Y}-{date:%H%M}.csv", "north-east-02OCT2026-2359.csv", DAY, {"store": "north-east"}),
        ("**/a[0-9]?.csv", "x/y/a1b.csv", None, {}),
        ("a-{date:%Y-%m}.csv", "a-2026-10.csv", date(2026, 10, 1), {}),
    ],
)
def test_what_a_name_says(pattern, name, day, fields):
    match = FilePattern(pattern).match(name)
    assert (match.day, match.fields) == (day, fields)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("a-{date}.csv", "a-2026-02-30.csv"),
        ("*.csv", "x/a.csv"),
        ("a.csv", "aXcsv"),
        ("{date:%Y}/{date}.csv", "2025/2026-10-02.csv"),
    ],
)
def test_names_that_do_not_fit(pattern, name):
    assert FilePattern(pattern).match(name) is None


def test_temporary_excluded_and_put_away_files_are_passed_over(site, inbox):
    source = {
        "file": "**",
        "ready": "rename",
        "exclude": ["draft*", "old"],
        "archive": "done/{date:%Y}",
        "failed": "bad",
    }
    site.define(source=source)
    for name in [
        "a.csv",
        "x/y/b.csv",
        "a.PART",
        "a.tmp",
        "~$a.csv",
        ".a.csv",
        ".git/c.csv",
        "x/draft.csv",
        "old/c.csv",
        "done/2026/c.csv",
        "bad/c.csv",
    ]:
        site.write("", name=name)
    (site.root / "x" / "loop").symlink_to(site.root)
    assert sorted(file.path for file in inbox().scan().files) == ["a.csv", "x/y/b.csv"]


def test_only_folders_that_can_match_are_listed(site):
    site.define(source={"file": "{store}/{date:%Y/%m/%d}/*.csv", "ready": "rename"})
    for name in ("north/2026/10/02/a.csv", "north/2026/10/03/a.csv", "north/2025/10/02/a.csv"):
        site.write("", name=name)
    store, listed = Store.of(site.feed), []
    store.list = lambda folder, wanted, list=store.list: listed.append(folder) or list(folder, wanted)
    inbox = Inbox(site.feed, store, Memory())
    assert [file.path for file in inbox.scan([DAY]).files] == ["north/2026/10/02/a.csv"]
    assert listed == ["", "north/2026/10/02"]
    assert len(inbox.scan().files) == 3


@pytest.mark.parametrize(
    "path", ["../a.csv", "/etc/a.csv", "x/../../a.csv", "x//a.csv", "a.txt", ".secret/a.csv", "done/a.csv", "a\0.csv"]
)
def test_a_path_from_outside_must_be_the_feeds_own(site, path):
    source = site.define(source={"file": "**/*.csv", "archive": "done"}).feed.source
    assert require_feed_path(source, "x/a.csv")
    with pytest.raises(ValidationError):
        require_feed_path(source, path)
