"""A month of deliveries from a few invented vendors, with one of every state, for the board."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psycopg

from airflow_csv_ingest import Feed, ValidationError, load_file
from airflow_csv_ingest.feed import Period
from airflow_csv_ingest.reporting.dismiss import dismiss

DEFAULTS = """\
schedule: "0 0 * * *"
source: {root: ../incoming, ready: rename}
target: {key: [id]}
columns: {id: bigint, sku: text, quantity: integer}
"""
FEEDS = {
    "orders": "",
    "payments": "checks: {max_bad_rows: 15%}",
    "returns": "",
    "shipments": "",
    "stock": "",
    "invoices": 'schedule: "0 0 * * 1-5"',
}
BAD_ROWS = {("payments", 2): 3, ("payments", 5): 120, ("payments", 11): 7, ("returns", 1): 60, ("returns", 25): 2}
"""By feed, and by how many days ago. `payments` sets them aside, and `returns` is refused."""


def write_history(dags, dsn):
    feeds, incoming = dags / "feeds", dags / "incoming"
    incoming.mkdir()
    (feeds / "_defaults.yaml").write_text(DEFAULTS)
    today, dice = datetime.now(UTC).date(), random.Random(1)
    with psycopg.connect(dsn, autocommit=True) as conn:
        _write_monthly_feed(feeds, incoming, today, conn)
        for name, more in FEEDS.items():
            wait = ", wait: 24h" * (name == "shipments")
            text = f'name: {name}\nsource: {{file: "{name}-{{date}}.csv"{wait}}}\ntarget: {{table: {name}}}\n{more}\n'
            (feeds / f"{name}.yaml").write_text(text)
            feed = Feed.from_yaml(feeds / f"{name}.yaml")
            for back in reversed(range(30)):
                day = today - timedelta(back)
                for rows in _versions(name, back, today, dice):
                    file = incoming / f"{name}-{day}.csv"
                    file.write_text("id,sku,quantity\n" + "".join(f"{row}\n" for row in rows))
                    with suppress(ValidationError):
                        load_file(feed, file, conn, accept=(name, back) == ("stock", 8))
            if name == "invoices":
                last_week = today - timedelta(7 + today.weekday())
                dismiss(conn, feed, last_week, "admin", "the vendor's office was closed")
        for name, (keys, files) in _other_shapes().items():
            (feeds / f"{name}.yaml").write_text(f"name: {name}\n{keys}\n")
            feed = Feed.from_yaml(feeds / f"{name}.yaml")
            for back in reversed(range(8)):
                for path, text in files(today - timedelta(back), back).items():
                    (incoming / path).parent.mkdir(parents=True, exist_ok=True)
                    (incoming / path).write_text(text)
                    if not feed.source.has_sets or path.endswith("-2.csv"):
                        load_file(feed, incoming / path, conn)


def _write_monthly_feed(feeds, incoming, today, conn):
    """The file of two months ago never came."""
    (feeds / "rebates.yaml").write_text(
        "name: rebates\nschedule: 0 0 1 * *\nsource: {file: 'rebates-{date:%Y-%m}.csv'}\ntarget: {table: rebates}\n"
    )
    for back in (3, 1, 0):
        file = incoming / f"rebates-{Period.containing(today, 'month').shifted(-back).start:%Y-%m}.csv"
        file.write_text(f"id,sku,quantity\n{back},SKU-1,5\n")
        load_file(Feed.from_yaml(feeds / "rebates.yaml"), file, conn)


def _other_shapes():
    """For each further feed: its keys, and what gives its files for a day that lies `back` days ago."""

    def rows(first, quantity=1):
        return "id,sku,quantity\n" + "".join(f"{id},SKU-{id},{quantity + id % 7}\n" for id in range(first, first + 20))

    return {
        "catalog": (
            "source: {file: 'catalog/{date}/part-*.csv', several: parts, ready: marker, marker: _SUCCESS}\n"
            "target: {table: catalog, mode: history}",
            lambda day, back: {f"catalog/{day}/part-{n}.csv": rows(100 * n, back if n else 1) for n in range(3)},
        ),
        "campaigns": (
            "source: {file: 'campaigns-{date}.csv'}\n"
            "target: {table: campaigns, mode: replace_day, day_column: day, window: 3d}\ncolumns: {day: date}",
            lambda day, back: {
                f"campaigns-{day}.csv": "day,id,sku,quantity\n"
                + "".join(f"{day - timedelta(ago)},1,SKU-1,{10 * ago + 5}\n" for ago in range(3))
            },
        ),
        "members": (
            "source: {file: 'members-{date}.csv'}\n"
            "target: {table: members, version: seq, delete_when: op = 'D'}\n"
            "columns: {op: {type: text, store: false}, seq: integer}",
            lambda day, back: {
                f"members-{day}.csv": "op,seq,id,sku,quantity\n"
                + f"U,{9 - back},{back},SKU-1,1\nD,{9 - back},{back + 2},,\n"
            },
        ),
        "tills": (
            "source: {file: 'tills/{store}-{date}.csv', senders: {store: [north, south, quay]}, holidays: US}\n"
            "target: {table: tills, scope: store}\ncolumns: {store: {type: text, value: '{store}'}}",
            lambda day, back: {
                f"tills/{store}-{day}.csv": rows(100 * back) for store in ["north", "south", "quay"][: 3 - (back == 2)]
            },
        ),
    }


def _versions(name, back, today, dice):
    """What the vendor sent for the day `back` days ago."""
    is_weekend = (today - timedelta(back)).weekday() > 4
    if (name, back) in (("shipments", 0), ("shipments", 6), ("invoices", 7 + today.weekday())):
        return []
    if name == "invoices" and is_weekend:
        return []
    count = dice.randint(900, 1200) * (3 if is_weekend else 4) // 4
    if (name, back) in (("payments", 18), ("stock", 8)):
        count //= 4
    if (name, back) == ("payments", 5):
        count = 1000
    rows = [f"{(30 - back) * 10_000 + n},SKU-{dice.randint(100, 999)},{dice.randint(1, 9)}" for n in range(count)]
    bad_rows = BAD_ROWS.get((name, back), 0)
    rows[40 : 40 + bad_rows] = [f"{n},SKU-{200 + n},n/a" for n in range(bad_rows)]
    if bad_rows:
        rows[40:42] = ["0,SKU-871,<script>alert(1)</script>", "1,SKU-330"]
    if (name, back) in (("payments", 9), ("orders", 12), ("stock", 3)):
        return [rows, [rows[0] + "0", *rows[1:]]]
    return [rows]
