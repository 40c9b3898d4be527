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
