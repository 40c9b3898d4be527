import gzip
import hashlib
import json

import pytest

from airflow_csv_ingest import ValidationError
from tests.site import ID_AND_V, counts, numbered


def rows(count):
    return "id,v\n" + numbered(1, count)


def test_min_rows_can_be_accepted_and_the_ledger_says_so(site):
    assert "min_rows" in site.define(ID_AND_V).refusal(rows(0))
    assert "accepted" in site.load(rows(0), accept=True).notes[0]
    assert site.sql("select status, accepted_at is not null from csv_ingest.loads order by id") == [
        ("refused", False),
        ("loaded", True),
    ]


@pytest.mark.parametrize(
    ("limit", "before", "fewest"), [("10%", 200, 180), ("10%", 20, 10), (3, 20, 17), ("0%", 20, 20)]
)
def test_max_delete(site, limit, before, fewest):
    site.define(ID_AND_V, target={"mode": "snapshot"}, checks={"max_delete": limit}).load(rows(before))
    assert "max_delete" in site.refusal(rows(fewest - 1), day=2)
    assert site.load(rows(fewest), day=2).deleted == before - fewest


def test_max_delete_guards_a_correction_of_appended_rows(site):
    site.define("id int, v text, _load_id bigint", target={"mode": "append"}).load(rows(100))
    assert "50 of 100" in site.refusal(rows(50))
    assert site.load(rows(100).replace("a", "b")).deleted == 100


def test_sql_guards_see_the_write_and_cannot_be_accepted(site):
    site.define(ID_AND_V, checks={"sql": ["select id from t where v like '%x' -- none\n;"]})
    assert "returns (2)" in site.refusal("id,v\n1,a\n2,x\n", accept=True)


def test_a_dry_run_gives_true_counts_and_keeps_nothing(site):
    site.define(ID_AND_V, target={"mode": "snapshot"}, checks={"sql": "select 1 where false"})
    site.sql("insert into t values (1, 'old'), (9, 'gone')")
    result = site.load(rows(2), dry_run=True)
    assert counts(result) == {"inserted": 1, "updated": 1, "deleted": 1} and result.load_id is None
    assert result.notes == [f"guard {name} passes" for name in ("max_bad_rows", "min_rows", "max_delete", "sql 1")]
    site.refusal("id,v\nx,a\n", dry_run=True)
    assert site.rows() == [("1", "old"), ("9", "gone")] and site.value("select to_regnamespace('csv_ingest')") is None


def test_every_guard_that_fails_is_named(site):
    site.define(ID_AND_V).load(rows(60))
    site.define(target={"mode": "snapshot"}, checks={"min_rows": 50, "sql": "table t"})
    with pytest.raises(ValidationError, match=r"(?s)min_rows.*max_delete.*checks\.sql"):
        site.load(rows(5), day=2, dry_run=True)


def test_the_usual_volume_needs_three_loads_and_knows_the_weekday(site):
    def alarms(day, count):
        return site.load("id,v\n" + numbered(1, count, f"{{}},{day}\n"), day).alarms

    site.define(ID_AND_V)
    assert [alarms(day, count) for day, count in ((2, 100), (3, 10), (5, 100), (6, 100), (7, 100))] == [[]] * 5
    assert alarms(10, 9) == []  # a Saturday, like the 3rd
    assert "49 rows where 100 are usual" in alarms(12, 49)[0]
    assert alarms(12, 49) != []
    assert site.load("id,v\n" + numbered(1, 49, "{},12\n"), 12, accept=True).alarms == alarms(12, 49) == []


def test_several_files_a_day_raise_no_volume_alarm_unless_asked(site):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv"})
    for number, name in enumerate(["01a", "01b", "02a", "03a"]):
        site.load(rows(100 + number), name=f"t-2026-10-{name}.csv")
    assert site.load(rows(1), day=4).alarms == []
    assert site.define(source={"file": "t-{date}*.csv"}, checks={"min_volume": "50%"}).load(rows(2), day=5).alarms


@pytest.mark.parametrize(
    "wrong", [{"rows": 3}, {"bytes": 1}, {"sha256": "0" * 64}, {"md5": "0" * 32}, {"note": "x"}, []]
)
def test_a_manifest_is_verified_before_commit(site, wrong):
    site.define(ID_AND_V, source={"ready": "manifest"}).write(json.dumps(wrong), name="t-2026-10-01.manifest.json")
    assert "manifest" in site.refusal(rows(2))


@pytest.mark.parametrize("of_the_packed_file", [True, False])
def test_a_manifest_may_describe_the_file_packed_or_unpacked(site, of_the_packed_file):
    packed = gzip.compress(plain := rows(2).encode())
    data = packed if of_the_packed_file else plain
    promise = {"rows": 2, "bytes": len(data), "MD5": hashlib.md5(data).hexdigest().upper()}
    site.define(ID_AND_V).write(json.dumps(promise), name="t-2026-10-01.manifest.json")
    assert site.load(packed, name="t-2026-10-01.csv.gz").inserted == 2
