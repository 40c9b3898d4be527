"""What every kind of store promises: listing, copying, moving and removing one version of a file."""

import pytest

from airflow_csv_ingest.arrival import Store


@pytest.fixture(params=["local", "s3", "sftp"])
def store(request, site):
    root = str(site.root) if request.param == "local" else request.getfixturevalue(KINDS[request.param]).root
    return Store.of(site.define(source={"root": root}).feed)


KINDS = {"s3": "bucket", "sftp": "sftp"}


def text(store, path):
    with store.fetched(path, 1000) as open_file, open_file() as file:
        return file.read().decode()


def test_files_that_are_not_wanted_are_only_named(store):
    store.write("a.csv", "a")
    store.write("b.txt", "b")
    listing = store.list("", wanted=lambda name: name.endswith(".csv"))
    assert listing.files == {"a.csv": store.state("a.csv")}
    assert listing.others == ["b.txt"]


def test_a_copy_takes_only_a_free_name(store):
    store.write("a.csv", "first")
    store.write("b.csv", "second")
    assert store.copy("a.csv", "x/y/a.csv", store.state("a.csv").stamp)
    assert not store.copy("b.csv", "x/y/a.csv", store.state("b.csv").stamp)
    assert text(store, "a.csv") == text(store, "x/y/a.csv") == "first"
    assert list(store.list("x/y").files) == ["a.csv"]


def test_another_version_is_neither_copied_nor_removed(store):
    store.write("a.csv", "old")
    old = store.state("a.csv").stamp
    store.write("a.csv", "newer")
    assert not store.copy("a.csv", "x/a.csv", old)
    assert not store.list("x").files
    store.remove("a.csv", old)
    assert text(store, "a.csv") == "newer"
    store.remove("a.csv", store.state("a.csv").stamp)
    assert store.state("a.csv") is None
