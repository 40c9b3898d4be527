"""Checking that the known rows are still as the last load left them, and finding the few that are not."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.feed import Column
from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger.known_rows import KnownRowsSummary
from airflow_csv_ingest.orders_loader.write.context import WriteContext
from airflow_csv_ingest.orders_loader.write.key_sets import keys_of
from airflow_csv_ingest.orders_loader.write.shortcuts.xmin_counts import (
    CREATE_OWN_ROW,
    MOST_WRITERS,
    OWN_XMIN,
    XminCounts,
    counts_sql,
    rows_in_reach,
)
from airflow_csv_ingest.postgres import run
from airflow_csv_ingest.reading import ColumnSpec, Rows, arrays
from airflow_csv_ingest.reading.file_columns import read_as_the_server_spells

MOST_EDITED_ROWS = 500_000
MOST_EDITED_SHARE = 0.25


class CannotSkipError(Exception):
    """It was wrong to skip known rows, or may have been."""


@dataclass(frozen=True)
class Edits:
    """What other writers have done since the last load."""

    keys: pa.Array
    """Of the rows that they have inserted or updated."""
    lost_rows: int
    """How many of the rows that the last load left they have updated or deleted."""


@dataclass(frozen=True)
class TableAtStart:
    counts: XminCounts
    """Of the rows that the file can meet."""
    own_xmin: str
    edits: Edits | None
    rows_left_behind: str | None
    """SQL for the known rows `t` of the days that have left a window, if there are any."""


def check_table(context: WriteContext, summary: KnownRowsSummary) -> TableAtStart:
    """Raises `CannotSkipError` if the table has changed in ways that only comparing each row can find."""
    plan = context.plan
    last_plan = plan
    today = then = "true"
    if context.window_column and summary.window_from and summary.window_to:
        today = plan.within_bounds_sql
        then = context.window_column.within_sql(Days(summary.window_from, summary.window_to))
        last_plan = replace(plan, restriction_sql=then)
    last_rows = rows_in_reach(last_plan)
    rows_left_behind = f"{last_rows} and not ({today})"
    has_rows_on_new_days = f"exists (select from {rows_in_reach(plan)} and not ({then}))"

    # One statement, so that all see the table at one moment.
    query = f"select {counts_sql(last_rows)}, {counts_sql(rows_left_behind)}, {has_rows_on_new_days}, {OWN_XMIN}"
    [(now, left_behind, has_unknown_rows, own_xmin)] = run(context.conn, f"{CREATE_OWN_ROW}; {query}").set_result(-1)
    if has_unknown_rows or len(now) > MOST_WRITERS:
        raise CannotSkipError
    edits = _find_edits(context, last_rows, Counter(summary.xmin_counts), Counter(now))
    return TableAtStart(Counter(now) - Counter(left_behind), own_xmin, edits, rows_left_behind if left_behind else None)


def _find_edits(context: WriteContext, rows: str, before: XminCounts, now: XminCounts) -> Edits | None:
    if now == before:
        return None
    plan = context.plan
    written = now - before
    lost_rows = (before - now).total()
    are_few = lost_rows <= written.total() <= min(MOST_EDITED_ROWS, MOST_EDITED_SHARE * before.total())
    # Only with a unique index does a new row with a known key show that the known row is gone.
    if not (are_few and plan.key_is_unique_within_bounds):
        raise CannotSkipError

    texts = ", ".join(f"json_agg(to_json(t.{column.sql}) #>> '{{}}')" for column in plan.key)  # ISO under any DateStyle
    query = f"select {texts} from {rows} and t.xmin = any ($1::xid[])"
    [columns] = run(context.conn, query, list(written))
    values = {}
    for column, its_texts in zip(plan.key, columns, strict=True):
        if len(its_texts or ()) != written.total() or None in its_texts:
            raise CannotSkipError
        converted = read_as_the_server_spells(
            ColumnSpec(column.name, column.type, Column()), arrays.texts_of(*its_texts)
        )
        if converted.first_reason():
            raise CannotSkipError
        values[column.name] = converted.values
    return Edits(keys_of(Rows(np.zeros(written.total(), np.int64), values), plan.key_names), lost_rows)
