"""The parts that one marker or manifest vouches for are one delivery."""

import gzip
import hashlib
import json
import shutil
import time
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_csv_ingest import FeedError, ValidationError, load_file
from airflow_csv_ingest.arrival import Store
from airflow_csv_ingest.arrival.loading import load_files
from airflow_csv_ingest.arrival.search import search_day
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.orders_loader.options import LoadOptions
from airflow_csv_ingest.reporting.rejects import read_rejects
from tests.site import csv_ingest

DAY = date(2026, 10, 1)
SET = "2026-10-01/part-*.csv"
SOURCE = {"file": "{date}/part-*.csv", "several": "parts", "ready": "marker", "marker": "_SUCCESS"}
BY_MANIFEST = {"ready": "manifest", "manifest": "manifest.json", "stable_for": "0s"}
QUERY = "select id, v from t order by id"


def define(site, mode="snapshot", source=None, **keys):
    target = {"mode": mode, "key": "id"} | ({"day_column": "day"} if mode == "replace_day" else {})
    keys.setdefault("columns", {"id": "int", "v": "text"})
    return site.define(source=SOURCE | (source or {}), target=target, **keys)


def send(site, parts, day=1, marker=("_SUCCESS", "")):
    """Write parts, each by the text after `part-`, and then the marker. Gives the first part."""
    paths = [site.write(text, name=f"2026-10-{day:02}/part-{name}.csv") for name, text in parts.items()]
    time.sleep(0.01)  # past the clock's tick, so that this marker differs from the last
    if marker:
        site.write(marker[1], name=f"2026-10-{day:02}/{marker[0]}")
    return paths[0]


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def refusal(site, part):
    with pytest.raises(ValidationError) as refused:
        load_file(site.feed, part, site.conn)
    return str(refused.value)


@pytest.mark.parametrize("mode", ["upsert", "append", "replace_day", "snapshot", "history"])
def test_parts_load_as_one_once_their_marker_is_there(site, poll, mode):
    send(define(site, mode), {0: "id,v\n1,a\n", 1: ""}, marker=None)
    assert poll() == []
    send(site, {2: "v,id\nb,2\n", 3: "id,v\n"})
    assert poll() == [(SET, "loaded")] and poll() == []
    assert site.sql(QUERY) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("kind", ["sftp", "ftp"])
def test_parts_on_a_server(site, poll, request, kind):
    send(define(site, source={"root": request.getfixturevalue(kind).root}), {0: "id,v\n1,a\n", 1: "id,v\n2,a\n"})
    assert poll() == [(SET, "loaded")] and poll() == []
    assert site.sql(QUERY) == [(1, "a"), (2, "a")]


def test_parts_in_a_bucket_are_each_downloaded_once_and_archived(site, poll, bucket):
    define(site, source={"root": bucket.root, "archive": "done"})
    for number in range(10):
        bucket.put(f"2026-10-01/part-{number}.csv", f"id,v\n{number},a\n")
    bucket.put("2026-10-01/_SUCCESS", "")
    assert poll() == [(SET, "loaded")]
    assert len(site.rows()) == bucket.requests("GET", "2026-10-01/part-") == 10
    assert len(bucket.contents()) == 11 and all(key.startswith("done/") for key in bucket.contents())


@pytest.mark.parametrize("archive", [None, "done"])
def test_a_rerun_with_new_names_replaces_the_day(site, poll, archive):
    send(define(site, "append", {"archive": archive}), {"0-a": "id,v\n1,a\n", "1-a": "id,v\n2,a\n"})
    poll()
    shutil.rmtree(site.root / "2026-10-01")
    send(site, {"0-b": "id,v\n1,b\n2,b\n3,b\n"})
    assert poll() == [(SET, "loaded")]
    assert site.sql(QUERY) == [(1, "b"), (2, "b"), (3, "b")]


def test_a_new_part_waits_for_a_new_marker(site, poll):
    send(define(site), {0: "id,v\n1,a\n"})
    poll()
    send(site, {1: "id,v\n2,a\n"}, marker=None)
    assert poll() == []


