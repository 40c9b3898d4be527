"""Files as people save them give the rows of a clean one, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest

from airflow_csv_ingest import FeedError
from tests.site import ID_AND_V, numbered

FRUIT = [("1", "pear"), ("2", "kiwi")]
CLEAN = b"id,v\n1,pear\n2,kiwi\n"


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ("id,v\r1,pear\r2,kiwi", {}),
        ("id,v\r\n1,pear\n2,kiwi\r\n\x1a", {}),
        ("\ufeffV\tID\npear\t1\nkiwi\t2\n", {}),
        ("sep=;\nid;v\n1;pear\n2;kiwi\n", {}),
        ('Export, "draft\n\nas of today;\n "I D" | v.\n1 | pear\n2 |  "kiwi" \n', {}),
        ('id,v,,\n,,,\n1,pear,,\n\n \t\n"",""\n2,kiwi,\n,\n', {}),
        ("id,v\n1,pear,,\n2,kiwi\n", {"ragged": True}),
        ("id,v\n--,-\n1,pear\n2,kiwi\n", {}),
        (" id | v\n----+------\n  1 | pear\n  2 | kiwi\n", {}),
        ('="id",="v"\n="1",="pear"\n2,"=""kiwi"""\n', {}),
        ('id~|~"v"\n1~|~"pear"\n"2"~|~kiwi\n', {"delimiter": "~|~"}),
        ("id¦v\n1¦pear\n2¦kiwi\n", {"delimiter": "¦"}),
        ("id,v\n# note\n1,pear\nid,v\n2,kiwi\n", {"skip": "^#|^id,v"}),
        ("id,v\nH,x,y\n1,pear\n2,kiwi\nT\n", {"skip": r"^(?!\d)."}),
        ("# a;b;c\n1,pear\n2,kiwi\n", {"skip": "^#", "header": False}),
        ("id,v\n1,pear\n2,kiwi\nEND,2\n# bye\n", {"skip": "^#", "footer": r"^END,(?P<rows>\d+)"}),
        ("Printed,today\nid,v\n1,pear\n2,kiwi\n\x1a\r\n", {}),
        ("2026 list,\nid,v\n1,pear\n2,kiwi\n# by a, b\n# on c, d\n", {"footer": "^#"}),
        ("2026,October\nid,v\n1,pear\n2,kiwi\n", {"title": True}),
        ("id,v\n1,pear\n2,kiwi\nTotal,2\nAverage,1\n", {"footer": "^(Total|Average),"}),
        (",id,v\n0,1,pear\n1,2,kiwi\n", {}),
        ('"id","v"\n"1","pear"\n"2","kiwi"\n', {}),
        ("id,v\n'1','pear'\n2,'kiwi'\n", {"quote": "'"}),
        ("id^v\n1^pear\n2^kiwi\n", {"delimiter": "^"}),
        ("1;pear\n2;kiwi\n", {"header": False}),
        ("id,v\n1,pear\n2,kiwi\n".encode("utf-16"), {"encoding": "utf-16"}),
        ('id,v\n1,pear\n2,kiwi\n\nEND "OF,2\nprinted today\n\n', {"footer": r"^END .*,(?P<rows>\d+)|^printed"}),
    ],
)
def test_same_rows_as_a_clean_file(site, content, format):
    site.define(ID_AND_V, format=format).load(content)
    assert site.rows() == FRUIT


