"""Putting files away, and finding the files of a day."""

from datetime import date

import pytest

from airflow_csv_ingest import load_file
from airflow_csv_ingest.arrival.archive import archive_file
from airflow_csv_ingest.arrival.loading import load_files
from airflow_csv_ingest.arrival.search import locate, search_day
from airflow_csv_ingest.orders_loader.options import LoadOptions
from tests.site import ID_AND_V

ARCHIVING = {"ready": "rename", "archive": "archive/{date:%Y/%m}", "failed": "failed"}
ACCEPT = LoadOptions(accept=True)
NAME, DAY = "t-2026-10-01.csv", date(2026, 10, 1)


def tree(site):
    return {path.relative_to(site.root).as_posix(): path.read_text() for path in site.root.rglob("*") if path.is_file()}


def test_versions_are_archived_with_their_markers_and_never_overwritten(site, poll, inbox):
    site.define(ID_AND_V, source=ARCHIVING | {"ready": "marker"})
    for value in "ab":
        site.write(f"id,v\n1,{value}\n")
        site.write(value, name="t-2026-10-01.done")
        poll()
    assert tree(site) == {
        "archive/2026/10/t-2026-10-01.csv": "id,v\n1,a\n",
        "archive/2026/10/t-2026-10-01.done": "a",
        "archive/2026/10/t-2026-10-01~2.csv": "id,v\n1,b\n",
        "archive/2026/10/t-2026-10-01~2.done": "b",
    }
    site.sql("update t set v = 'spoiled'")
    list(load_files(inbox(), search_day(inbox(), DAY).finished, site.conn, options=LoadOptions(reload=True)))
    assert site.rows() == [("1", "b")] and len(tree(site)) == 4


def test_a_refused_file_goes_to_failed_with_its_reason_until_accepted(site, poll, inbox):
    site.define(ID_AND_V, source=ARCHIVING).write("id,v\n")
    poll()
    assert "min_rows" in tree(site)[f"failed/{NAME}.reason.txt"] and len(tree(site)) == 2
    search = search_day(inbox(), DAY)
    assert search.finished == [] and "was refused" in search.explanation
    files, _ = locate(inbox(), [NAME], DAY, retry_failed=True)
    assert [outcome.result.status for outcome in load_files(inbox(), files, site.conn, options=ACCEPT)] == ["loaded"]
    assert list(tree(site)) == [f"archive/2026/10/{NAME}"]


@pytest.mark.parametrize(("content", "archived"), [("id,v\n1,a\n", 1), ("id,v\nx,a\n", 2)])
def test_a_crash_between_commit_and_move_is_made_good(site, poll, content, archived):
    site.define(ID_AND_V, source={"ready": "rename"}).write(content)
    poll()
    site.define(source=ARCHIVING)
    assert poll() == [] and NAME not in tree(site) and len(tree(site)) == archived


@pytest.mark.parametrize("at_the_last_moment", [False, True])
def test_a_newer_upload_is_not_moved_in_place_of_the_loaded_one(site, inbox, at_the_last_moment):
    site.define(source=ARCHIVING).write("old")
    box = inbox()
    [found] = box.scan().files
    if at_the_last_moment:
        rename = box.store._rename
        box.store._rename = lambda *move: site.write("newer") and rename(*move)
    else:
        site.write("newer")
    assert archive_file(box, found, DAY) is None and tree(site) == {NAME: "newer"}


def test_a_folders_marker_follows_its_last_file(site, poll):
    site.define(ID_AND_V, source=ARCHIVING | {"file": "{date}/*.csv", "ready": "marker", "marker": "_SUCCESS"})
    for number, name in enumerate(["a.csv", "b.csv", "_SUCCESS"]):
        site.write(f"id,v\n{number},a\n", name=f"2026-10-01/{name}")
    assert len(poll()) == 2
    assert all(path.startswith("archive/2026/10/2026-10-01/") for path in tree(site)) and len(tree(site)) == 3


@pytest.mark.parametrize("source", [ARCHIVING, {"ready": "rename"}])
def test_a_stale_copy_never_undoes_a_correction_made_by_hand(site, poll, inbox, source):
    site.define(ID_AND_V, source=source).write("id,v\n1,wrong\n")
    poll()
    (mended := site.folder / NAME).write_text("id,v\n1,right\n")
    load_file(site.feed, mended, site.conn)
    for reload, status in ((False, "already_loaded"), (True, "refused")):
        [outcome] = load_files(inbox(), search_day(inbox(), DAY).finished, site.conn, options=LoadOptions(reload))
        assert outcome.result.status == status
    assert site.rows() == [("1", "right")]


