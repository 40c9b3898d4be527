"""Repeated keys, and rows that only the server can fault."""

import pytest

from devtools.proxy import proxy_to
from tests.site import ID_AND_V, Site, counts, numbered

SCHEMA = """
    create type state as enum ('new', 'paid');
    create table shop (id int primary key); insert into shop values (1);
    create table t (id int primary key, shop int references shop, state state, n int check (n > 0),
                    code text unique, tags jsonb)"""
MIXED = """id,shop,state,n,code,tags
1,1,new,1,a,1
2,9,new,1,b,1
3,1,lost,1,c,1
4,1,new,0,d,1
5,1,new,x,e,1
6,1
7,1,paid,2,a,1
8,1,paid,2,h,{
9,1,paid,2,i,1
"""
FAULTS = [(3, "shop"), (4, "state"), (5, "n"), (6, "n"), (7, None), (8, "code"), (9, "tags")]


def test_a_refusal_names_every_kind_of_fault_at_once(site):
    site.sql(SCHEMA)
    message = site.refusal(MIXED)
    assert all(f"line {line}: {f'column {column}' if column else ''}" in message for line, column in FAULTS)
    assert site.sql("select status, error from csv_ingest.loads") == [("refused", message)]


def test_bad_rows_are_set_aside_with_line_column_and_raw_text(site):
    site.sql(SCHEMA)
    assert "allows 6" in site.define(checks={"max_bad_rows": 6}).refusal(MIXED)
    assert site.value("select count(*) from csv_ingest.rejects") == 0
    assert counts(site.define(checks={"max_bad_rows": "80%"}).load(MIXED)) == {"inserted": 2, "rejected": 7}
    assert site.rows("select id from t") == [("1",), ("9",)]
    expected = [(line, column, MIXED.splitlines()[line - 1]) for line, column in FAULTS]
    assert site.sql("select line, column_name, raw from csv_ingest.rejects order by line") == expected


def test_faults_cost_no_round_trip_each(site, tmp_path):
    site.define("id int primary key, n int check (n > 0), code int unique", checks={"max_bad_rows": "100%"})
    rows = "".join(f"{n},{n % 10},{n - n % 2}\n" for n in range(3000))
    with proxy_to(site.dsn) as proxy, Site(proxy.dsn, tmp_path) as far:
        result = far.define(checks={"max_bad_rows": "100%"}).load("id,n,code\n" + rows)
        assert counts(result) == {"inserted": 1500, "rejected": 1500}
        assert proxy.round_trips < 100


def test_a_faulty_update_leaves_its_row_and_is_not_deleted_by_a_snapshot(site):
    site.define(
        "id int primary key, n int check (n > 0), u int unique", target={"mode": "snapshot"}, checks={"max_bad_rows": 3}
    )
    site.load("id,n,u\n" + numbered(1, 5, "{0},1,{0}\n"))
    result = site.load("id,n,u\n1,2,1\n2,0,2\n3,x,3\n4,2,1\n", day=2)
    assert counts(result) == {"updated": 1, "rejected": 3, "deleted": 1}
    assert site.rows("select id, n from t") == [("1", "2"), ("2", "1"), ("3", "1"), ("4", "1")]


def test_a_bad_row_with_an_unreadable_key_holds_back_all_deletes(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}, checks={"max_bad_rows": 1}).load("id,v\n1,a\n2,a\n")
    result = site.load("id,v\n1,b\n2a\n", day=2)
    assert site.rows() == [("1", "b"), ("2", "a")] and "not deleted" in result.alarms[0]


@pytest.mark.parametrize("table", ["n int check (n > 0)", "n int unique"])
def test_a_row_that_was_set_aside_does_not_hold_its_key(site, table):
    site.define(f"id int primary key, {table}", checks={"max_bad_rows": 1})
    site.load(f"id,n\n1,5\n2,{5 if 'unique' in table else 0}\n", day=2)
    assert counts(site.load("id,n\n1,1\n2,2\n", day=1)) == {"inserted": 1, "superseded": 1}


def test_a_child_may_come_before_its_parent(site):
    site.define("id int primary key, parent int references t", checks={"max_bad_rows": 1})
    assert counts(site.load("id,parent\n1,2\n2,3\n3,\n4,99\n")) == {"inserted": 3, "rejected": 1}


def test_a_deferred_constraint_gets_its_line(site):
    site.sql("create table shop (id int primary key)")
    site.define("id int primary key, n int unique deferrable initially deferred")
    assert "line 3" in site.refusal("id,n\n1,5\n2,5\n", dry_run=True)


def test_a_triggers_exception_gets_its_line(site):
    site.define(ID_AND_V).sql(
        """create function no_b() returns trigger language plpgsql as
           $$ begin if new.v = 'b' then raise 'no b here'; end if; return new; end $$;
           create trigger no_b before insert on t for each row execute function no_b()"""
    )
    assert "line 3: is refused: no b here" in site.refusal("id,v\n1,a\n2,b\n")


def test_a_row_with_no_partition_gets_its_line(site):
    site.sql("create table t (id int primary key) partition by range (id)")
    site.sql("create table low partition of t for values from (0) to (10)")
    assert "line 3" in site.refusal("id\n1\n11\n")


@pytest.mark.parametrize(
    ("type", "one", "same"),
    [
        ("int", "7", "07"),
        ("numeric", "1.5", "1.50"),
        ("date", "2026-10-02", "2.10.2026"),
        ("uuid", "a" * 32, "A" * 32),
        ("citext", "Ann", "ANN"),
        ("inet", "10.0.0.1", "10.0.0.1/32"),
    ],
)
def test_keys_are_compared_after_conversion(site, type, one, same):
    site.sql("create extension citext")
    site.define(f"id {type} primary key, v text")
    assert "lines 2 and 3" in site.refusal(f"id,v\n{one},old\n{same},new\n")
    site.load(f"id,v\n{one},tuesday\n", day=2)
    assert counts(site.load(f"id,v\n{same},monday\n", day=1)) == {"superseded": 1}


@pytest.mark.parametrize(
    ("policy", "kept", "counted"),
    [
        ("first", "old", {"duplicates": 2}),
        ("last", "new", {"duplicates": 2}),
        ("reject", "was", {"duplicates": 1, "rejected": 2}),
    ],
)
def test_duplicates_policy(site, policy, kept, counted):
    site.define(ID_AND_V, target={"duplicates": policy}, checks={"max_bad_rows": 2}).load("id,v\n7,was\n")
    result = site.load("id,v\n7,old\n8,same\n7,new\n8,same\n", day=2)
    assert site.rows() == [("7", kept), ("8", "same")] and counted.items() <= counts(result).items()


def test_a_conflict_is_refused_whatever_max_bad_rows_allows(site):
    site.define(ID_AND_V, checks={"max_bad_rows": 10}).load("id,v\n1,a\n")
    assert "lines 2 and 150003" in site.refusal("id,v\n1,a\n" + numbered(2, 150_001) + "1,b\n", day=2)


def test_a_repeat_is_found_without_a_unique_index(site):
    site.define("id text, v text", target={"key": ["id"]})
    assert counts(site.load("id,v\na,1\na,1\n")) == {"inserted": 1, "duplicates": 1}


def test_a_delete_that_a_foreign_key_forbids_refuses_the_file(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}).load("id,v\n1,a\n2,a\n")
    site.sql("create table child (id int references t); insert into child values (2)")
    assert "child_id_fkey" in site.refusal("id,v\n1,a\n", day=2)
