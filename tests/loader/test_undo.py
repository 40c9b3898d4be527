"""Taking a delivery back. Random sequences of loads and undos are in `test_undo_in_any_order.py`."""

from datetime import date

import pytest

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.ledger import Ledger, publishing
from tests.site import ID_AND_V, Site, counts, csv_ingest, numbered

SNAPSHOT = {"mode": "snapshot"}


def refusal(site, day=None, **flags):
    before = site.rows(), site.sql("table csv_ingest.loads order by id")
    with pytest.raises(ValidationError) as refused:
        site.undo(day, **flags)
    assert (site.rows(), site.sql("table csv_ingest.loads order by id")) == before
    return str(refused.value)


def test_the_command_says_what_it_did_and_a_dry_run_keeps_nothing(site):
    site.define(ID_AND_V).load("id,v\n1,a\n2,a\n")
    site.load("id,v\n1,b\n9,b\n", day=2)
    command = ["undo", site.feed_file, "--day", "2026-10-02", "--dsn", site.dsn]

    assert "1 deleted, 1 changed back, 0 put back (dry run" in csv_ingest(*command, "--dry-run").stdout
    assert site.rows() == [("1", "b"), ("2", "a"), ("9", "b")]
    assert csv_ingest(*command).returncode == 0
    assert site.rows() == [("1", "a"), ("2", "a")]
    assert csv_ingest(*command).returncode == 65


def test_the_undone_bytes_load_again_only_with_reload(site):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv"}).load("id,v\n1,a\n")
    site.undo(1)
    for name in ("t-2026-10-01.csv", "t-2026-10-01-copy.csv"):
        result = site.load("id,v\n1,a\n", name=name)
        assert (result.status, site.rows()) == ("already_loaded", [])
        assert "undone" in result.notes[0]
    assert site.load("id,v\n1,a\n", reload=True).inserted == 1
    assert site.load("id,v\n1,a\n").notes == []


@pytest.mark.parametrize("mode", ["upsert", "snapshot", "append"])
def test_the_version_before_comes_back_without_its_file(site, mode):
    site.define(f"{ID_AND_V}, _load_id bigint default 0", target={"mode": mode}).load("id,v\n1,a\n2,a\n")
    site.undo(load_id=site.load("id,v\n1,b\n3,b\n").load_id)
    assert site.rows("select id, v from t") == [("1", "a"), ("2", "a")]
    assert site.load("id,v\n1,b\n3,b\n").status == "already_loaded"


def test_every_kind_of_value_comes_back_as_it_was(site):
    site.sql("set datestyle = 'SQL, DMY'; set intervalstyle = sql_standard")
    others = {
        "float8": "0.1::float8 + 0.2",
        "jsonb": "'null'",
        "json": "null",
        "int[]": "'[2:3]={1,NULL}'",
        "bytea": "'\\x00ff'",
        "date": "'2026-02-03'",
        "interval": "'-1 day -2 hours'",
        "text": "E'\"(,\\\\\\n'",
        "varchar(3)": "''",
    }
    definitions = ", ".join(f"c{place} {type}" for place, type in enumerate(others))
    generated = "serial_no int generated always as identity, twice int generated always as (id * 2) stored"
    site.define(f"{ID_AND_V}, {definitions}, {generated}", target=SNAPSHOT, columns={"id": "int", "v": "text"})
    site.load("id,v\n1,a\n2,a\n")
    site.sql(f"update t set ({', '.join(f'c{n}' for n in range(len(others)))}) = ({', '.join(others.values())})")
    site.load("id,v\n1,a\n2,a\n", day=2)
    site.sql("create table before as table t")
    site.load("id,v\n1,b\n", day=3)

    site.sql("reset all")
    site.undo(3)
    assert site.rows() == site.rows("table before")


@pytest.mark.parametrize(
    "edit",
    [
        "update t set v = 'theirs' where id = 1",
        "delete from t where id = 1",
        "insert into t values (2, 'theirs')",
        "update t set note = 'theirs' where id = 9",
    ],
)
def test_anothers_edit_refuses_it_until_forced(site, edit):
    site.define(f"{ID_AND_V}, note text", target=SNAPSHOT, columns={"id": "int", "v": "text"}).load("id,v\n1,a\n2,a\n")
    site.load("id,v\n1,b\n9,b\n", day=2)
    site.sql(edit)
    assert "someone else has changed 1 row" in refusal(site, 2)
    site.undo(2, force=True)
    assert site.rows("select id, v from t where id > 1") == [("2", "a")]


