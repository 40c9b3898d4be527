"""A database that is not UTF-8 cannot hold every name, value or message."""

import pytest

from devtools.postgres import fresh_database
from tests.site import Site, csv_ingest


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_each_file_gets_its_verdict_once(server, tmp_path, encoding):
    options = f"encoding '{encoding}' locale 'C' template template0"
    with fresh_database(server, options) as dsn, Site(f"{dsn} client_encoding=UTF8", tmp_path) as site:
        site.define("id int primary key, v varchar(5)", source={"file": "t-{date}*.csv", "ready": "rename"})
        site.write("id,v\n1,a\n", name="t-2026-10-01-Łódź.csv")
        site.write(f"id,v\n2,{'Ł' * 100}\n", day=2)
        assert [csv_ingest("watch", site.feed_file, "--once", "--dsn", dsn).returncode for _ in range(2)] == [65, 0]
        assert site.rows() == [("1", "a")]
        assert site.rows("select status, error ~ 'line 2: column v' from csv_ingest.loads") == [
            ("loaded", None),
            ("refused", "t"),
        ]
