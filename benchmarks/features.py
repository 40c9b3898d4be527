"""Each kind of feed through each interface, as a full export in which 2% of the rows change each day."""

import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta

import yaml

from airflow_csv_ingest import Feed, load_file
from airflow_csv_ingest.feed.document import as_yaml, merged
from benchmarks.contenders import DERIVED, WHERE
from devtools import pgp_keys
from devtools.airflow import Airflow

SMALL_ROWS = 1000
PARTS = 10


@dataclass
class Feature:
    name: str
    keys: dict = field(default_factory=dict)
    currency: str = ""
    pack: Callable = lambda file: file
    """Makes what the vendor sends out of the plain file, and returns the path to load."""


def _zipped(file):
    with zipfile.ZipFile(file.with_suffix(".csv.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(file, file.name)
    file.unlink()
    return file.with_suffix(".csv.zip")


def _in_parts(file):
    header, *lines = file.read_bytes().splitlines(keepends=True)
    file.unlink()
    size = len(lines) // PARTS
    for number in range(PARTS):
        part = file.with_stem(f"{file.stem}-{number}")
        part.write_bytes(b"".join([header, *lines[number * size : (number + 1) * size]]))
    (file.parent / "_SUCCESS").touch()
    return part


def _with_footer(file):
    rows = [line.split(b",", 4) for line in file.read_bytes().splitlines()[1:]]
    with file.open("a") as text:
        text.write(f"END {len(rows)} {sum(int(row[3]) for row in rows)}\n")
    return file


def _features(keyring):
    def encrypted(file):
        file.with_suffix(".csv.pgp").write_bytes(keyring.encrypt(file.read_bytes()))
        file.unlink()
        return file.with_suffix(".csv.pgp")

    pgp = {"key_file": str(keyring.export("curve")), "passphrase": pgp_keys.PASSPHRASE}
    derived = {name: {"sql": sql, "type": "text"} for name, sql in DERIVED.items()}
    parts = {"file": "orders-{date}-*.csv", "several": "parts", "ready": "marker", "marker": "_SUCCESS"}
    footer = r"^END (?P<rows>\d+) (?P<sum_quantity>\d+)"
    return [
        Feature("`upsert`"),
        Feature("Currency signs", currency="$"),
        Feature("A control total", {"format": {"footer": footer}}, pack=_with_footer),
        Feature("Expressions", {"target": {"where": WHERE}, "columns": derived}),
        Feature("PGP", {"source": {"pgp": pgp}}, pack=encrypted),
        Feature("Zip", pack=_zipped),
        Feature("Parts", {"source": parts}, pack=_in_parts),
        Feature("`version`", {"target": {"version": "ordered_at", "delete_when": "quantity = 13"}}),
        Feature("`deleted_column`", {"target": {"mode": "snapshot", "deleted_column": "deleted_on"}}),
        Feature("`history`", {"target": {"mode": "history"}}),
        Feature("`window: rows`", {"target": {"mode": "replace_day", "day_column": "ships_on", "window": "rows"}}),
    ]


def features(bench):
    """Each time is that of one load, start-up included. Two days have loaded before."""
    plain = yaml.safe_load(bench.feed_file.read_text())
    plain = merged(plain, {"target": {"key": bench.orders.key}, "columns": bench.orders.columns})
    with pgp_keys.keyring() as keyring, Airflow(bench.folder / "airflow", bench.server, bench.dsn) as airflow:
        for feature in _features(keyring):
            feed_text = as_yaml(merged(plain, feature.keys))
            bench.feed_file.write_text(feed_text)
            (airflow.dags / "feeds" / "orders.yaml").write_text(feed_text)
            for rows in (SMALL_ROWS, bench.rows // 2):
                figures = ", ".join(
                    f"{name} {seconds:.2f} s" for name, seconds in _times(bench, airflow, feature, rows)
                )
                yield f"{feature.name}, {rows:,} rows", figures


def _times(bench, airflow, feature, rows):
    feed = Feed.from_yaml(bench.feed_file)
    bench.conn.execute("drop table if exists orders; drop schema if exists csv_ingest cascade")
    interfaces = {
        "first": lambda file, day: load_file(feed, file, bench.conn),
        "second": lambda file, day: load_file(feed, file, bench.conn),
        "library": lambda file, day: load_file(feed, file, bench.conn),
        "CLI": lambda file, day: bench.command("load", bench.feed_file, file),
        "watcher": lambda file, day: bench.command("watch", bench.feed_file, "--once"),
        "`dags test`": lambda file, day: airflow.run("dags", "test", "load_orders", day),
    }
    orders = bench.orders.but(currency=feature.currency)
    for number, (name, load) in enumerate(interfaces.items()):
        day = date.today() - timedelta(len(interfaces) - number)
        for old in bench.root.iterdir():
            old.unlink()
        file = orders.write(bench.root / f"orders-{day}.csv", 0, rows, lambda rows, at=number: rows % 100 == at)
        file = feature.pack(file)
        bench.conn.execute("vacuum analyze")
        bench.conn.execute("checkpoint")
        started = time.perf_counter()
        load(file, day)
        seconds = time.perf_counter() - started
        assert bench.value(f"select count(*) from csv_ingest.loads where day = '{day}' and status = 'loaded'") == 1
        if number >= 2:
            yield name, seconds
