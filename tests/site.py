"""A database, a folder and one feed, with short words for what every test does."""

import subprocess
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import psycopg
import pytest
import yaml

from airflow_csv_ingest import Feed, ValidationError, load_file
from airflow_csv_ingest.arrival.past_files import PastFiles
from airflow_csv_ingest.arrival.store.opening import open_store
from airflow_csv_ingest.feed.document import merged
from airflow_csv_ingest.ledger import COUNTS
from airflow_csv_ingest.orders_loader.repair.undo import undo

CSV_INGEST = str(Path(sys.executable).with_name("csv-ingest"))
ID_AND_V = "id int primary key, v text"


def csv_ingest(*arguments, **options):
    done = subprocess.run([CSV_INGEST, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr
    return done


def numbered(first, last, template="{},a\n"):
    return "".join(template.format(number) for number in range(first, last + 1))


def counts(result):
    return {name: getattr(result, name) for name in COUNTS[1:] if getattr(result, name)}


class Site(closing):
    def __init__(self, dsn, folder):
        self.dsn, self.folder, self.root = dsn, folder, folder / "in"
        self.root.mkdir(exist_ok=True)
        self.conn = psycopg.connect(dsn, autocommit=True, prepare_threshold=None)
        super().__init__(self.conn)
        self.define()

    def __enter__(self):
        return self

    def define(self, table=None, **keys):
        """Create the table `t` with these columns, and write the feed with these keys over a minimal one."""
        if table:
            self.sql(f"create table t ({table})")
        minimal = {"name": "t", "source": {"root": "in", "file": "t-{date}.csv"}, "target": {"table": "t"}}
        self.feed_file = self.folder / "t.yaml"
        self.feed_file.write_text(yaml.safe_dump(merged(minimal, keys), sort_keys=False))
        self.feed = Feed.from_yaml(self.feed_file)
        return self

    def sql(self, statement, *values):
        cursor = self.conn.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None

    def value(self, query):
        return self.sql(query)[0][0]

    def rows(self, query="select * from t"):
        """As PostgreSQL prints them, sorted."""
        with self.conn.transaction():
            self.sql("set local timezone = 'UTC'")
            result = self.conn.execute(query).pgresult
        cells = ([result.get_value(row, column) for column in range(result.nfields)] for row in range(result.ntuples))
        return sorted((tuple(cell if cell is None else bytes(cell).decode() for cell in row) for row in cells), key=str)

    def write(self, content, day=1, name=None):
        path = self.root / (name or f"t-2026-10-{day:02}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(self, content, day=1, name=None, on=None, **flags):
        result = load_file(self.feed, self.write(content, day, name), self.conn, day=on, **flags)
        deleting_rows = result.deleted if self.feed.target.delete_when else 0
        assert result.rows == sum(getattr(result, count) for count in COUNTS[1:-1]) + deleting_rows
        return result

    def undo(self, day=None, **flags):
        """`day` may be one of October 2026."""
        day = date(2026, 10, day) if isinstance(day, int) else day
        return undo(self.feed, self.conn, PastFiles(self.feed, self.conn, open_store).open, day=day, **flags)

    def refusal(self, content, day=1, name=None, kind=ValidationError, **flags):
        """The message with which the load fails, having left the table as it was."""
        before = self._table()
        with pytest.raises(kind) as refused:
            self.load(content, day, name, **flags)
        assert self._table() == before
        assert refused.value.result.error == str(refused.value)
        return str(refused.value)

    def _table(self):
        return self.rows() if self.value("select to_regclass('t')") else None
