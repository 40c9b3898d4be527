"""Skipping the rows that the last load has left in the table changes no result, whatever others do to that table."""

import subprocess
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import psycopg
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from airflow_csv_ingest import IngestError, ValidationError
from airflow_csv_ingest.orders_loader.write.shortcuts import known_rows, routed_path, row_hashes, skip_path
from airflow_csv_ingest.orders_loader.write.shortcuts.changed_rows import ChangedRows
from airflow_csv_ingest.orders_loader.write.shortcuts.diff_chunks import ChunkedDiff
from airflow_csv_ingest.orders_loader.write.shortcuts.known_rows import Learner
from airflow_csv_ingest.orders_loader.write.shortcuts.skipping_scan import SkippingScan
from airflow_csv_ingest.orders_loader.write.shortcuts.xmin_counts import DiffWatch
from airflow_csv_ingest.orders_loader.write.statements import Statements
from airflow_csv_ingest.reading import known_lines, reader
from devtools.postgres import fresh_database
from devtools.programs import postgres_bin
from tests.loader.test_shortcuts import KEY_TYPES, without_shortcuts
from tests.site import ID_AND_V, Site, counts, numbered

TARGETS = {
    "upsert": ("primary key (id)", {}),
    "snapshot": ("primary key (id)", {"mode": "snapshot"}),
    "marking": ("gone date, primary key (id)", {"mode": "snapshot", "deleted_column": "gone"}),
    "history": ("valid_from date not null, valid_to date, primary key (id, valid_from)", {"mode": "history"}),
    "window": ("primary key (id)", {"mode": "replace_day", "day_column": "day", "window": "20d"}),
}
SOME_ROW = "id = (select id from t order by id offset 2 limit 1)"
EDITS = [
    f"update t set n = 77 where {SOME_ROW}",
    f"delete from t where {SOME_ROW}",
    f"update t set n = n where {SOME_ROW}",
    f"create temp table twin as select * from t where {SOME_ROW}; delete from t where {SOME_ROW};"
    "insert into t select * from twin; drop table twin",
    f"update t set n = 66 where id = (select id from t order by id desc limit 1); delete from t where {SOME_ROW}",
    "update t set m = 8",
    "update t set day = '2026-10-09' where id = (select id from t order by id offset 2 limit 1)",
    "truncate t",
    "vacuum (full, freeze) t",
    "alter table t alter n type bigint",
    "alter table t drop n, add n int check (n > 0)",
    "alter table t rename n to x; alter table t rename m to n; alter table t rename x to m",
    "create table copy (like t including all); insert into copy table t; drop table t; alter table copy rename to t",
]
MOMENTS = [
    (Learner, "add"),
    (ChunkedDiff, "finish"),
    (Learner, "save"),
    (skip_path, "check_table"),
    (ChangedRows, "write"),
    (ChangedRows, "apply_stage"),
    (ChangedRows, "finish"),
]
TWENTY_ROWS = "id,v\n" + numbered(1, 20)


@pytest.fixture(autouse=True)
def small_files_count_as_long(monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 8)
    monkeypatch.setattr(known_lines, "TAIL_BYTES", 0)
    monkeypatch.setattr(row_hashes, "PART_ROWS", 8)
    monkeypatch.setattr(known_rows, "SMALLEST_FILE", 0)
    monkeypatch.setattr(routed_path, "DIFF_AFTER_BYTES", 300)
    monkeypatch.setattr(known_rows, "MOST_TABLE_BYTES_PER_FILE_BYTE", 10**6)


@pytest.fixture
def compared(monkeypatch):
    """How many rows each load that skips has sent to be compared."""
    staged = []
    real = SkippingScan.outcome

    def outcome(self):
        scanned = real(self)
        staged.append(self.new.count)
        return scanned

    monkeypatch.setattr(SkippingScan, "outcome", outcome)
    return staged


@contextmanager
def another_writer(site, moment, edit):
    """Runs `edit` on another connection just before the first call of a function, or else after the block."""
    owner, name = moment
    real = getattr(owner, name)
    waiting = [edit]

    def write():
        while waiting:
            other.execute(waiting.pop())

    with psycopg.connect(site.dsn, autocommit=True) as other, pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, lambda *arguments: write() or real(*arguments))
        yield
        write()


@dataclass
class Step:
    day: int
    rows: list
    edit_before: str | None = None
    edit_during: tuple | None = None
    """A moment and a statement."""
    header: str = "id,n,m,day"
    line_end: str = "\n"
    is_undone: bool = False
    key_of_another_writer: int | None = None


