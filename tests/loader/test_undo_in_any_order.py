"""Loads, corrections and undos in random order leave the table that the remaining deliveries give by date."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_csv_ingest import ValidationError
from devtools.postgres import fresh_database
from tests.site import Site

KEYED = "id int primary key, v text, n int"
CHANGES = {"key": ["id"], "delete_when": "v = 'gone'"}
WINDOW = {"mode": "replace_day", "day_column": "day", "window": "3d"}
SHAPES = {
    "upsert": (KEYED, {}),
    "upsert by text": ("id text, v text, n int, primary key (v, id)", {}),
    "change feed": (KEYED, CHANGES),
    "versions": (KEYED, CHANGES | {"version": "n"}),
    "marked versions": (f"{KEYED}, gone date", CHANGES | {"version": "n", "deleted_column": "gone"}),
    "append": ("id int, v text, n int, _load_id bigint", {"mode": "append"}),
    "snapshot": (KEYED, {"mode": "snapshot"}),
    "snapshot without a key": ("id int, v text, n int", {"mode": "snapshot"}),
    "marked snapshot": (f"{KEYED}, gone date", {"mode": "snapshot", "deleted_column": "gone"}),
    "replace_day": ("id int, v text, n int, day date", {"mode": "replace_day", "day_column": "day"}),
    "window": ("id int, v text, n int, day date, primary key (day, id)", WINDOW),
    "window without a key": ("id int, v text, n int, day date", WINDOW),
    "history": ("id int, v text, n int, valid_from date, valid_to date", {"mode": "history", "key": ["id"]}),
}
ROWS = st.dictionaries(st.integers(1, 4), st.tuples(st.sampled_from(["a", "b", "gone"]), st.integers(0, 2)), min_size=1)
LOADS = st.tuples(st.just("load"), st.integers(3, 7), ROWS)
UNDOS = st.tuples(st.sampled_from(["day", "version"]), st.integers(0, 9), st.none())
STEPS = st.tuples(st.lists(LOADS, min_size=3, max_size=5), st.lists(LOADS | UNDOS, min_size=3, max_size=8))


def start(site, shape):
    table, target = SHAPES[shape]
    site.sql("drop table if exists t; drop schema if exists csv_ingest cascade")
    for file in site.root.iterdir():
        file.unlink()
    source = {"file": "t-{date}-v*.csv", "several": "versions"}
    site.define(table, source=source, target=target, checks={"max_delete": "100%"})


def text_of(shape, day, rows, number):
    """No two files have the same bytes, which `append` would skip."""
    if "window" in shape:
        lines = [f"{id},{v},{n},2026-10-{day - n:02}" for id, (v, n) in rows.items()]
        return "\n".join(["id,v,n,day", *lines]) + "\n" * number
    return "\n".join(["id,v,n", *(f"{id},{v},{n}" for id, (v, n) in rows.items())]) + "\n" * number


def undo(site, **which):
    try:
        site.undo(**which)
    except ValidationError as refusal:
        assert "as deleted, and those keep its values" in str(refusal)
        site.undo(**which, force=True)


def live_rows(site):
    return site.rows("select to_jsonb(t) - '_load_id' from t where to_jsonb(t) ->> 'gone' is null")


@pytest.mark.parametrize("shape", SHAPES)
def test_the_table_is_that_of_the_remaining_deliveries(site, other_site, shape):
    @settings(max_examples=max(settings().max_examples // 16, 3))
    @given(STEPS)
    def check(steps):
        start(site, shape)
        remaining = {}
        for number, (action, day_or_place, rows) in enumerate([*steps[0], *steps[1]], 1):
            if action == "load":
                name = f"t-2026-10-{day_or_place:02}-v{number:02}.csv"
                text = text_of(shape, day_or_place, rows, number)
                remaining[name] = (text, site.load(text, name=name))
            elif remaining:
                name = sorted(remaining)[day_or_place % len(remaining)]
                day = remaining[name][1].day
                if action == "day":
                    undo(site, day=day)
                    remaining = {name: it for name, it in remaining.items() if it[1].day != day}
                else:
                    undo(site, load_id=remaining.pop(name)[1].load_id)

        start(other_site, shape)
        for name, (text, _) in sorted(remaining.items()):
            other_site.load(text, name=name)
        assert live_rows(site) == live_rows(other_site)

    check()


@pytest.fixture
def other_site(server, tmp_path_factory):
    with fresh_database(server) as dsn, Site(dsn, tmp_path_factory.mktemp("other")) as site:
        yield site
