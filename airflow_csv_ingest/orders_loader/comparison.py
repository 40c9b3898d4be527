"""Finding what differs between the stage and the table, with a join."""

from dataclasses import dataclass, field

import numpy as np

from airflow_csv_ingest.orders_loader.database import literal, quoted, run
from airflow_csv_ingest.orders_loader.deletions import Losses
from airflow_csv_ingest.orders_loader.frontier import Frontier
from airflow_csv_ingest.orders_loader.job import Job, listed, slot, staged
from airflow_csv_ingest.orders_loader.stage import FEW_ROWS, STAGE, Tally, require_stage
from airflow_csv_ingest.orders_loader.table import TableColumn
from airflow_csv_ingest.orders_loader.transaction import temporary

CHANGES = temporary("changes")


@dataclass
class Changes:
    """`source` has the stage's columns and `old_row`: no line for a row to delete, no old row for one to insert.

    `old_row` is the row's ctid, except in an upsert by a unique key, where it only says that there is a row.
    """

    source: str
    to_insert: int = 0
    to_update: int = 0
    to_delete: int = 0
    near: str = "true"
    """Narrows the table to where the changes are."""
    spared: int = 0
    """Rows that would have been deleted, had the key of every bad row been readable."""
    swallowed: int = 0
    """Changes that the table's triggers or rules dropped, or sent elsewhere."""
    losses: Losses = field(default_factory=Losses)

    def count(self, job: Job, tally: Tally, after: str = "") -> None:
        """`after` is a statement to send first, in the same round trip."""
        query = f"""select count(*) filter (where line > 0 and old_row is null) as new,
                           count({"" if job.unique_key else "distinct"} line) filter (
                               where line > 0 and old_row is not null) as changed,
                           count(*) filter (where line is null) as gone
                    from {self.source} s"""
        [(self.to_insert, self.to_update, gone)] = run(job.conn, f"{after}; {query}").set_result(-1)
        self.to_delete, self.spared = (0, gone) if job.key and tally.unknown_keys else (gone, 0)


def find_changes(job: Job, tally: Tally, frontier: Frontier) -> Changes:
    if frontier.nothing_to_meet or not (tally.staged or job.deletes):
        return Changes(f"(select *, null::tid as old_row, null::oid as old_table from {STAGE})", to_insert=tally.staged)
    changes = Changes(CHANGES, near=_near(job, tally, frontier, tally.staged_range))
    require_stage(job, tally)
    changes.count(job, tally, after=_comparison(job, tally, _near(job, tally, frontier, tally.unsifted_range)))
    return changes


def sift(job: Job, tally: Tally, frontier: Frontier, between: list[int]) -> None:
    """Compare what is staged so far with its stretch of the table, while the reader goes on."""
    run(job.conn, f"{_comparison(job, tally, _near(job, tally, frontier, between))}; truncate {STAGE}")


def _comparison(job: Job, tally: Tally, near: str) -> str:
    key, slots = job.key_columns, ", ".join(f"s.{slot(column)}" for column in job.columns)
    theirs = f"""select {_row_address(job)} as old_row, t.tableoid as old_table,
                        {", ".join(f"{_value_in_table(c)}::{c.base_sql} as {slot(c)}" for c in job.compared)}
                 from {job.table.sql} t where {job.within_bounds} and {near}"""
    if key:
        ours = STAGE
        their_key = [slot(column) for column in key]
        differs = _differs([c for c in job.compared if c not in key or not same_if_equal(c)])
        if job.deletes and not job.unique_key:
            theirs = _matching_once(theirs, their_key)
            their_key[0] = "key_if_first"
        match = " and ".join(f"{staged(column)} = t.{name}" for column, name in zip(key, their_key, strict=True))
    else:  # equal rows pair off one by one
        ours = f"({_numbered(STAGE, listed(job.compared), 'line > 0')})"
        theirs = _numbered(f"({theirs})", ", ".join(map(slot, job.compared)), "true")
        match, differs = "s.image = t.image and s.copy = t.copy", "false"
    into = f"insert into {CHANGES}" if tally.has_changes else f"create temp table {CHANGES} on commit drop as"
    tally.has_changes = True
    # Without figures for the stage, the planner takes its keys to repeat, and hashes the table however large it is.
    analyze = f"analyze {STAGE} ({', '.join([*map(slot, key), 'line'])});" if tally.staged > FEW_ROWS else ""
    return f"""{analyze} {into}
        select {slots}, s.line, t.old_row, t.old_table
        from {ours} s {"full" if job.deletes else "left"} join ({theirs}) t on {match}
        where s.line is null or s.line > 0 and (t.old_row is null or {differs})"""


def _value_in_table(column: TableColumn) -> str:
    return "null" if column.pretended else f"t.{quoted(column.name)}"


def _row_address(job: Job) -> str:
    """Return what `old_row` holds. Rows in compressed storage have no ctid, so it is read only where it is used."""
    return "t.ctid" if job.deletes or not job.key_is_guarded else "'(0,0)'::tid"


def _matching_once(rows: str, key: list[str]) -> str:
    """Add `key_if_first`, which is null in further copies of a key, so that they match nothing and are deleted.

    A full join on a type that cannot be hashed, such as money, takes no condition but equality of the two sides.
    """
    return f"""select *, case when row_number() over same_key = 1 then {key[0]} end as key_if_first
               from ({rows}) t
               window same_key as (partition by {", ".join(key)})"""


def _near(job: Job, tally: Tally, frontier: Frontier, between: list[int]) -> str:
    """Leaves out the rows that went straight in and, where nothing is deleted, all that cannot match."""
    if frontier.column is None or not (tally.direct if job.deletes else between):
        return "true"
    name, kind = f"t.{quoted(frontier.column)}", job.table.columns[frontier.column].type.kind

    def value(number: int | None) -> str:
        if kind == "integer":
            return str(number)
        return literal(f"{np.datetime64(number or 0, 'D' if kind == 'date' else 'us')}{'Z' * (kind == 'timestamptz')}")

    if job.deletes:
        return f"({name} > {value(frontier.highest)}) is not true"
    return f"{name} between {value(between[0])} and {value(between[1])}"


def same_if_equal(column: TableColumn) -> bool:
    unscaled = column.type.kind == "numeric" and column.type.scale is None  # 1.0 = 1.00
    return column.equal_only_if_same and not unscaled


def _differs(columns: list[TableColumn]) -> str:
    """`is distinct from` is faster, but fails on json and misses a change of case in citext. `*<>` does neither."""
    tests = [f"{staged(c)} is distinct from t.{slot(c)}" for c in columns if same_if_equal(c)]
    if others := [column for column in columns if not same_if_equal(column)]:
        tests.append(f"row({listed(others)})::record *<> row({', '.join(f't.{slot(c)}' for c in others)})::record")
    return " or ".join(tests) or "false"


def _numbered(source: str, values: str, condition: str) -> str:
    return f"""select *, row_number() over (partition by image) as copy
               from (select *, row({values})::text collate "C" as image from {source} s where {condition}) s"""
