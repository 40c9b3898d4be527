"""Skipping the rows that the last load has left in the table changes no result, whatever others do to that table."""

import psycopg
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.orders_loader.write.shortcuts import known_rows, row_hashes
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import KnownRows
from airflow_csv_ingest.reading import known_lines, reader
from tests.loader.test_shortcuts import KEY_TYPES, without_shortcuts
from tests.site import ID_AND_V, counts, numbered

TARGETS = {
    "upsert": ("primary key (id)", {}),
    "snapshot": ("primary key (id)", {"mode": "snapshot"}),
    "marking": ("gone date, primary key (id)", {"mode": "snapshot", "deleted_column": "gone"}),
    "history": ("valid_from date not null, valid_to date, primary key (id, valid_from)", {"mode": "history"}),
}
SOME_ROW = "id = (select id from t order by id offset 2 limit 1)"
EDITS = [
    f"update t set n = 77 where {SOME_ROW}",
    f"delete from t where {SOME_ROW}",
    "vacuum (full, freeze) t",
    "alter table t alter n type bigint",
    "alter table t drop n, add n int check (n > 0)",
    "alter table t rename n to x; alter table t rename m to n; alter table t rename x to m",
    "create table copy (like t including all); insert into copy table t; drop table t; alter table copy rename to t",
]
TWENTY_ROWS = "id,v\n" + numbered(1, 20)


@pytest.fixture(autouse=True)
def small_files_count_as_long(monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 8)
    monkeypatch.setattr(known_lines, "SAMPLE_ROWS", 2)
    monkeypatch.setattr(row_hashes, "PART_ROWS", 8)
    monkeypatch.setattr(known_rows, "SMALLEST_FILE", 0)
    monkeypatch.setattr(known_rows, "MOST_TABLE_BYTES_PER_FILE_BYTE", 10**6)


@pytest.fixture
def compared(monkeypatch):
    """How many rows each load has sent to be compared."""
    staged = []
    real = KnownRows.find_changes
    monkeypatch.setattr(
        KnownRows, "find_changes", lambda self, scan, rows, keys: staged.append(rows) or real(self, scan, rows, keys)
    )
    return staged


@st.composite
def days(draw):
    """Full exports of which few rows change, go or come back, and now and then another writer's edit."""
    rows = dict.fromkeys(range(20), "1")
    steps = []
    day = 1
    for _ in range(draw(st.integers(4, 7))):
        values = st.sampled_from(["1", "1", "2", "", None, None] * 3 + ["oops", "-1", "20", "$1"])
        rows |= draw(st.dictionaries(st.integers(0, 24), values, max_size=4))
        lines = [(key, value) for key, value in rows.items() if value is not None]
        lines += draw(st.sampled_from([[]] * 9 + [[(3, "5")]]))
        rows = {key: "1" if value in ("oops", "-1") else value for key, value in rows.items()}
        day = max(day + draw(st.sampled_from([2] * 6 + [0, -1])), 1)
        steps.append((draw(st.sampled_from([None] * 14 + EDITS)), day, draw(st.permutations(lines))))
    return steps


def outcomes(site, target, key_type, steps):
    site.sql("drop table if exists t; drop schema if exists csv_ingest cascade")
    columns, keys = TARGETS[target]
    site.define(
        f"id {key_type}, n int check (n > 0), m int, {columns}",
        target={"key": ["id"], "duplicates": "last", **keys},
        checks={"max_bad_rows": 5, "max_delete": "100%"},
    )
    seen = []
    for edit, day, rows in steps:
        if edit:
            site.sql(edit)
        text = "id,n,m\n" + "".join(f"{KEY_TYPES[key_type](key)},{value},9\n" for key, value in rows)
        try:
            result = site.load(text, day=day)
            seen.append((result.status, counts(result), result.alarms, site.rows()))
        except ValidationError as refusal:
            seen.append((str(refusal), site.rows()))
    return seen