def test_naming_one_part_loads_the_set(site):
    send(define(site), {0: "id,v\n1,a\n"})
    site.write(gzip.compress(b"id,v\n2,a\n"), name="2026-10-01/part-1.csv.gz")
    result = load_file(site.feed, site.root / "2026-10-01/part-0.csv", site.conn)
    assert (result.file, result.files, result.rows) == (SET, ["2026-10-01/part-0.csv", "2026-10-01/part-1.csv"], 2)


def test_the_command_loads_a_set_once_if_all_its_parts_are_named(site):
    folder = send(define(site), {0: "id,v\n1,a\n", 1: "id,v\n2,a\n"}).parent
    done = csv_ingest("load", site.feed_file, *folder.glob("part*"), "--dsn", site.dsn, "--json")
    assert [json.loads(line)["rows"] for line in done.stdout.splitlines()] == [2]


@pytest.mark.parametrize(
    ("second", "place"),
    [
        ("id,v\n3,a\nx,a\n", "part-1.csv, line 3: column id"),
        ("id,v\n3,a\n2,b\n", "2026-10-01/part-0.csv, line 3 and 2026-10-01/part-1.csv, line 3"),
        ('id,v\n3,"a\n', "part-1.csv, line 2"),
        ("id,v,w\n3,a,a\n", "part-1.csv, line 1: its columns are not those of"),
        ("id,v\n3,a\n4,b\nTotal,\n", "part-1.csv, line 4"),
        (b"id,v\n3,\xff\n", "part-1.csv, line 2"),
    ],
)
def test_a_message_names_the_part_and_its_line(site, second, place):
    assert place in refusal(site, send(define(site), {0: "id,v\n1,a\n2,a\n", 1: second}))


def test_a_rejected_row_has_its_part_and_its_line(site, poll):
    site.sql("create table t (id int primary key, v text check (v <> 'no'))")
    send(define(site, checks={"max_bad_rows": 3}), {0: "id,v\n1,a\nx,a", 1: "id,v\ny,a\n4,no\n5,a\n"})
    poll()
    rejects = [(row.file[-10:], row.line, row.raw) for row in read_rejects(Ledger.find(site.conn, site.feed), page=1)]
    assert rejects == [("part-0.csv", 3, "x,a"), ("part-1.csv", 2, "y,a"), ("part-1.csv", 3, "4,no")]


def test_each_part_has_its_own_footer_and_expressions_span_them(site, poll):
    columns = {"id": "int", "v": {"type": "text", "sql": "id * 2"}}
    define(site, columns=columns, format={"footer": r"^END (?P<rows>\d+)"})
    send(site, {0: "id\n1\n2\nEND 2\n", 1: "id\n3\nEND 1\n"})
    poll()
    assert site.sql(QUERY) == [(1, "2"), (2, "4"), (3, "6")]


def test_a_note_on_one_part_names_it(site):
    part = send(define(site, format={"skip": "^#"}), {0: "id,v\n1,a\n", 1: "id,v\n2,a\n# note\n"})
    [note] = load_file(site.feed, part, site.conn).notes
    assert "part-1.csv" in note and "line 3" in note


def test_what_one_part_proves_holds_for_all(site, poll):
    define(site, columns={"id": "int", "v": "numeric"})
    send(site, {0: "id,v\n1,1.260\n", 1: 'v,id\n"7,25",2\n'})
    poll()
    assert site.rows() == [("1", "1260"), ("2", "7.25")]


def test_parts_that_prove_different_date_orders_are_refused(site):
    define(site, columns={"id": "int", "v": "date"})
    part = send(site, {0: "id,v\n1,25/03/2026\n2,02/03/2026\n", 1: "id,v\n3,03/25/2026\n"})
    message = refusal(site, part)
    assert "part-0.csv, line 3" in message and "on line 2 of 2026-10-01/part-1.csv" in message


def test_parts_in_some_other_folder_are_the_set_of_the_day_given(site, poll):
    send(define(site, "append"), {0: "id,v\n1,a\n", 1: "id,v\n2,a\n"})
    poll()
    fixed = [site.write(f"id,v\n{id},b\n", name=f"../fix/part-{id}.csv") for id in (0, 1)]
    assert "of which set" in refusal(site, fixed[0])
    load_file(site.feed, fixed[0], site.conn, day=DAY)
    assert site.sql(QUERY) == [(0, "b"), (1, "b")]


