"""Databases that are not UTF-8."""

import io
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from airflow_csv_ingest.feed import Format, Source
from airflow_csv_ingest.postgres import connect
from airflow_csv_ingest.postgres.encoding import database_encoding, storable
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, Content, Reader
from airflow_csv_ingest.reading.row_errors import first_of_each_row

AWKWARD = "é Ł я € … ␀ 髙 😀 \0 \udce9"


@contextmanager
def database_in(server, encoding):
    name = f"encoded_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name} encoding '{encoding}' locale 'C' template template0")
        try:
            with connect(make_conninfo(server, dbname=name)) as conn:
                yield conn
        finally:
            admin.execute(f"drop database {name} with (force)")


@pytest.mark.parametrize(
    ("encoding", "codec", "kept"),
    [
        ("UTF8", None, "😀"),
        ("SQL_ASCII", None, "😀"),
        ("LATIN1", "iso8859-1", "é"),
        ("WIN1252", "cp1252", "€"),
        ("KOI8R", "koi8-r", "я"),
        ("EUC_JP", None, r"\u9ad9"),
    ],
)
def test_any_text_can_be_made_storable(server, encoding, codec, kept):
    with database_in(server, encoding) as conn:
        assert database_encoding(conn) == codec
        text = storable(conn, AWKWARD)
        assert kept in text and conn.execute("select %s::text", [text]).fetchone() == (text,)


def test_a_character_that_the_database_lacks_is_a_bad_cell(server):
    data = "id,v,other\n1,Zoë,Ł\n2,Łódź,a\n3Ł,a,a\n4,a\0,a\n5,∅,a\n".encode()
    content = Content(lambda: io.BytesIO(data), "t.csv", Source(root=".", file="*"))
    columns = [ColumnSpec("id", ColumnType("integer", "integer")), ColumnSpec("v", ColumnType("text", "text"))]
    with database_in(server, "LATIN1") as conn:
        reader = Reader(content, None, Format(null_values=["∅"]), columns, database_encoding=database_encoding(conn))
        [batch] = reader.batches()
        faults = first_of_each_row(batch.faults).to_pylist()
        texts = [fault[name] for fault in faults for name in ("value", "reason", "raw")]
        assert conn.execute("select %s::text[]", [texts]).fetchone() == (texts,)
    assert batch.good.values["v"].to_pylist() == ["Zoë", None]
    assert [(fault["line"], fault["column_name"]) for fault in faults] == [(3, "v"), (4, "id"), (5, "v")]
    assert faults[0]["raw"] == r"2,\u0141ód\u017a," and "iso8859-1" in faults[0]["reason"]