def test_an_edit_of_a_column_that_is_not_loaded_stays(site):
    site.define(f"{ID_AND_V}, note text", columns={"id": "int", "v": "text"}).load("id,v\n1,a\n")
    site.load("id,v\n1,b\n", day=2)
    site.sql("update t set note = 'theirs'")
    site.undo(2)
    assert site.rows() == [("1", "a", "theirs")]
    assert "someone else" in refusal(site, 1)


def test_an_edit_that_an_undo_has_brought_back_is_still_anothers(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.sql("update t set v = 'theirs'")
    site.load("id,v\n1,b\n", day=2)
    site.undo(2)
    assert site.rows() == [("1", "theirs")]
    assert "someone else" in refusal(site, 1)


def test_an_edit_of_a_superseded_files_other_rows_is_not_overwritten(site):
    site.define(ID_AND_V).load("id,v\n1,c\n", day=3)
    site.load("id,v\n1,b\n2,b\n", day=2)
    site.sql("update t set v = 'theirs' where id = 2")
    assert "someone else" in refusal(site, 3)
    site.undo(3, force=True)
    assert site.rows() == [("1", "b"), ("2", "b")]


def test_rows_of_other_tables_do_not_go_unasked(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.sql("create table child (id int references t on delete cascade); insert into child values (1)")
    assert "child" in refusal(site, 1)


def test_a_late_file_yields_to_the_load_that_has_its_keys_back(site):
    site.define(ID_AND_V).load("id,v\n1,a\n2,a\n", day=2)
    site.load("id,v\n1,b\n2,b\n3,b\n", day=3)
    site.undo(3)
    assert counts(site.load("id,v\n1,late\n3,late\n", day=1)) == {"inserted": 1, "superseded": 1}


@pytest.mark.parametrize("target", [{}, SNAPSHOT])
def test_a_superseded_file_is_found_in_the_archive_or_named(site, target):
    site.define(ID_AND_V, target=target, source={"archive": "done"}).load("id,v\n1,c\n", day=3)
    site.load("id,v\n1,b\n", day=2)
    site.write("id,v\n1,other bytes\n", day=2)
    assert "t-2026-10-02.csv" in refusal(site, 3)

    site.write("id,v\n1,b\n", name="done/t-2026-10-02.csv")
    assert "t-2026-10-02.csv: loaded" in site.undo(3).notes[0]
    assert site.rows() == [("1", "b")]


def test_another_feeds_later_keys_stay_and_its_superseded_ones_are_applied(site):
    site.define(ID_AND_V, target=SNAPSHOT).load("id,v\n1,a\n2,a\n3,a\n")
    site.load("id,v\n1,c\n2,c\n3,c\n", day=3)
    with Site(site.dsn, site.folder) as changes:
        changes.define(name="changes", source={"file": "changes-{date}.csv"})
        changes.feed_file.rename(site.folder / "changes.yaml")
        changes.load("id,v\n1,d\n", name="changes-2026-10-04.csv")
        assert changes.load("id,v\n2,b\n", name="changes-2026-10-02.csv").status == "superseded"
    site.define(target=SNAPSHOT).undo(3)
    assert site.rows() == [("1", "d"), ("2", "b"), ("3", "a")]


def test_a_forced_load_gives_back_the_newer_rows(site):
    site.define(ID_AND_V).load("id,v\n1,new\n", day=3)
    site.load("id,v\n1,old\n", day=2, force=True)
    site.undo(2)
    assert site.rows() == [("1", "new")]


def test_what_cannot_be_undone_is_refused(site):
    site.define(ID_AND_V, target={"mode": "append"}).load("id,v\n1,a\n")
    assert "load_id_column" in refusal(site, 1)
    assert "no load" in refusal(site, 9)

    site.define(target={"undo_for": "0d"}).load("id,v\n1,b\n", day=2)
    assert "undo_for" in refusal(site, 2)
    assert site.value("select count(*) from csv_ingest.changes") == 0


def test_old_rows_are_dropped_after_undo_for(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.load("id,v\n1,b\n", day=2)
    site.sql("update csv_ingest.loads set finished_at = now() - interval '31 days'")
    assert "undo_for" in refusal(site, 2)

    last = site.load("id,v\n1,c\n", day=3).load_id
    kept = " union ".join(f"select load_id from csv_ingest.{it}" for it in ("changes", "inserted_keys", "own_writes"))
    assert site.sql(kept) == [(last,)]


def test_downstream_hears_of_it_once(site):
    load_id = site.define(ID_AND_V).load("id,v\n1,a\n").load_id
    ledger = Ledger.find(site.conn, site.feed)
    publishing.claim(ledger, [load_id], "first run")
    publishing.confirm(ledger, "first run")

    site.undo(1)
    [claimed] = publishing.claim(ledger, [], "second run")
    assert (claimed["load_id"], claimed["status"]) == (load_id, "undone")
    publishing.confirm(ledger, "second run")
    assert publishing.claim(ledger, [], "third run") == []


def test_long_files_come_back_whole(site):
    site.define("id text primary key, v text", target=SNAPSHOT, checks={"max_delete": "100%"})
    site.load("id,v\n" + numbered(1, 60_000, "key {},first\n"))
    first = site.rows()
    site.load("id,v\n" + numbered(20_000, 80_000, "key {},second\n"), day=2)
    site.undo(2)
    assert site.rows() == first
    site.undo(date(2026, 10, 1))
    assert site.rows() == []


@pytest.mark.parametrize("mode", ["snapshot", "history"])
@pytest.mark.parametrize(("later", "cause"), [("id,n\n1,1\n2,oops\n", "had bad rows"), ("id\n1\n2\n", "lacks n")])
def test_values_that_a_later_file_has_kept_refuse_it(site, mode, later, cause):
    columns = {"id": "int", "n": {"type": "int", "optional": True}}
    site.define(columns=columns, target={"mode": mode, "key": ["id"]}, checks={"max_bad_rows": 1})
    for day, text in enumerate(["id,n\n1,1\n2,1\n", "id,n\n1,1\n2,666\n", later], 1):
        site.load(text, day=day)
    assert cause in refusal(site, 2)

    site.undo(3)
    site.undo(2)
    site.load(later, day=3, reload=True)
    assert site.rows("select id, n from t") == [("1", "1"), ("2", "1")]


def test_other_columns_come_back_under_a_later_file(site):
    table = f"{ID_AND_V}, note text, rank int default 0"
    site.define(table, target=SNAPSHOT, columns={"id": "int", "v": "text"}).load("id,v\n1,a\n2,a\n3,a\n")
    site.sql("update t set note = 'old', rank = 7")
    site.load("id,v\n1,a\n", day=2)
    site.load("id,v\n1,a\n2,b\n3,b\n", day=3)
    site.sql("update t set note = 'new' where id = 3")
    site.undo(2)
    assert site.rows() == [("1", "a", "old", "7"), ("2", "b", "old", "7"), ("3", "b", "new", "0")]


def test_a_file_is_not_applied_again_in_another_mode(site):
    site.define(ID_AND_V).load("id,v\n1,a\n2,a\n")
    site.load("id,v\n1,c\n", day=3)
    site.load("id,v\n1,b\n", day=2)
    assert "another mode" in refusal(site.define(target=SNAPSHOT), 3, force=True)


def test_a_superseded_snapshot_does_not_delete_a_row_added_since(site):
    site.define(ID_AND_V, target=SNAPSHOT).load("id,v\n1,c\n", day=3)
    site.load("id,v\n1,b\n", day=2)
    site.sql("insert into t values (5, 'theirs')")
    assert "such as (5)" in refusal(site, 3)


def test_an_emptied_table_stays_empty_and_takes_late_files(site):
    site.define(ID_AND_V, target=SNAPSHOT).load("id,v\n1,a\n2,a\n", day=3)
    site.load("id,v\n1,b\n", day=4)
    site.sql("truncate t")
    site.undo(4)
    assert site.rows() == []
    assert site.load("id,v\n1,late\n", day=2).inserted == 1


def test_a_version_that_someone_else_has_ended_is_not_reopened(site):
    site.define(columns={"id": "int"}, target={"mode": "history", "key": ["id"]}).load("id\n1\n2\n")
    site.sql("update t set valid_to = '2026-10-02' where id = 2")
    site.load("id\n1\n", day=2)
    assert "such as (2)" in refusal(site, 2)


@pytest.mark.parametrize(
    ("table", "first", "second"),
    [
        ("id int primary key, v int references t on delete cascade", "1,\n2,1\n3,2\n", "9,\n2,9\n"),
        (
            "id int primary key, v int unique",
            numbered(1, 9, "{0},{0}\n"),
            "".join(f"{n},{n + 1}\n" for n in range(1, 10)),
        ),
        (
            "id int primary key, v int unique",
            numbered(1, 9, "{0},{0}\n"),
            "".join(f"{n},{n - 1}\n" for n in range(1, 10)),
        ),
    ],
    ids=["a tree", "unique values handed up", "handed down"],
)
def test_rows_that_depend_on_each_other_come_back(site, table, first, second):
    site.define(table, target=SNAPSHOT).load("id,v\n" + first)
    before = site.rows()
    site.load("id,v\n" + second, day=2)
    site.undo(2)
    assert site.rows() == before


def test_old_rows_that_cannot_come_back_exactly_refuse_it(site):
    site.define("id int, v text", target={"key": ["id"]}).sql("insert into t values (1, 'p'), (1, 'q')")
    site.load("id,v\n1,a\n")
    assert "several rows with one key" in refusal(site, 1)

    site.sql("alter table t add note text")
    site.define(target={"key": ["id"], **SNAPSHOT}, columns={"id": "int", "v": "text"}).load("id,v\n2,a\n", day=2)
    site.sql("alter table t rename note to remark")
    assert "the column note" in refusal(site, 2)


def test_an_undated_file_may_return_to_undone_bytes_on_a_later_day(site):
    site.define(ID_AND_V, target=SNAPSHOT, source={"file": "t.csv"})
    site.undo(load_id=site.load("id,v\n1,b\n", name="t.csv", on=date(2026, 10, 1)).load_id)
    assert site.load("id,v\n1,b\n", name="t.csv").status == "already_loaded"
    site.load("id,v\n1,c\n", name="t.csv", on=date(2026, 10, 2))
    assert site.load("id,v\n1,b\n", name="t.csv").updated == 1


MARKING = {"deleted_column": "gone"}


@pytest.mark.parametrize(
    ("target", "later"),
    [
        (SNAPSHOT, ["1,a\n3,b"]),
        (SNAPSHOT, ["1,a\n2,b"]),
        (SNAPSHOT, ["1,a\n2,b\n3,b", "1,a"]),
        ({"delete_when": "v = 'gone'"}, ["2,gone"]),
        ({"delete_when": "v = 'gone'"}, ["3,b", "3,gone"]),
    ],
)
def test_values_that_stay_in_a_marked_row_refuse_it(site, target, later):
    site.define(f"{ID_AND_V}, gone date", target=target | MARKING, checks={"max_delete": "100%"})
    for day, rows in enumerate(["1,a\n2,a", "1,a\n2,b\n3,b", *later], 1):
        site.load(f"id,v\n{rows}\n", day=day)
    assert "keep its values" in refusal(site, 2)
    for day in range(2 + len(later), 1, -1):
        site.undo(day)
    assert site.rows() == [("1", "a", None), ("2", "a", None)]


def test_values_in_a_row_whose_mark_someone_has_cleared_refuse_it(site):
    site.define(f"{ID_AND_V}, gone date", target=SNAPSHOT | MARKING, checks={"max_delete": "100%"})
    for day, rows in enumerate(["1,a\n2,a", "1,a\n2,b", "1,a"], 1):
        site.load(f"id,v\n{rows}\n", day=day)
    site.sql("update t set gone = null")
    assert "keep its values" in refusal(site, 2)


def test_a_marked_row_that_a_later_file_has_written_again_does_not_refuse_it(site):
    site.define(f"{ID_AND_V}, gone date", target=SNAPSHOT | MARKING, checks={"max_delete": "100%"})
    for day, rows in enumerate(["1,a\n2,a\n3,a", "1,a\n2,b", "1,a\n2,c", "1,a"], 1):
        site.load(f"id,v\n{rows}\n", day=day)
    site.undo(2)
    assert site.rows("select v from t where id = 2") == [("c",)]
    assert "keep its values" in refusal(site, 3)


def test_values_that_force_has_left_in_a_marked_row_refuse_no_further_undo(site):
    site.define(f"{ID_AND_V}, gone date", target=SNAPSHOT | MARKING, checks={"max_delete": "100%"})
    for day, rows in enumerate(["1,a\n2,a", "1,a\n2,b", "1,a", "1,c"], 1):
        site.load(f"id,v\n{rows}\n", day=day)
    site.undo(2, force=True)
    site.undo(4)
    assert site.rows() == [("1", "a", None), ("2", "b", "2026-10-03")]


def test_a_row_deleted_by_hand_does_not_come_back_with_a_lower_version(site):
    site.define(f"{ID_AND_V}, n int", target={"version": "n"})
    site.load("id,v,n\n1,a,1\n2,a,1\n", day=1)
    site.load("id,v,n\n1,c,3\n", day=3)
    site.load("id,v,n\n1,b,2\n2,a,1\n", day=2)
    site.sql("delete from t where id = 2")
    assert "someone has deleted 1 of them" in refusal(site, 3)
