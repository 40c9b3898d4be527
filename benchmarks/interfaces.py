"""The other things that a user waits for: the command, the DAG file, the watcher, and a long history."""

import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import psycopg
import yaml

from airflow_csv_ingest import Feed, load_file
from airflow_csv_ingest.arrival import Inbox, LedgerMemory, Store
from airflow_csv_ingest.feed.document import as_yaml, merged
from benchmarks.backfill import backfill
from benchmarks.contenders import close_and_insert
from benchmarks.data import Orders
from benchmarks.features import features
from benchmarks.problems import problems
from benchmarks.repair import why_and_undo
from benchmarks.throughput import create_orders
from devtools import pgp_keys
from devtools.airflow import Airflow
from devtools.postgres import fresh_database
from devtools.processes import running, wait_for
from devtools.proxy import proxy_to

CSV_INGEST = Path(sys.executable).with_name("csv-ingest")
FEED = (
    "name: {name}\nsource: {{root: {root}, file: 'orders-{{date}}*.csv', ready: rename}}\ntarget: {{table: orders}}\n"
)


@dataclass
class Bench:
    server: str
    dsn: str
    conn: psycopg.Connection
    folder: Path
    orders: Orders
    rows: int

    def __post_init__(self):
        self.root, self.feed_file = self.folder / "in", self.folder / "orders.yaml"
        self.root.mkdir()
        self.feed_file.write_text(FEED.format(name="orders", root=self.root))
        self.feed = Feed.from_yaml(self.feed_file)
        create_orders(self.conn, self.orders)

    def write(self, day, first, count, part="", **options):
        name = f"orders-{date(2020, 1, 1) + timedelta(day)}{part}.csv"
        return self.orders.write(self.folder / "upload", first, count, **options).rename(self.root / name)

    def feed_with(self, **keys):
        return Feed.from_text(as_yaml(merged(yaml.safe_load(self.feed_file.read_text()), keys)), self.feed_file)

    def load(self, file):
        return timed(load_file, self.feed, file, self.conn)

    def command(self, *arguments):
        """Gives its seconds, its peak memory in MB and its output."""
        started, env = time.perf_counter(), os.environ | {"CSV_INGEST_DSN": self.dsn}
        # A child's peak starts from its parent's size, so a small process stands between.
        measuring = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        measuring += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        command = [sys.executable, "-S", "-c", measuring, CSV_INGEST, *arguments]
        *output, peak = subprocess.run(command, env=env, capture_output=True, check=True).stdout.splitlines()
        return time.perf_counter() - started, int(peak) * 1024 / 1e6, output

    def value(self, query):
        return self.conn.execute(query).fetchone()[0]


def run(benchmark, server, seed, rows):
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_database(server) as dsn,
        psycopg.connect(dsn, autocommit=True) as conn,
    ):
        yield from benchmark(Bench(server, dsn, conn, Path(folder), Orders(seed), rows))


