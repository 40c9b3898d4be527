"""`replace_day` with `target.window`: a file replaces the rows of several days."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.orders_loader.day_column import DayColumn
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes.base import WriteRequest
from airflow_csv_ingest.orders_loader.modes.replacing import Replacing
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.write.statements import Statements
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import ddl
from airflow_csv_ingest.reading.arrays import Ints, to_numpy


class Window(Replacing):
    """A late file replaces those of its days that no later file covers."""

    name = "replace_day"
    keeps_versions = False
    repeats_rows = True

    def write(self, request: WriteRequest) -> WriteResult:
        plan = request.plan
        found = plan.table.find_column(request.ledger.feed.target.day_column or "")
        assert found
        column = request.days_in(found)
        window = _window_of(request, column)
        later = [] if request.is_forced else request.history.later
        covered = [load.window or Days(load.day, load.day) for load in later if load.mode == self.name]
        own_days = window.without(covered)

        restriction = " or ".join(map(column.within_sql, own_days)) or "false"
        source = request.source
        if own_days != [window]:
            source = replace(source, superseded_lines=_lines_outside(request, column, own_days))
        statements = Statements(replace(plan, restriction_sql=restriction))
        written = replace(request, source=source).write_rows(statements, window_column=column)
        if written.counts.rejected and not written.has_too_many_bad_rows(plan):
            _require_ends_from_good_rows(request, column, window)
        if plan.table.is_new and plan.key_names[:1] != [found.name]:
            ddl.add_index(request.ledger.conn, plan.table, [found.name])
        return replace(written, window=window, own_days=own_days)

    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        return scope

    def leaves_alone(self, later: LoadRecord, delivery: Delivery, scope: Mapping[str, str]) -> bool:
        """The later file must stand for the whole scope on its days."""
        return later.mode == self.name and later.scope.items() <= scope.items()


def _window_of(request: WriteRequest, column: DayColumn, without: LineSet | None = None) -> Days:
    """Return the days that the file stands for. Under `rows`, a file without rows stands for none."""
    length = request.ledger.feed.target.window
    if isinstance(length, int):
        return Days.ending_on(request.delivery.period.last_day, length)
    ends = []
    for lines, numbers in _day_numbers(request, column):
        counted = numbers[~without.contains(lines)] if without else numbers
        if len(counted):
            ends += [int(counted.min()), int(counted.max())]
    return Days(column.day_of(min(ends)), column.day_of(max(ends))) if ends else Days.none_at(request.delivery.day)


def _require_ends_from_good_rows(request: WriteRequest, column: DayColumn, window: Days) -> None:
    """A bad row may have a wrong day too, so it must not decide which days are replaced."""
    ledger = request.ledger
    rejected = f"(select line from {ledger.sql_name('rejects')} where load_id = {request.source.load_id}) rejected"
    of_good_rows = _window_of(request, column, without=fetch_lines(ledger.conn, rejected))
    if of_good_rows != window:
        day = window.first if of_good_rows.first != window.first else window.last
        raise ValidationError(
            f"only bad rows are of {day}, so it is not clear which days the file replaces. "
            "Have them corrected, or give target.window a length"
        )


def _lines_outside(request: WriteRequest, column: DayColumn, stretches: list[Days]) -> LineSet:
    edges = np.array([edge for days in stretches for edge in column.numbers(days)], np.int64)
    outside = LineSet()
    for lines, numbers in _day_numbers(request, column):
        outside.add(lines[np.searchsorted(edges, numbers, "right") % 2 == 0])
    return outside


def _day_numbers(request: WriteRequest, column: DayColumn) -> Iterator[tuple[Ints, Ints]]:
    """Take a pass over the file for the day of each row."""
    name = column.column.name
    with closing(request.source.reader.batches(only=[name])) as batches:
        for batch in batches:
            if len(batch.good):
                yield batch.good.lines, to_numpy(batch.good.values[name])
