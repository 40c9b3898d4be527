"""Under `ready: stable` a pause can pass for the end of an upload. Nothing that comes after it may be lost."""

import pytest

from airflow_csv_ingest.arrival import Store
from tests.site import ID_AND_V

NAME = "t-2026-10-01.csv"
SOURCE = {"stable_for": "0s", "archive": "done", "failed": "bad"}


def paths(site):
    return sorted(path.relative_to(site.root).as_posix() for path in site.root.rglob("*") if path.is_file())


def an_hour_passes(site):
    site.sql("update csv_ingest.moves set moved_at = moved_at - interval '1 hour'")


def test_a_loaded_file_is_copied_at_once_and_removed_after_an_hour(site, poll):
    site.define(ID_AND_V, source=SOURCE).write("id,v\n1,a\n")
    assert poll() == [(NAME, "loaded")] and poll() == []
    assert paths(site) == [f"done/{NAME}", NAME]
    an_hour_passes(site)
    assert poll() == []
    assert paths(site) == [f"done/{NAME}"]


@pytest.mark.parametrize("start", ["", "id,v\n1,a\n"])
def test_an_upload_that_goes_on_after_its_copy_loads_whole(site, poll, start):
    site.define(ID_AND_V, source=SOURCE)
    with site.write("").open("w") as upload:
        print(start, end="", file=upload, flush=True)
        assert poll() == [(NAME, "loaded" if start else "refused")]
        an_hour_passes(site)
        upload.write("id,v\n1,a\n2,a\n".removeprefix(start))
    assert poll() == [(NAME, "loaded")]
    assert len(site.rows()) == 2
    assert max((site.root / "done").iterdir()).read_text() == "id,v\n1,a\n2,a\n"


def test_an_original_stays_while_its_copy_is_missing(site, poll):
    site.define(ID_AND_V, source=SOURCE).write("id,v\n1,a\n")
    poll()
    (site.root / "done" / NAME).unlink()
    an_hour_passes(site)
    poll()
    assert paths(site) == [f"done/{NAME}", NAME]


def test_a_refused_file_that_loads_within_the_hour_leaves_failed(site, poll):
    site.define(ID_AND_V, source=SOURCE).write("id,v\n")
    poll()
    assert paths(site) == [f"bad/{NAME}", f"bad/{NAME}.reason.txt", NAME]
    site.define(source=SOURCE, checks={"min_rows": 0})
    assert poll() == [(NAME, "loaded")]
    assert paths(site) == [f"done/{NAME}", NAME]


@pytest.mark.parametrize(
    "target", [{"mode": "upsert"}, {"mode": "snapshot"}, {"mode": "append"}, {"mode": "replace_day", "day_column": "d"}]
)
def test_a_grown_file_under_a_fixed_name_is_a_correction(site, poll, target):
    site.define(source={"file": "t.csv", "stable_for": "0s"}, target={"key": "id", **target}, columns={"id": "int"})
    for content in ("id\n1\n", "id\n1\n2\n"):
        site.write(content, name="t.csv")
        poll()
    assert site.rows("select id from t") == [("1",), ("2",)]
    assert site.rows("select corrects from csv_ingest.loads") == [("1",), (None,)]


def test_a_file_that_begins_like_yesterdays_is_todays(site, poll):
    target = {"mode": "replace_day", "day_column": "d"}
    site.define(source={"file": "t.csv", "stable_for": "0s"}, target=target, columns={"id": "int"})
    site.write("id\n1\n", name="t.csv")
    poll()
    site.sql("update csv_ingest.loads set day = day - 1, finished_at = now() - interval '1 day'")
    site.sql("update t set d = d - 1")
    site.write("id\n1\n2\n", name="t.csv")
    poll()
    assert site.sql("select count(*) from t group by d order by d") == [(1,), (2,)]


def test_a_file_cut_inside_its_last_field_is_refused(site, poll):
    site.define("id int primary key, n int", source={"stable_for": "0s"}).write("id,n\n1,12345\n")
    poll()
    site.write("id,n\n2,12345\n3,123", day=2)
    assert poll() == [("t-2026-10-02.csv", "refused")]
    assert "line 3 has no line end" in site.value("select max(error) from csv_ingest.loads")


def test_a_sender_who_never_ends_the_last_line_is_not_refused(site, poll):
    site.define(ID_AND_V, source={"stable_for": "0s"})
    for day in (1, 2):
        site.write(f"id,v\n{day},a", day)
    assert [status for _, status in poll()] == ["loaded", "loaded"]


def test_archiving_a_fixed_name_does_not_look_at_each_earlier_version(site, poll, monkeypatch):
    site.define(ID_AND_V, source={"file": "t.csv", "ready": "rename", "archive": "done"})
    for name in ["t.csv", *(f"t~{version}.csv" for version in range(2, 300))]:
        site.write("", name=f"done/{name}")
    site.write("id,v\n1,a\n", name="t.csv")
    store_type, looks = type(Store.of(site.feed)), []
    state = store_type.info
    monkeypatch.setattr(store_type, "info", lambda store, path: looks.append(path) or state(store, path))
    poll()
    assert (site.root / "done/t~300.csv").read_text() == "id,v\n1,a\n"
    assert len(looks) < 20


def test_the_rest_of_an_upload_is_appended_to_a_table_without_a_load_id(site, poll):
    site.define("v text", source={"stable_for": "0s"}, target={"mode": "append"})
    for content in ("v\na\n", "v\na\na\nb\n"):
        site.write(content)
        assert poll() == [(NAME, "loaded")]
    assert site.rows() == [("a",), ("a",), ("b",)]


def test_a_file_in_failed_that_now_waits_for_the_database_stays_in_the_root(site, poll):
    site.define(ID_AND_V, source=SOURCE).write("id,v\n")
    poll()
    site.define(source=SOURCE, checks={"min_rows": 0, "sql": "select 1"})
    poll()
    an_hour_passes(site)
    poll()
    assert paths(site) == [NAME]


@pytest.mark.parametrize("mode", ["upsert", "append", "snapshot"])
def test_a_first_delivery_that_pauses_inside_a_value_ends_with_the_whole_value(site, poll, mode):
    site.define(source={"stable_for": "0s"}, target={"mode": mode, "key": "id"}, columns={"id": "int", "n": "int"})
    for content in ("id,n\n1,12", "id,n\n1,12345\n2,6\n"):
        site.write(content)
        poll()
    assert site.rows("select id, n from t") == [("1", "12345"), ("2", "6")]