@pytest.mark.parametrize(
    ("field", "format", "stored"),
    [
        ('3" by 5"', {}, '3" by 5"'),
        ('a""b', {}, 'a""b'),
        ('"""a"", b"', {}, '"a", b'),
        ('"a', {"quote": None}, '"a'),
        (r'"a \"b\" \\ \n"', {"escape": "\\"}, r'a "b" \ \n'),
        ("a\\,b\\\nc", {"escape": "\\"}, "a,b\nc"),
    ],
)
def test_quotes_and_escapes(site, field, format, stored):
    site.define(ID_AND_V, format=format).load(f"id,v\n1,{field}\n2,{field}\n")
    assert site.rows() == [("1", stored), ("2", stored)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["empty"]),
        ("\ufeff \r\n", ["empty"]),
        ("id,value\n1,a\n", ["line 1", "header lacks v", "'value'"]),
        ("id,v,V\n1,a,b\n", ["line 1", "twice"]),
        ("id:v\n1:a\n", ["format.delimiter"]),
        ('id,v\n1,a\n2,"b\n3,c\n', ["line 3", "inside a quote"]),
        ('id,v\n1,"a\n2,"b"\n', ["line 2", "closing quote on line 3"]),
        ('Title\r\nid,v\r\n1,"a\r\nb"\r\n\r\n2\r\n3,a,b\r\n', ["line 6", "has 1", "line 7", "has 3"]),
        ("id,v\n1,a\n\ufeffID,V\n2,b\n", ["line 3", "repeats the header"]),
        ("id,v\n1,a\nv,id\nb,2\n", ["line 3", "repeats the header"]),
        ("1,a\n2,b\nid,v\n3,c\n", ["line 2", "could be a row", "format.title"]),
        ("id,v\n1,a\nTotal,1\nPrinted today,\n", ["line 3", "format.footer"]),
        (zipped({"xl/workbook.xml": "é" * 99}), ["workbook"]),
        ("id,v\n,a\n", ["line 2", "key"]),
        ("id,v\n1,a\n2,crème\n".encode("cp1252"), ["line 3", "format.encoding"]),
        (f"id,v\r\n{numbered(1, 200_000)}0,é\n".encode("cp1252"), ["line 200002", "format.encoding"]),
        ("id,v\n1,a\n".encode("utf-16"), ["line 1", "format.encoding"]),
        ("id,v\n1,a\n".encode("utf-16-le"), ["format.encoding"]),
        ("id,v\n1,a\nGrand Total:,\n", ["line 3", "format.footer"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refused_with_the_cause(site, content, words):
    message = site.define(ID_AND_V).refusal(content)
    assert all(word in message for word in words), message


ENDS_IN_A_SUM = "id,n\n1,1.10\n2,2.20\n3,3.30\n4,4.40\n5,5.50\n99,16.50\n"


def test_a_last_row_that_sums_the_others_is_refused(site):
    assert "line 7" in site.define("id int primary key, n numeric").refusal(ENDS_IN_A_SUM)


def test_footer_false_says_that_a_last_row_of_sums_is_data(site):
    site.define("id int primary key, n numeric", format={"footer": False})
    assert site.load(ENDS_IN_A_SUM).inserted == 6


def test_a_name_that_begins_like_a_total_is_data(site):
    assert site.define(ID_AND_V).load("id,v\n1,Total Recall\n").inserted == 1


def test_a_short_sum_under_a_label_that_speaks_of_a_total_is_refused(site):
    assert "line 4" in site.define("k text primary key, n int").refusal("k,n\na,1\nb,2\nTotal for October,3\n")


def test_such_a_label_without_a_sum_is_data(site):
    assert site.define("k text primary key, n int").load("k,n\na,1\nb,2\nTotal Recall,4\n").inserted == 3


def test_a_short_sum_without_such_a_label_is_data(site):
    assert site.define("k text primary key, n int").load("k,n\nTotal,1\nd,1\nSummer dress,2\n").inserted == 3


def test_a_loose_footer_takes_no_row_with_it(site):
    site.define("k text primary key, n int", format={"footer": "^Total"})
    assert "line 3: format.footer" in site.refusal("k,n\na,1\nTotalEnergies,2\nTotal,3\n")
    for footer in ("^", "true"):
        with pytest.raises(FeedError, match="only the closing lines"):
            site.define(format={"footer": footer})


def test_an_unquoted_delimiter_does_not_push_values_into_an_empty_last_column(site):
    site.define("id int primary key, amount numeric, note text")
    assert "line 2: the row does not have 3" in site.refusal("id,amount,note\n1,1,234.50,\n2,7.25,\n3,8,x\n")


def test_surplus_empty_fields_that_every_row_has_are_dropped(site):
    site.define("id int primary key, amount numeric, note text")
    assert site.load("id,amount,note\n1,1,x,\n2,7.25,,\n3,8,,,\n").inserted == 3


def test_a_surplus_empty_field_that_other_rows_lack_is_a_bad_row(site):
    site.define("id int primary key, amount numeric, note text")
    message = site.refusal("id,amount,note\n1,1,234.50,\n2,7.25,y\n3,8,z\n")
    assert "line 2" in message and "shifted" in message and "format.ragged" in message


def test_a_short_row_names_ragged_and_loads_with_it(site):
    content = "id,v,note\n1,fig,ripe\n2\n"
    assert "format.ragged" in site.define("id int primary key, v text, note text").refusal(content)
    site.define(format={"ragged": True}).load(content)
    assert site.rows() == [("1", "fig", "ripe"), ("2", None, None)]


def test_ragged_drops_no_value(site):
    assert "line 3" in site.define(ID_AND_V, format={"ragged": True}).refusal("id,v\n1\n2,a,b\n")


def test_the_raw_text_of_a_short_row_has_only_loaded_fields(site):
    keys = {"format": {"ragged": True, "delimiter": "||"}, "checks": {"max_bad_rows": 2}}
    site.define("id int primary key, v text", **keys).load("id||ssn||v\n1||s||a\nx||secret\ny||secret||b\n")
    assert site.rows("select raw from csv_ingest.rejects") == [("x||||",), ("y||||b",)]


def test_a_note_counts_the_skipped_records(site):
    result = site.define(ID_AND_V, format={"skip": "^#"}).load("id,v\n1,a\n#\n#\n")
    assert result.rows == 1 and "2 records, the first on line 3" in result.notes[0]


def test_short_dashes_under_the_header_are_values(site):
    site.define("name text, city text", target={"mode": "append"}).load("name,city\n-,--\n")
    assert site.rows() == [("-", "--")]


DITTO_MARKS = 'id,city,qty\n1,Oslo,5\n2,",6\n3,",7\n4,Rome,8\n'


def test_ditto_marks_are_refused(site):
    assert "line 3: a quote stands alone" in site.define("id int primary key, city text, qty int").refusal(DITTO_MARKS)


@pytest.mark.parametrize("rows", ['2,","\n', '2,",p\n3,"\n', '2,"\n3,"\n'])
def test_ditto_marks_do_not_pass_for_ragged_rows(site, rows):
    site.define("id int primary key, a text, b text", format={"ragged": True})
    assert "line 3: a quote stands alone" in site.refusal("id,a,b\n1,x,y\n" + rows)


def test_quotes_in_two_comments_take_no_row_with_them(site):
    site.define(ID_AND_V, format={"skip": "^#"})
    assert "line 3: format.skip" in site.refusal('id,v\n1,a\n# size,"big\n2,b\n# pipe 5"\n')


def test_a_word_in_skip_may_have_any_letter(site):
    assert site.define(ID_AND_V, format={"skip": r"^Stadt \w+,"}).load("id,v\nStadt Köln,5\n1,é\n").rows == 1


def test_what_looks_like_ditto_marks_can_be_accepted(site):
    assert site.define("id int primary key, city text, qty int").load(DITTO_MARKS, accept=True).rows == 3


def test_a_value_between_two_line_ends_is_no_ditto_mark(site):
    site.define(ID_AND_V).load('id,v\n1,"\na, b\n"\n')
    assert site.rows() == [("1", "\na, b\n")]


@pytest.mark.parametrize(
    ("content", "format", "columns"),
    [
        ("id,x,,y\n1,a,pear,b\n2,a,kiwi,b\n", {}, {"id": "int", "v": {"position": 3}}),
        ("id,\n1,pear\n2,kiwi\n", {}, {"id": "int", "v": {"position": 2}}),
        ("id,v,v\n1,a,pear\n2,b,kiwi\n", {}, {"id": "int", "v": {"position": 3}}),
        ("Fruit\nid,id\n1,pear\n2,kiwi\n", {}, {"id": {"position": 1}, "v": {"position": 2}}),
        ("a,1,pear,b\na,2,kiwi,b\n", {"header": False}, {"id": {"position": 2}, "v": "text"}),
    ],
)
def test_a_field_is_found_by_its_position(site, content, format, columns):
    site.define(ID_AND_V, format=format, columns=columns).load(content)
    assert site.rows() == FRUIT


def test_a_position_that_another_column_has_moved_to_is_refused(site):
    site.define(ID_AND_V, columns={"id": "int", "v": {"position": 2}})
    assert "Have the fields moved" in site.refusal("new,id,\n0,1,pear\n")


def test_a_byte_order_mark_that_contradicts_the_encoding(site):
    site.define(ID_AND_V, format={"encoding": "cp1252"})
    assert "mark of UTF-8" in site.refusal("\ufeffx,id,v\n0,1,Müller\n")


def test_a_header_in_decomposed_unicode(site):
    site.define("id int primary key, gr\u00f6sse int").load("id,Gro\u0308sse\n1,2\n")
    assert site.rows() == [("1", "2")]


@pytest.fixture
def with_a_footer_sum(site):
    return site.define("id int primary key, n numeric", format={"footer": "^SUM;(?P<sum_n>.+)"})


def test_a_footer_sum_that_is_off_by_a_cent_is_refused(with_a_footer_sum):
    assert "sums to 1000.3" in with_a_footer_sum.refusal("id;n\n1;0,1\n2;1.000,2\nSUM;1.000,31\n")


def test_a_file_without_its_footer_is_refused(with_a_footer_sum):
    assert "cut short" in with_a_footer_sum.refusal("id;n\n1;0,1\n")


def test_an_exact_footer_sum_loads(with_a_footer_sum):
    assert with_a_footer_sum.load("id;n\n1;0,1\n2;1.000,2\nSUM;1.000,30\n").inserted == 2


def test_a_footer_sum_of_no_column_is_the_feeds_fault(site):
    site.define(ID_AND_V, format={"footer": "^SUM,(?P<sum_v>.+)"})
    assert "sum_v" in site.refusal("id,v\n1,a\nSUM,1\n", kind=FeedError)


each_compression = pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("XZ", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("zip", lambda data: zipped({"a/t.csv": data, "readme.txt": "", "__MACOSX/t.csv": ""})),
    ],
)


@each_compression
def test_a_compressed_file_that_is_cut_short_is_refused(site, suffix, compress):
    assert "cut short" in site.define(ID_AND_V).refusal(compress(CLEAN)[:-6], name=f"t-2026-10-01.csv.{suffix}")


@each_compression
def test_a_compressed_file_gives_the_rows_of_the_plain_one(site, suffix, compress):
    site.define(ID_AND_V).load(compress(CLEAN), name=f"t-2026-10-01.csv.{suffix}")
    assert site.rows() == FRUIT


@each_compression
def test_a_compressed_file_is_the_same_delivery_as_the_plain_one(site, suffix, compress):
    site.define(ID_AND_V).load(compress(CLEAN), name=f"t-2026-10-01.csv.{suffix}")
    assert site.load(CLEAN).status == "already_loaded"


def test_a_zip_must_hold_one_csv(site):
    assert "a.csv, b.csv" in site.define(ID_AND_V).refusal(
        zipped({"a.csv": CLEAN, "b.csv": CLEAN}), name="t-2026-10-01.csv.zip"
    )


def test_a_member_of_a_zip_is_found_in_any_folder_and_case(site):
    site.define(ID_AND_V, source={"member": "fruit*.csv"})
    site.load(zipped({"out/FRUIT_1.CSV": CLEAN, "nuts.csv": "x"}), name="t-2026-10-01.csv.zip")
    assert site.rows() == FRUIT


@pytest.mark.parametrize("members", [["a.csv"], ["fruit1.csv", "fruit2.csv"]])
def test_exactly_one_member_must_fit(site, members):
    site.define(ID_AND_V, source={"member": "fruit*.csv"})
    assert members[-1] in site.refusal(zipped(dict.fromkeys(members, CLEAN)), name="t-2026-10-01.csv.zip")


def test_an_empty_text_is_a_valid_part_of_a_composite_key(site):
    site.define("a text, b text, v text, primary key (a, b)").load("a,b,v\nx,,1\n")
    assert site.rows() == [("x", "", "1")]


def test_names_that_differ_only_in_spelling_match_exactly(site):
    site.define("id int primary key, ab text, a_b text").load("a_b,ab,id\nleft,right,1\n")
    assert site.rows() == [("1", "right", "left")]


@pytest.fixture
def refusal_of_35_rows(site):
    site.define("id int primary key, n int, d date")
    return site.refusal("id,n,d\n" + numbered(1, 30, "{},x,2026-10-01\n") + numbered(31, 35, "{},1,soon\n"))


def test_a_refusal_lists_twenty_faults(refusal_of_35_rows):
    assert "line 21:" in refusal_of_35_rows
    assert "line 22:" not in refusal_of_35_rows


def test_a_refusal_counts_all_faults_by_column_and_cause(refusal_of_35_rows):
    assert "30 × column n: is not a number" in refusal_of_35_rows
    assert "5 × column d" in refusal_of_35_rows
