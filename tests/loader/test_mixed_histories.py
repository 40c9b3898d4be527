"""Untidy histories against a model that applies the files by date. Each load ends right, or is refused.

Three feeds share one table: one for each store, one for all stores, and one whose names have no date. They change
their modes and columns, send bad rows, fail and are tried again, and someone empties the table.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import count
from unittest.mock import ANY

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from airflow_csv_ingest import IngestError, ValidationError

TABLE = "store text, id int, v int, w int, day date, _load_id bigint, primary key (store, id)"
MODES = ["snapshot", "replace_day", "append", "upsert"]  # in their order within a day
PATTERNS = {"each": "each-{store}-{date}.csv", "all": "all-{date}.csv", "undated": "undated-*.csv"}
NO_JUDGEMENTS = {"max_delete": "100%", "min_rows": 0}
STORES = st.sampled_from("ab")
KEYS = st.lists(st.tuples(STORES, st.integers(1, 4)), min_size=1, max_size=4, unique=True)
COLUMNS = st.sampled_from(["vw", "vw", "v", "w"])


@dataclass
class File:
    feed: str
    name: str
    day: date
    mode: str
    store: str | None
    keys: list
    bad_keys: list
    columns: str
    number: int
    """Its value in every column, and its turn to arrive."""

    def text(self):
        lines = [",".join(["id", *self.columns] + ([] if self.store else ["store"]))]
        for store, id in self.keys:
            value = "bad" if (store, id) in self.bad_keys else str(self.number)
            lines.append(",".join([str(id), *[value for _ in self.columns]] + ([] if self.store else [store])))
        return "\n".join(lines) + "\n"

    def stands_for(self, key, row):
        in_scope = self.store in (None, key[0])
        return in_scope and (self.mode == "snapshot" or (self.mode == "replace_day" and row["day"] == self.day))


def by_date(files):
    """The rows by key. `ANY` is a value that the order of arrival may decide, and `None` a row that it may."""
    table, replaced = {}, {}
    for file in files:
        old = {key: row for key, row in table.items() if row is None or file.stands_for(key, row)}
        for key, row in old.items():
            if key not in file.keys and (row or (file.mode == "snapshot" and file.store in (None, key[0]))):
                replaced[key] = file
                del table[key]
        for key in file.keys:
            if key in file.bad_keys:
                if file.mode in ("snapshot", "replace_day"):  # it keeps what the table had when this file came
                    table[key] = None
            elif table.get(key, {}) is not None or file.columns == "vw":
                left_alone = key in replaced and file.mode == "upsert"  # by a snapshot that came after this upsert
                row = table.get(key) or dict.fromkeys("vw", ANY if left_alone else None)
                table[key] = row | dict.fromkeys(file.columns, file.number) | {"day": file.day}
    return table


def test_each_load_ends_right_or_refused(site):
    outcomes = set()

    class Deliveries(RuleBasedStateMachine):
        @initialize(feeds_share_days=st.booleans())
        def start(self, feeds_share_days):
            site.sql("drop table if exists t; drop schema if exists csv_ingest cascade")
            site.define(TABLE)
            self.feeds_share_days = feeds_share_days
            self.numbers = count(1)
            self.modes, self.loaded, self.failed = {}, [], []

        @rule(
            store=st.none() | STORES,
            age=st.integers(1, 3),
            mode=st.sampled_from([*MODES, "upsert", "upsert", "snapshot"]),
            keys=KEYS,
            bad=st.sampled_from([0, 0, 0, 1]),
            columns=COLUMNS,
        )
        def deliver(self, store, age, mode, keys, bad, columns):
            feed = "each" if store else "all"
            day = site.feed.today() - timedelta(age if self.feeds_share_days else 2 * age + bool(store))
            name = PATTERNS[feed].format(store=store, date=day)
            if self.feeds_share_days:  # the mode gives a file its place among the other feed's
                mode = self.modes.setdefault(name, mode)
            keys = list(dict.fromkeys((store or own, id) for own, id in keys))
            columns = columns if mode == "upsert" else "vw"
            self.load(File(feed, name, day, mode, store, keys, keys[:bad], columns, next(self.numbers)))

        @rule(keys=KEYS, columns=COLUMNS, fault=st.sampled_from([None, "select 1", "select nothing"]))
        def deliver_undated(self, keys, columns, fault):
            number = next(self.numbers)
            name = f"undated-{1000 - number}.csv"
            self.load(File("undated", name, site.feed.today(), "upsert", None, keys, [], columns, number), fault)

        @precondition(lambda self: self.failed)
        @rule(data=st.data())
        def try_again(self, data):
            self.load(self.failed.pop(data.draw(st.integers(0, len(self.failed) - 1))))

        @precondition(lambda self: len(self.loaded) > 3)
        @rule()
        def empty_the_table(self):
            if site.rows():
                site.sql("truncate t")
                self.loaded = []

        def load(self, file, fault=None):
            columns = {"store": {"value": "{store}"} if file.store else None, "id": None}
            site.define(
                name=file.feed,
                source={"file": PATTERNS[file.feed]},
                target={"mode": file.mode, "day_column": "day", "scope": ["store"] if file.store else []},
                columns=columns | {name: {"optional": True} for name in "vw"},
                checks=NO_JUDGEMENTS | {"max_bad_rows": len(file.bad_keys), "sql": [fault] if fault else []},
            )
            is_late = any(self.place(other) > self.place(file) for other in self.loaded)
            try:
                result = site.load(file.text(), name=file.name)
            except IngestError as error:
                if fault:
                    self.failed.append(file)
                    return
                assert isinstance(error, ValidationError)
                assert is_late or self.may_clash(file), error
                outcomes.add("refused")
                return
            if result.status == "already_loaded":
                assert file.keys == file.bad_keys  # only then can it have the bytes of another
                return
            if file.mode in ("append", "replace_day") and result.status == "loaded":
                self.loaded = [it for it in self.loaded if (it.name, it.mode) != (file.name, file.mode)]
            self.loaded.append(file)
            outcomes.add(f"{'late' if is_late else 'timely'} {file.mode} {result.status}")

        def may_clash(self, file):
            """Whether it inserts a key that the table has, or must replace rows that another mode has written."""
            has_a_key = not set(file.keys).isdisjoint(site.sql("select store, id from t"))
            modes = site.sql("select mode from csv_ingest.loads where file = %s and status = 'loaded'", file.name)
            corrects_another_mode = file.mode == "append" and any(mode != "append" for (mode,) in modes)
            return (file.mode in ("append", "replace_day") and has_a_key) or corrects_another_mode

        def place(self, file):
            return file.day, MODES.index(file.mode) if self.feeds_share_days else 0, file.feed, file.number

        @invariant()
        def table_equals_the_model(self):
            rows = site.sql("select store, id, v, w, day from t")
            table = {(store, id): {"v": v, "w": w, "day": day} for store, id, v, w, day in rows}
            model = by_date(sorted(self.loaded, key=self.place))
            undecided = {key for key, row in model.items() if row is None}
            assert {key: row for key, row in table.items() if key not in undecided} == {
                key: row for key, row in model.items() if row
            }

    # Shrinking would take many minutes, as each step is a load.
    unshrunk = settings(max_examples=settings().max_examples // 2, stateful_step_count=16, phases=[Phase.generate])
    run_state_machine_as_test(Deliveries, settings=unshrunk)
    assert {"refused", "late upsert superseded", "late upsert loaded", "late snapshot loaded"} <= outcomes
    assert {f"timely {mode} loaded" for mode in MODES} <= outcomes
