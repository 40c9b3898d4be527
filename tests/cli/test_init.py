import pytest

from airflow_csv_ingest import Feed, ValidationError, load_file
from airflow_csv_ingest.drafting import draft_feed
from airflow_csv_ingest.drafting.names import naming_of
from tests.loader.test_file_shapes import zipped
from tests.site import csv_ingest, numbered


def drafted(site, *files, edit=lambda text: text):
    site.feed_file.write_text(edit(draft_feed(files)))
    feed = Feed.from_yaml(site.feed_file)
    for file in files:
        load_file(feed, file, site.conn)
    return feed


@pytest.fixture
def sales(site):
    """The feed that was drafted from two days of sales, and has loaded them."""
    header = f"Report\n\nOrderID;Région;ZIP;Net €;Shipped;Paid?;xmin;{'Long name ' * 9}"
    first = site.write(f"{header}\n1;NA;01067;1.200,5;25.10.2026;yes;n/a;a\nTRAILER;1\n", name="Sales_20261001.csv")
    second = site.write(f"{header};New\n2;BE;10115;7;;no;4;b;066\nTRAILER;1\n", name="Sales_20261002.csv")
    return drafted(site, first, second)


def test_the_name_and_the_pattern_come_from_the_names_of_the_samples(sales):
    assert (sales.name, sales.source.file) == ("sales", "Sales_{date:%Y%m%d}.csv")


def test_a_unique_id_becomes_the_key(sales):
    assert sales.target.key == ("order_id",)


def test_a_trailer_that_counts_the_rows_is_checked(sales):
    assert "<rows>" in sales.format.footer


def test_headers_become_plain_column_names(sales):
    assert list(sales.columns)[:6] == ["order_id", "region", "zip", "net", "shipped", "paid"]


def test_a_draft_loads_its_samples_and_keeps_codes_as_text(site, sales):
    assert site.rows("table sales") == [
        ("1", "NA", "01067", "1200.5", "2026-10-25", "t", None, "a", None),
        ("2", "BE", "10115", "7", None, "f", "4", "b", "066"),
    ]


def test_the_whole_sample_decides_a_type(site):
    feed = drafted(site, site.write("id,n,code\n" + numbered(1, 200_000, "{},1,1\n") + "0,1.5,01\n"))
    assert [column.type for column in feed.columns.values()] == ["bigint", "numeric", "text"]


each_open_choice = pytest.mark.parametrize(
    ("value", "choice", "stored"),
    [
        ("02/10/2026", "date_order: mdy", "2026-02-10"),
        ("1.260", 'decimal: ","', "1260"),
        ("2026-10-02 08:00", "timezone", None),
    ],
)


@each_open_choice
def test_what_it_cannot_know_is_marked_and_not_guessed(site, value, choice, stored):
    text = draft_feed([site.write(f"id;v\n1;{value}\n")])
    assert f"\n  # {choice}" in text
    assert "TODO" in text


@each_open_choice
def test_a_draft_loads_once_a_marked_choice_is_taken(site, value, choice, stored):
    drafted(site, site.write(f"id;v\n1;{value}\n"), edit=lambda text: text.replace(f"# {choice}", choice))
    assert site.rows() == [("1", stored or f"{value}:00")]


def test_things_reported_daily_get_the_date_in_their_key(site):
    files = [site.write(f"at,place,n\n2026-10-0{day},a,1\n2026-10-0{day},b,1\n", day) for day in (1, 2)]
    assert drafted(site, *files).target.key == ("at", "place")
    assert len(site.rows()) == 4


def test_rows_with_no_key_and_no_header_are_appended(site):
    feed = drafted(site, site.write("1,a\n1,a\n"))
    assert (feed.target.mode, feed.format.header, len(site.rows())) == ("append", False, 2)


def test_a_last_row_of_sums_is_left_to_the_user(site):
    text = draft_feed([site.write("name,n\n" + numbered(1, 5, "x{0},{0}\n") + ",15\n")])
    assert "footer" in text


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("id,ip,state,ean\n1,192.168.100.200,ON,4.00638E+12\n", [("1", "192.168.100.200", "ON", "4.00638E+12")]),
        ("name;price, EUR\na;1,5\nb;2,5\n", [("a", "1.5"), ("b", "2.5")]),
        ("Account,123\n\nname,n\na,1\n", [("a", "1")]),
        ("id,a b,a_b,AB\n1,x,y,z\n", [("1", "x", "y", "z")]),
        ("id,kind\n1,Truck\n2,Trailer\n", [("1", "Truck"), ("2", "Trailer")]),
    ],
)
def test_a_draft_loses_no_row_and_changes_no_value(site, content, rows):
    drafted(site, site.write(content), edit=lambda text: text.replace("# footer: false", "footer: false"))
    assert site.rows() == rows


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        ("A1,ann,12\nA2,bob,13\n", "is the header"),
        ("name\nSmith, John\nDoe, Jane\n", "is the header"),
        ("kind,n\nTruck,1\nTrailer,9\n", "it is not data"),
        ("id,area\n1,(212)\n", "not codes"),
    ],
)
def test_a_guess_that_could_cost_a_row_or_a_value_is_marked(site, content, doubt):
    assert any("TODO" in line and doubt in line for line in draft_feed([site.write(content)]).splitlines())


