"""Costs that can be counted. Those that must be timed are in the benchmark."""

import subprocess
import sys

from devtools.proxy import proxy_to
from tests.site import ID_AND_V, Site


def test_a_small_file_takes_at_most_twenty_round_trips(site, tmp_path):
    site.define(ID_AND_V).load("id,v\n1,a\n2,a\n")
    with proxy_to(site.dsn) as proxy, Site(proxy.dsn, tmp_path) as far:
        proxy.round_trips = 0
        result = far.load("id,v\n1,a\n2,b\n3,c\n", day=2)
        assert (result.inserted, result.updated) == (1, 1)
        assert proxy.round_trips <= 20


def test_a_small_file_does_not_scan_a_large_table(site):
    site.define(ID_AND_V).sql("insert into t select n * 2, 'a' from generate_series(1, 300000) n; analyze t")
    with site.conn.transaction():
        read = "select seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables where relname = 't'"
        before = site.value(read)
        site.load("id,v\n" + "".join(f"{n * 601},b\n" for n in range(1000)))
        assert site.value(read) - before < 5000


def test_those_who_only_ask_the_ledger_import_no_engine():
    modules = "airflow_csv_ingest.arrival.watch, airflow_csv_ingest.reporting.overview, airflow_csv_ingest.cli"
    code = f"import sys, {modules}; print({{'pyarrow', 'numpy', 'airflow', 'fsspec'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
