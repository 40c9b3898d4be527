"""A row of totals never loads unasked, wherever it stands. A name such as Total Wine does."""

import random

import pytest

from airflow_csv_ingest.reading import reader
from tests.site import numbered

TABLE = "item text, region text, n numeric"
HEADER = "item,region,n\n"


@pytest.fixture
def sales(site):
    return site.define(TABLE, target={"mode": "append"})


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("a,N,4\nb,N,6\nSubtotal,N,10\nc,S,3\n", 4),
        ("a,N,4\nb,N,6\nNorth Total,N,10\nc,S,3\n", 4),
        ("z,W,1\na,N,4\nb,N,6\n** Zwischensumme **,N,10\nc,S,3\n", 5),
        ("TOTAL all regions,all,13\na,N,4\nb,N,6\nc,S,3\n", 2),
        ("a,N,4\nTotal N,,99\nc,S,3\n", 3),
        ("a,N,4\nTotal: Account, --,99\nc,S,3\n", 3),
        ("a,N,4\nb,N,6\nx,Total,$10\nc,S,3\n", 4),
        ("a,N,5\nb,N,-5\nTotal East,N,0\nc,S,3\n", 4),
        ("a,N,4\nTotal,4\nc,S,3\n", 3),
    ],
)
def test_a_total_is_refused_with_its_line(sales, rows, line):
    message = sales.refusal(HEADER + rows)
    assert f"line {line}: this row looks like a total" in message
    assert "format.skip" in message and "format.footer" in message


def test_the_label_may_be_in_a_field_that_is_not_loaded(site):
    site.define("n int", target={"mode": "append"})
    assert "line 4" in site.refusal("item,n\na,4\nb,6\nTotal,10\nc,3\n")


def test_the_label_may_be_in_a_column_of_dates(site):
    site.define("day date, n int", target={"mode": "append"})
    assert "format.skip" in site.refusal("day,n\n2026-10-01,4\n2026-10-01,6\nTotal,10\n2026-10-02,3\n")


@pytest.mark.parametrize("place", ["top", "middle"])
def test_a_total_may_sum_many_batches(sales, monkeypatch, place):
    monkeypatch.setattr(reader, "BATCH_ROWS", 100)
    rows = numbered(1, 1000, "a,N,{}.01\n")
    total = "Total north,N,500510.00\n"
    assert "looks like a total" in sales.refusal(
        HEADER + (total + rows if place == "top" else rows + total + "c,S,3\n")
    )


@pytest.mark.parametrize(
    "rows",
    [
        "a,N,4\nb,N,6\nTotal Wine,N,31\nc,S,3\n",
        "a,N,4\nTotal Wine,N,4\nc,S,3\n",
        "a,,4\nTotal Wine,,31\nc,S,3\n",
        "a,N,4\nb,N,6\nTotalEnergies,N,10\nc,S,3\n",
    ],
)
def test_the_word_alone_is_data(sales, rows):
    assert sales.load(HEADER + rows).inserted == rows.count("\n")


def test_a_name_on_many_rows_is_data_although_a_few_are_sums_by_chance(sales):
    chance = random.Random(1)
    rows = [f"{chance.choice(['soap'] * 9 + ['Colgate Total'])},N,{chance.randint(1, 9)}\n" for _ in range(2000)]
    assert sales.load(HEADER + "".join(rows) + "soap,N,1\n").inserted == 2001


def test_a_key_is_no_sum(site):
    site.define("id int primary key, item text")
    assert site.load("id,item\n1,a\n2,b\n3,Total Wine\n4,c\n").inserted == 4


SUBTOTAL = HEADER + "a,N,4\nb,N,6\nSubtotal,N,10\nc,S,3\n"


def test_a_declared_footer_does_not_let_a_subtotal_in(site):
    site.define(TABLE, target={"mode": "append"}, format={"footer": "^END"})
    assert "line 4" in site.refusal(SUBTOTAL + "END\n")


@pytest.mark.parametrize(
    ("keys", "flags", "rows"),
    [
        ({"format": {"skip": "^Subtotal"}}, {}, 3),
        ({"target": {"where": "item <> 'Subtotal'"}}, {}, 3),
        ({"format": {"footer": False}}, {}, 4),
        ({}, {"accept": True}, 4),
    ],
)
def test_each_way_to_settle_it(site, keys, flags, rows):
    site.define(TABLE, **keys | {"target": {"mode": "append", **keys.get("target", {})}})
    assert site.load(SUBTOTAL, **flags).inserted == rows


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("a,N,5\nb,N,6\ntest,N,2\nEast Total,N,13\ntest,S,1\nc,S,4\n", 5),
        ("test,N,7\n" + numbered(1, 5, "a,N,{}\n") + ",,22\n", 8),
    ],
)
def test_a_total_may_count_filtered_rows(site, rows, line):
    site.define(TABLE, target={"mode": "append", "where": "item is distinct from 'test'"})
    assert f"line {line}: this row looks like a total" in site.refusal(HEADER + rows)


def test_the_sum_may_be_in_a_derived_column(site):
    columns = {"item": "text", "text": {"from": "n", "store": False}, "n": {"sql": "left(text, -3)::numeric"}}
    site.define(TABLE, target={"mode": "append"}, columns=columns)
    assert "line 4" in site.refusal("item,n\na,5 CR\nb,6 CR\nTotal East,11 CR\nc,1 CR\n")
