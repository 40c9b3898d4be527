"""Finding what differs between the stage and the table, with a join."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from airflow_csv_ingest.orders_loader.plan import Plan, stage_names, staged_values
from airflow_csv_ingest.orders_loader.write.stage import FEW_ROWS, PROTECTED_KEYS, STAGE, create_sql
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.postgres.transaction import temporary

CHANGES = temporary("changes")
SAME_ADDRESS = "t.ctid = s.old_row and t.tableoid = s.old_table"
"""True where the row `t` of the table is the old row of the change `s`."""

_NO_ADDRESS = "'(0,0)'::tid"

_DIFF = """
    select {values}, s.line, {old_row} as old_row, {old_table} as old_table
    from {staged} s {join} join ({stored}) t on {match}
    where (s.line is null or {old_row} is null or {differs}) and {is_not_deleted_yet}"""

# Equal rows without a key pair off one by one.
_NUMBERED_COPIES = """
    select *, row_number() over (partition by image) as copy
    from (select *, row({values})::text collate "C" as image from {rows} s) s"""

# Further copies of a key get a null in its place, so that they match nothing and are deleted. A full join on a type
# that cannot be hashed, such as money, takes no condition but equality of the two sides.
_FIRST_COPY_OF_EACH_KEY = """
    select *, case when row_number() over (partition by {key} order by old_table, old_row) = 1
                   then {first_column} end as key_if_first
    from ({rows}) t"""

# Of a key that the table has several times, this spares the first copy, as above.
_SPARE_PROTECTED_KEYS = f"""
    delete from {CHANGES}
    where line is null and (old_table, old_row) in (
        select distinct on ({{key}}) t.tableoid, t.ctid
        from {{table}} t join {PROTECTED_KEYS} s on {{same_key}}
        order by {{key}}, t.tableoid, t.ctid)"""

_COUNT = """
    select count(*) filter (where old_row is null),
           count({distinct} line) filter (where old_row is not null),
           count(*) filter (where line is null)
    from {changes} s"""


@dataclass(frozen=True)
class ChangeSet:
    """The difference between a file and the table, as a relation in the server.

    It has the stage's columns, the `line` in the file, and the address of the old row in `old_row` and `old_table`.
    A change with both is an update, one with no old row an insert, and one with no line a delete. With a unique key and
    no deletes, `old_row` is the dummy `(0,0)`, which must not be used as an address.
    """

    relation: str
    to_insert: int = 0
    to_update: int = 0
    to_delete: int = 0
    ended: int = 0
    """Deletes that are done already, by ending a version."""
    spared_deletes: int = 0
    """Deletes that are not to be made, because a bad row may have any of their keys."""
    key_range: str = "true"
    """SQL that narrows the table to where the updates are."""

    @classmethod
    def of_inserts(cls, count: int) -> "ChangeSet":
        """Take all staged rows as new, where the table has none that they could meet."""
        return cls(f"(select *, null::tid as old_row, null::oid as old_table from {STAGE})", to_insert=count)

    @property
    def inserts(self) -> str:
        return f"(select * from {self.relation} s where old_row is null)"

    @property
    def updates(self) -> str:
        # With `is not null`, the planner expects too many rows, and hashes the whole table instead of using its index.
        return f"(select * from {self.relation} s where old_row is not null and line > 0)"

    @property
    def deletes(self) -> str:
        return f"(select * from {self.relation} s where line is null)"

    @property
    def writes(self) -> str:
        """The inserts and the updates."""
        return f"(select * from {self.relation} s where line is not null)"

    def sparing_deletes(self, plan: Plan, unreadable_keys: int) -> "ChangeSet":
        """Call off all deletes if a bad row's key is unknown, since it may be that of any of them."""
        if not (plan.key and unreadable_keys):
            return self
        return replace(self, to_delete=0, spared_deletes=self.spared_deletes + self.to_delete)


def find_changes(
    conn: Connection,
    plan: Plan,
    staged_rows: int,
    has_protected_keys: bool,
    key_range: str = "true",
    add: bool = False,
    also: str = "",
) -> ChangeSet:
    """Compare the stage with the rows of the table that `key_range` is true of. With `add`, add to earlier changes.

    `also` is an INSERT that is to see the table at the very same moment.
    """
    statements = [diff_sql(plan, staged_rows, key_range, add, also)]
    if has_protected_keys:
        key = ", ".join(f"t.{column.sql}" for column in plan.key)
        statements.append(f"analyze {PROTECTED_KEYS}")
        statements.append(_SPARE_PROTECTED_KEYS.format(table=plan.table.sql, key=key, same_key=plan.same_key_sql))
    statements.append(_count_sql(plan, CHANGES))
    [(to_insert, to_update, to_delete)] = run(conn, "; ".join(statements)).set_result(-1)
    return ChangeSet(CHANGES, to_insert, to_update, to_delete)


