"""Repeated keys, and rows that only the server can fault."""

import pytest

from airflow_csv_ingest.errors import ConflictError, ValidationError
from airflow_csv_ingest.orders_loader.write import server_faults, staged_path
from airflow_csv_ingest.orders_loader.write.shortcuts import precheck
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
    assert site.value("select count(*) from csv_ingest.rejects") == 7
    assert counts(site.define(checks={"max_bad_rows": "80%"}).load(MIXED)) == {"inserted": 2, "rejected": 7}
    assert site.rows("select id from t") == [("1",), ("9",)]
    expected = [(line, column, MIXED.splitlines()[line - 1]) for line, column in FAULTS]
    assert site.sql("select line, column_name, raw from csv_ingest.rejects order by load_id, line") == expected * 2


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
    assert "line 3: is refused by the table [no b here]" in site.refusal("id,v\n1,a\n2,b\n")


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


@pytest.fixture
def fetched(monkeypatch):
    """Makes a few thousand faults many, and lists how many were in memory at a time."""
    monkeypatch.setattr(server_faults, "BATCH_ROWS", 300)
    monkeypatch.setattr(precheck, "MOST_KNOWN_FAULTS", 300)
    monkeypatch.setattr(server_faults, "FAULTS_PAST_THE_LIMIT", 300)
    sizes = []
    fetch = server_faults.fetch

    def counting(*arguments):
        faults = fetch(*arguments)
        sizes.append(len(faults))
        return faults

    monkeypatch.setattr(server_faults, "fetch", counting)
    return sizes


MANY_FAULTS = {
    "foreign key": ("id int primary key, n int references shop", numbered(1, 2000, "{0},-{0}\n")),
    "repeated key": ("id int primary key, n int", numbered(1, 1000, "{0},1\n{0},2\n")),
}


@pytest.mark.parametrize("kind", MANY_FAULTS)
def test_many_faults_are_set_aside_a_batch_at_a_time(site, fetched, kind):
    table, rows = MANY_FAULTS[kind]
    site.sql("create table shop (id int primary key)")
    site.define(table, target={"duplicates": "reject"}, checks={"max_bad_rows": "100%"})
    assert counts(site.load("id,n\n" + rows + "0,\n")) == {"inserted": 1, "rejected": 2000}
    assert site.sql("select line, raw from csv_ingest.rejects order by line") == [*enumerate(rows.splitlines(), 2)]
    assert max(fetched) <= 300


@pytest.mark.parametrize(("kind", "bad"), [("foreign key", "2,000"), ("repeated key", "1,000")])
def test_a_sure_refusal_counts_all_faults_and_compares_nothing(site, fetched, monkeypatch, kind, bad):
    table, rows = MANY_FAULTS[kind]
    site.sql("create table shop (id int primary key)")
    monkeypatch.delattr(staged_path, "find_changes")
    assert f"{bad} of its 2,000 rows are bad" in site.define(table).refusal("id,n\n" + rows)
    assert max(fetched) <= 300


def test_a_late_file_with_repeats_leaves_held_keys_alone(site, fetched):
    site.define(ID_AND_V).load("id,v\n" + numbered(1, 1000, "{},new\n"), day=2)
    result = site.load("id,v\n" + 2 * numbered(1, 1001, "{},old\n"), day=1)
    assert counts(result) == {"inserted": 1, "superseded": 2000, "duplicates": 1}


def test_bad_rows_cost_no_scan_each_of_a_table_without_a_key_index(site):
    site.define("id int, n int unique, v text", target={"key": "id"}, checks={"max_bad_rows": 50})
    site.sql("insert into t select n, n, 'a' from generate_series(1, 20000) n; analyze t")
    rows = "".join(f"{n},{n if n % 20 else 1},b\n" for n in range(1, 1001))
    with site.conn.transaction():
        scanned = "select seq_tup_read from pg_stat_xact_user_tables where relname = 't'"
        before = site.value(scanned)
        assert counts(site.load("id,n,v\n" + rows)) == {"updated": 950, "rejected": 50}
        assert site.value(scanned) - before < 20 * 20_000


IDLE_TRIGGER = (
    "create trigger idle before update on t for each row execute function suppress_redundant_updates_trigger()"
)


