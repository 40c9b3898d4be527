"""`history`: the table keeps each version of a row, with the days on which it held.

A file states the table from its day until the next loaded day. The versions that it changes are first cut so that each
is exactly that long. The file then applies to them as a snapshot would, and equal neighbours are joined again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.feed import Period
from airflow_csv_ingest.ledger import Counts, LoadRecord
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes.base import WriteRequest
from airflow_csv_ingest.orders_loader.modes.replacing import Replacing
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch
from airflow_csv_ingest.orders_loader.write.diff import SAME_ADDRESS, ChangeSet
from airflow_csv_ingest.orders_loader.write.statements import Statements
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import Connection, ddl, has_rows, run
from airflow_csv_ingest.postgres.catalog import TableColumn

# Ends the versions that `picked` holds for at `day`, and puts in copies of some of them from that day on.
_CUT = """
    with old as materialized (
        select t.ctid as old_row, t.tableoid as old_table, t.{valid_to} as old_end, {has_a_copy} as has_a_copy
        from {changes} s join {table} t on {picked}
        where t.{valid_from} < {day} and (t.{valid_to} is null or t.{valid_to} > {day})
    ), ended as (
        update {table} t set {valid_to} = {day} from old s where {same_address}
        returning row(t.*)::{table} as version, s.old_end, s.has_a_copy
    )
    insert into {table} ({columns}, {valid_from}, {valid_to})
    select {values}, {day}, old_end from ended where has_a_copy"""

# Ends the current versions that have changed, and puts in their successors.
_CLOSE_AND_INSERT = """
    with ended as (
        update {table} t set {valid_to} = {day} from {updates} s where {picked}
        returning row(t.*)::{table} as version, s.*
    )
    insert into {table} ({columns}, {valid_from}, {valid_to}) select {values}, {day}, null from ended s"""

_FIND_AGAIN = """
    update {changes} s set old_row = t.ctid, old_table = t.tableoid
    from {table} t
    where s.old_row is not null and {same_key}"""

_NEIGHBOURS = """
    select t.ctid as old_row, t.tableoid as old_table, later.ctid as later_row, later.tableoid as later_table,
        later.{valid_to} as later_end
    from {table} t join {table} later on {same_key} and later.{valid_from} = {day}
    where t.{valid_to} = {day} and {in_scope} and row({values})::record *= row({later_values})::record"""

_JOIN = """
    with neighbours as materialized ({neighbours}), gone as (
        delete from {table} t using neighbours s where t.ctid = s.later_row and t.tableoid = s.later_table
        returning s.*
    )
    update {table} t set {valid_to} = s.later_end from gone s where {same_address}"""


class History(Replacing):
    """A late day and a correction change only the days up to the next loaded one."""

    name = "history"
    keeps_versions = True
    repeats_rows = True

    def write(self, request: WriteRequest) -> WriteResult:
        conn = request.ledger.conn
        plan = request.plan
        valid_from, valid_to = plan.validity
        start = valid_from.constant(request.days_in(valid_from).text(Period(request.delivery.day)))
        next_day = self.next_day(request.delivery, request.history)
        end = valid_to.constant(request.days_in(valid_to).text(Period(next_day))) if next_day else None
        if not plan.table.is_new:
            _require_no_other_days(conn, plan, start, end)

        holds_on_the_day = f"t.{valid_to.sql} is null"  # without a later day, no version begins after this one
        if end:
            holds_on_the_day = f"t.{valid_from.sql} <= {start} and ({holds_on_the_day} or t.{valid_to.sql} > {start})"
        plan = replace(plan, restriction_sql=holds_on_the_day)
        previous = request.history.same_day or request.history.previous
        if not plan.table.is_new and not (previous and previous.mode == self.name):
            _require_one_version_a_key(conn, plan)
        is_the_usual_day = end is None and _can_close_and_insert(conn, plan, start)
        statements = (_LatestVersions if is_the_usual_day else _Versions)(plan, start, end)
        written = request.write_rows(statements)
        if plan.table.is_new:
            ddl.add_index_of_current_rows(conn, plan.table, plan.identifying_names, valid_to.name)
            ddl.add_index(conn, plan.table, [valid_to.name, valid_from.name])
            return written
        watch = DeletionWatch(conn, plan)
        may_have_equal_neighbours = end or request.history.same_day or written.counts.rejected
        if may_have_equal_neighbours:
            for day in filter(None, (start, end)):
                watch.delete(statements.join_neighbours(day))
        cascades = written.losses.cascades + watch.losses().cascades
        return replace(written, losses=replace(written.losses, cascades=cascades))

    def remove_day(self, conn: Connection, watch: DeletionWatch, plan: Plan, start: str, end: str | None) -> Counts:
        valid_from, valid_to = (column.sql for column in plan.validity)
        table = f"{plan.table.sql} t"
        in_scope = plan.has_values_sql(plan.bounds)
        begins = f"{in_scope} and {valid_from} = {start}"
        shortened = 0
        if end:
            goes_on = f"({valid_to} is null or {valid_to} > {end})"
            shortened = run(conn, f"update {table} set {valid_from} = {end} where {begins} and {goes_on}").rowcount
        deleted = watch.delete(f"delete from {table} where {begins}")
        ends = f"{in_scope} and {valid_to} = {start}"
        lengthened = run(conn, f"update {table} set {valid_to} = {end or 'null'} where {ends}").rowcount
        if end:
            watch.delete(_Versions(plan, start, end).join_neighbours(end))
        return Counts(updated=shortened + lengthened, deleted=deleted)

    def bounds(self, scope: Mapping[str, str], day: Mapping[str, str]) -> Mapping[str, str]:
        return scope

    def leaves_alone(self, later: LoadRecord, delivery: Delivery, scope: Mapping[str, str]) -> bool:
        return later.mode == self.name and later.scope == scope and later.day > delivery.day


def _can_close_and_insert(conn: Connection, plan: Plan, start: str) -> bool:
    """Tell whether all current versions began before the day, in a table where one statement can end and insert."""
    table = plan.table
    if table.is_new or not table.writes_rows_as_given:
        return False
    return not has_rows(conn, f"{table.sql} t where {plan.within_bounds_sql} and t.{plan.validity[0].sql} = {start}")


def _require_one_version_a_key(conn: Connection, plan: Plan) -> None:
    """Check the rows that no load of this mode has written."""
    key = ", ".join(f"t.{column.sql}" for column in plan.key)
    if has_rows(conn, f"{plan.table.sql} t where {plan.within_bounds_sql} group by {key} having count(*) > 1"):
        raise ConflictError(f"{plan.table} has two versions of one key on this file's day. End or delete one")


def _require_no_other_days(conn: Connection, plan: Plan, start: str, end: str | None) -> None:
    """Refuse where a version begins or ends among the file's days. No load has written that, so it may be newer."""
    valid_from, valid_to = (f"t.{column.sql}" for column in plan.validity)
    tests = [f"{valid_to} > {start}", f"{valid_to} is null and {valid_from} > {start}"]
    if end:
        tests = [f"{column} > {start} and {column} < {end}" for column in (valid_from, valid_to)]
    in_scope = plan.has_values_sql(plan.bounds)
    if not plan.validity[0].not_null and has_rows(
        conn, f"{plan.table.sql} t where {in_scope} and {valid_from} is null"
    ):
        raise ConflictError(f"{plan.table} has rows without {plan.validity[0].name}. Set it to the day they hold from")
    if any(has_rows(conn, f"{plan.table.sql} t where {in_scope} and {test}") for test in tests):
        raise ConflictError(
            f"{plan.table} has versions that begin or end after this file's day, on a day that no file was loaded for. "
            f"If a far date in {plan.validity[1].name} stands for a current version, set it to null"
        )