def recount_writes(conn: Connection, plan: Plan, changes: ChangeSet) -> ChangeSet:
    """Count the inserts and updates again, after some were taken out."""
    [(to_insert, to_update, _)] = run(conn, _count_sql(plan, changes.relation))
    return replace(changes, to_insert=to_insert, to_update=to_update)


def diff_sql(plan: Plan, staged_rows: int, key_range: str, add: bool, also: str = "") -> str:
    """Return the statements that put the differences into `CHANGES`, which they create unless they `add` to it."""
    statements = [create_sql(STAGE, plan.columns)]
    if staged_rows > FEW_ROWS:
        # Without figures for the stage, the planner takes its keys to repeat, and hashes the table however large.
        analyzed = [*(column.stage_name for column in plan.key), "line"]
        statements.append(f"analyze {STAGE} ({', '.join(analyzed)})")
    query = _diff_by_key(plan, key_range) if plan.key else _diff_by_whole_rows(plan, key_range)
    with_clause = f"with also as ({also})" if also else ""
    if add:
        statements.append(f"{with_clause} insert into {CHANGES} {query}")
    else:
        statements.append(f"create temp table {CHANGES} on commit drop as {with_clause} {query}")
    return "; ".join(statements)


def _count_sql(plan: Plan, changes: str) -> str:
    """A line counts once, even where the table has its key twice."""
    return _COUNT.format(changes=changes, distinct="" if plan.key_is_unique else "distinct")


def _diff_by_key(plan: Plan, key_range: str) -> str:
    stored = stored_rows(plan, key_range)
    stored_key = [column.stage_name for column in plan.key]
    if plan.deletes and not plan.key_is_unique:
        stored = _FIRST_COPY_OF_EACH_KEY.format(rows=stored, key=stage_names(plan.key), first_column=stored_key[0])
        stored_key[0] = "key_if_first"
    return _diff(plan, STAGE, stored, match_sql(plan, stored_key), differs_sql(plan))


def _diff_by_whole_rows(plan: Plan, key_range: str) -> str:
    staged = _NUMBERED_COPIES.format(rows=STAGE, values=staged_values(plan.compared))
    stored = _NUMBERED_COPIES.format(rows=f"({stored_rows(plan, key_range)})", values=stage_names(plan.compared))
    return _diff(plan, f"({staged})", stored, match="s.image = t.image and s.copy = t.copy", differs="false")


def _diff(plan: Plan, staged: str, stored: str, match: str, differs: str) -> str:
    values = ", ".join(f"s.{column.stage_name}" for column in plan.columns)
    join = "full" if plan.deletes else "left"
    deleted = plan.deleted_column
    is_not_deleted_yet = f"(s.line is not null or t.{deleted.stage_name} is null)" if deleted else "true"
    old_row = "t.old_row"
    old_table = "t.old_table"
    if not _needs_addresses(plan):  # the scan then passes its rows on as they are, which halves its time
        old_row = f"case when t.{plan.key[0].stage_name} is distinct from null then {_NO_ADDRESS} end"
        old_table = "null::oid"
    return _DIFF.format(
        old_row=old_row,
        old_table=old_table,
        is_not_deleted_yet=is_not_deleted_yet,
        values=values,
        staged=staged,
        join=join,
        stored=stored,
        match=match,
        differs=differs,
    )


def _needs_addresses(plan: Plan) -> bool:
    return plan.deletes or not plan.key_is_unique_within_bounds


def stored_rows(plan: Plan, key_range: str, also: Sequence[str] = ()) -> str:
    """Return a query for the table's rows that the file can meet, under the stage's names. `also` adds columns."""
    # Rows in compressed storage have no ctid, so it is read only where it is used.
    address = "t.ctid" if _needs_addresses(plan) else _NO_ADDRESS
    values = [f"{column.in_table_sql}::{column.base_type} as {column.stage_name}" for column in plan.compared]
    return f"""select {address} as old_row, t.tableoid as old_table, {", ".join([*values, *also])}
               from {plan.table.sql} t
               where {plan.within_bounds_sql} and {key_range}"""


def match_sql(plan: Plan, stored_key: Sequence[str]) -> str:
    """Return SQL that is true where a staged row has the key that these columns of `stored_rows` hold."""
    return " and ".join(f"{column.staged()} = t.{name}" for column, name in zip(plan.key, stored_key, strict=True))


def differs_sql(plan: Plan) -> str:
    """Return SQL that is true where a staged row differs from the one of `stored_rows` with its key.

    `is distinct from` is faster, but fails on json and misses a change of case in citext. `*<>` does neither.
    """
    columns = [column for column in plan.compared if plan.may_differ(column)]
    tests = [
        f"{column.staged()} is distinct from t.{column.stage_name}"
        for column in columns
        if column.equal_implies_same_text
    ]
    others = [column for column in columns if not column.equal_implies_same_text]
    if others:
        stored = ", ".join(f"t.{column.stage_name}" for column in others)
        tests.append(f"row({staged_values(others)})::record *<> row({stored})::record")
    return " or ".join(tests) or "false"
