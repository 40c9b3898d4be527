"""No thread and no open file outlives a load, without any help from the garbage collector."""

import gc
import os
import signal
import threading
import time

import psutil
import pytest

from airflow_csv_ingest import ValidationError
from airflow_csv_ingest.postgres.copy_writer import CopyWriter
from airflow_csv_ingest.reading.checking import Checker
from airflow_csv_ingest.reading.read_ahead import read_ahead
from tests.site import numbered

TABLE = "id int primary key, c int unique, v text"
ROWS = numbered(1, 400_000, "{0},{0},hello\n").encode()


@pytest.fixture(autouse=True)
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


def left_behind(folder):
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("csv-ingest")]
    return threads + [file.path for file in psutil.Process().open_files() if file.path.startswith(str(folder))]


@pytest.mark.parametrize(
    ("top", "end"),
    [
        (b"id,c,v\n0,1,clash\n", b""),
        (b'id,c,v\n0,0,"a"b\n', b""),
        (b"id,c,v\n", b"0,0,\xff\n"),
        (b"id,c,v\n0,0,\xff\n", b""),
        (b"id,x,v\n", b""),
    ],
)
def test_after_a_refusal(site, top, end):
    site.define(TABLE)
    with pytest.raises(ValidationError) as refused:  # keeps the traceback, and with it every frame
        site.load(top + ROWS + end)
    assert left_behind(site.root) == [], refused


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize(("owner", "step"), [(CopyWriter, "write"), (Checker, "check")])
def test_after_an_interrupt_in_any_thread(site, monkeypatch, owner, step, kind):
    def interrupt(*arguments):
        raise kind

    monkeypatch.setattr(owner, step, interrupt)
    site.define(TABLE)
    with pytest.raises(kind) as interrupted:
        site.load(b"id,c,v\n" + ROWS)
    assert left_behind(site.root) == [], interrupted


def test_an_interrupt_while_it_waits_for_the_thread(tmp_path):
    busy = threading.Event()

    def slow_items():
        with open(tmp_path / "file", "w"):
            yield 1
            busy.set()
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)
            yield 2

    items = slow_items()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), read_ahead(items) as ready:
            assert next(iter(ready)) == 1 and busy.wait(10)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert left_behind(tmp_path) == []