@pytest.mark.parametrize(
    ("names", "patterns"),
    [
        (["a_north_2026-10-01.csv.gz", "a_south_2026-10-02.csv"], ["a_*_{date}.csv"]),
        (["a20261001_0600.csv"], ["a{date:%Y%m%d}*.csv"]),
        (["2026/10/01/a.csv"], ["{date:%Y/%m/%d}/a.csv"]),
        (["a-25-10-2026.csv"], ["a-{date:%d-%m-%Y}.csv"]),
        (["a-02-10-2026.csv"], ["a-{date:%d-%m-%Y}.csv", "a-{date:%m-%d-%Y}.csv"]),
        (["x_2026-12-01_to_2026-12-07.csv"], ["x_{date}_to_*.csv"]),
        (["stock.csv"], ["stock.csv"]),
    ],
)
def test_the_name_pattern(names, patterns):
    assert naming_of([f"/drop/{name}" for name in names]).patterns == patterns


@pytest.mark.parametrize("content", ["id,prénom\n1,a\n".encode("cp1252"), "id,v\n1,a\n".encode("utf-16-le")])
def test_the_command_asks_for_an_encoding(site, content):
    refused = csv_ingest("init", site.write(content))
    assert refused.returncode == 65
    assert "Set --encoding" in refused.stderr


def test_the_encoding_goes_into_the_draft(site):
    file = site.write("id,prénom\n1,a\n".encode("cp1252"))
    assert "encoding: cp1252" in csv_ingest("init", file, "--encoding", "cp1252").stdout


@pytest.mark.parametrize(
    ("content", "rows", "todo"),
    [
        ("id,,n\n1,EUR,5\n2,USD,6\n", [("1", "EUR", "5"), ("2", "USD", "6")], "no name"),
        ("id,n\n1,5,EUR\n2,6,USD\n", [("1", "5", "EUR"), ("2", "6", "USD")], "no name"),
        ("id,n,n\n1,5,6\n", [("1", "5", "6")], "twice"),
        (
            "07 Nov 2026,Wages,£5.00\n08 Nov 2026,Rent,-£2.50\n",
            [("2026-11-07", "Wages", "5.00"), ("2026-11-08", "Rent", "-2.50")],
            "no line is the header",
        ),
        ("region,2025,2026\nN,5,6\nS,7,8\n", [("N", "5", "6"), ("S", "7", "8")], "is the header"),
        ("ann,Oslo\nbob,Rome\n", [("bob", "Rome")], "is the header"),
        ("id,fee\n1,$14.20\n", [("1", "14.20")], None),
        ("id,fee\n1,$14.20\n2,€3\n", [("1", "$14.20"), ("2", "€3")], "kept as text"),
        ("id,sku\n1,CUP100\n", [("1", "CUP100")], None),
        ("id,share\n1,9.81%\n", [("1", "0.0981")], "points"),
        ("id,day\n1,22.02.26\n", [("1", "2026-02-22")], "%y.%m.%d"),
        ("id,born\n1,16-JUL-64\n", [("1", "1964-07-16")], "years lie"),
        ("id,day\n1,03-Okt-2026\n2,14. Mai 2026\n", [("1", "2026-10-03"), ("2", "2026-05-14")], None),
        ("id,at\n1,2026-07-09 01:02 PDT\n", [("1", "2026-07-09 08:02:00+00")], "zone of"),
        ("id,created\n1,1790000000\n", [("1", "1790000000")], "seconds since 1970"),
        ("id^v\n1^a b\n", [("1", "a b")], None),
        ("id~|~v\n1~|~a|b\n2~|~c\n", [("1", "a|b"), ("2", "c")], None),
        ('id,v\n1,"say \\"hi\\", then go"\n', [("1", 'say "hi", then go')], None),
        ("id,mass,cost\n,kg,EUR\n1,2.5,3\n2,3.5,4\n", [("1", "2.5", "3"), ("2", "3.5", "4")], "not data"),
        ("id,n,v\n1,5,a\n2,6\n3,7,c\n", [("1", "5", "a"), ("2", "6", None), ("3", "7", "c")], "shifted"),
        ("id,n\n1,5\n2,6\nAs of today\nBy us\nSecret\nPage one\nThe end\n", [("1", "5"), ("2", "6")], "not data"),
        (
            "item,n\na,4\nb,6\nTotal N,10\nTotal Wine,3\nd,2\n",
            [("Total Wine", "3"), ("a", "4"), ("b", "6"), ("d", "2")],
            "not data",
        ),
        ("id;sum;rate\n1;10,50;1.085\n", [("1", "10.50", "1085")], "in the thousands"),
        ("a,b,c\nAl,x,y\nBo,z\nCy,x,y\n", [("Al", "x", "y"), ("Bo", "z", None), ("Cy", "x", "y")], "shifted"),
        (
            "H,ACME\nD,1,a\nD,2,b\nD,3,c\nD,4,d\nT,4\n",
            [("D", "1", "a"), ("D", "2", "b"), ("D", "3", "c"), ("D", "4", "d")],
            None,
        ),
        (
            "id,day,v,n,balance\n,,,,$1\n1,2026-10-01,a,2,\n2,2026-10-01,b,3,\n,,,,$6\n",
            [("1", "2026-10-01", "a", "2", None), ("2", "2026-10-01", "b", "3", None)],
            "not data",
        ),
        ("id,n\n--,---\n1,5\n", [("1", "5")], None),
    ],
)
def test_a_draft_gives_the_right_rows_and_marks_its_guess(site, content, rows, todo):
    drafted(site, site.write(content))
    assert site.rows() == rows
    todos = [line for line in site.feed_file.read_text().splitlines() if "TODO" in line]
    assert todo is None or any(todo in line for line in todos)