@pytest.mark.parametrize("extra", ["", IDLE_TRIGGER, "alter table t alter id type numeric(4, 0)"])
@pytest.mark.parametrize(("row", "expected"), [("2,9,1", True), ("2,1,0", False)])
def test_only_a_foreign_keys_fault_is_a_conflict_that_another_load_can_end(site, extra, row, expected):
    site.sql("create table shop (id int primary key); insert into shop values (1)")
    site.define("id int primary key, shop int references shop, n int check (n > 0)").sql(extra)
    site.define(columns={"id": {"round": "numeric" in extra}, "shop": {}, "n": {}})
    with pytest.raises(ValidationError, match="line 3") as refused:
        site.load(f"id,shop,n\n1,1,1\n{row}\n")
    assert isinstance(refused.value, ConflictError) == expected


@pytest.mark.parametrize("with_trigger", [False, True])
def test_what_is_ours_stands_in_a_reasons_last_brackets(site, with_trigger):
    site.define(
        """id int primary key, v text constraint allowed check (case when v = 'secret' then false else true end),
           span int4range, constraint apart exclude using gist (span with &&)""",
        checks={"max_bad_rows": 3},
    )
    site.sql("insert into t values (0, 'a', '[1,77777)')")
    if with_trigger:
        site.sql(
            """create function no_b() returns trigger language plpgsql as
               $$ begin if new.v = 'b' then raise E'first\\nsecret'; end if; return new; end $$;
               create trigger no_b before insert on t for each row execute function no_b()"""
        )
    site.load('id,v,span\n1,secret,\n2,a,"[5,6)"\n3,b,\n4,a,\n')
    reasons = [reason for (reason,) in site.sql("select reason from csv_ingest.rejects order by line")]
    expected = ["violates the check constraint allowed", "violates the constraint apart"]
    if with_trigger:
        expected.append("is refused by the table")
    assert [reason.partition(" [")[0] for reason in reasons] == expected
    assert "77777" in reasons[1] and all(reason.endswith("]") and "\n" not in reason for reason in reasons)


LENIENT = {"max_bad_rows": 5, "max_delete": "100%"}
RAISES_ABOVE_8 = """
    create function checked(n int) returns int immutable language plpgsql as
    'begin if n > 8 then raise ''too big''; end if; return n; end'"""


def test_a_bad_row_spares_only_one_copy_of_its_key(site):
    site.define("id int, v int", target={"mode": "snapshot", "key": ["id"]}, checks=LENIENT)
    site.sql("insert into t values (1, 1), (1, 2), (2, 2), (2, 2)")
    assert site.load("id,v\n1,bad\n1,7\n2,bad\n3,3\n").deleted == 2
    assert site.rows() == [("1", "7"), ("2", "2"), ("3", "3")]


def test_unique_values_move_in_a_file_that_adds_a_column(site):
    site.define("id int primary key, v int unique", format={"extra_columns": "add"})
    site.sql("insert into t values (1, 1), (2, 2)")
    site.load("id,v,x\n1,2,a\n2,3,b\n")
    assert site.rows() == [("1", "2", "a"), ("2", "3", "b")]


@pytest.mark.parametrize("rule", ["alter table t add check (checked(v) > 0)", "create unique index on t (checked(v))"])
def test_a_function_that_raises_for_one_row_sets_that_row_aside(site, rule):
    site.define("id int primary key, v int", checks=LENIENT)
    site.sql(f"{RAISES_ABOVE_8}; {rule}; insert into t values (1, 1)")
    assert site.load("id,v\n1,2\n2,9\n3,3\n").rejected == 1
    assert site.rows() == [("1", "2"), ("3", "3")]


def test_a_unique_column_whose_operators_are_off_the_search_path(site):
    site.sql("create schema ext; create extension ltree schema ext")
    site.define("id int primary key, v ext.ltree unique", checks=LENIENT).sql("insert into t values (1, 'a')")
    assert counts(site.load("id,v\n2,a\n3,b\n")) == {"inserted": 1, "rejected": 1}


def test_columns_may_be_named_like_the_variables_of_the_diagnosis(site):
    site.define("id int primary key, _lines int unique, _steps int", checks=LENIENT)
    site.sql("insert into t values (1, 1, 1), (2, 2, 2)")
    assert counts(site.load("id,_lines,_steps\n2,5,5\n3,1,3\n")) == {"updated": 1, "rejected": 1}
