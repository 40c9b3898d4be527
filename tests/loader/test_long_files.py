"""The shortcuts that only a long file takes must leave the table that a short one would."""

import hashlib
from datetime import date, timedelta

import pytest

from airflow_csv_ingest.orders_loader.write import rows
from airflow_csv_ingest.orders_loader.write.shortcuts import known_rows, routed_path
from airflow_csv_ingest.orders_loader.write.shortcuts.diff_chunks import ChunkedDiff
from airflow_csv_ingest.orders_loader.write.shortcuts.key_filter import KeyFilter
from airflow_csv_ingest.reading import reader
from tests.site import counts

pytestmark = pytest.mark.slow

PAD = "x" * 200
KEYS = {
    "k uuid": lambda n: hashlib.sha1(b"%d" % n).hexdigest()[:32],
    "k varchar(20)": lambda n: f"é{n * 7919 % 100_003}",
    "k int": lambda n: n * 7919 % 100_003 - 50_000,
    "k date, j smallint": lambda n: f"{date(1999, 1, 1) + timedelta(n % 997)},{n // 997}",
    "k timestamptz, j text": lambda n: f"1999-12-31T23:59:{n % 60:02}.5Z,{n // 60 or ''}",
}


@pytest.fixture
def calls(monkeypatch):
    """Makes a file of a few megabytes a long one, and lists the shortcuts and detours taken."""
    monkeypatch.setattr(routed_path, "DIFF_AFTER_BYTES", 3 << 19)
    monkeypatch.setattr(reader, "BATCH_BYTES", 1 << 20)
    monkeypatch.setattr(known_rows, "SMALLEST_FILE", 1 << 40)
    seen = set()

    def watch(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: seen.add(name) or real(*arguments))

    watch(KeyFilter, "flag_new_rows")
    watch(ChunkedDiff, "diff_chunk")
    watch(rows, "staged_path")
    return seen


def text(header, key, numbers, changed=()):
    return f"{header},n,v,pad\n" + "".join(f"{key(n)},{n},{int(n in changed)},{PAD}\n" for n in numbers)


def changed_rows(site):
    return [n for (n,) in site.sql("select n from t where v = 1 order by n")]


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize("columns", KEYS)
def test_new_keys_that_do_not_rise_among_old_ones(site, calls, columns, partitioned):
    key, names = KEYS[columns], "k,j" if "," in columns else "k"
    definition = f"create table t ({columns}, n int, v int, pad text, primary key ({names}))"
    site.sql(definition + " partition by hash (k)" * partitioned)
    for part in range(2 * partitioned):
        site.sql(f"create table t{part} partition of t for values with (modulus 2, remainder {part})")
    site.load(text(names, key, range(0, 60_000, 10)))
    result = site.load(text(names, key, range(60_000), range(0, 60_000, 20)), day=2)
    assert counts(result) == {"inserted": 54_000, "updated": 3000, "unchanged": 3000}
    assert site.value("select count(distinct n) from t") == 60_000 and changed_rows(site) == [*range(0, 60_000, 20)]
    assert "flag_new_rows" in calls and "staged_path" not in calls


@pytest.mark.parametrize("order", [range(40_000), range(39_999, -1, -1), [*range(0, 40_000, 2), *range(1, 40_000, 2)]])
def test_rising_keys_are_compared_a_stretch_at_a_time(site, calls, order):
    site.define("k int primary key, n int, v int, pad text").load(text("k", int, range(40_000)))
    site.sql("delete from t where k % 1000 = 1")
    result = site.load(text("k", int, order, range(0, 40_000, 7)), day=2)
    updated = sum(n % 1000 != 1 for n in range(0, 40_000, 7))
    assert counts(result) == {"inserted": 40, "updated": updated, "unchanged": 39_960 - updated}
    assert changed_rows(site) == [*range(0, 40_000, 7)] and calls == {"diff_chunk"}


def test_a_key_that_repeats_after_its_stretch_was_compared(site, calls):
    site.define("k int primary key, n int, v int, pad text").load(text("k", int, range(40_000)))
    assert "lines 7 and 40002" in site.refusal(text("k", int, range(40_000)) + "5,5,1,y\n", day=2)
    assert "diff_chunk" in calls
