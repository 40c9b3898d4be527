"""The story of one load: hash, lock, ask the ledger, write, guard, record."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from airflow_csv_ingest.errors import TemporaryError
from airflow_csv_ingest.orders_loader import checks, table
from airflow_csv_ingest.orders_loader.appending import make_room
from airflow_csv_ingest.orders_loader.arriving import earlier_arrival
from airflow_csv_ingest.orders_loader.baseline import note_rows_from_before
from airflow_csv_ingest.orders_loader.database import Connection, database_encoding, run
from airflow_csv_ingest.orders_loader.decision import Decision, applies_again, decide
from airflow_csv_ingest.orders_loader.frontier import Frontier, find_frontier
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.layout import Layout, extra_columns
from airflow_csv_ingest.orders_loader.ledger.entry import (
    Entry,
    accept_alarms,
    mark_emptied,
    record,
    register,
    remember_file,
)
from airflow_csv_ingest.orders_loader.ledger.history import History, original_name, read_history
from airflow_csv_ingest.orders_loader.new_columns import ColumnsNeeded, with_pretended_columns
from airflow_csv_ingest.orders_loader.order import require_known_keys
from airflow_csv_ingest.orders_loader.transaction import Transaction
from airflow_csv_ingest.orders_loader.write import finish_new_table, write
from airflow_csv_ingest.reading import Content, Reader


class Attempt:
    def __init__(
        self, entry: Entry, conn: Connection, progress: Callable[[float], None] | None, added: Sequence[str] = ()
    ) -> None:
        self.entry, self.conn, self.progress = entry, conn, progress
        self.options, self.dry_run = entry.options, entry.options.dry_run
        self.feed, self.result = entry.feed, entry.result
        self.transaction = Transaction(conn, self.feed.target, keep=not self.dry_run)
        self.content = Content.of(entry.delivery.open, entry.delivery.path, self.feed.source)
        self.new_table: table.Table | None = None
        self.added = list(added)
        self.pretended: list[str] = []
        self.found_emptied = False

    def run(self) -> None:
        self.manifest = self.entry.delivery.manifest()
        self.checksums = self.content.checksums(
            md5=bool(self.manifest and self.manifest.md5), encoding=self.feed.format.encoding
        )
        self.result.sha256 = self.checksums.sha256
        self.entry.ends_with_line_end = self.checksums.ends_with_line_end
        with self.transaction.open():
            while not self._under_the_lock():
                pass
            if self.pretended and not self.dry_run:
                raise ColumnsNeeded(self.pretended)
        if self.dry_run:
            self.result.load_id = None

    def _under_the_lock(self) -> bool:
        """False after adding columns to the table, when all must be looked at afresh."""
        self.ledger, self.load_id = register(self.transaction.ledger(self.feed), self.feed)
        self.result.load_id = self.load_id
        self.entry.writes_seen = self.ledger.writes
        self._require_unchanged()
        layout, history = self._place(self._layout())
        frontier = find_frontier(self.conn, layout)
        if frontier.nothing_to_meet and self.ledger.expects_rows:
            self.found_emptied = True  # recorded only with a write, since the rows may yet be put back
            self.ledger = replace(self.ledger, emptied_before=self.load_id, baseline=None)
            history = replace(history, later=[])
        decision = decide(self.entry, layout, history, self.ledger)
        self.result.status = decision.status
        if decision.status == "already_loaded" or decision.rerun:
            self._pass_over(decision, history)
            return True
        if self.manifest:
            checks.verify_bytes(self.manifest, self.content, self.checksums)
        if self.options.force:
            history = replace(history, later=[])
        job = Job(self.entry, self.ledger, history, layout, self._reader(layout, history), self.checksums.size)
        if decision.status == "superseded":
            self._count_only(job, decision)
        elif self._add_columns(job):
            return False
        else:
            self._write(job, decision, frontier)
        self._record()
        return True

    def _layout(self) -> Layout:
        place = self.ledger.table_schema, self.ledger.table_name
        found = table.describe(self.conn, *place)
        if found is None or self.new_table:
            found = self.new_table = (
                replace(found, created=True) if found else table.create(self.conn, self.feed, *place)
            )
        return Layout(self.feed, with_pretended_columns(found, self.pretended), self.entry.delivery)

    def _place(self, layout: Layout) -> tuple[Layout, History]:
        """Settle the file's name, day and place in the order, and read the history around that place."""
        entry, delivery = self.entry, self.entry.delivery
        if os.path.isabs(delivery.path) and "/" in self.feed.source.file.replace("**", "/"):
            name = original_name(self.ledger, delivery, layout.identity) or delivery.name
            layout = replace(layout, delivery=replace(delivery, name=name))
        history = self._history(layout)
        own, earlier = history.own, earlier_arrival(entry, history, self.content)
        if earlier is None:
            return layout, history
        entry.arrival = earlier.arrival
        if earlier == own and own.sha256 == self.checksums.sha256 and not applies_again(entry, own, self.ledger):
            return layout, history  # a plain rerun needs no more
        layout = replace(layout, delivery=replace(layout.delivery, day=earlier.day))
        return layout, self._history(layout)

    def _history(self, layout: Layout) -> History:
        entry = self.entry
        entry.delivery = layout.delivery
        entry.scope = layout.scope
        entry.constants = layout.identity
        entry.fixed_values = layout.fixed_values
        entry.bounds = layout.reach
        self.result.file = layout.delivery.name
        self.result.day = layout.delivery.day
        ignore_case = not all(layout.table.columns[name].equal_only_if_same for name in layout.fixed_values)
        return read_history(self.ledger, entry, ignore_case)

    def _pass_over(self, decision: Decision, history: History) -> None:
        """A plain rerun adds no row to the ledger, and repeats the alarms that nobody has accepted."""
        past, result = decision.because_of, self.result
        if self.new_table:
            run(self.conn, f"drop table {self.new_table.sql}")
        if past is None:
            return self._pass_over_as_adopted(history)
        alarms = [decision.alarm] if decision.alarm else []
        if past.id < self.ledger.emptied_before and (past.held or past.superseded):
            alarms.append(f"the ledger has {past}, but {self._emptied()}. Unless its rows are back, use reload")
        if alarms and not (history.echo and history.echo.alarms == alarms):
            result.alarms = alarms
            return self._record()
        if decision.rerun:
            result.day = past.day
        verdict = history.echo if alarms and history.echo else past
        if self.options.accept:
            accept_alarms(self.ledger, [verdict.id, past.id] if decision.rerun else [verdict.id])
        result.load_id, result.seconds = verdict.id, self.entry.elapsed()
        result.alarms = [] if verdict.accepted or self.options.accept else verdict.alarms
        return remember_file(self.ledger, self.entry)

    def _pass_over_as_adopted(self, history: History) -> None:
        result = self.result
        result.notes.append(f"the table was adopted through {self.ledger.adopted_through}; to load it, use reload")
        if self.found_emptied or (history.adopted and history.adopted.id < self.ledger.emptied_before):
            result.alarms.append(f"its day was adopted, but {self._emptied()}. Unless its rows are back, use reload")
        if result.alarms or not history.adopted or history.adopted.sha256 != result.sha256:
            self.entry.adopted = True
            return self._record()
        result.load_id, result.seconds = history.adopted.id, self.entry.elapsed()
        return remember_file(self.ledger, self.entry)

    def _reader(self, layout: Layout, history: History) -> Reader:
        supplied_before = {name for load in (history.own, history.previous) if load for name in load.columns}
        reader = Reader(
            self.content,
            self.result.sha256,
            self.feed.format,
            layout.wanted(self.load_id, supplied_before),
            database_encoding=database_encoding(self.conn),
        )
        if progress := self.progress:
            reader.on_bytes = lambda done: progress(done / self.checksums.size)
        return reader

    def _count_only(self, job: Job, decision: Decision) -> None:
        self.result.rows = self.result.superseded = sum(map(len, job.reader.records()))
        self.result.notes.append(f"the later delivery {decision.because_of} stands")
        if decision.because_of and (lacking := job.not_among(decision.because_of.columns)):
            self.result.alarms.append(checks.out_of_order(lacking))
        if self.new_table:
            run(self.conn, f"drop table {self.new_table.sql}")

    def _add_columns(self, job: Job) -> bool:
        """Give the table the file's new columns: really if this load has created it, and else for a rehearsal."""
        names, notes = extra_columns(job.layout, job.reader)
        if not names:
            self.result.notes += notes + [f"added the column {name!r} as text" for name in self.added]
            return False
        if self.new_table:
            table.add_text_columns(self.conn, job.table, names)
        else:
            self.pretended += names
        self.added += names
        return True

    def _write(self, job: Job, decision: Decision, frontier: Frontier) -> None:
        result, corrects = self.result, decision.because_of
        if self.feed.source.pattern.dated and not self.entry.delivery.dated:
            result.notes.append(f"its name does not fit {self.feed.source.file}, so it counts as today's")
        if self.options.force:
            result.notes.append("forced: it was written without regard to order")
        self.entry.columns = [column.name for column in job.columns]
        self.entry.ignored_columns = [name for name in job.reader.header.extras.values() if name]
        self.entry.corrects = corrects.id if corrects else None
        require_known_keys(job)
        if self.found_emptied:
            mark_emptied(self.ledger)
        if not self.ledger.knows_table and not self.new_table:
            note_rows_from_before(self.ledger, self.entry.delivery.day)
        if corrects and corrects.sha256 != result.sha256:
            result.notes.append(f"corrects {corrects}")
        room = make_room(job, corrects, self.content) if job.mode == "append" else None
        outcome = write(job, frontier.for_job(job), room.lines_in_table if room else 0)
        if room:
            outcome.changes.to_delete = room.deleted
            outcome.changes.losses = room.losses
        outcome.count_into(result)
        result.notes += job.reader.notes
        result.alarms += job.reader.alarms
        if self.new_table and not outcome.conflicts:
            finish_new_table(job)
        checks.guard(job, outcome, self.manifest, tell_all=self.dry_run)
        result.alarms += filter(None, [decision.alarm, *checks.alarms(job, outcome)])

    def _record(self) -> None:
        result = self.result
        if result.status != "already_loaded" and self.found_emptied and (result.superseded or not self.options.reload):
            result.alarms.append(f"the ledger has earlier loads, but {self._emptied()}. Use reload on those files")
        self._require_unchanged()
        result.seconds = self.entry.elapsed()
        record(self.ledger, self.entry)
        if self.options.accept:
            result.notes += [f"accepted: {alarm}" for alarm in result.alarms]
            result.alarms = []

    def _emptied(self) -> str:
        return f"the table {self.ledger.table} has since been emptied or dropped"

    def _require_unchanged(self) -> None:
        if not self.entry.delivery.unchanged():
            raise TemporaryError("changed while it was being loaded")