def rarely(*values):
    return st.sampled_from([None] * 3 * len(values) + list(values))


@st.composite
def days(draw):
    """Full exports of which few rows change, go or come back, and now and then another writer's edit."""
    rows = dict.fromkeys(range(20), "1")
    steps = []
    day = 1
    line_end = draw(st.sampled_from(["\n", "\r\n"]))
    for _ in range(draw(st.integers(5, 8))):
        values = st.sampled_from(["1", "1", "2", "", None, None] * 4 + ["oops", "-1", "20", "$1", '"2\n"'])
        rows |= draw(st.dictionaries(st.integers(1, 24), values, max_size=4))
        lines = [(key, value) for key, value in rows.items() if value is not None]
        lines += draw(st.sampled_from([[]] * 14 + [[(3, "5")], lines[:1]]))
        rows = {key: "1" if value in ("oops", "-1") else value for key, value in rows.items()}
        day = max(day + draw(st.sampled_from([2] * 7 + [0, -1])), 1)
        step = Step(day, draw(st.permutations(lines)), draw(rarely(*EDITS)), line_end=line_end)
        step.header = draw(st.sampled_from([step.header] * 14 + ["id,m,n,day"]))
        step.is_undone = draw(st.sampled_from([False] * 9 + [True]))
        step.key_of_another_writer = draw(rarely(22, 23, 30))
        steps.append(step)
    if moment := draw(st.sampled_from([None, *MOMENTS])):
        edit = draw(st.sampled_from(["update t set n = 55 where m = 7", "delete from t where m = 7"]))
        draw(st.sampled_from(steps[1:])).edit_during = (moment, edit)
    late = Step(max(day - 1, 1), [(key, "3") for key in range(25)])  # it shows which keys the later loads hold
    return [*steps, late]


def text_of(step, key_type):
    """The row with the key 0 is the only one with a 7, and no file changes it."""
    lines = [f"{KEY_TYPES[key_type](key)},{value},{9 if key else 7},2026-09-29" for key, value in step.rows]
    return step.line_end.join([step.header, *lines, ""])


def outcomes(site, target, key_type, steps, edits_come="during"):
    """Load the files into a new table, and list all that can be seen of each load."""
    site.sql("drop table if exists t; drop schema if exists csv_ingest cascade")
    columns, keys = TARGETS[target]
    site.define(
        f"id {key_type}, n int check (n > 0), m int, day date, {columns}",
        target={"key": ["id"], "duplicates": "last", **keys},
        checks={"max_bad_rows": 5, "max_delete": "100%"},
    )
    seen = []
    for step in steps:
        moment, edit = step.edit_during if step.edit_during and target != "history" else (None, None)
        for statement in filter(None, [step.edit_before, edits_come == "before" and edit]):
            site.sql(statement)
        if step.key_of_another_writer and target != "history":
            theirs = "insert into t (id, n, day) values (%s, 44, '2026-09-29') on conflict do nothing"
            site.sql(theirs, KEY_TYPES[key_type](step.key_of_another_writer))
        with another_writer(site, moment, edit) if edit and edits_come == "during" else nullcontext():
            try:
                result = site.load(text_of(step, key_type), day=step.day)
                seen.append((result.status, counts(result), result.alarms))
            except ValidationError as refusal:
                seen.append(str(refusal))
        if edit and edits_come == "after":
            site.sql(edit)
        seen.append(site.rows())
        seen.append(site.rows("select line, reason from csv_ingest.rejects"))
        if step.is_undone:
            try:
                site.undo(step.day)
            except IngestError as refusal:
                seen.append(type(refusal))
    return seen