def test_looking_back_brings_late_and_corrected_files_only(site, inbox):
    site.define(ID_AND_V, source={"ready": "rename", "lookback": "4d"})
    site.load("id,v\n1,a\n", day=6)
    site.load("id,v\n1,b\n", day=7)
    site.refusal("id,v\nx,a\n", day=9)
    for day in (5, 7, 8, 10, 11):
        site.write(f"id,v\n{day},new\n", day)
    search = search_day(inbox(), date(2026, 10, 10), look_back=True)
    assert [file.match.day.day for file in search.late_files + search.finished] == [7, 8, 10]


@pytest.mark.parametrize("source", [{"ready": "rename"}, ARCHIVING])
def test_yesterdays_file_under_a_fixed_name_does_not_pass_for_todays(site, inbox, source):
    def finished(day):
        return search_day(inbox(), date(2026, 10, day)).finished

    site.define(ID_AND_V, source=source | {"file": "stock.csv"}).write("id,v\n1,a\n", name="stock.csv")
    list(load_files(inbox(), finished(1), site.conn, DAY))
    assert finished(1) and not finished(2)
    site.write("id,v\n1,a\n", name="stock.csv")
    assert not finished(2)
    site.write("id,v\n1,b\n", name="stock.csv")
    assert [file.current_path for file in finished(2)] == ["stock.csv"]


@pytest.mark.parametrize(
    ("source", "name", "said"),
    [
        ({}, "T_2026-10-01.csv", "'T_2026-10-01.csv' is close"),
        ({}, f"{NAME}.part", f"'{NAME}.part' is close"),
        ({}, NAME, "still growing: 4 bytes"),
        ({"ready": "marker"}, NAME, "has no marker t-2026-10-01.done"),
        ({"root": "elsewhere"}, NAME, "is not there"),
    ],
)
def test_a_search_says_what_it_looked_for_and_saw(site, inbox, source, name, said):
    site.define(source=source).write("id,v", name=name)
    search = search_day(inbox(), DAY)
    assert (
        not search.finished
        and NAME in search.explanation
        and str(site.folder) in search.explanation
        and said in search.explanation
    )


@pytest.mark.parametrize("source", [{"ready": "rename"}, ARCHIVING | {"archive": "archive"}])
@pytest.mark.parametrize("retry_failed", [False, True])
def test_an_earlier_day_does_not_use_up_a_fixed_names_new_version(site, inbox, source, retry_failed):
    def run(day, retry_failed=False):
        day = date(2026, 10, day)
        paths = [file.path for file in search_day(inbox(), day, retry_failed=retry_failed).finished]
        files, _ = locate(inbox(), paths, day, retry_failed)
        return [
            outcome.file.current_path
            for outcome in load_files(inbox(), files, site.conn, day, LoadOptions(reload=retry_failed))
        ]

    site.define(ID_AND_V, source=source | {"file": "stock.csv"})
    for day in (1, 2, 3):
        site.write(f"id,v\n1,{day}\n", name="stock.csv")
        assert day == 3 or run(day) == ["stock.csv"]
    assert run(1, retry_failed) == ["archive/stock.csv"] * ("archive" in source)
    assert run(3) == ["stock.csv"] and site.rows() == [("1", "3")]


def test_a_numbered_version_loaded_by_hand_is_still_of_its_day(site):
    site.define(ID_AND_V, source=ARCHIVING).load("id,v\n1,later\n", day=2)
    result = site.load("id,v\n1,mended\n", name="failed/t-2026-10-01~2.csv")
    assert (result.file, result.day, result.superseded) == (NAME, DAY, 1)


@pytest.mark.parametrize(
    ("setup", "guard"),
    [
        ("alter table t add check (v <> 'a' or 'secret' = '')", []),
        ("select", ["select 'secret'"]),
        (
            """create function f() returns trigger language plpgsql as $$ begin raise 'secret'; end $$;
               create trigger f before insert on t for each row execute function f()""",
            [],
        ),
    ],
)
def test_the_reason_in_the_vendors_folder_quotes_nothing_of_ours(site, poll, setup, guard):
    site.define(ID_AND_V, source=ARCHIVING, checks={"sql": guard}).sql(setup)
    site.write("id,v\n1,a\n")
    poll()
    assert "secret" in site.value("select error from csv_ingest.loads")
    assert "secret" not in str(tree(site))


def test_a_manifest_is_archived_beside_a_marker(site, poll):
    site.define(ID_AND_V, source={"ready": "marker", "archive": "done"}).write("id,v\n1,a\n")
    site.write('{"rows": 1}', name="t-2026-10-01.manifest.json")
    site.write("", name="t-2026-10-01.done")
    poll()
    assert [path.partition("/")[0] for path in tree(site)] == ["done"] * 3


def test_the_name_of_the_archive_excludes_only_folders(site, poll):
    site.define(ID_AND_V, source={"ready": "rename", "archive": "t-{date:%Y}"}).write("id,v\n1,a\n")
    assert poll() == [(NAME, "loaded")]
