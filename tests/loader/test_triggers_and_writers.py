"""Triggers that change the key, and other writers of the table."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from airflow_csv_ingest import FeedError, TemporaryError
from devtools.processes import wait_for
from tests.site import ID_AND_V, counts

WAITING_FOR_ME = "select from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid))"


def add_trigger(site, when, body):
    site.sql(f"create function act() returns trigger language plpgsql as $$ begin {body}; end $$")
    site.sql(f"create trigger meddle {when} on t for each row execute function act()")


def load_under(site, other_writers_statement, content):
    """Load the second day while another writer's statement is uncommitted, and commit that once the load waits."""
    with ThreadPoolExecutor() as pool, psycopg.connect(site.dsn) as other:
        other.execute(other_writers_statement)
        load = pool.submit(site.load, content, 2)
        wait_for(lambda: load.done() or other.execute(WAITING_FOR_ME).rowcount, "the load to wait")
        other.commit()
        return load.result()


@pytest.mark.parametrize("index", ["", "primary key"])
@pytest.mark.parametrize("mode", ["upsert", "snapshot"])
@pytest.mark.parametrize(
    ("when", "body", "old_rows"),
    [
        ("before insert", "new.k = upper(new.k); return new", "('cd', 1)"),
        ("before insert", "new.k = upper(new.k); return new", "('AB', 1)"),
        ("before update", "new.k = upper(new.k); return new", "('ab', 1)"),
        ("before update", "new.k = upper(new.k); return new", "('ab', 1), ('AB', 1)"),
        ("after insert", "update t set k = upper(k) where k = new.k; return null", "('cd', 1)"),
    ],
)
def test_a_trigger_that_changes_the_key_fails_the_load(site, index, mode, when, body, old_rows):
    site.define(f"k text {index}, v int", target={"key": "k", "mode": mode}, checks={"max_bad_rows": 1})
    site.sql(f"insert into t values {old_rows}")
    add_trigger(site, when, body)
    message = site.refusal("k,v\nab,2\n", kind=FeedError, accept=True)
    assert "changes the key (k)" in message and "trigger meddle" in message


@pytest.mark.parametrize(
    ("when", "body"),
    [
        ("before insert", "insert into elsewhere select new.*; return null"),
        ("before insert", "insert into child select new.*; return null"),
        ("after insert", "insert into elsewhere select new.*; delete from t where id = new.id; return null"),
        ("before update", "return null"),
        ("before delete", "update t set v = 'gone' where id = old.id; return null"),
    ],
)
def test_a_trigger_that_drops_or_diverts_rows_raises_an_alarm(site, when, body):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,a\n2,a\n")
    site.sql("create table elsewhere (like t); create table child () inherits (t)")
    add_trigger(site, when, body)
    [alarm] = site.load("id,v\n1,b\n3,a\n", day=2).alarms
    assert "dropped or diverted 1 of" in alarm


def test_a_trigger_may_change_other_columns(site):
    site.define(ID_AND_V)
    add_trigger(site, "before insert or update", "new.v = upper(new.v); return new")
    site.load("id,v\n1,a\n")
    assert not site.load("id,v\n1,b\n2,c\n", day=2).alarms
    assert site.rows() == [("1", "B"), ("2", "C")]


@pytest.mark.parametrize("index", ["", "create index on t (id)"])
def test_without_a_unique_index_the_load_waits_for_a_writer_and_sees_its_row(site, index):
    site.define("id int, v text", target={"key": "id"}).load("id,v\n1,a\n")
    site.sql(index)
    assert counts(load_under(site, "insert into t values (3, 'theirs')", "id,v\n3,ours\n")) == {"updated": 1}
    assert site.rows() == [("1", "a"), ("3", "ours")]


@pytest.mark.parametrize(("index", "writers_wait"), [("", True), ("primary key", False)])
def test_writers_wait_only_without_a_unique_index_and_readers_never(site, index, writers_wait):
    site.define(f"id int {index}, v text", target={"key": "id"}).load("id,v\n1,a\n")
    with psycopg.connect(site.dsn, autocommit=True) as other, site.conn.transaction():
        site.load("id,v\n2,a\n", day=2)
        other.execute("set lock_timeout = '100ms'")
        assert other.execute("select id from t for share").fetchall() == [(1,)]
        if writers_wait:
            with pytest.raises(psycopg.errors.LockNotAvailable):
                other.execute("insert into t values (3, 'theirs')")
        else:
            assert other.execute("insert into t values (3, 'theirs')").rowcount == 1


def test_a_row_to_delete_that_another_writer_changed_is_not_kept(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,a\n2,a\n")
    add_trigger(site, "before update", "return new")
    with pytest.raises(TemporaryError, match="another writer"):
        load_under(site, "update t set v = 'theirs' where id = 2", "id,v\n1,a\n")
    assert site.load("id,v\n1,a\n", day=2).deleted == 1


@pytest.mark.parametrize("statement", ["update t set v = 'x'", "delete from t; insert into t values (1, 'x')"])
def test_a_row_to_update_that_another_writer_changed_gets_the_files_value(site, statement):
    site.define(ID_AND_V).load("id,v\n1,a\n")
    add_trigger(site, "before update", "return new")
    assert not load_under(site, statement, "id,v\n1,b\n").alarms
    assert site.rows() == [("1", "b")]