def test_an_undated_set_that_grows_does_not_double_its_rows(site, poll):
    define(site, "append", {"file": "2026-10-01/part-*.csv"})
    for number in (1, 2):
        send(site, {number: f"id,v\n{number},a\n"})
        poll()
    assert site.sql(QUERY) == [(1, "a"), (2, "a")]


def test_taking_a_bad_part_away_does_not_load_the_others(site, poll):
    part = send(define(site), {0: "id,v\nx,a\n", 1: "id,v\n2,a\n"})
    assert poll() == [(SET, "refused")]
    part.unlink()
    assert poll() == []


def test_a_copy_of_the_archive_does_not_mix_two_sets(site, poll):
    define(site, "append", {"archive": "../done"})
    for value in "ab":
        send(site, {0: f"id,v\n1,{value}\n", 1: f"id,v\n2,{value}\n"})
        poll()
    load_file(site.feed, site.folder / "done/2026-10-01/part-0~2.csv", site.conn, reload=True)
    assert site.sql(QUERY) == [(1, "b"), (2, "b")]


def test_a_part_that_is_not_listed_stays_for_the_next_manifest(site, poll):
    define(site, source=BY_MANIFEST | {"archive": "done"})
    send(site, {"a": "id,v\n1,a\n", "b": "id,v\n1,b\n"}, marker=("manifest.json", '{"files": ["part-a.csv"]}'))
    assert poll() == [(SET, "loaded")] and poll() == []
    site.write('{"files": ["part-b.csv"]}', name="2026-10-01/manifest.json")
    assert poll() == [(SET, "loaded")] and site.sql(QUERY) == [(1, "b")]


def test_one_manifest_may_list_several_sets(site, poll):
    define(site, "append", BY_MANIFEST | {"file": "t-{date}-*.csv"})
    names = [site.write(f"id,v\n{day},a\n", name=f"t-2026-10-0{day}-0.csv").name for day in (1, 2)]
    site.write(json.dumps({"files": names, "rows": 2}), name="manifest.json")
    assert [status for _, status in poll()] == ["loaded", "loaded"]


def test_each_store_in_a_folder_has_its_own_set(site, poll):
    columns = {"store": {"value": "{store}"}, "id": "int", "v": "text"}
    source = SOURCE | {"file": "{date}/part-{store}-{number}.csv", "archive": "done"}
    site.define(source=source, columns=columns, target={"mode": "snapshot", "scope": "store"})
    send(site, {"north-0": "id,v\n1,a\n", "north-1": "id,v\n2,a\n", "south-0": "id,v\n3,a\n"})
    assert [name for name, _ in poll()] == ["2026-10-01/part-north-*.csv", "2026-10-01/part-south-*.csv"]
    assert len(site.rows()) == 3 and files_under(site.root / "2026-10-01") == []


def test_separate_parts_are_refused_where_they_would_delete_each_other(site):
    with pytest.raises(FeedError, match="fixed name"):
        define(site, source={"marker": "{stem}.done"})


@pytest.mark.parametrize("first_part", ["id,v\n1,a\n", "id,v\nx,a\n"], ids=["loaded", "refused"])
def test_one_mended_part_does_not_pass_for_the_set(site, poll, inbox, first_part):
    send(define(site, source={"archive": "done", "failed": "failed"}), {0: first_part, 1: "id,v\n2,a\n"})
    poll()
    send(site, {0: "id,v\n1,b\n"})
    assert poll() == [(SET, "refused")]
    found = search_day(inbox(), DAY, retry_failed=True).finished
    [outcome] = load_files(inbox(), found, site.conn, DAY, LoadOptions(accept=True))
    assert outcome.error is None and site.sql(QUERY) == [(1, "b")]


def test_a_reload_from_the_archive_takes_only_the_last_set(site, poll, inbox):
    define(site, "append", {"archive": "done"})
    for parts in ({"0-a": "id,v\n1,a\n", "1-a": "id,v\n2,a\n"}, {"0-b": "id,v\n1,b\n", "1-b": "id,v\n2,b\n"}):
        send(site, parts)
        poll()
    [outcome] = load_files(inbox(), search_day(inbox(), DAY).finished, site.conn, DAY, LoadOptions(reload=True))
    by_hand = load_file(site.feed, site.root / "done/2026-10-01/part-1-b~2.csv", site.conn, reload=True)
    assert outcome.result.files == by_hand.files == ["2026-10-01/part-0-b.csv", "2026-10-01/part-1-b.csv"]
    assert site.sql(QUERY) == [(1, "b"), (2, "b")]


