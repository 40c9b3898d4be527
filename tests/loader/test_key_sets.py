"""Sets of keys that are too many for one part."""

import random
import tempfile
import tracemalloc
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from airflow_csv_ingest.orders_loader.write import key_sets
from airflow_csv_ingest.orders_loader.write.key_sets import KeyPart, KeySet
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet
from airflow_csv_ingest.reading import reader, spill
from tests.site import counts

KINDS = {
    "integer": lambda number: number * 10**12 - 10**15,
    "uuid": lambda number: random.Random(number).randbytes(16),
    "text": lambda number: f"one long prefix é\0{number}",
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(key_sets, "PART_KEYS", 500)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 2000)


def shuffled(keys, seed):
    return random.Random(seed).sample(list(keys), len(keys))


def key_set(keys):
    """The first key is on line 2."""
    result = KeySet()
    for start in range(0, len(keys), 100):
        batch = keys[start : start + 100]
        result.add(pa.array(batch), 2 + start + np.arange(len(batch)))
    return result


def keys_in(parts):
    return sorted(key for part in parts if part for key in part.keys().to_pylist())


@pytest.mark.parametrize("kind", KINDS)
def test_keys_in_any_order_keep_their_lines_in_parts_that_do_not_overlap(kind):
    keys = shuffled([*map(KINDS[kind], range(5000))], 1)
    ours = key_set(keys)
    assert keys_in(ours.parts) == sorted(keys)
    assert all(first.high < second.low for first, second in pairwise(ours.parts))
    odd_lines = LineSet()
    odd_lines.add(np.arange(3, 5002, 2))
    assert keys_in(ours.without(odd_lines).parts) == sorted(keys[::2])
    assert keys_in(ours.only(odd_lines).parts) == sorted(keys[1::2])


@pytest.mark.parametrize("kind", KINDS)
def test_stored_parts_in_a_files_order_are_still_understood(kind):
    keys = [*map(KINDS[kind], range(6000))]
    ours = shuffled(keys[:4000], 1)
    theirs = shuffled(keys[1000:], 2)
    stored = [KeyPart.of(pa.array(theirs[start : start + 500])) for start in range(0, 5000, 500)]
    shared = set(ours) & set(theirs)
    [lines] = key_set(ours).lines_among(stored).batches(span=10_000)
    assert lines.tolist() == [line for line, key in enumerate(ours, 2) if key in shared]
    assert keys_in(map(key_set(ours).remove_from, stored)) == sorted(keys[4000:])


def test_comparing_two_sets_unpacks_keys_in_proportion_to_their_size(monkeypatch):
    unpacked = []
    unpack = KeyPart.keys
    monkeypatch.setattr(KeyPart, "keys", lambda part: unpacked.append(part.count) or unpack(part))

    def work(count):
        keys = [*map(KINDS["uuid"], range(count))]
        stored = key_set(shuffled(keys, 1)).parts
        ours = key_set(shuffled(keys, 2))
        unpacked.clear()
        assert len(ours.lines_among(stored)) == count
        assert not any(ours.remove_from(part, if_worthwhile=True) for part in stored)
        return sum(unpacked)

    assert work(20_000) < 5 * work(5000)


def test_random_keys_are_stored_once_and_hold_off_a_late_day(site, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_BYTES", 1 << 13)
    keys = [KINDS["uuid"](number).hex() for number in range(4000)]

    def file(keys, day):
        return "id,v\n" + "".join(f"{key},{day}\n" for key in shuffled(keys, day))

    site.define("id uuid primary key, v int").load(file(keys[:3000], 2), day=2)
    site.load(file(keys[:3000], 3), day=3)
    assert counts(site.load(file(keys, 1), day=1)) == {"superseded": 3000, "inserted": 1000}
    assert site.rows("select v, count(*) from t group by v") == [("1", "1000"), ("3", "3000")]
    assert site.value("select sum(count) from csv_ingest.keys") == 4000


def test_many_keys_wait_on_disk():
    keys = [*map(KINDS["uuid"], range(50_000))]
    key_set(keys[:1000])  # the first use imports modules
    tracemalloc.start()
    try:
        ours = key_set(keys)
        in_memory, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert in_memory < 8 * len(keys)
    assert len(ours.lines_among([KeyPart.of(pa.array(keys[:10]))])) == 10


def test_keys_stay_in_memory_where_there_is_no_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    keys = [*map(KINDS["uuid"], range(2000))]
    assert keys_in(key_set(keys).parts) == sorted(keys)
