"""Windows, change feeds and history in random order, with corrections, against models that load by date."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

DAYS = st.integers(3, 8)
IDS = st.integers(1, 4)
VALUES = st.sampled_from("ab")
FULL_FILES = st.dictionaries(IDS, VALUES, min_size=1)
FEWER_EXAMPLES = settings(max_examples=settings().max_examples // 8)


def deliveries(files):
    """Draw files in their order of arrival. A day that comes again is a correction."""
    return st.lists(st.tuples(DAYS, files), min_size=4, max_size=9)


def start(site, table, **keys):
    site.sql("drop table if exists t; drop schema if exists csv_ingest cascade")
    site.define(table, **keys)


def csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows])


def by_date(sent):
    return sorted(sent, key=lambda delivery: delivery[0])


@pytest.mark.parametrize("key", ["", ", primary key (day, id)"])
@pytest.mark.parametrize("window", ["rows", "3d"])
def test_each_day_is_that_of_the_latest_window_over_it(site, window, key):
    @FEWER_EXAMPLES
    @given(deliveries(st.dictionaries(st.tuples(st.integers(0, 2), IDS), VALUES, min_size=1, max_size=4)))
    def check(sent):
        target = {"mode": "replace_day", "day_column": "day", "window": window}
        start(site, "day date, id int, v text" + key, target=target)
        dated = [(day, [(day - ago, id, value) for (ago, id), value in rows.items()]) for day, rows in sent]
        for day, rows in dated:
            site.load(csv("day,id,v", [(f"2026-10-{on:02}", *rest) for on, *rest in rows]), day)
        expected = []
        for day, rows in by_date(dated):
            first, last = (min(rows)[0], max(rows)[0]) if window == "rows" else (day - 2, day)
            expected = [row for row in expected if not first <= row[0] <= last] + rows
        assert sorted(site.sql("select extract(day from day)::int, id, v from t")) == sorted(expected)

    check()


@pytest.mark.parametrize("marks", [{}, {"deleted_column": "gone"}], ids=["deleted", "marked"])
@pytest.mark.parametrize("version", [{}, {"version": "n"}], ids=["by order", "by version"])
def test_each_key_is_as_its_last_change_left_it(site, version, marks):
    changes = st.tuples(st.sampled_from("UD"), VALUES, st.sampled_from([2, 9, 10]))

    @FEWER_EXAMPLES
    @given(deliveries(st.dictionaries(IDS, changes, min_size=1)))
    def check(sent):
        columns = {"id": "int", "op": {"type": "text", "store": False}, "v": "text", "n": "int"}
        target = {"delete_when": "op = 'D'", **version, **marks}
        start(site, "id int primary key, v text, n int, gone date", columns=columns, target=target)
        for day, rows in sent:
            site.load(csv("id,op,v,n", [(id, *change) for id, change in rows.items()]), day)
        last = {}
        for _, rows in by_date(sent):
            for id, change in rows.items():
                if not version or id not in last or change[2] >= last[id][2]:
                    last[id] = change
        expected = [(id, value, n) for id, (op, value, n) in last.items() if op == "U"]
        assert sorted(site.sql("select id, v, n from t where gone is null")) == sorted(expected)

    check()


def test_a_snapshot_with_marks_has_the_live_rows_of_its_last_day(site):
    @FEWER_EXAMPLES
    @given(deliveries(FULL_FILES))
    def check(sent):
        start(site, "id int primary key, v text, gone date", target={"mode": "snapshot", "deleted_column": "gone"})
        for day, rows in sent:
            site.load(csv("id,v", rows.items()), day)
        assert dict(site.sql("select id, v from t where gone is null")) == by_date(sent)[-1][1]

    check()


def test_history_has_the_versions_of_the_days_by_date(site):
    @FEWER_EXAMPLES
    @given(deliveries(FULL_FILES))
    def check(sent):
        start(site, None, columns={"id": "int", "v": "text"}, target={"mode": "history", "key": "id"})
        for day, rows in sent:
            site.load(csv("id,v", rows.items()), day)
        expected, since = [], {}
        for day, rows in sorted(dict(sent).items()):
            expected += [(*row, first, day) for row, first in since.items() if row not in rows.items()]
            since = {row: since.get(row, day) for row in rows.items()}
        expected += [(*row, first, None) for row, first in since.items()]
        found = site.sql("select id, v, extract(day from valid_from)::int, extract(day from valid_to)::int from t")
        assert sorted(found, key=str) == sorted(expected, key=str)

    check()