def test_a_move_that_broke_off_is_finished(site, poll, monkeypatch):
    send(define(site, source={"archive": "done"}), {0: "id,v\n1,a\n", 1: "id,v\n2,a\n"})
    move = Store.move
    with monkeypatch.context() as patch:
        patch.setattr(Store, "move", lambda store, path, *rest: "part-0" in path and move(store, path, *rest))
        poll()
    assert poll() == []
    assert files_under(site.root) == [f"done/2026-10-01/{name}" for name in ("_SUCCESS", "part-0.csv", "part-1.csv")]


def load_part_by_part(site, poll):
    send(define(site, "append", {"ready": "rename"}), {0: "id,v\n1,a\n", 1: "id,v\n2,a\n"})
    assert len(poll()) == 2
    define(site, "append")


def test_a_day_that_has_loaded_part_by_part_does_not_load_again(site, poll):
    load_part_by_part(site, poll)
    assert poll() == []
    assert site.sql(QUERY) == [(1, "a"), (2, "a")]


def test_another_set_for_such_a_day_is_refused(site, poll):
    load_part_by_part(site, poll)
    assert "part by part" in refusal(site, send(site, {0: "id,v\n1,b\n"}))


@pytest.mark.parametrize(
    "manifest",
    [
        {"files": ["part-0.csv", "part-1.csv"], "rows": 2},
        {"files": [{"name": "part-0.csv", "rows": 1}, {"name": "part-1.csv", "bytes": 9}]},
        {
            "entries": [
                {"url": f"s3://a/part-{n}.csv", "meta": {"content_length": 9, "record_count": 2}} for n in (0, 1)
            ]
        },
    ],
)
def test_a_manifest_says_which_parts_to_wait_for(site, poll, manifest):
    define(site, source=BY_MANIFEST)
    send(site, {0: "id,v\n1,a\n", 9: "id,v\n9,left over\n"}, marker=("manifest.json", json.dumps(manifest)))
    assert poll() == []
    send(site, {1: "id,v\n2,a\n"}, marker=("manifest.json", json.dumps(manifest)))
    assert poll() == [(SET, "loaded")]
    assert site.sql(QUERY) == [(1, "a"), (2, "a")]


def test_a_part_must_have_the_hash_that_is_listed(site):
    manifest = {"files": [{"name": "part-0.csv", "md5": hashlib.md5(b"other").hexdigest()}]}
    part = send(define(site, source=BY_MANIFEST), {0: "id,v\n1,a\n"}, marker=("manifest.json", json.dumps(manifest)))
    assert "part-0.csv: its manifest says md5" in refusal(site, part)


@pytest.mark.parametrize("mode", ["replace_day", "snapshot"])
def test_sets_in_any_order_give_the_table_of_the_days_by_date(site, poll, mode):
    rows = st.dictionaries(st.integers(1, 6), st.tuples(st.sampled_from("ab"), st.integers(0, 2)), min_size=1)

    @settings(max_examples=settings().max_examples // 8)
    @given(st.lists(st.tuples(st.integers(1, 4), rows), min_size=3, max_size=6))
    def check(sent):
        site.sql("drop table if exists t; drop schema if exists csv_ingest cascade")
        shutil.rmtree(site.root)
        define(site, mode)
        for run, (day, placed_rows) in enumerate(sent):
            shutil.rmtree(site.root / f"2026-10-{day:02}", ignore_errors=True)
            parts = {f"{part}-{run}": "id,v\n" for part in range(3)}
            for id, (value, part) in placed_rows.items():
                parts[f"{part}-{run}"] += f"{id},{value}\n"
            send(site, parts, day)
            poll()
        days = [placed_rows for _, placed_rows in sorted(dict(sent).items())]
        expected = [(id, value) for day in days[-1 if mode == "snapshot" else 0 :] for id, (value, _) in day.items()]
        assert sorted(site.sql(QUERY)) == sorted(expected)

    check()