@pytest.mark.parametrize("target", TARGETS)
def test_skipping_changes_no_result(site, target, compared):
    @settings(phases=[Phase.generate], max_examples=max(settings().max_examples // 8, 12))
    @given(st.sampled_from(list(KEY_TYPES)), days())
    def check(key_type, steps):
        with without_shortcuts():
            expected = outcomes(site, target, key_type, steps)
        assert outcomes(site, target, key_type, steps) == expected

    check()
    assert any(0 < rows < 5 for rows in compared)


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_changed_rows_are_compared_and_stored(site, target, compared):
    def rows(day):
        return [(key, 2 if key == day else 1) for key in range(day // 2, 40 + day)]

    outcomes(site, target, "int", [(None, day, rows(day)) for day in range(1, 30)])
    assert compared[1:] == [2] * 27
    assert site.value("select sum(length(hashes)) / 16 from csv_ingest.known_row_parts") < 2 * len(rows(29))


@pytest.mark.parametrize("mode", ["upsert", "snapshot"])
@pytest.mark.parametrize("moment", ["leave_out_known", "find_changes", "remember"])
@pytest.mark.parametrize("day", [2, 3], ids=["while it compares all", "while it skips"])
@pytest.mark.parametrize("edit", ["update t set v = 'edited' where id = 5", "delete from t where id = 5"])
def test_a_write_during_one_load_is_seen_by_the_next(site, monkeypatch, mode, moment, day, edit):
    site.define(ID_AND_V, target={"mode": mode})
    for earlier in range(1, day):
        site.load(TWENTY_ROWS, day=earlier)

    real = getattr(KnownRows, moment)
    with psycopg.connect(site.dsn, autocommit=True) as other, monkeypatch.context() as patch:
        patch.setattr(KnownRows, moment, lambda *arguments: other.execute(edit) and real(*arguments))
        site.load(TWENTY_ROWS.replace("\n9,a", "\n9,b"), day=day)
    site.load(TWENTY_ROWS, day=day + 1)
    assert site.rows("select count(*), min(v), max(v) from t") == [("20", "a", "a")]


def test_a_writer_that_commits_after_the_load_is_seen_by_the_next(site):
    site.define(ID_AND_V)
    site.load(TWENTY_ROWS, day=1)
    with psycopg.connect(site.dsn) as other:
        other.execute("update t set v = 'edited' where id = 5")
        site.load(TWENTY_ROWS, day=2)
    assert counts(site.load(TWENTY_ROWS, day=3)) == {"updated": 1, "unchanged": 19}


def test_a_callers_own_edits_are_seen(site):
    site.define(ID_AND_V)
    site.load(TWENTY_ROWS, day=1)
    with site.conn.transaction():
        site.sql("update t set v = 'a' where id = 5")
        site.load(TWENTY_ROWS, day=2)
        site.sql("update t set v = 'edited' where id = 5")
    assert counts(site.load(TWENTY_ROWS, day=3)) == {"updated": 1, "unchanged": 19}


def test_a_line_that_means_another_date_today_is_not_skipped(site):
    site.define("id int primary key, d date")
    same_lines = "id,d\n" + numbered(1, 9, "{},02/03/2026\n")
    for day in (1, 2):
        site.load(same_lines + "10,25/03/2026\n", day=day)
    assert site.load(same_lines + "10,03/25/2026\n", day=3).updated == 9


def test_a_skipped_row_holds_its_key_and_clashes_with_a_duplicate(site):
    site.define(ID_AND_V)
    for day in (1, 2, 4):
        site.load(TWENTY_ROWS, day=day)
    assert "repeats" in site.refusal(TWENTY_ROWS + "5,other\n", day=5)
    assert counts(site.load("id,v\n5,late\n", day=3)) == {"superseded": 1}


def amounts(*values):
    return "id,name,n\n" + "".join(f"{key},x,{value}\n" for key, value in enumerate(values))


@pytest.mark.parametrize(
    ("usual", "today"),
    [
        (amounts(*[1] * 24), amounts(*[1] * 24, 24)),
        (amounts(*[9, 9, -8, -8, -8, 9, 9, 9] * 3), amounts(*[9, 9, -8, -8, -8, 9, 9, 9] * 3, 63)),
        (amounts(*[1] * 24), amounts(*[1] * 24).replace("\n16,", "\n99,Total,16\n16,")),
        (amounts(1, 1, 1, "$1", *[1] * 20), amounts(1, 1, 1, "$1", *[1] * 19, "€2")),
        (amounts(1, 1, 1, 1.5, *[1] * 20), amounts(1, 1, 1, 1.5, *[1] * 19, '"2,5"')),
    ],
    ids=["a last sum", "one of signed numbers", "a subtotal", "a second currency", "another decimal mark"],
)
def test_known_lines_still_bear_on_the_others(site, usual, today):
    site.define("id int primary key, name text, n numeric")
    for day in (1, 2, 3):
        site.load(usual, day=day)
    with without_shortcuts():
        expected = site.refusal(today, day=4)
    assert site.refusal(today, day=4) == expected


def test_known_lines_count_in_a_control_total(site, compared):
    site.define("id int primary key, name text, n numeric", format={"footer": r"^END (?P<rows>\d+) (?P<sum_n>\d+)"})
    for day in (1, 2, 3):
        site.load(amounts(*[2] * 24) + "END 24 48\n", day=day)
    assert compared == [24, 0]
    assert "sums to 48" in site.refusal(amounts(*[2] * 24) + "END 24 50\n", day=4)


def test_a_field_that_is_not_loaded_may_change_each_day(site, compared):
    site.define(ID_AND_V)
    for day in (1, 2, 3):
        site.load("id,v,exported\n" + numbered(1, 20, f"{{}},a,{day}\n"), day=day)
    assert compared == [20, 0]


def test_the_same_lines_under_another_header_are_other_rows(site):
    site.define("id int primary key, a text, b text")
    for day in (1, 2):
        site.load("id,a,b\n" + numbered(1, 20, "{},x,y\n"), day=day)
    assert site.load("id,b,a\n" + numbered(1, 20, "{},x,y\n"), day=3).updated == 20


def test_a_partition_that_is_swapped_for_its_twin_is_seen(site):
    site.sql("""create table t (id int primary key, v text) partition by range (id);
                create table first partition of t default; create table twin (like t)""")
    site.sql("insert into t select n, 'a' from generate_series(1, 20) n; insert into twin select id, 'old' from t")
    for day in (1, 2):
        site.load(TWENTY_ROWS, day=day)
    site.sql("alter table t detach partition first; alter table t attach partition twin default")
    assert site.load(TWENTY_ROWS, day=3).updated == 20


def test_a_renamed_label_in_an_array_is_seen(site):
    site.sql("create type mood as enum ('a', 'b')")
    site.define("id int primary key, moods mood[]")
    text = "id,moods,ignored\n" + numbered(1, 20, "{},{{a}},x\n")
    for day in (1, 2):
        site.load(text, day=day)
    site.sql("alter type mood rename value 'a' to 'z'; alter type mood rename value 'b' to 'a'")
    assert site.load(text, day=3).updated == 20