@pytest.mark.parametrize("target", TARGETS)
def test_skipping_changes_no_result(site, target, compared, monkeypatch):
    """A write during a load must count as one just before it, or one just after it."""
    monkeypatch.setattr(known_rows, "LOADS_BETWEEN_TRIES", 1)

    @settings(phases=[Phase.generate], max_examples=max(settings().max_examples // 8, 10))
    @given(st.sampled_from(list(KEY_TYPES)), days())
    def check(key_type, steps):
        seen = outcomes(site, target, key_type, steps)
        with without_shortcuts():
            if seen != outcomes(site, target, key_type, steps, edits_come="after"):
                assert seen == outcomes(site, target, key_type, steps, edits_come="before")

    check()
    assert any(0 < rows < 5 for rows in compared)


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_changed_rows_are_compared_and_stored(site, target, compared):
    def rows(day):
        return [(key, 2 if key == day else 1) for key in range(day // 2, 40 + day)]

    outcomes(site, target, "int", [Step(day, rows(day)) for day in range(1, 18)])
    assert compared[-15:] == [3] * 15
    assert site.value("select sum(length(first_halves)) / 8 from csv_ingest.known_row_parts") < 2 * len(rows(17))


@pytest.mark.parametrize("mode", ["upsert", "snapshot"])
@pytest.mark.parametrize("edit", ["update t set v = 'edited' where id = 5", "delete from t where id = 5"])
@pytest.mark.parametrize("moment", MOMENTS, ids=lambda moment: moment[1])
def test_a_write_during_one_load_is_seen_by_the_next(site, mode, moment, edit):
    site.define(ID_AND_V, target={"mode": mode})
    site.sql("insert into t values (1, 'a')")
    for day in range(1, 2 if moment[0] in (Learner, ChunkedDiff) else 3):
        site.load(TWENTY_ROWS, day=day)

    with another_writer(site, moment, edit):
        site.load(TWENTY_ROWS.replace("\n9,a", "\n9,b"), day=3)
    site.load(TWENTY_ROWS, day=4)
    assert site.rows("select count(*), min(v), max(v) from t") == [("20", "a", "a")]


def test_a_row_that_another_writer_adds_during_a_load_and_takes_away_again_is_not_known(site):
    site.define(ID_AND_V)
    for day in (1, 2):
        site.load(TWENTY_ROWS, day=day)
    with another_writer(site, (ChangedRows, "apply_stage"), "insert into t values (21, 'a')"):
        site.load(TWENTY_ROWS + "21,a\n", day=3)
    site.sql("delete from t where id = 21")
    assert site.load(TWENTY_ROWS + "21,a\n", day=4).inserted == 1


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
    assert compared == [0]
    assert "sums to 48" in site.refusal(amounts(*[2] * 24) + "END 24 50\n", day=4)


def test_a_field_that_is_not_loaded_may_change_each_day(site, compared):
    site.define(ID_AND_V)
    for day in (1, 2, 3):
        site.load("id,v,exported\n" + numbered(1, 20, f"{{}},a,{day}\n"), day=day)
    assert compared == [0]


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


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bad_row_among_known_lines_has_its_own_line(site, compared, line_end):
    site.define("id int primary key, v text, n int", checks={"max_bad_rows": 1})
    text = "id,v,n\n" + numbered(1, 5, "{},a,1\n") + '6,"two\nlines",1\n\n' + numbered(7, 30, "{},a,1\n")
    for day in (1, 2):
        site.load(text.replace("\n", line_end), day=day)
    result = site.load(text.replace("\n20,", "\n99,a,oops\n20,").replace("\n", line_end), day=3)
    assert counts(result) == {"unchanged": 30, "rejected": 1}
    assert site.value("select line from csv_ingest.rejects") == 23
    assert compared == [0]


def test_a_known_line_inside_quotes_is_part_of_the_value(site):
    site.define(ID_AND_V, target={"mode": "snapshot"})
    for day in (1, 2):
        site.load(TWENTY_ROWS, day=day)
    result = site.load(TWENTY_ROWS.replace("\n4,a\n5,a\n6,a", '\n4,"a\n5,a\nb"\n6,a'), day=3)
    assert counts(result) == {"updated": 1, "unchanged": 18, "deleted": 1}
    assert site.value("select v from t where id = 4") == "a\n5,a\nb"


def test_a_known_line_that_comes_twice_is_a_duplicate(site):
    site.define(ID_AND_V, target={"duplicates": "last"})
    for day in (1, 2):
        site.load(TWENTY_ROWS, day=day)
    result = site.load(TWENTY_ROWS.replace("\n9,a", "\n9,a\n5,a"), day=3)
    assert counts(result) == {"unchanged": 20, "duplicates": 1}


def test_a_rare_spelling_does_not_stop_the_skipping(site, compared):
    site.define("id int primary key, name text, n numeric")
    for day in (1, 2, 3, 4):
        site.load(amounts(1, 1, 1, 1.5, 1, "$2", *[1] * 20), day=day)
    assert compared == [0, 0]


def test_a_key_that_a_skipping_load_lacks_is_left_to_a_late_file(site, compared):
    site.define(ID_AND_V)
    for day in (1, 2):
        site.load(TWENTY_ROWS, day=day)
    site.load(TWENTY_ROWS.replace("\n5,a", "\n21,a"), day=5)
    site.load("id,v\n5,late\n6,late\n21,late\n", day=4)
    assert site.rows("select id from t where v = 'late'") == [("5",)]
    assert compared == [1]


def window(last_day):
    """Three rows for each of ten days."""
    rows = [f"2026-10-{day:02},{number},a\n" for day in range(last_day - 9, last_day + 1) for number in range(3)]
    return "day,id,v\n" + "".join(rows)


class TestWindows:
    @pytest.fixture(autouse=True)
    def first_window(self, site):
        target = {"mode": "replace_day", "day_column": "day", "window": "10d"}
        site.define("day date, id int, v text, primary key (day, id)", target=target, checks={"max_bad_rows": 1})
        site.load(window(10), day=10)

    def test_only_the_new_day_is_compared(self, site, compared):
        for day in (11, 12, 13):
            assert counts(site.load(window(day), day=day)) == {"inserted": 3, "unchanged": 27}
        assert compared == [3, 3, 3]
        assert site.value("select count(*) from t") == 39

    def test_a_known_line_of_a_day_that_has_left_the_window_is_a_bad_row(self, site):
        text = window(11).replace("v\n", "v\n2026-10-01,1,a\n")
        assert counts(site.load(text, day=11)) == {"inserted": 3, "unchanged": 27, "rejected": 1}

    def test_a_row_that_another_writer_has_put_into_the_new_day_goes(self, site):
        site.sql("insert into t values ('2026-10-11', 77, 'theirs')")
        assert site.load(window(11), day=11).deleted == 1


def test_half_a_hash_is_not_enough_to_skip_a_row(site, monkeypatch):
    real = known_lines.xxh3_128_digest
    monkeypatch.setattr(known_lines, "xxh3_128_digest", lambda line: real(line.split(b",")[0])[:8] + real(line)[8:])
    site.define(ID_AND_V)
    for day in (1, 2):
        site.load(TWENTY_ROWS, day=day)
    assert site.load(TWENTY_ROWS.replace("\n9,a", "\n9,b"), day=3).updated == 1


@pytest.mark.parametrize(
    ("key", "spelling"),
    [
        ("id int", "{}"),
        ("id text", " é {}"),
        ("id numeric(6,2)", "{}.5"),
        ("id date", "2026-03-{:02}"),
        ("id timestamptz", "2026-03-{:02} 10:00:00.25+02"),
        ("id uuid", "{:032}"),
    ],
)
def test_a_few_edited_rows_cost_a_few_rows(site, compared, key, spelling):
    site.define(f"{key} primary key, n int, v text, remark text default ''", target={"mode": "snapshot"})
    site.sql("set datestyle = 'SQL, DMY'; set timezone = 'Asia/Kolkata'")
    text = "id,n,v\n" + "".join(f"{spelling.format(n)},{n},a\n" for n in range(1, 21))
    site.load(text, day=1)
    site.sql("update t set v = 'edited' where n = 3; update t set remark = 'theirs' where n = 4")
    site.sql("insert into t values (%s, 25, 'theirs')", spelling.format(25))
    assert counts(site.load(text, day=2)) == {"updated": 1, "unchanged": 19, "deleted": 1}
    assert counts(site.load(text, day=3)) == {"unchanged": 20}
    assert compared == [2, 0]


def test_an_insert_does_not_make_up_for_a_delete(site):
    site.define(ID_AND_V)
    for day in (1, 2):
        site.load(TWENTY_ROWS, day=day)
    site.sql("update t set id = 99 where id = 5")
    assert counts(site.load(TWENTY_ROWS, day=3)) == {"inserted": 1, "unchanged": 19}


def test_each_sender_of_a_table_skips_its_own_rows(site, compared):
    keys = {"source": {"file": "{shop}-{date}.csv"}, "target": {"scope": ["shop"]}}
    site.define("shop text, id int, v text, primary key (shop, id)", columns={"shop": {"value": "{shop}"}}, **keys)
    for day in (1, 2, 3, 4):
        for shop in ("north", "south"):
            site.load(TWENTY_ROWS.replace("\n9,a", f"\n9,{day}"), name=f"{shop}-2026-10-0{day}.csv")
    assert compared[-4:] == [1] * 4


@pytest.mark.parametrize("day", [2, 3], ids=["while it compares all", "while it skips"])
def test_a_row_that_another_writer_updates_after_the_diff_is_still_written(site, day):
    site.define(f"{ID_AND_V}, remark text default ''")
    for earlier in range(1, day):
        site.load(TWENTY_ROWS, day=earlier)
    with another_writer(site, (Statements, "prepare"), "update t set remark = 'theirs' where id = 9"):
        assert site.load(TWENTY_ROWS.replace("\n9,a", "\n9,b"), day=day).updated == 1
    assert site.rows("select v, remark from t where id = 9") == [("b", "theirs")]


def test_an_export_with_its_new_rows_at_the_top_is_skipped_too(site, compared):
    site.define(ID_AND_V)
    for day in (1, 2, 3):
        site.load("id,v\n" + "".join(f"{key},a\n" for key in range(40 + day, 0, -1)), day=day)
    assert compared == [1]


def test_a_new_row_may_take_the_unique_value_of_one_that_goes(site):
    site.define("id int primary key, v text unique", target={"mode": "snapshot"})
    text = "id,v\n" + numbered(1, 20, "{0},v{0}\n")
    site.load(text, day=1)
    assert counts(site.load(text.replace("\n9,", "\n0,"), day=2)) == {"inserted": 1, "unchanged": 19, "deleted": 1}


def test_a_short_last_row_that_sums_the_known_ones_is_a_total(site):
    site.define("id int primary key, name text, a int, b int, c int", format={"ragged": True})
    text = "id,name,a,b,c\n" + numbered(1, 30, "{},x,2,1,1\n")
    for day in (1, 2):
        site.load(text, day=day)
    assert "looks like a total" in site.refusal(text + "99,ALL,60\n", day=3)


def test_a_feed_that_can_never_skip_seldom_tries_and_recovers(site, compared):
    site.define(ID_AND_V)
    tries = []
    for day in range(1, 20):
        if day < 12:
            site.sql("delete from t where id = 5")
        site.load(TWENTY_ROWS, day=day)
        tries += [day] * site.value("select count(load_id)::int from csv_ingest.known_rows")
    assert tries == [2, 3, 9, 17, 18, 19]
    assert compared == [0, 0]


def test_rows_that_a_cascade_comes_back_to_are_treated_as_in_the_staged_path(site):
    def last_outcome():
        site.sql("drop table if exists t, other; drop schema if exists csv_ingest cascade")
        site.define("id int primary key, v int", target={"mode": "snapshot"}, checks={"max_bad_rows": 1})
        site.sql("create table other (id int primary key, owner int references t on delete cascade)")
        site.sql("alter table t add foreign key (v) references other on delete set null")
        text = "id,v\n" + numbered(1, 20, "{},\n")
        site.load(text, day=1)
        site.sql("insert into other values (1, 7)")
        result = site.load(text.replace("\n7,\n", "\n").replace("\n9,", "\n9,1"), day=2, accept=True)
        return counts(result), site.rows()

    with without_shortcuts():
        expected = last_outcome()
    assert last_outcome() == expected


def test_a_row_that_comes_and_goes_between_two_chunks_of_a_diff_is_not_known(site):
    site.define(ID_AND_V)
    text = "id,v\n" + numbered(1, 80)
    site.load(text.replace("\n70,a", ""), day=1)
    with (
        another_writer(site, (Learner, "save"), "delete from t where id = 70"),
        pytest.MonkeyPatch.context() as patch,
    ):
        real = DiffWatch.note_writers_sql
        with psycopg.connect(site.dsn, autocommit=True) as other:
            insert = "insert into t values (70, 'a') on conflict do nothing"
            patch.setattr(DiffWatch, "note_writers_sql", lambda *arguments: other.execute(insert) and real(*arguments))
            assert counts(site.load(text, day=2)) == {"unchanged": 80}
    assert site.load(text, day=3).inserted == 1


def test_a_dump_that_is_restored_is_compared_in_full(site, server, tmp_path_factory):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load(TWENTY_ROWS, day=1)
    site.sql("update t set v = 'edited' where id = 5")
    programs = postgres_bin(site.conn.info.server_version // 10000)
    dump = subprocess.run([programs / "pg_dump", "-Fc", site.dsn], check=True, capture_output=True).stdout
    with fresh_database(server) as dsn, Site(dsn, tmp_path_factory.mktemp("restored")) as restored:
        subprocess.run([programs / "pg_restore", "-1", "-d", dsn], input=dump, check=True)
        restored.define(target={"mode": "snapshot"}, source={"root": str(site.root)})
        restored.root = site.root
        assert counts(restored.load(TWENTY_ROWS, day=2)) == {"updated": 1, "unchanged": 19}
