"""The user's table stays theirs, whatever it has."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from airflow_csv_ingest import FeedError, TemporaryError, load_file
from airflow_csv_ingest.orders_loader import load_orders
from devtools.postgres import fresh_database
from devtools.processes import wait_for
from tests.site import ID_AND_V, Site, counts, csv_ingest, numbered


@pytest.fixture
def orders(site):
    """A file with an unchanged, a changed and a new order, and a connection whose rows are dicts."""
    site.sql(f"create table orders ({ID_AND_V}); insert into orders values (1, 'a'), (2, 'a')")
    file = site.write("id,v\n1,a\n2,b\n3,c\n", name="orders-2026-10-02.csv")
    with psycopg.connect(site.dsn, row_factory=psycopg.rows.dict_row) as conn:
        yield file, conn


def test_load_orders_gives_the_rows_merged(orders):
    assert load_orders(*orders) == 2


def test_load_orders_commits(site, orders):
    load_orders(*orders)
    assert site.value("select count(*) from orders") == 3


def test_load_orders_gives_none_for_a_loaded_file(orders):
    load_orders(*orders)
    assert load_orders(*orders) is None


def test_a_missing_table_is_created_with_its_schema_and_key(site):
    site.define(
        target={"table": 'Sales."My.Orders"', "key": ["order"]}, columns={"order": "int", "Net %": "numeric(4,1)"}
    )
    site.load("order,net %\n1,2\n")
    assert site.load("order,net %\n1,3\n", day=2).updated == 1
    assert site.rows('table "Sales"."My.Orders"') == [("1", "3.0")]


def test_a_refused_file_creates_no_table(site):
    site.define(target={"key": ["id"]}, columns={"id": "int"}).refusal("id\nx\n")
    assert site.value("select to_regclass('t')") is None


@pytest.mark.parametrize(
    ("table", "keys", "cause"),
    [
        (None, {}, "no `columns`"),
        (None, {"columns": {"id": "int"}}, "target.key"),
        (None, {"columns": {"id": "nuber"}, "target": {"key": "id"}}, "nuber"),
        ("id int, v text", {}, "no primary key"),
        ("n serial primary key, id int, v text", {}, "neither the file nor the feed"),
        ("id int generated always as identity primary key, v text", {}, "GENERATED ALWAYS"),
        (ID_AND_V, {"checks": {"sql": "select nothing from t"}}, "checks.sql"),
    ],
)
def test_a_feed_that_does_not_fit_its_table(site, table, keys, cause):
    assert cause in site.define(table, **keys).refusal("id,v\n1,a\n", kind=FeedError)


def test_a_table_named_in_another_case_is_not_created_twice(site):
    site.define(ID_AND_V, target={"table": "PUBLIC.T"}).load("id,v\n1,a\n")
    assert site.rows() == [("1", "a")]


def test_names_and_values_stay_text_in_every_statement(site):
    odd = "a\"b'$1 %s {x} $$"
    name = '"' + odd.replace('"', '""') + '"'
    site.sql(f"create table t ({name} text primary key, line int check (line > 0), old_row int unique, s inet)")
    site.define(target={"mode": "snapshot", "ledger_schema": odd}, checks={"max_bad_rows": 3})
    site.load(f"{name},line,old_row,s\n'); drop table t; --,1,1,\n")
    result = site.load(f"{name},line,old_row,s\n{name},1,1,\nb,0,2,\nc,1,1,\nd,1,4,x\n", day=2)
    assert counts(result) == {"inserted": 1, "rejected": 3, "deleted": 1}
    assert site.rows() == [(odd, "1", "1", None)]


def test_the_table_fills_its_own_columns_in_the_files_order(site):
    table = "n int generated always as identity, k text unique, twice text generated always as (k || k) stored"
    site.define(table, target={"key": ["k"]}).load("k\nz\n")
    site.load("k,twice\nb,ignored\na,ignored\n", day=2)
    assert site.rows() == [("1", "z", "zz"), ("2", "b", "bb"), ("3", "a", "aa")]


@pytest.mark.parametrize(
    ("type", "old", "new"),
    [("citext", "a", "A"), ("json", "[1]", "[ 1]"), ("numeric", "1.0", "1.00"), ("text", "a", "")],
)
def test_only_rows_that_differ_are_written(site, type, old, new):
    site.sql("create extension citext")
    site.define(f"id int primary key, v {type}").load(f"id,v\n1,{old}\n2,{old}\n")
    version = site.value("select xmin::text from t where id = 1")
    assert counts(site.load(f"id,v\n1,{old}\n2,{new}\n", day=2)) == {"updated": 1, "unchanged": 1}
    assert site.value("select xmin::text from t where id = 1") == version


def test_an_edit_by_someone_else_is_seen(site):
    site.define(ID_AND_V).load("id,v\n1,a\n2,a\n")
    site.sql("update t set v = 'edited' where id = 1; delete from t where id = 2; insert into t values (3, 'theirs')")
    assert counts(site.load("id,v\n1,a\n2,a\n3,a\n", day=2)) == {"inserted": 1, "updated": 2}


@pytest.mark.parametrize("type", ["date", "timestamp", "timestamptz"])
def test_new_and_old_rows_of_a_rising_date_key(site, type):
    site.sql(f"create table t (at {type} primary key, v text) partition by range (at)")
    site.sql("create table old partition of t for values from (minvalue) to ('2000-01-01')")
    site.sql("create table new partition of t default")
    site.define(format={"timezone": "Asia/Tokyo"}, target={"mode": "snapshot"})
    site.load("at,v\n1960-01-01,a\n2001-01-01,a\n2002-01-01,a\n")
    result = site.load("at,v\n2001-01-01,a\n2002-01-01,b\n2003-01-01,a\n", day=2)
    assert counts(result) == {"inserted": 1, "updated": 1, "unchanged": 1, "deleted": 1}
    assert site.value("select count(*) from t") == 3


def test_a_new_row_may_take_a_unique_value_that_an_old_one_gives_up(site):
    site.define("id int primary key, code text unique", target={"mode": "snapshot"}).load("id,code\n1,a\n2,b\n")
    site.load("id,code\n3,b\n2,a\n", day=2)
    assert site.rows() == [("2", "a"), ("3", "b")]


def test_rules_and_statement_triggers_run_once(site):
    site.define(ID_AND_V).sql(
        """create table log (what text);
           create rule copy as on insert to t do also insert into log values ('rule');
           create function note() returns trigger language plpgsql as
           $$ begin insert into log values ('statement'); return null; end $$;
           create trigger note after insert on t execute function note()"""
    )
    assert site.load("id,v\n" + numbered(1, 150_000)).inserted == 150_000
    assert site.rows("select what, count(*) from log group by what") == [("rule", "150000"), ("statement", "1")]


def test_rows_that_a_trigger_drops_raise_an_alarm(site):
    site.define(ID_AND_V).sql(
        """create function drop_it() returns trigger language plpgsql as $$ begin return null; end $$;
           create trigger drop_it before insert on t for each row execute function drop_it()"""
    )
    assert "triggers" in site.load("id,v\n1,a\n").alarms[0]


@pytest.fixture
def role(site, server):
    name = f"loader_{uuid.uuid4().hex}"
    site.define(ID_AND_V).sql(f"create role {name} login password 'x'; grant select, insert, update on t to {name}")
    with psycopg.connect(make_conninfo(site.dsn, user=name, password="x")) as conn:
        yield name, conn
    site.sql(f"drop owned by {name}; drop role {name}")


def create_ledger_for(site, role_name):
    site.sql(csv_ingest("ledger-sql", "--role", role_name, check=True).stdout)


def test_a_role_that_may_not_create_the_ledger_is_told_what_to_ask_for(site, role):
    _, conn = role
    with pytest.raises(FeedError, match="ledger-sql"):
        load_file(site.feed, site.write("id,v\n1,a\n"), conn)


def test_a_role_loads_once_an_administrator_has_created_the_ledger(site, role):
    name, conn = role
    with pytest.raises(FeedError):
        load_file(site.feed, site.write("id,v\n1,a\n"), conn)
    create_ledger_for(site, name)
    assert load_file(site.feed, site.write("id,v\n1,a\n"), conn).inserted == 1
    assert load_file(site.feed, site.write("id,v\n1,b\n", day=2), conn).updated == 1


@pytest.fixture
def under_row_security(site, role):
    """A connection that may insert ids under 10, and update only the id 1."""
    name, conn = role
    create_ledger_for(site, name)
    site.sql(
        """alter table t enable row level security; create policy see on t for select using (true);
           create policy add on t for insert with check (id < 10); create policy edit on t for update using (id = 1)"""
    )
    return conn


def test_rows_that_row_security_allows_load(site, under_row_security):
    assert load_file(site.feed, site.write("id,v\n1,a\n2,a\n"), under_row_security).inserted == 2


@pytest.mark.parametrize("content", ["id,v\n1,b\n2,b\n", "id,v\n11,a\n"], ids=["update", "insert"])
def test_a_write_that_row_security_forbids_fails_the_load(site, under_row_security, content):
    load_file(site.feed, site.write("id,v\n1,a\n2,a\n"), under_row_security)
    with pytest.raises(FeedError, match="row-level security"):
        load_file(site.feed, site.write(content, day=2), under_row_security)
    assert site.rows() == [("1", "a"), ("2", "a")]


def load_refuse_and_load(site):
    site.load("id,v\n1,b\n", day=2)
    site.refusal("id,v\nx,c\n", day=3)
    site.load("id,v\n1,c\n1,c\n", day=3)


def test_a_load_joins_the_callers_transaction(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    with site.conn.transaction(force_rollback=True):
        load_refuse_and_load(site)
        assert site.rows() == [("1", "c")]
    assert site.rows() == [("1", "a")]
    assert site.value("select count(*) from csv_ingest.loads") == 1


def test_a_load_restores_the_settings_of_the_callers_transaction(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    with site.conn.transaction():
        site.sql("set local work_mem = '5MB'; set local lock_timeout = '7s'")
        load_refuse_and_load(site)
        assert site.sql("select current_setting('work_mem'), current_setting('lock_timeout')") == [("5MB", "7s")]


def test_a_load_works_where_the_default_isolation_is_serializable(site):
    site.define(ID_AND_V).sql("set default_transaction_isolation = serializable")
    assert site.load("id,v\n1,a\n").inserted == 1


def test_a_callers_transaction_must_be_read_committed(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.sql("set default_transaction_isolation = serializable")
    with site.conn.transaction():
        assert "READ COMMITTED" in site.refusal("id,v\n1,b\n", day=2, kind=FeedError)


def test_a_ledger_of_a_newer_format_is_not_touched(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.sql("update csv_ingest.format set version = 99")
    assert "Upgrade" in site.refusal("id,v\n1,b\n", day=2, kind=FeedError)
    assert site.value("select count(*) from csv_ingest.loads") == 1


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_in_another_encoding(server, tmp_path, encoding):
    options = f"encoding {encoding} locale 'C' template template0"
    with fresh_database(server, options) as dsn, Site(dsn, tmp_path) as site:
        site.define(ID_AND_V).load("id,v\n1,é\n")
        assert site.load("id,v\n1,é\n2,ü\n", day=2).unchanged == 1
        site.sql("set client_encoding = 'UTF8'")
        assert site.rows() == [("1", "é"), ("2", "ü")]


def test_a_table_of_the_most_columns_loads_and_updates(site):
    names = [f"c{number}" for number in range(1597)]
    site.define(", ".join(f"{name} smallint" for name in names) + ", primary key (c0)")
    site.load(",".join(names) + "\n" + ",".join("1" * 1597) + "\n")
    assert site.load(",".join(names) + "\n1," + ",".join("2" * 1596) + "\n", day=2).updated == 1


@pytest.fixture(params=["", "on delete cascade", "on delete set null"])
def tree(site, request):
    site.define(f"id text primary key, boss text references t {request.param}", target={"mode": "snapshot"})
    site.load("id,boss\nann,\nbob,ann\ncy,bob\n")


def test_a_file_that_lacks_a_row_which_its_other_rows_name_is_refused(site, tree):
    assert "still name in boss ['bob']" in site.refusal("id,boss\nann,\ncy,bob\n", day=2)


def test_a_tree_may_be_rearranged(site, tree):
    site.load("id,boss\nann,\ncy,di\ndi,ann\n", day=2)
    assert site.rows() == [("ann", None), ("cy", "di"), ("di", "ann")]


def test_an_append_correction_replaces_rows_that_were_restored_after_a_truncate(site):
    site.define("v text, _load_id bigint", target={"mode": "append"}).load("v\na\n")
    site.sql("create table backup as table t; truncate t")
    assert site.load("v\na\n").alarms
    site.sql("insert into t table backup")
    site.load("v\nb\n")
    assert site.rows("select v from t") == [("b",)]


def test_an_append_correction_is_refused_where_a_rule_keeps_the_old_rows(site):
    site.define("v text, _load_id bigint", target={"mode": "append"}).load("v\na\n")
    site.sql("create rule keep as on delete to t do instead nothing")
    assert "cannot be replaced" in site.refusal("v\nb\n", kind=FeedError)


def test_another_writers_delete_is_not_blamed_on_a_trigger(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    site.sql(
        "create trigger idle before update on t for each row execute function suppress_redundant_updates_trigger()"
    )
    with psycopg.connect(site.dsn) as other, ThreadPoolExecutor() as pool:
        other.execute("delete from t")
        load = pool.submit(site.load, "id,v\n1,b\n", 2)
        waits = "select from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid))"
        wait_for(lambda: other.execute(waits).rowcount, "the load to wait")
        other.commit()
        with pytest.raises(TemporaryError, match="another writer"):
            load.result()
    assert site.load("id,v\n1,b\n", 2).inserted == 1


@pytest.mark.parametrize(("mode", "old_row"), [("snapshot", ""), ("upsert", "2,old,3\n")])
def test_a_unique_value_may_change_hands_in_a_tree(site, mode, old_row):
    site.define("id int primary key, email text unique, boss int references t", target={"mode": mode})
    site.load("id,email,boss\n1,a,\n2,b,1\n")
    site.load(f"id,email,boss\n1,a,\n{old_row}3,b,1\n", day=2)
    assert site.rows("select id from t where email = 'b'") == [("3",)]


@pytest.mark.parametrize("value", ["a", "b"])
def test_a_snapshot_leaves_one_row_of_a_key_that_the_table_had_twice(site, value):
    site.define("id int, v text", target={"mode": "snapshot", "key": "id"})
    site.sql("insert into t values (1, 'a'), (1, 'a')")
    assert site.load(f"id,v\n1,{value}\n").deleted == 1
    assert site.rows() == [("1", value)]


def test_an_update_of_a_tree_that_has_its_key_twice_is_not_blamed_on_another_writer(site):
    site.define("id serial primary key, k int, v text, boss int references t", target={"key": "k"})
    site.sql("insert into t (k, v) values (1, 'a'), (1, 'a')")
    assert site.load("k,v,boss\n1,b,\n").updated == 1
    assert site.rows("select v from t") == [("b",), ("b",)]


def test_two_loads_may_both_create_their_tables_schema(site):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    (folder := site.folder / "other").mkdir()
    with Site(site.dsn, folder) as other, ThreadPoolExecutor() as pool:
        other.sql("create schema warm")  # a cold session refreshes its caches by the way
        for number, each in enumerate([site, other]):
            each.define(target={"table": f"new.t{number}", "key": "id"}, columns={"id": "int"})
        with site.conn.transaction():
            site.load("id\n1\n")
            load = pool.submit(other.load, "id\n1\n")
            waits = "select 1 from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid))"
            wait_for(lambda: site.sql(waits), "the other load to wait")
        assert load.result().inserted == 1


@pytest.mark.parametrize(
    ("type", "one", "other"), [("money", "1.50", "2"), ("varbit", "1", "10"), ("tsvector", "a", "b")]
)
@pytest.mark.parametrize("target", [{"mode": "snapshot"}, {"mode": "replace_day", "day_column": "day"}])
def test_a_key_of_a_type_that_cannot_be_hashed(site, type, one, other, target):
    site.define(f"k {type}, v int, day date default '2026-10-01'", target={"key": "k", **target})
    site.load(f"k,v\n{one},1\n{other},1\n")
    site.sql("insert into t table t")
    assert counts(site.load(f"k,v\n{one},2\n")) == {"updated": 1, "deleted": 3}
    assert site.rows("select v from t") == [("2",)]


@pytest.mark.parametrize("type", ["json", "json[]", "point", "xid"])
def test_a_key_of_a_type_that_cannot_be_sorted_is_named(site, type):
    site.define(f"k {type}, v int", target={"key": "k"})
    assert f"the key column k is of type {type}," in site.refusal("k,v\n1,1\n", kind=FeedError)


@pytest.fixture(
    params=[{"mode": "append"}, {"mode": "snapshot"}, {"mode": "replace_day", "day_column": "day"}],
    ids=lambda target: target["mode"],
)
def published_keyless_table(site, request):
    site.define(target=request.param, columns={"v": "text"}).load("v\na\n")
    site.sql("create publication everything for all tables")


def test_a_keyless_table_of_ours_can_be_corrected_in_a_publication(site, published_keyless_table):
    site.load("v\nb\n")
    assert site.rows("select v from t") == [("b",)]


def test_the_advice_for_a_table_without_a_replica_identity_works(site, published_keyless_table):
    site.sql("alter table t replica identity default")  # as the first release created it
    advice = re.search("alter table .* full", site.refusal("v\nc\n", kind=FeedError))
    site.sql(advice[0])
    site.load("v\nc\n")
    assert site.rows("select v from t") == [("c",)]


def test_an_upsert_by_a_unique_key_reads_no_ctid(site, role):
    """Compressed chunks have none. Grants on single columns forbid it too, and need no extension."""
    name, conn = role
    create_ledger_for(site, name)
    site.sql(f"revoke select on t from {name}; grant select (id, v, tableoid) on t to {name}")
    load_file(site.feed, site.write("id,v\n1,a\n"), conn)
    assert counts(load_file(site.feed, site.write("id,v\n0,a\n1,b\n", day=2), conn)) == {"inserted": 1, "updated": 1}


def test_timescales_error_about_a_compressed_chunk_is_explained_and_not_temporary(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,a\n")
    site.sql(
        """create function compressed() returns trigger language plpgsql as $$ begin
               raise internal_error using message = 'transparent decompression only supports tableoid system column';
           end $$;
           create trigger compressed before delete on t execute function compressed()"""
    )
    assert "decompress_chunk" in site.refusal("id,v\n2,a\n", day=2, kind=FeedError)