@dataclass(frozen=True)
class _Versions(Statements):
    """`start` and `end` are SQL for the file's day and the next loaded one, if there is one."""

    start: str
    end: str | None

    def prepare(self, conn: Connection, changes: ChangeSet) -> ChangeSet:
        """Cut the versions that change. Those that the file lacks and that began earlier are then done with."""
        if not (changes.to_update or changes.to_delete):
            return changes
        plan = self.plan
        if changes.to_delete:
            self._require_own_rows(conn, changes)
            key = ", ".join(f"{column.stage_name} = t.{column.sql}::{column.stage_type}" for column in plan.key)
            where = f"s.line is null and {SAME_ADDRESS}"
            run(conn, f"update {changes.relation} s set {key} from {plan.table.sql} t where {where}")
        run(conn, f"analyze {changes.relation} (line, old_row, {', '.join(it.stage_name for it in plan.key)})")
        if self.end:
            run(conn, self._cut(changes, self.end, has_a_copy="true"))
        run(conn, self._cut(changes, self.start, has_a_copy="s.line is not null"))

        has_no_version = f"not exists (select from {plan.table.sql} t where {plan.same_key_sql})"
        ended = run(conn, f"delete from {changes.relation} s where line is null and {has_no_version}").rowcount
        run(conn, _FIND_AGAIN.format(changes=changes.relation, table=plan.table.sql, same_key=plan.same_key_sql))
        if changes.spared_deletes:
            return changes
        return replace(changes, to_delete=changes.to_delete - ended, ended=ended)

    def join_neighbours(self, day: str) -> str:
        """Return the statement that makes one version of two equal ones which meet on a day."""
        plan = self.plan
        valid_from, valid_to = plan.validity
        load_ids = [column.name for column in plan.with_source("load_id")]
        compared = [column.sql for column in self._copied_columns if column.name not in load_ids]
        key = [plan.table.columns[name].sql for name in plan.identifying_names]
        neighbours = _NEIGHBOURS.format(
            table=plan.table.sql,
            valid_from=valid_from.sql,
            valid_to=valid_to.sql,
            day=day,
            same_key=" and ".join(f"later.{column} = t.{column}" for column in key),
            in_scope=plan.has_values_sql(plan.bounds),
            values=", ".join(f"t.{column}" for column in compared),
            later_values=", ".join(f"later.{column}" for column in compared),
        )
        return _JOIN.format(
            neighbours=neighbours, table=plan.table.sql, valid_to=valid_to.sql, same_address=SAME_ADDRESS
        )

    @property
    def _copied_columns(self) -> list[TableColumn]:
        """Those that a further version takes from the one before. A generated id, say, is its own."""
        plan = self.plan
        validity = [column.name for column in plan.validity]
        pretended = [column.name for column in plan.columns if not column.stored]
        return [
            column
            for column in plan.table.columns.values()
            if column.name not in (*validity, *pretended)
            and not column.always_generated
            and not (column.is_filled_per_row and column.name not in plan.names)
        ]

    def _cut(self, changes: ChangeSet, day: str, has_a_copy: str) -> str:
        plan = self.plan
        valid_from, valid_to = plan.validity
        applied = "s.line is not null" if changes.spared_deletes else "true"
        return _CUT.format(
            table=plan.table.sql,
            changes=changes.relation,
            picked=f"s.old_row is not null and {applied} and {plan.same_key_sql}",
            valid_from=valid_from.sql,
            valid_to=valid_to.sql,
            day=day,
            has_a_copy=has_a_copy,
            same_address=SAME_ADDRESS,
            columns=", ".join(column.sql for column in self._copied_columns),
            values=", ".join(f"(version).{column.sql}" for column in self._copied_columns),
        )

    def _require_own_rows(self, conn: Connection, changes: ChangeSet) -> None:
        """Ending a version is a delete, so it must not reach the rows of a feed with another constant."""
        watch = DeletionWatch(conn, self.plan)
        watch.inspect(f"{self.plan.table.sql} t join {changes.deletes} s on {SAME_ADDRESS}")
        if names := ", ".join(watch.losses().other_constant_columns):
            raise ConflictError(
                f"it would end rows that have another {names} than this feed's. List it in target.scope"
            )


