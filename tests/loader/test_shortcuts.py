"""Any files leave the same table, counts and rejected lines with the shortcuts as through the staged path alone."""

import uuid
from contextlib import contextmanager

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.orders_loader.write.shortcuts import direct, fast_path, precheck, routed_path
from airflow_csv_ingest.orders_loader.write.shortcuts.diff_chunks import ChunkedDiff
from airflow_csv_ingest.orders_loader.write.shortcuts.key_filter import KeyFilter
from airflow_csv_ingest.reading import reader
from tests.site import counts

KEY_TYPES = {"int": str, "text": "key {}".format, "uuid": lambda number: str(uuid.UUID(int=number))}
GOOD_VALUES = ["1", "2", "3", ""]
BAD_VALUES = ["oops", "-1", "9"]  # against the type, the CHECK and the foreign key


@st.composite
def files(draw):
    """A day and its rows, which may be in key order, repeat a key, or have bad values."""
    keys = draw(st.lists(st.integers(0, 60), min_size=1, max_size=40, unique=draw(st.booleans())))
    if draw(st.booleans()):
        keys.sort()
    values = st.sampled_from(GOOD_VALUES * 3 + BAD_VALUES if draw(st.booleans()) else GOOD_VALUES)
    return draw(st.integers(1, 3)), [(key, draw(values)) for key in keys]


@pytest.fixture(autouse=True)
def small_files_count_as_long(monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 4)
    monkeypatch.setattr(direct, "FEW_ROWS", 1)
    monkeypatch.setattr(direct, "ROWS_BEFORE_RANGES", 4)
    monkeypatch.setattr(routed_path, "DIFF_AFTER_BYTES", 250)
    monkeypatch.setattr(routed_path, "SAMPLE_AFTER_ROWS", 3)
    monkeypatch.setattr(KeyFilter, "read_if_worthwhile", read_key_filter_at_any_size)


def read_key_filter_at_any_size(conn, plan, rows, bytes_left, read=KeyFilter.read_if_worthwhile):
    return read(conn, plan, rows, bytes_left=10**12)


@contextmanager
def without_shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast_path, "applies", lambda *_: False)
        yield


def history(site, mode, key_type, deliveries):
    """Load the files into a new table, and list all that can be seen after each."""
    site.sql("drop table if exists t, parent; drop schema if exists csv_ingest cascade")
    site.sql("create table parent (id int primary key); insert into parent values (-1), (1), (2), (3)")
    day_column = {"day_column": "day"} if mode == "replace_day" else {}
    key = "id, day" if day_column else "id"
    site.define(
        f"id {key_type}, n int check (n > 0) references parent, {'day date,' * bool(day_column)} primary key ({key})",
        target={"mode": mode, "duplicates": "last", **day_column},
        checks={"max_bad_rows": 5, "max_delete": "100%"},
    )
    seen = []
    for day, rows in deliveries:
        text = "id,n\n" + "".join(f"{KEY_TYPES[key_type](key)},{value}\n" for key, value in rows)
        try:
            result = site.load(text, day=day)
            lines = site.sql("select line from csv_ingest.rejects where load_id = %s order by line", result.load_id)
            seen.append((result.status, counts(result), lines, site.rows()))
        except ValidationError:
            seen.append(("refused", site.rows()))
    return seen


@pytest.mark.parametrize("mode", ["upsert", "append", "snapshot", "replace_day"])
def test_shortcuts_change_no_result(site, mode):
    @settings(phases=[Phase.generate], max_examples=max(settings().max_examples // 8, 12))
    @given(st.sampled_from(list(KEY_TYPES)), st.lists(files(), min_size=2, max_size=3))
    def check(key_type, deliveries):
        with without_shortcuts():
            expected = history(site, mode, key_type, deliveries)
        assert history(site, mode, key_type, deliveries) == expected

    check()


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (direct.DirectRows, "chunk_for"),
        (KeyFilter, "flag_new_rows"),
        (ChunkedDiff, "_key_range_sql"),
        (precheck, "KnownFaults"),
    ],
)
def test_files_this_small_do_take_each_shortcut(site, monkeypatch, owner, name):
    calls = []
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(name) or real(*arguments))
    deliveries = [(1, [(key, "1") for key in range(0, 50, 2)]), (2, [(key, "2") for key in range(40)] + [(60, "9")])]
    with without_shortcuts():
        expected = history(site, "upsert", "int", deliveries)
    assert not calls
    assert history(site, "upsert", "int", deliveries) == expected
    assert calls


@pytest.mark.parametrize("added", ["alter domain amount add", "alter table t add"])
def test_an_unchanged_row_that_breaks_a_check_added_as_not_valid(site, added):
    def outcome():
        site.sql("drop table if exists t; drop domain if exists amount; drop schema if exists csv_ingest cascade")
        site.sql("create domain amount as int")
        site.define("id int primary key, value amount", checks={"max_bad_rows": 1})
        site.load("id,value\n1,-1\n2,1\n", day=1)
        site.sql(f"{added} check (value > 0) not valid")
        return counts(site.load("id,value\n1,-1\n2,2\n", day=2)), site.rows()

    with without_shortcuts():
        expected = outcome()
    assert outcome() == expected
