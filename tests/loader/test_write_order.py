"""Rows that the table takes only in some order, or only together."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_csv_ingest.orders_loader.write.write_order import number_components
from tests.site import counts, numbered

REFUSE_BAD = """
    create function refuse_bad() returns trigger language plpgsql as
    $$ begin if new.v = 'bad' then raise 'not that'; end if; return new; end $$;
    create trigger refuse_bad before insert or update on t for each row execute function refuse_bad()"""


def rejected_lines(site):
    return [line for (line,) in site.sql("select line from csv_ingest.rejects order by line")]


@pytest.mark.parametrize("timing", ["initially immediate", "initially deferred"])
@pytest.mark.parametrize("bad_row", ["5,5,bad", "5,1,a", "5,6,a"])
def test_only_the_bad_row_goes_beside_swaps(site, timing, bad_row):
    site.define(f"id int primary key, n int unique deferrable {timing}, v text", checks={"max_bad_rows": 1})
    site.sql(REFUSE_BAD)
    site.load("id,n,v\n" + numbered(1, 7, "{0},{0},a\n"))
    result = site.load(f"id,n,v\n1,2,a\n3,4,a\n2,1,a\n4,7,a\n{bad_row}\n7,3,a\n", day=2)
    assert counts(result) == {"updated": 5, "rejected": 1}
    assert rejected_lines(site) == [6]
    assert site.value("select array_agg(n order by id) from t") == [2, 1, 4, 7, 5, 6, 3]


def test_a_swap_that_the_table_forbids_names_both_lines(site):
    site.define("id int primary key, n int unique").load("id,n\n1,1\n2,2\n")
    message = site.refusal("id,n\n1,2\n2,1\n", day=2)
    assert "line 2: column n" in message and "line 3: column n" in message


@pytest.mark.parametrize(
    "constraint",
    [
        "alter table t add unique (n)",
        "create unique index on t (abs(n), site) where n > 0",
        "alter table t add exclude using gist (int4range(n, n + 1) with &&)",
        "alter table t add twice int generated always as (2 * n) stored unique",
    ],
)
@pytest.mark.parametrize("key", ["id int primary key", "id int"])
def test_a_chain_of_updates_may_hand_on_a_unique_value(site, key, constraint):
    site.define(f"{key}, n int, site int default 1", target={"key": "id"}).sql(constraint)
    site.load("id,n\n" + numbered(1, 100, "{0},{0}\n"))
    rows = [f"{number},{number + 1}\n" for number in range(1, 101)] + ["0,1\n"]
    random.Random(0).shuffle(rows)
    result = site.load("id,n\n" + "".join(rows), day=2)
    assert counts(result) == {"updated": 100, "inserted": 1} and not result.alarms
    assert site.value("select count(*) from t where n = id + 1") == 101


def test_a_chain_in_a_snapshot_of_a_tree_with_a_bad_row(site):
    table = "id int primary key, n int unique, boss int references t"
    site.define(table, target={"mode": "snapshot"}, checks={"max_bad_rows": 1})
    site.load("id,n,boss\n1,1,\n2,2,1\n3,3,1\n4,4,3\n")
    result = site.load("id,n,boss\n1,2,\n2,9,1\n4,4,5\n5,5,6\n6,6,5\n7,7,99\n", day=2)
    assert counts(result) == {"updated": 3, "inserted": 2, "deleted": 1, "rejected": 1}
    assert rejected_lines(site) == [7]


def test_a_chain_leaves_the_callers_settings_alone(site):
    site.define("id int primary key, n int unique").load("id,n\n1,1\n2,2\n")
    with site.conn.transaction():
        assert site.load("id,n\n1,2\n2,3\n", day=2).updated == 2
        assert site.value("show enable_hashjoin") == "on"


def test_rows_that_a_deferred_trigger_takes_only_together(site):
    site.define("id int primary key, n int, v text", checks={"max_bad_rows": 1}).sql(REFUSE_BAD)
    site.sql(
        """create function balanced() returns trigger language plpgsql as
           $$ begin if (select sum(n) from t) <> 0 then raise 'unbalanced'; end if; return null; end $$;
           create constraint trigger balanced after insert on t initially deferred
           for each row execute function balanced()"""
    )
    assert counts(site.load("id,n,v\n1,5,a\n2,0,bad\n3,-5,a\n")) == {"inserted": 2, "rejected": 1}


def test_a_statement_trigger_is_not_got_round_and_its_refusal_names_lines(site):
    site.define("id int primary key").sql(
        """create function at_most_two() returns trigger language plpgsql as
           $$ begin if (select count(*) from added) > 2 then raise 'too many'; end if; return null; end $$;
           create trigger at_most_two after insert on t referencing new table as added execute function at_most_two()"""
    )
    assert "line 2: the table refuses the 3 changes from here on as a whole" in site.refusal("id\n1\n2\n3\n")


def test_a_key_too_long_for_a_new_tables_index_gets_its_line(site):
    site.define(target={"key": "k"}, columns={"k": "text"})
    assert "line 3: " in site.refusal(f"k\na\n{random.Random(0).randbytes(4000).hex()}\n")


def test_a_deferred_constraint_of_one_partition_gets_its_line(site):
    site.sql("create table t (id int primary key, n int) partition by range (id)")
    site.sql("create table part partition of t default; alter table part add unique (n) initially deferred")
    assert "line 3: column n" in site.refusal("id,n\n1,5\n2,5\n")


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=16))
def test_components_are_the_circles_and_follow_what_they_point_to(edges):
    sources, targets = np.array(edges, np.int64).reshape(-1, 2).T
    reaches = np.eye(8, dtype=bool)
    reaches[sources, targets] = True
    reaches = np.linalg.matrix_power(reaches, 8)
    numbers = number_components(8, sources, targets)
    assert ((numbers[:, None] == numbers) == (reaches & reaches.T)).all()
    assert (numbers[sources] >= numbers[targets]).all()