def timed(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def milliseconds(times):
    return f"{statistics.median(times) * 1000:,.0f} ms"


def ten_times_the_rows(bench):
    def three_days(rows):
        """Into an empty table, and then twice with 2% changed. Only the last load can skip rows."""
        bench.conn.execute("drop table orders; drop schema csv_ingest cascade")
        create_orders(bench.conn, bench.orders)
        for day in range(3):
            file = day_of_changes(bench, day, rows)
            bench.conn.execute("vacuum analyze orders")
            bench.conn.execute("checkpoint")
            _, peak, [result] = bench.command("load", bench.feed_file, file, "--json")
            file.unlink()
            yield json.loads(result)["seconds"], peak

    rows = bench.rows
    names = ["empty table", "2% changed, all compared", "2% changed, the rest skipped"]
    for kind in ("uuid", "rising"):
        bench.orders = bench.orders.but(key_kind=kind)
        usual, large = list(three_days(rows)), list(three_days(10 * rows))
        for name, (short, low), (long, high) in zip(names, usual, large, strict=True):
            figures = f"{long:.1f} s, {long / short:.1f} times as long; {high:.0f} MB of memory, against {low:.0f} MB"
            yield f"{10 * rows:,} rows against {rows:,}, {kind} key, {name}", figures

    bench.conn.execute("vacuum analyze orders")
    scans = "select seq_scan from pg_stat_xact_user_tables where relname = 'orders'"
    files = [bench.write(day, 10 * rows - 500 + 500 * (day - 4), 1000, changed=lambda n: n > 0) for day in range(4, 14)]
    times = list(map(bench.load, files[1:]))
    with bench.conn.transaction():
        bench.load(files[0])
        yield f"1,000 rows into {10 * rows:,}, half of them new", f"{milliseconds(times)}, {bench.value(scans)} scans"


def rerun(bench):
    bench.load(file := bench.write(0, 0, bench.rows))
    yield (
        f"A rerun of a loaded {file.stat().st_size / 1e6:.0f} MB file",
        milliseconds(bench.load(file) for _ in range(9)),
    )


def pgp(bench):
    """The three take turns. `gpg` has its key at hand, and starts its agent, as in a daily script."""
    times = {"plain": [], "encrypted": [], "gpg": []}
    plain = bench.write(0, 0, bench.rows)
    with pgp_keys.keyring() as keyring:
        encrypted = plain.with_suffix(".csv.pgp")
        encrypted.write_bytes(keyring.encrypt(plain.read_bytes()))
        keys = f"pgp: {{key_file: {keyring.export('curve')}, passphrase: {pgp_keys.PASSPHRASE}}}, ready:"
        bench.feed = Feed.from_text(bench.feed_file.read_text().replace("ready:", keys), bench.feed_file)
        for turn in range(20):
            for name, file in [("plain", plain), ("encrypted", encrypted)][:: (-1) ** turn]:
                bench.conn.execute("drop table orders; drop schema csv_ingest cascade")
                create_orders(bench.conn, bench.orders)
                bench.conn.execute("checkpoint")
                times[name].append(bench.load(file))
            keyring.stop_agent()
            times["gpg"].append(timed(keyring.gpg, "--output", bench.folder / "out", "--decrypt", encrypted))
            (bench.folder / "out").unlink()
    plain, encrypted, gpg = map(statistics.median, times.values())
    added = statistics.median(map(operator.sub, times["encrypted"], times["plain"]))  # the machine's speed drifts
    figures = (
        f"{encrypted:.2f} s, against {plain:.2f} s plain. It adds {added:.2f} s; `gpg --decrypt` takes {gpg:.2f} s"
    )
    yield f"{bench.rows:,} rows under PGP", figures


def parts(bench):
    """The two take turns, into an empty table."""
    source = {"file": "set/orders-{date}-*.csv", "several": "parts", "ready": "marker", "marker": "_SUCCESS"}
    (bench.root / "set").mkdir()
    for number in range(100):
        part = bench.root / f"set/orders-2020-01-01-{number}.csv"
        bench.orders.write(part, number * (bench.rows // 100), bench.rows // 100)
    contenders = [(bench.feed_with(source=source), part, []), (bench.feed, bench.write(0, 0, bench.rows), [])]
    for turn in range(20):
        for feed, file, times in contenders[:: (-1) ** turn]:
            bench.conn.execute("drop table orders; drop schema csv_ingest cascade")
            create_orders(bench.conn, bench.orders)
            bench.conn.execute("checkpoint")
            times.append(timed(load_file, feed, file, bench.conn))
    in_parts, whole = (times for _, _, times in contenders)
    ratio = statistics.median(map(operator.truediv, in_parts, whole))  # the machine's speed drifts
    yield f"{bench.rows:,} rows in 100 parts", f"{ratio:.2f} times the {statistics.median(whole):.2f} s of one file"


def history_feed(bench):
    target = {"table": "versions", "mode": "history", "key": list(bench.orders.key)}
    return bench.feed_with(target=target, columns=bench.orders.columns)


def day_of_changes(bench, day, rows):
    """One row in a hundred changes, and another one changes back."""
    return bench.write(day, 0, rows, changed=lambda numbers: numbers % 100 == day % 100)


def history(bench):
    """The two take turns, each on a table of its own with the same indexes."""
    feed, ours, theirs = history_feed(bench), [], []
    load_file(feed, day_of_changes(bench, 0, bench.rows), bench.conn)
    bench.conn.execute("create table by_hand (like versions including all); insert into by_hand table versions")
    for day in range(1, 7):
        file = day_of_changes(bench, day, bench.rows)
        bench.conn.execute("vacuum analyze versions, by_hand")
        bench.conn.execute("checkpoint")
        ours.append(timed(load_file, feed, file, bench.conn))
        theirs.append(timed(close_and_insert, bench.orders, file, bench.conn))
    assert not bench.value("select count(*) from (table versions except table by_hand) differing")
    figures = f"{statistics.median(ours):.2f} s, against {statistics.median(theirs):.2f} s for close-and-insert"
    yield f"A `history` day of {bench.rows:,} rows, 2% changed", figures


def year_of_history(bench):
    feed, times = history_feed(bench), []
    for day in range(370):
        times.append(timed(load_file, feed, file := day_of_changes(bench, day, bench.rows // 10), bench.conn))
        file.unlink()
        if day % 10 == 0:  # as autovacuum would between two days
            bench.conn.execute("vacuum analyze versions")
    figures = f"{milliseconds(times[-5:])}, and {milliseconds(times[1:6])}"
    yield f"The 366th `history` day of {bench.rows // 10:,} rows, and the second", figures


def commands(bench):
    yield "`csv-ingest --help`", milliseconds(bench.command("--help")[0] for _ in range(9))
    files = [bench.write(day, 50 * day, 100) for day in range(9)]
    yield "`csv-ingest load` of 100 rows", milliseconds(bench.command("load", bench.feed_file, it)[0] for it in files)


def round_trips(bench):
    bench.load(bench.write(0, 0, 100))
    with proxy_to(bench.dsn) as proxy, psycopg.connect(proxy.dsn, autocommit=True) as conn:
        proxy.delay, proxy.round_trips = 0.02, 0
        seconds = timed(load_file, bench.feed, bench.write(1, 50, 100, changed=lambda n: n % 2 == 1), conn)
        yield "100 rows, new and changed, 20 ms away", f"{proxy.round_trips} round trips, {seconds:.2f} s"


def long_history(bench):
    times = [bench.load(bench.write(day, 500 * day, 1000)) for day in range(1005)]
    yield "The 1,000th daily load, and the 10th", f"{milliseconds(times[-11:])}, and {milliseconds(times[5:16])}"


def key_history(bench):
    size = "select sum(length(parquet)) / 1e6 from csv_ingest.keys"
    for kind in ("rising", "text", "uuid"):
        bench.conn.execute("drop table orders; drop schema csv_ingest cascade")
        bench.orders, sizes = bench.orders.but(key_kind=kind), []
        create_orders(bench.conn, bench.orders)
        for day in range(5):
            bench.load(file := bench.write(day, day * bench.rows // 100, bench.rows))
            sizes.append(bench.value(size))
            file.unlink()
        yield (
            f"Key history of {bench.rows:,} {kind} keys a day, 1% new",
            f"{sizes[0]:.3f} MB; {sizes[-1]:.3f} MB on day 5",
        )


def many_feeds(bench):
    (feeds := bench.folder / "feeds").mkdir()
    columns = "".join(f'  {name}: "{type}"\n' for name, type in bench.orders.columns.items())
    for number in range(500):
        (feeds / f"{number}.yaml").write_text(FEED.format(name=f"feed_{number}x", root=number) + f"columns:\n{columns}")
    program = f"""import time; from airflow.sdk import DAG; started = time.perf_counter()
from airflow_csv_ingest import build_dags; print(len(build_dags({str(feeds)!r})), time.perf_counter() - started)"""
    in_a_task = {"_AIRFLOW_PARSING_CONTEXT_DAG_ID": "load_feed_7x"}
    for name, count, env in (("Parsing 500 feeds", 500, {}), ("The same in a task", 1, in_a_task)):
        env = os.environ | env | {"AIRFLOW_HOME": str(bench.folder)}
        runs = [subprocess.check_output([sys.executable, "-c", program], env=env).split()[-2:] for _ in range(5)]
        assert {int(built) for built, _ in runs} == {count}
        yield f"{name}, after importing Airflow", milliseconds(float(seconds) for _, seconds in runs)


def dag_run(bench):
    with Airflow(bench.folder / "airflow", bench.server, bench.dsn) as airflow:
        (airflow.dags / "feeds" / "orders.yaml").write_text(bench.feed_file.read_text())
        for day, (first, rows) in enumerate([(0, 100), (100, bench.rows)]):
            file = bench.write(day, first, rows)
            seconds = timed(airflow.run, "dags", "test", "load_orders", file.stem.removeprefix("orders-"))
            load = bench.value("select seconds from csv_ingest.loads order by id desc")
            yield f"`airflow dags test`, {rows:,} rows", f"{seconds:.1f} s, of which the load is {load:.2f} s"


def watcher(bench):
    def latency(day):
        time.sleep(0.5)
        bench.write(day, 100 * day, 100)
        return timed(wait_for, lambda: bench.value("select count(*) from orders") > 100 * day, "the rows", pause=0.005)

    log = bench.folder / "log"
    with running([CSV_INGEST, "watch", bench.feed_file, "--dsn", bench.dsn], log):
        wait_for(lambda: "watching" in log.read_text(), "the watcher")
        times = list(map(latency, range(9)))
    yield "From a rename to rows in the table, under `watch`", f"{milliseconds(times)}, at worst {max(times):.2f} s"
    for number in range(2000):
        bench.write(9, 1000 + 10 * number, 10, part=f"-{number}")
    seconds = bench.command("watch", bench.feed_file, "--once")[0]
    assert bench.value("select count(*) from orders") == 20_900
    yield "2,000 files of 10 rows, under `watch --once`", f"{2000 / seconds:.0f} files a second"


def idle_poll(bench):
    """The ledger is told of the files directly, as loading them all would take half an hour."""
    bench.load(bench.write(0, 0, 1))
    for number in range(1, 100_000):
        (bench.root / f"orders-{date(2020, 1, 1) + timedelta(number % 1000)}-{number}.csv").write_text("x")
    inbox = Inbox(bench.feed, Store.of(bench.feed), LedgerMemory(bench.conn, bench.feed))
    with bench.conn.cursor().copy("copy csv_ingest.files (feed_id, path, size, stamp, load_id) from stdin") as copy:
        for path, info in inbox.store.list("").files.items():
            if path != "orders-2020-01-01.csv":
                copy.write_row([1, path, info.size, info.version, 1])
    scan = inbox.scan()
    assert len(scan.files) == 100_000 and not scan.ready
    del scan
    yield "An idle poll of 100,000 loaded files", milliseconds(timed(inbox.scan) for _ in range(5))


ALL = [ten_times_the_rows, rerun, commands, round_trips, long_history, key_history, many_feeds, dag_run, watcher]
ALL += [why_and_undo, idle_poll, pgp, parts, history, year_of_history, problems, backfill, features]
