"""Vendors rename, drop and add columns."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from airflow_csv_ingest import FeedError, ValidationError
from devtools.processes import wait_for
from tests.site import ID_AND_V, counts


def test_a_renamed_column_loads_through_from(site):
    site.define(ID_AND_V, columns={"id": "int", "v": {"from": ["Value", "Label"]}})
    site.load("id,value\n1,a\n")
    site.load("id,LABEL\n2,b\n", day=2)
    assert site.rows() == [("1", "a"), ("2", "b")]


def test_a_file_with_two_names_of_one_column_is_refused(site):
    site.define(ID_AND_V, columns={"id": "int", "v": {"from": ["Value", "Label"]}})
    assert "twice" in site.refusal("id,value,label\n3,a,b\n")


def test_an_absent_optional_column_is_left_as_it_is(site):
    site.define(f"{ID_AND_V}, w text default 'new'", columns={"id": "int", "v": "text", "w": {"optional": True}})
    site.load("id,v,w\n1,a,old\n")
    site.load("id,v\n1,b\n2,b\n", day=2)
    assert site.rows() == [("1", "b", "old"), ("2", "b", "new")]


def test_a_defaulted_column_is_expected_once_an_earlier_day_has_supplied_it(site):
    site.define("id int primary key, amount int default 0").load("id,amount\n1,5\n", day=2)
    assert "amount (nearest: 'amnt')" in site.refusal("id,amnt\n2,7\n", day=3)


def test_a_defaulted_column_is_not_expected_before_the_day_that_first_supplied_it(site):
    site.define("id int primary key, amount int default 0").load("id,amount\n1,5\n", day=2)
    assert site.load("id\n3\n", day=1).inserted == 1


def test_an_extra_column_is_noted_by_default(site):
    assert site.define(ID_AND_V).load("id,v,promo\n1,a,x\n").notes == ["ignored the column 'promo'"]


def test_an_extra_column_is_refused_if_asked(site):
    assert "'promo'" in site.define(ID_AND_V, format={"extra_columns": "refuse"}).refusal("id,v,promo\n2,a,x\n")


WITH_NEW_COLUMNS = 'id,v,Promo Code,"x""; drop table t; --"\n1,a,007,y\n'


def test_a_dry_run_adds_no_column(site):
    site.define(ID_AND_V, format={"extra_columns": "add"})
    assert site.load(WITH_NEW_COLUMNS, dry_run=True).inserted == 1
    assert site.value("select count(*) from pg_attribute where attname = 'promo_code'") == 0


def test_an_added_column_is_noted(site):
    assert "promo_code" in site.define(ID_AND_V, format={"extra_columns": "add"}).load(WITH_NEW_COLUMNS).notes[0]


def test_added_columns_are_text(site):
    site.define(ID_AND_V, format={"extra_columns": "add"}).load(WITH_NEW_COLUMNS)
    assert site.rows() == [("1", "a", "007", "y")]


def test_other_files_may_have_or_lack_the_added_columns(site):
    site.define(ID_AND_V, format={"extra_columns": "add"}).load(WITH_NEW_COLUMNS, day=2)
    site.load("id,v\n2,b\n", day=1)
    site.load(WITH_NEW_COLUMNS.replace("1,a", "3,c"), day=3)
    assert site.rows() == [("1", "a", "007", "y"), ("2", "b", None, None), ("3", "c", "007", "y")]


def test_columns_are_added_to_a_table_that_the_load_creates(site):
    site.define(format={"extra_columns": "add"}, target={"key": ["id"]}, columns={"id": "int"})
    site.load("id,w\n1,a\n")
    site.load("id,w\n1,b\n", day=2)
    assert site.rows() == [("1", "b")]


def test_a_table_that_is_created_with_added_columns_has_its_primary_key(site):
    site.define(format={"extra_columns": "add"}, target={"key": ["id"]}, columns={"id": "int"}).load("id,w\n1,a\n")
    assert site.value("select count(*) from pg_index where indrelid = 't'::regclass and indisprimary") == 1


def test_a_column_name_too_long_to_add_is_not_cut(site):
    assert "63 bytes" in site.define(ID_AND_V, format={"extra_columns": "add"}).refusal(f"id,v,{'x' * 64}\n1,a,b\n")


def test_a_declared_column_that_the_table_lacks_is_the_feeds_fault(site):
    site.define(ID_AND_V, columns={"id": "int", "w": "text"})
    assert "no column 'w'" in site.refusal("id,w\n1,a\n", kind=FeedError)


@pytest.fixture(params=["ignore", "add"])
def optional_v_and_extra_x(site, request):
    columns = {"id": "int", "v": {"optional": True}}
    site.define(ID_AND_V, columns=columns, format={"extra_columns": request.param}).load("id,v,x\n1,gold,\n")


def test_an_optional_column_that_vanishes_while_another_appears_is_refused(site, optional_v_and_extra_x):
    assert "`from`" in site.refusal("id,tier,x\n1,silver,\n", day=2)


def test_an_optional_column_may_vanish_beside_an_extra_column_that_was_there_before(site, optional_v_and_extra_x):
    assert site.load("id,x\n2,\n", day=2).inserted == 1


def test_a_refused_file_adds_no_column(site):
    site.define(ID_AND_V, format={"extra_columns": "add"}).refusal("id,v,junk\nx,a,b\n")
    assert site.value("select max(attnum) from pg_attribute where attrelid = 't'::regclass") == 2


def test_a_dry_run_counts_a_row_that_differs_only_in_a_new_column(site):
    site.define("id int primary key", format={"extra_columns": "add"}).load("id\n1\n2\n")
    assert counts(site.load("id,w\n1,x\n2,\n", day=2, dry_run=True)) == {"updated": 1, "unchanged": 1}


def test_waiting_to_add_a_column_does_not_hold_up_readers(site):
    site.define(ID_AND_V, format={"extra_columns": "add"})
    with psycopg.connect(site.dsn) as slow, psycopg.connect(site.dsn) as other, ThreadPoolExecutor(1) as pool:
        slow.execute("select from t")
        load = pool.submit(site.load, "id,v,w\n1,a,b\n")
        waiting = "select count(*) from pg_locks where relation = 't'::regclass and not granted"
        wait_for(lambda: other.execute(waiting).fetchone()[0], "the load to wait", pause=0.01)
        other.execute("set local lock_timeout = '20s'; select from t")
        other.rollback()
        slow.rollback()
        assert load.result().inserted == 1


def test_a_late_file_adds_again_a_column_that_a_later_day_had_and_someone_dropped(site):
    site.define("id int primary key", format={"extra_columns": "add"}).load("id,a\n1,later\n", day=3)
    site.sql("alter table t drop a")
    site.load("id,a,b\n1,late,b\n2,late,b\n", day=2)
    assert site.rows() == [("1", None, "b"), ("2", "late", "b")]


def test_a_file_that_is_refused_while_it_is_read_keeps_its_notes(site):
    with pytest.raises(ValidationError) as refused:
        site.define("id int primary key").load('id,extra\n1,"open\n')
    assert refused.value.result.notes == ["ignored the column 'extra'"]
