"""Random days, corrections and repeats in random order, against a model that applies them by date."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

DAYS = st.integers(1, 6)
ROWS = st.dictionaries(st.integers(1, 7), st.sampled_from("abc"), min_size=1, max_size=5)
SETUPS = {
    "upsert": ("id int primary key, v text", {}),
    "upsert by text": ("id text primary key, v text", {}),
    "upsert by the server's equality": ("id char(3) primary key, v text", {}),
    "snapshot": ("id int primary key, v text", {}),
    "snapshot without a key": ("id int, v text", {}),
    "replace_day": ("id int, v text, day date, primary key (day, id)", {"day_column": "day"}),
    "replace_day without a key": ("id int, v text, day date", {"day_column": "day"}),
    "append": ("id int, v text, load bigint", {"load_id_column": "load"}),
}


def by_date(mode, versions):
    """`versions` has, for each day, the files sent for it in turn."""
    days = [versions[day] for day in sorted(versions)]
    if mode == "upsert":
        return list({id: value for files in days for rows in files for id, value in rows.items()}.items())
    return [row for files in (days[-1:] if mode == "snapshot" else days) for row in files[-1].items()]


@pytest.mark.parametrize("setup", SETUPS)
def test_the_table_is_as_if_the_days_had_come_by_date(site, setup):
    mode, (table, target) = setup.split()[0], SETUPS[setup]

    class Deliveries(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            site.sql("drop table if exists t; drop schema if exists csv_ingest cascade")
            site.define(table, target={"mode": mode, **target})
            self.versions = {}

        @rule(day=DAYS, rows=ROWS)
        def deliver(self, day, rows, reload=False):
            result = site.load("id,v\n" + "".join(f"{id},{value}\n" for id, value in rows.items()), day, reload=reload)
            current = {other: list(files[-1].items()) for other, files in self.versions.items()}
            if mode == "append" and not reload and list(rows.items()) in current.values():
                assert result.status == "already_loaded"
            else:
                self.versions.setdefault(day, []).append(rows)

        @precondition(lambda self: self.versions)
        @rule(data=st.data(), day=DAYS)
        def send_earlier_bytes_again(self, data, day):
            self.deliver(day, data.draw(st.sampled_from([rows for files in self.versions.values() for rows in files])))

        @precondition(lambda self: self.versions)
        @rule(data=st.data(), reload=st.booleans())
        def rerun(self, data, reload):
            day = data.draw(st.sampled_from(sorted(self.versions)))
            self.deliver(day, self.versions[day][-1], reload)

        @invariant()
        def table_equals_the_model(self):
            assert sorted(site.sql("select id::int, v from t")) == sorted(by_date(mode, self.versions))

    run_state_machine_as_test(
        Deliveries, settings=settings(max_examples=settings().max_examples // 8, stateful_step_count=20)
    )
