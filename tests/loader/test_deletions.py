"""Every row that a load would take away is counted, also in other tables."""

import pytest

from airflow_csv_ingest import FeedError, ValidationError
from tests.site import ID_AND_V, numbered

SNAPSHOT = {"mode": "snapshot"}
GENERATED_ID = "id int generated always as identity primary key, sku text, price int"


def test_where_the_file_lacks_the_primary_key_its_one_unique_index_is_the_key(site):
    site.define(f"{GENERATED_ID}, unique (sku)", target=SNAPSHOT).load("sku,price\na,1\n")
    assert site.load("sku,price\na,2\n", day=2).updated == 1
    assert site.rows() == [("1", "a", "2")]


@pytest.mark.parametrize(
    "children",
    [
        "create table child (t int references t on delete cascade)",
        "create table child (t int references t on delete set null)",
        """create table middle (id int primary key references t on delete cascade); insert into middle select id from t;
           create table child (t int references middle on delete cascade)""",
        """create table child (t int references t on delete cascade) partition by range (t);
           create table part partition of child default""",
    ],
)
def test_a_cascade_counts_against_max_delete(site, children):
    site.define(ID_AND_V, target=SNAPSHOT).load("id,v\n" + numbered(1, 50))
    site.sql(f"{children}; insert into child select 50 from generate_series(1, 90); insert into child values (1)")
    assert "90 of the 91 rows of child" in site.refusal("id,v\n" + numbered(1, 49), day=2)
    assert site.load("id,v\n" + numbered(1, 49), day=2, accept=True).deleted == 1


def test_a_small_cascade_is_counted_once_although_a_bad_row_makes_the_load_try_again(site):
    site.define("id int primary key, v text unique", target=SNAPSHOT, checks={"max_bad_rows": 1})
    site.load("id,v\n1,a\n2,b\n")
    site.sql("create table child (t int references t on delete cascade)")
    site.sql("insert into child select 2 from generate_series(1, 10)")
    assert site.load("id,v\n1,a\n3,a\n", day=2).deleted == 1


def test_a_cascade_that_the_server_does_not_count_is_refused(site):
    site.define(ID_AND_V, target=SNAPSHOT).load("id,v\n1,a\n2,a\n")
    site.sql("create table child (t int references t on delete cascade)")
    with site.conn.transaction():
        site.sql("set local track_counts = off")
        assert "track_counts" in site.refusal("id,v\n1,a\n", day=2)


@pytest.mark.parametrize("on_delete", ["cascade", "set null", "no action"])
def test_without_a_key_a_row_that_others_point_at_is_not_replaced(site, on_delete):
    site.define(GENERATED_ID, target=SNAPSHOT).load("sku,price\na,1\n")
    site.sql(f"create table review (t int references t on delete {on_delete}); insert into review values (1)")
    assert "target.key" in site.refusal("sku,price\na,2\n", day=2)


@pytest.mark.parametrize("mode", ["snapshot", "append"])
def test_without_a_key_a_row_with_someones_note_is_not_replaced(site, mode):
    site.define("v text, note text, _load_id bigint", target={"mode": mode}, columns={"v": "text"}).load("v\na\n")
    site.load("v\nb\n")
    site.sql("update t set note = 'mine'")
    assert "values in note" in site.refusal("v\nc\n")
    assert site.load("v\nc\n", accept=True).deleted == 1


@pytest.mark.parametrize("vendors", [("acme", "bolt"), ("bolt", "acme")])
def test_a_feed_does_not_delete_another_vendors_rows(site, vendors):
    def send(vendor, **target):
        site.define(
            name=vendor,
            source={"file": vendor + "-{date}.csv"},
            target={"mode": "replace_day", "day_column": "day", **target},
            columns={"vendor": {"value": vendor}, "item": "text"},
        )
        return {"content": f"item\n{vendor}\n", "name": f"{vendor}-2026-10-01.csv"}

    site.load(**send(vendors[0]))
    assert "target.scope" in site.refusal(**send(vendors[1]), accept=True)


def test_a_refusal_counts_no_written_rows(site):
    site.define(ID_AND_V, checks={"sql": "select 1"})
    with pytest.raises(ValidationError, match=r"checks\.sql") as refused:
        site.load("id,v\n1,a\n")
    assert refused.value.result.inserted == 0


@pytest.mark.parametrize("on_delete", ["cascade", "set null"])
def test_an_append_correction_does_not_cascade_into_other_days(site, on_delete):
    table = f"id int primary key, parent int references t on delete {on_delete}, v text, _load_id bigint"
    site.define(table, target={"mode": "append"}).load("id,parent,v\n1,,a\n")
    site.load("id,parent,v\n2,1,a\n", day=2)
    assert "rows that t points at" in site.refusal("id,parent,v\n1,,b\n")


@pytest.mark.parametrize("on_delete", ["cascade", "set null"])
def test_a_cascade_may_not_come_back_to_rows_that_the_file_holds(site, on_delete):
    site.define("id int primary key, boss int", target=SNAPSHOT).load("id,boss\n1,7\n2,7\n")
    site.sql("create table staff (id int primary key, t int references t on delete cascade)")
    site.sql(
        f"insert into staff values (7, 1); alter table t add foreign key (boss) references staff on delete {on_delete}"
    )
    assert "1 rows of t that are to stay" in site.refusal("id,boss\n2,7\n", day=2, accept=True)


def test_rows_that_an_update_blanks_count_too(site):
    site.define("id int primary key, code text unique").load("id,code\n1,a\n")
    site.sql("create table child (code text references t (code) on update set null)")
    site.sql("insert into child select 'a' from generate_series(1, 50)")
    assert "50 of the 50 rows of child" in site.refusal("id,code\n1,b\n", day=2)


def test_a_row_without_the_feeds_constant_is_not_the_feeds_to_delete(site):
    site.define("vendor text, v text", target=SNAPSHOT, columns={"vendor": {"value": "acme"}, "v": None})
    site.sql("insert into t values (null, 'typed in')")
    assert "target.scope" in site.refusal("v\na\n")


def test_a_trigger_that_moves_rows_out_of_their_scope_fails_the_load(site):
    site.define(
        "store text, v text", target=SNAPSHOT | {"scope": "store"}, columns={"store": {"value": "n"}, "v": None}
    )
    site.sql(
        """create function up() returns trigger language plpgsql as
               'begin new.store = upper(new.store); return new; end';
           create trigger up before insert on t for each row execute function up()"""
    )
    assert "trigger up" in site.refusal("v\na\n", kind=FeedError)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Lima"])
def test_a_day_is_not_doubled_after_its_midnight_has_moved(site, zone):
    target = {"mode": "replace_day", "day_column": "day"}
    site.define("v text, day timestamptz", target=target).load("v\na\n")
    assert "would not be replaced" in site.define(target=target, timezone=zone).refusal("v\nb\n")