@dataclass(frozen=True)
class _LatestVersions(_Versions):
    """For the usual day, which is after all others. Its versions need no cutting, so each row is written only once."""

    def prepare(self, conn: Connection, changes: ChangeSet) -> ChangeSet:
        if changes.to_delete:
            self._require_own_rows(conn, changes)
        return changes

    def delete(self, changes: ChangeSet) -> str:
        ending = f"set {self.plan.validity[1].sql} = {self.start}"
        return f"update {self.plan.table.sql} t {ending} from {changes.deletes} s where {SAME_ADDRESS}"

    def update(self, changes: ChangeSet, only: str = "true", by_address: bool = False) -> str:
        """Always find the old rows by address. A history is locked against other writers, so none can move."""
        plan = self.plan
        valid_from, valid_to = plan.validity
        new_values = {column.name: column.staged() for column in plan.stored}
        return _CLOSE_AND_INSERT.format(
            table=plan.table.sql,
            updates=changes.updates,
            picked=f"{only} and {SAME_ADDRESS}",
            valid_from=valid_from.sql,
            valid_to=valid_to.sql,
            day=self.start,
            columns=", ".join(column.sql for column in self._copied_columns),
            values=", ".join(new_values.get(it.name, f"(version).{it.sql}") for it in self._copied_columns),
        )
