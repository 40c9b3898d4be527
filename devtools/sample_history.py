"""A month of deliveries from a few invented vendors, with one of every state, for the board."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psycopg

from airflow_csv_ingest import Feed, ValidationError, load_file

DEFAULTS = """\
schedule: "0 0 * * *"
source: {root: ../incoming, ready: rename}
target: {key: [id]}
columns: {id: bigint, sku: text, quantity: integer}
"""
FEEDS = {
    "orders": "",
    "payments": "checks: {max_bad_rows: 5%}",
    "returns": "",
    "shipments": "",
    "stock": "",
    "invoices": 'schedule: "0 0 * * 1-5"',
}


def write_history(dags, dsn):
    feeds, incoming = dags / "feeds", dags / "incoming"
    incoming.mkdir()
    (feeds / "_defaults.yaml").write_text(DEFAULTS)
    today, dice = datetime.now(UTC).date(), random.Random(1)
    with psycopg.connect(dsn, autocommit=True) as conn:
        for name, more in FEEDS.items():
            wait = ", wait: 24h" * (name == "shipments")
            text = f'name: {name}\nsource: {{file: "{name}-{{date}}.csv"{wait}}}\ntarget: {{table: {name}}}\n{more}\n'
            (feeds / f"{name}.yaml").write_text(text)
            feed = Feed.from_yaml(feeds / f"{name}.yaml")
            for back in reversed(range(30)):
                day = today - timedelta(back)
                for rows in _versions(name, back, day.weekday() > 4, dice):
                    file = incoming / f"{name}-{day}.csv"
                    file.write_text("id,sku,quantity\n" + "".join(f"{row}\n" for row in rows))
                    with suppress(ValidationError):
                        load_file(feed, file, conn)


def _versions(name, back, weekend, dice):
    """What the vendor sent for the day `back` days ago."""
    if (name, back) in (("shipments", 0), ("shipments", 6)) or (name == "invoices" and weekend):
        return []
    count = dice.randint(900, 1200) * (3 if weekend else 4) // (16 if (name, back) == ("payments", 4) else 4)
    rows = [f"{(30 - back) * 10_000 + n},SKU-{dice.randint(100, 999)},{dice.randint(1, 9)}" for n in range(count)]
    if (name, back) in (("payments", 2), ("returns", 1)):
        rows[40:43] = ["1,SKU-204,n/a", "2,SKU-871,<script>alert(1)</script>", "3,SKU-330"]
    if (name, back) in (("payments", 9), ("orders", 12), ("stock", 3)):
        return [rows, [rows[0] + "0", *rows[1:]]]
    return [rows]