def test_prices_that_happen_to_be_whole_are_numeric(site):
    feed = drafted(site, site.write("id,unit_price,qty\n1,5,2\n"))
    assert [column.type for column in feed.columns.values()] == ["bigint", "numeric", "bigint"]


@pytest.mark.parametrize(
    "names",
    [
        ["north_2026-10-01.csv", "south_2026-10-01.csv"],
        ["north_2026-10-01.csv", "south_2026-10-02.csv"],
        ["stock_2026-10-01_101.csv", "stock_2026-10-01_102.csv"],
        ["north/stock_2026-10-01.csv", "south/stock_2026-10-01.csv"],
    ],
)
def test_two_stores_do_not_overwrite_each_other(site, names):
    feed = drafted(site, *(site.write(f"sku,n\nA,{n}\n", name=name) for n, name in enumerate(names)))
    assert site.rows(f"select sku, n from {feed.target.table}") == [("A", "0"), ("A", "1")]


def test_an_open_order_of_day_and_month_in_a_format_is_not_guessed(site):
    file = site.write("id,day\n1,02/10/26\n")
    with pytest.raises(ValidationError):
        drafted(site, file)
    drafted(site, file, edit=lambda text: text.replace('# format: "%m', 'format: "%m'))
    assert site.rows() == [("1", "2026-02-10")]


def test_a_zip_of_several_tables_gets_a_member_and_a_todo_for_the_others(site):
    members = {"orders_20261001.csv": "id,v\n1,pear\n", "nuts.csv": "id\n1\n"}
    feed = drafted(site, site.write(zipped(members), name="t-2026-10-01.zip"))
    assert feed.source.member == "orders_*.csv"
    assert "(--member): nuts.csv" in site.feed_file.read_text()


@pytest.mark.parametrize("content", ["id,n,v\n1,5,a\n2,1,234.50,b\n3,7,c\n", 'id,v,n\n1,a,5\n2,",6\n3,",7\n'])
def test_a_draft_says_if_it_does_not_load_its_samples(site, content):
    text = draft_feed([site.write(content)])
    assert "TODO: this feed does not load them yet" in text and "line 3" in text


@pytest.mark.parametrize("groups", [1, 60])
def test_a_pattern_for_totals_takes_no_row_of_any_sample(site, groups):
    first = site.write("shop,n\n" + numbered(1, groups, "a{0},1\nb{0},2\nTotal,3\n") + "c,9\n")
    second = site.write("shop,n\nTotal Wine,77\nd,2\n", day=2)
    drafted(site, first, second)
    assert site.sql("select n from t where shop like 'Total%'") == [(77,)]
