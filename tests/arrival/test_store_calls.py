"""What every kind of store promises: listing, copying, moving and removing one version of a file."""

import errno
import os
import tempfile
import time
import uuid
from contextlib import closing

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from airflow_csv_ingest import FeedError, TemporaryError
from airflow_csv_ingest.arrival import Store
from airflow_csv_ingest.arrival.store.opening import open_store


@pytest.fixture(params=["local", "bucket", "sftp", "ftp", "ftp_without_mlsd"])
def store(request, site):
    root = request.getfixturevalue(request.param).root
    with closing(Store.of(site.define(source={"root": root}).feed)) as store:
        yield store


def upload_before(monkeypatch, owner, method, store):
    """Let a new version of a.csv land just before the first call of a method."""
    original = getattr(owner, method)

    def overtaken(*arguments):
        monkeypatch.setattr(owner, method, original)
        store.write("a.csv", "newer")
        return original(*arguments)

    monkeypatch.setattr(owner, method, overtaken)


def last_step_of_a_delete(store):
    return "_delete_if_unchanged" if store.has_buckets else "_rename_entry"


def text(store, path):
    with store.fetched(path, 1000) as open_file, open_file() as file:
        return file.read().decode()


def test_files_that_are_not_wanted_are_only_named(store):
    store.write("a.csv", "a")
    store.write("b.txt", "b")
    listing = store.list("", wanted=lambda name: name.endswith(".csv"))
    assert listing.files == {"a.csv": store.info("a.csv")}
    assert listing.others == ["b.txt"]


def test_feeds_share_the_reading_of_a_local_folder_and_still_see_each_change(site, monkeypatch):
    site.write("first", name="a.csv")
    time.sleep(2.1)
    readings = []
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda place: readings.append(place) or scandir(place))
    for _ in range(10):
        assert list(Store.of(site.feed).list("").files) == ["a.csv"]
    assert len(readings) <= 2
    site.write("longer than the first", name="a.csv")
    assert Store.of(site.feed).list("").files["a.csv"].size == 21
    site.write("second", name="b.csv")
    assert sorted(Store.of(site.feed).list("").files) == ["a.csv", "b.csv"]


def test_a_copy_takes_only_a_free_name(store):
    store.write("a.csv", "first")
    store.write("b.csv", "second")
    assert store.copy("a.csv", "x/y/a.csv", store.info("a.csv").version)
    assert not store.copy("b.csv", "x/y/a.csv", store.info("b.csv").version)
    assert text(store, "a.csv") == text(store, "x/y/a.csv") == "first"
    assert list(store.list("x/y").files) == ["a.csv"]


def test_another_version_is_neither_copied_nor_removed(store):
    store.write("a.csv", "old")
    old = store.info("a.csv").version
    store.write("a.csv", "newer")
    assert not store.copy("a.csv", "x/a.csv", old)
    assert not store.list("x").files
    store.remove("a.csv", old)
    assert text(store, "a.csv") == "newer"
    store.remove("a.csv", store.info("a.csv").version)
    assert store.info("a.csv") is None


def test_a_move_leaves_only_the_moved_file(store):
    store.write("a b.csv", "first")
    assert store.move("a b.csv", "x/y/a b.csv", store.info("a b.csv").version)
    assert store.list("") == ({}, ["x"], [])
    assert text(store, "x/y/a b.csv") == "first"


def test_an_upload_during_a_copy_leaves_no_copy(store, monkeypatch):
    store.write("a.csv", "old")
    upload_before(monkeypatch, store, "_request_copy" if store.has_buckets else "_copy_bytes", store)
    assert not store.copy("a.csv", "x/a.csv", store.info("a.csv").version)
    assert not any(store.list("x"))


def test_an_upload_after_the_last_check_is_not_removed(store, monkeypatch):
    store.write("a.csv", "old")
    upload_before(monkeypatch, store, last_step_of_a_delete(store), store)
    store.remove("a.csv", store.info("a.csv").version)
    assert list(store.list("").files) == ["a.csv"]
    assert text(store, "a.csv") == "newer"


def test_an_upload_after_the_last_check_is_not_moved(store, monkeypatch):
    store.write("a.csv", "old")
    upload_before(monkeypatch, store, last_step_of_a_delete(store), store)
    assert not store.move("a.csv", "x/a.csv", store.info("a.csv").version)
    assert text(store, "a.csv") == "newer"
    assert not any(store.list("x"))


def test_a_move_to_another_filesystem_keeps_the_modification_time(site):
    store = Store.of(site.feed)
    os.utime(site.write("first", name="a.csv"), (1e9, 1e9))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        assert store.move("a.csv", f"{elsewhere}/x/a.csv", store.info("a.csv").version)
        assert os.listdir(f"{elsewhere}/x") == ["a.csv"]
        assert store.info(f"{elsewhere}/x/a.csv").modified == 1e9
    assert not any(store.list(""))


def test_a_copy_that_breaks_off_leaves_nothing(site, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = Store.of(site.feed)
    store.write("a.csv", "first")
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(TemporaryError, match="No space"):
        store.copy("a.csv", "x/a.csv", store.info("a.csv").version)
    assert not any(store.list("x"))


def store_that_copies_in_the_background(site, protocol):
    """Its own copy is still empty when the call returns, as Azure's is."""

    class Files(MemoryFileSystem):
        def cp_file(self, path, to):
            self.pipe_file(to, b"")

    Files.protocol = protocol
    feed = site.define(source={"root": f"memory://{uuid.uuid4().hex}"}).feed
    store = open_store(feed, filesystem=Files)
    store.write("a.csv", "first")
    return store


@pytest.mark.parametrize(
    ("error", "kind"), [(OSError("no access"), FeedError), (OSError(errno.EIO, "Forbidden: a.csv"), TemporaryError)]
)
def test_a_refusal_by_google_is_told_by_its_type_and_not_by_its_words(site, error, kind):
    class Files(MemoryFileSystem):
        protocol = "gs"

        def ls(self, path, **options):
            raise error

    store = open_store(site.define(source={"root": "memory://drop"}).feed, filesystem=Files)
    with pytest.raises(kind):
        store.list("")


def test_the_original_stays_if_its_copy_is_not_complete(site):
    store = store_that_copies_in_the_background(site, "oss")
    with pytest.raises(TemporaryError, match="not complete"):
        store.move("a.csv", "x/a.csv", store.info("a.csv").version)
    assert text(store, "a.csv") == "first"
    assert store.info("x/a.csv") is None


def test_azure_is_trusted_neither_to_show_only_finished_files_nor_to_copy(site):
    store = store_that_copies_in_the_background(site, ("abfs", "az", "abfss"))
    assert not store.uploads_are_atomic
    assert store.copy("a.csv", "x/a.csv", store.info("a.csv").version)
    assert text(store, "x/a.csv") == "first"
