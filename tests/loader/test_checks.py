import gzip
import hashlib
import json

import pytest

from airflow_csv_ingest import ValidationError
from tests.site import ID_AND_V, counts, numbered


def rows(count):
    return "id,v\n" + numbered(1, count)


def test_min_rows_refuses_a_file_without_rows(site):
    assert "min_rows" in site.define(ID_AND_V).refusal(rows(0))


def test_min_rows_can_be_accepted(site):
    assert "accepted" in site.define(ID_AND_V).load(rows(0), accept=True).notes[0]


def test_the_ledger_says_which_load_was_accepted(site):
    site.define(ID_AND_V).refusal(rows(0))
    site.load(rows(0), accept=True)
    loads = site.sql("select status, accepted_at is not null from csv_ingest.loads order by id")
    assert loads == [("refused", False), ("loaded", True)]


@pytest.mark.parametrize(
    ("limit", "before", "fewest"), [("10%", 200, 180), ("10%", 20, 10), (3, 20, 17), ("0%", 20, 20)]
)
def test_max_delete_refuses_from_one_row_over_its_limit(site, limit, before, fewest):
    site.define(ID_AND_V, target={"mode": "snapshot"}, checks={"max_delete": limit}).load(rows(before))
    assert "max_delete" in site.refusal(rows(fewest - 1), day=2)
    assert site.load(rows(fewest), day=2).deleted == before - fewest


def test_max_delete_guards_a_correction_of_appended_rows(site):
    site.define("id int, v text, _load_id bigint", target={"mode": "append"}).load(rows(100))
    assert "50 of 100" in site.refusal(rows(50))


def test_max_delete_counts_the_net_loss_of_a_correction_of_appended_rows(site):
    site.define("id int, v text, _load_id bigint", target={"mode": "append"}).load(rows(100))
    assert site.load(rows(100).replace("a", "b")).deleted == 100


def test_sql_guards_see_the_write(site):
    site.define(ID_AND_V, checks={"sql": ["select id from t where v like '%x' -- none\n;"]})
    assert "returns (2)" in site.refusal("id,v\n1,a\n2,x\n")


def test_sql_guards_cannot_be_accepted(site):
    site.define(ID_AND_V, checks={"sql": ["select id from t where v = 'x'"]})
    assert "returns (2)" in site.refusal("id,v\n1,a\n2,x\n", accept=True)


@pytest.fixture
def dry_run(site):
    """The result of a dry run that would insert, update and delete a row."""
    site.define(ID_AND_V, target={"mode": "snapshot"}, checks={"sql": "select 1 where false"})
    site.sql("insert into t values (1, 'old'), (9, 'gone')")
    return site.load(rows(2), dry_run=True)


def test_a_dry_run_gives_true_counts(dry_run):
    assert counts(dry_run) == {"inserted": 1, "updated": 1, "deleted": 1}


def test_a_dry_run_names_each_guard_that_passes(dry_run):
    assert dry_run.notes == [f"guard {name} passes" for name in ("max_bad_rows", "min_rows", "max_delete", "sql 1")]


def test_a_dry_run_keeps_nothing(site, dry_run):
    assert dry_run.load_id is None
    assert site.rows() == [("1", "old"), ("9", "gone")]
    assert site.value("select to_regnamespace('csv_ingest')") is None


def test_a_refused_dry_run_creates_no_ledger(site):
    site.define(ID_AND_V).refusal("id,v\nx,a\n", dry_run=True)
    assert site.value("select to_regnamespace('csv_ingest')") is None


def test_every_guard_that_fails_is_named(site):
    site.define(ID_AND_V).load(rows(60))
    site.define(target={"mode": "snapshot"}, checks={"min_rows": 50, "sql": "table t"})
    with pytest.raises(ValidationError, match=r"(?s)min_rows.*max_delete.*checks\.sql"):
        site.load(rows(5), day=2, dry_run=True)


def volume_alarms(site, day, count, **flags):
    return site.load("id,v\n" + numbered(1, count, f"{{}},{day}\n"), day, **flags).alarms


@pytest.fixture
def usual_week(site):
    """The alarms of five days of 100 rows, but for 10 rows on Saturday the 3rd."""
    site.define(ID_AND_V)
    return [volume_alarms(site, day, count) for day, count in ((2, 100), (3, 10), (5, 100), (6, 100), (7, 100))]


def test_the_usual_volume_needs_three_loads(usual_week):
    assert usual_week == [[]] * 5


def test_the_usual_volume_knows_the_weekday(site, usual_week):
    assert volume_alarms(site, day=10, count=9) == []


def test_under_half_of_the_usual_volume_raises_an_alarm(site, usual_week):
    assert "49 rows where 100 are usual" in volume_alarms(site, day=12, count=49)[0]


def test_a_rerun_repeats_the_volume_alarm(site, usual_week):
    volume_alarms(site, day=12, count=49)
    assert volume_alarms(site, day=12, count=49) != []


def test_accept_clears_the_volume_alarm_for_good(site, usual_week):
    volume_alarms(site, day=12, count=49)
    assert volume_alarms(site, day=12, count=49, accept=True) == []
    assert volume_alarms(site, day=12, count=49) == []


@pytest.fixture
def several_files_a_day(site):
    site.define(ID_AND_V, source={"file": "t-{date}*.csv"})
    for number, name in enumerate(["01a", "01b", "02a", "03a"]):
        site.load(rows(100 + number), name=f"t-2026-10-{name}.csv")


def test_several_files_a_day_raise_no_volume_alarm_by_default(site, several_files_a_day):
    assert site.load(rows(1), day=4).alarms == []


def test_several_files_a_day_raise_a_volume_alarm_if_asked(site, several_files_a_day):
    assert site.define(source={"file": "t-{date}*.csv"}, checks={"min_volume": "50%"}).load(rows(2), day=5).alarms


@pytest.mark.parametrize(
    "wrong", [{"rows": 3}, {"bytes": 1}, {"sha256": "0" * 64}, {"md5": "0" * 32}, {"note": "x"}, []]
)
def test_a_manifest_is_verified_before_commit(site, wrong):
    site.define(ID_AND_V, source={"ready": "manifest"}).write(json.dumps(wrong), name="t-2026-10-01.manifest.json")
    assert "manifest" in site.refusal(rows(2))


@pytest.mark.parametrize("of_the_compressed_file", [True, False])
def test_a_manifest_may_describe_the_file_compressed_or_not(site, of_the_compressed_file):
    plain = rows(2).encode()
    compressed = gzip.compress(plain)
    data = compressed if of_the_compressed_file else plain
    promise = {"rows": 2, "bytes": len(data), "MD5": hashlib.md5(data).hexdigest().upper()}
    site.define(ID_AND_V).write(json.dumps(promise), name="t-2026-10-01.manifest.json")
    assert site.load(compressed, name="t-2026-10-01.csv.gz").inserted == 2
