"""Each contender loads one file into the table `orders` and commits."""

import gzip
import hashlib
import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from airflow_csv_ingest import Feed, load_file
from devtools.postgres import as_url

HERE = Path(__file__).parent
DERIVED = {"total": "amount * quantity", "product": "lower(sku)"}
WHERE = "quantity <> 13"


def feed_for(case):
    target = {"table": "orders"} | case.target
    keys = {"name": "orders", "source": {"root": ".", "file": "orders-{date}.csv"}, "target": target}
    return Feed.model_validate(keys | case.feed)


def ours(case, file, conn):
    load_file(feed_for(case), file, conn)


def _opened(file):
    return gzip.open(file) if file.suffix == ".gz" else file.open("rb")


def _copy(case, file, conn, table):
    statement = f"copy {table} ({', '.join(case.orders.columns)}) from stdin (format csv, header)"
    with conn.cursor().copy(statement) as copy, _opened(file) as source:
        while block := source.read(1 << 20):
            copy.write(block)


def bare_copy(case, file, conn):
    _copy(case, file, conn, "orders")


def _stage(case, file, conn):
    with file.open("rb") as source:
        digest = hashlib.file_digest(source, "sha256").hexdigest()
    conn.execute("create table if not exists loaded_files (sha256 text primary key)")
    conn.execute("insert into loaded_files values (%s) on conflict do nothing", [digest])
    conn.execute("create temp table stage (like orders) on commit drop")
    _copy(case, file, conn, "stage")
    return case.orders.key, [name for name in case.orders.columns if name not in case.orders.key]


def usual(case, file, conn):
    with conn.transaction():
        key, rest = _stage(case, file, conn)
        settings = ", ".join(f"{name} = excluded.{name}" for name in rest)
        conn.execute(f"insert into orders select * from stage on conflict ({', '.join(key)}) do update set {settings}")


def close_and_insert(orders, file, conn):
    """The usual SQL for a history, into the table `by_hand`."""
    case, day = SimpleNamespace(orders=orders), file.stem.removeprefix("orders-")
    with conn.transaction():
        key, rest = _stage(case, file, conn)
        conn.execute("analyze stage")
        same_key = " and ".join(f"t.{name} = s.{name}" for name in key)
        same_values = " and ".join(f"t.{name} is not distinct from s.{name}" for name in rest)
        conn.execute(f"""update by_hand t set valid_to = '{day}' where valid_to is null
                         and not exists (select from stage s where {same_key} and {same_values})""")
        conn.execute(f"""insert into by_hand select s.*, '{day}', null from stage s
                         where not exists (select from by_hand t where {same_key} and valid_to is null)""")


def tuned(case, file, conn):
    _merge(case, file, conn, "stage", derived=[])


def tuned_with_expressions(case, file, conn):
    values = [*case.orders.columns, *(f"{sql} as {name}" for name, sql in DERIVED.items())]
    _merge(case, file, conn, f"(select {', '.join(values)} from stage where {WHERE})", DERIVED)


def _merge(case, file, conn, source, derived):
    with conn.transaction():
        key, rest = _stage(case, file, conn)
        rest += derived
        match = " and ".join(f"t.{name} = s.{name}" for name in key)
        theirs, new = (", ".join(f"{alias}.{name}" for name in rest) for alias in "ts")
        values = ", ".join(f"s.{name}" for name in [*case.orders.columns, *derived])
        conn.execute(
            f"""merge into orders t using {source} s on {match}
                when matched and ({theirs}) is distinct from ({new}) then update set ({", ".join(rest)}) = ({new})
                when not matched then insert values ({values})"""
        )


def floor(case, file, conn):
    """The least that the server must do: binary COPY of the new rows, and one UPDATE. Gives its own time."""
    new, changed = _encoded_changes(case, file, conn)
    rest = [name for name in case.orders.columns if name not in case.orders.key]
    settings = ", ".join(f"{name} = s.{name}" for name in rest)
    match = " and ".join(f"t.{name} = s.{name}" for name in case.orders.key)
    conn.execute("checkpoint")
    started = time.perf_counter()
    with conn.transaction():
        conn.execute("create temp table stage (like orders) on commit drop; set local work_mem = '128MB'")
        for table, rows in (("stage", changed), ("orders", new)):
            with conn.cursor().copy(f"copy {table} from stdin (format binary)") as copy:
                copy.write(rows)
            if table == "stage":
                conn.execute(f"analyze stage; update orders t set {settings} from stage s where {match}")
    return time.perf_counter() - started


def _encoded_changes(case, file, conn):
    """Have the server encode the file's new rows and its changed rows, each in key order."""
    key = ", ".join(case.orders.key)
    encoded = []
    with conn.transaction(force_rollback=True):
        _stage(case, file, conn)
        for test in ("t is null", "not t is null and t is distinct from row(s.*)::orders"):
            query = f"select s.* from stage s left join orders t using ({key}) where {test} order by {key}"
            with conn.cursor().copy(f"copy ({query}) to stdout (format binary)") as copy:
                encoded.append(b"".join(copy))
    return encoded


@cache
def dlt_python():
    """dlt has an environment of its own, so that its dependencies do not touch ours."""
    folder = HERE.parent / ".cache" / "dlt"
    if not (folder / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "-r", HERE / "dlt-requirements.txt"], check=True)
        (folder / "complete").touch()
    return folder / "bin/python"


def dlt(case, file, conn):
    """Gives its own time, which leaves out starting Python and importing."""
    job = {
        "url": as_url(conn.info.dsn + f" password='{conn.info.password}'"),
        "file": str(file),
        "key": case.orders.key,
    }
    environment = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "RUNTIME__LOG_LEVEL": "ERROR"}
    environment["DLT_DATA_DIR"] = str(file.parent / "dlt")
    done = subprocess.run(
        [dlt_python(), HERE / "dlt_load.py", json.dumps(job)], env=environment, check=True, stdout=subprocess.PIPE
    )
    return float(done.stdout.split()[-1])
