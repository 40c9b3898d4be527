"""The steps for `target.version` and `target.delete_when`. Both work on the stage."""

from dataclasses import replace

from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn, staged_values
from airflow_csv_ingest.orders_loader.write.diff import CHANGES, ChangeSet
from airflow_csv_ingest.orders_loader.write.line_sets import LineSet, fetch_lines
from airflow_csv_ingest.orders_loader.write.server_faults import FAULTS
from airflow_csv_ingest.orders_loader.write.stage import STAGE
from airflow_csv_ingest.postgres import Connection, literal, run
from airflow_csv_ingest.postgres.transaction import temporary

DELETING = temporary("deleting")

# A row that is not written cannot be at fault, so its faults go too.
_DROP_STALE = f"""
    with stale as (
        delete from {STAGE} where line in (
            select s.line from {STAGE} s join {{table}} t on {{same_key}} and t.{{version}} > {{staged_version}}
            union all {{deleted_since}})
        returning line
    ), no_longer_faulty as (
        delete from {FAULTS} where line in (table stale)
    )"""

# Spelling a key as the ledger does takes time, so that is done only if the ledger has any key of this kind.
# Outside the `case`, old statistics could make the planner expect one key, and read the stage again for each.
_DELETED_SINCE = f"""
    select s.line from {STAGE} s join {{deleted_keys}} d on d.key = {{key}}
    where case when {{is_of_the_table}} and d.load_id >= {{emptied_before}}
               then d.version::{{version_type}} > {{staged_version}} end
      and exists (select from {{deleted_keys}} d where {{is_of_this_kind}} and {{is_of_the_table}})"""

# A key is an array, and the hash that a purge leaves is a string. Booleans sort between the two.
_IS_A_KEY = "d.key > 'true'"
_IS_A_HASH = "d.key < 'false'"

_DROP_LOWER_VERSIONS = f"""
    with lower as (
        delete from {STAGE} where line in (
            select line
            from (select line, rank() over (partition by {{key}} order by {{version}} desc) from {STAGE} s) ranked
            where rank > 1)
        returning line
    )"""

_SET_ASIDE = f"""
    create temp table {DELETING} on commit drop as
    with deleting as (delete from {STAGE} where {{flag}} returning *) table deleting;
    analyze {DELETING}"""

_REMEMBER = f"""
    insert into {{deleted_keys}} (feed_id, key, version, load_id)
    select $1, {{key}}, to_jsonb({{version}}) #>> array[]::text[], $2 from {DELETING} s
    on conflict do nothing"""

_ADD_DELETES = f"""
    with found as (
        select s.line, t.ctid, t.tableoid from {DELETING} s join {{table}} t on {{same_key}} and {{is_live}}
    ), added as (
        insert into {CHANGES} (old_row, old_table) select ctid, tableoid from found
    )
    select count(*), count(distinct line) from found"""


def drop_stale_rows(ledger: Ledger, plan: Plan) -> LineSet:
    """Drop the rows whose key has a higher version in the table, or was deleted with one. Returns their lines."""
    if plan.version is None:
        return LineSet()
    run(ledger.conn, f"analyze {STAGE} ({', '.join(column.stage_name for column in plan.key)})")
    deleted_since = [
        _DELETED_SINCE.format(
            deleted_keys=ledger.sql_name("deleted_keys"),
            key=key,
            is_of_this_kind=is_of_this_kind,
            is_of_the_table=_is_of_the_table(ledger),
            emptied_before=ledger.state.emptied_at_load_id,
            version_type=plan.version.stage_type,
            staged_version=plan.version.staged(),
        )
        for key, is_of_this_kind in ((_key_as_json(plan), _IS_A_KEY), (_hash_as_json(plan), _IS_A_HASH))
    ]
    statement = _DROP_STALE.format(
        table=plan.table.sql,
        same_key=plan.same_key_sql,
        version=plan.version.sql,
        staged_version=plan.version.staged(),
        deleted_since=" union all ".join(deleted_since),
    )
    return fetch_lines(ledger.conn, "stale", statement)


def drop_lower_versions(conn: Connection, plan: Plan) -> LineSet:
    """Keep of each key only the rows with its highest version. Returns the lines of the others."""
    if plan.version is None:
        return LineSet()
    statement = _DROP_LOWER_VERSIONS.format(key=staged_values(plan.key), version=plan.version.staged())
    return fetch_lines(conn, "lower", statement)


def clear_faults_of_deleting_rows(conn: Connection, plan: Plan) -> None:
    """Such a row is not written, so it breaks no constraint."""
    if plan.delete_flag:
        deleting = f"select line from {STAGE} where {plan.delete_flag.stage_name}"
        run(conn, f"delete from {FAULTS} where line in ({deleting})")


def set_deleting_rows_aside(ledger: Ledger, plan: Plan, load_id: int) -> None:
    """Take them out of the stage, and keep the version of each in the ledger."""
    assert plan.delete_flag
    run(ledger.conn, _SET_ASIDE.format(flag=plan.delete_flag.stage_name))
    if plan.version:
        deleted_keys = ledger.sql_name("deleted_keys")
        remember = _REMEMBER.format(deleted_keys=deleted_keys, key=_key_as_json(plan), version=plan.version.staged())
        run(ledger.conn, remember, ledger.state.feed_id, load_id)


def with_deletes(conn: Connection, plan: Plan, changes: ChangeSet) -> tuple[ChangeSet, int]:
    """Add the deletes of the rows that were set aside. Also return how many of those have found a row."""
    statement = _ADD_DELETES.format(table=plan.table.sql, same_key=plan.same_key_sql, is_live=plan.is_live_sql)
    [(rows, lines)] = run(conn, statement)
    return replace(changes, to_delete=rows), lines


def is_its_delete_sql(ledger: Ledger, plan: Plan) -> str:
    """Return SQL that is true where the row `d` of `deleted_keys` has a staged row's key, or its hash after a purge."""
    return f"d.key in ({_key_as_json(plan)}, {_hash_as_json(plan)}) and {_is_of_the_table(ledger)}"


def _is_of_the_table(ledger: Ledger) -> str:
    return f"d.feed_id = any ({literal(list(ledger.state.table_feed_ids))}::integer[])"


def _hash_as_json(plan: Plan) -> str:
    return f"to_jsonb(sha256(convert_to({_key_as_json(plan)}::text, 'UTF8')))"


def _key_as_json(plan: Plan) -> str:
    """Return SQL for a staged row's key, which is equal for equal keys under any settings."""
    key = sorted(plan.key, key=lambda column: column.name)
    return f"jsonb_build_array({', '.join(map(_comparable, key))})"


def _comparable(column: PlanColumn) -> str:
    if column.type.kind == "timestamptz":
        return f"{column.staged()} at time zone 'UTC'"
    if column.type.kind in ("integer", "numeric"):
        return f"trim_scale({column.staged()}::numeric)::text"
    if column.type.kind != "text":
        return f"s.{column.stage_name}"
    ignores_case = column.loose_collation or column.unsized_type.endswith("citext")
    return f"lower(s.{column.stage_name}::text)" if ignores_case else f"s.{column.stage_name}::text"
