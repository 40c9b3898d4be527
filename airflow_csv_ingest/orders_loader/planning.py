"""Reading the file's header, and making the plan from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from airflow_csv_ingest.errors import FeedError
from airflow_csv_ingest.orders_loader import expressions, new_columns
from airflow_csv_ingest.orders_loader.column_map import ColumnMap
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.plan import ColumnSource, JournalTables, Plan, PlanColumn
from airflow_csv_ingest.postgres import ddl
from airflow_csv_ingest.postgres.encoding import database_encoding
from airflow_csv_ingest.reading import ColumnSpec, DeliveryReader
from airflow_csv_ingest.reading.columns import DELETE_FLAG


@dataclass(frozen=True)
class OpenedFile:
    reader: DeliveryReader
    plan: Plan
    added_columns: Sequence[str]
    """Those that the table gets for this file."""
    ignored_columns: Sequence[str]
    """Names in the header that are not loaded."""
    notes: Sequence[str]


def open_file(placement: Placement) -> OpenedFile:
    """Read the header, make the plan, and work out the feed's expressions.

    New columns are added if the table is new, and else only pretended.
    """
    columns = placement.columns
    reader = open_reader(placement, columns)
    added = new_columns.columns_to_add(columns, reader.header)
    pretended: Sequence[str] = ()
    if added:
        if columns.table.is_new:
            table = ddl.add_columns_to_new_table(placement.ledger.conn, columns.table, added)
        else:
            table = new_columns.pretend(columns.table, added)
            pretended = added
        columns = replace(columns, table=table)
        reader = open_reader(placement, columns)
    plan = _make_plan(columns, [spec for spec in reader.columns if spec.options.store], pretended)
    if columns.feed.target.undo_for and plan.table.is_readable and not pretended:
        ledger = placement.ledger
        tables = JournalTables(placement.load_id, ledger.sql_name("changes"), ledger.sql_name("own_writes"))
        plan = replace(plan, journal=tables)
    if plan.deleted_column and not (plan.table.is_new or plan.key_is_unique_within_bounds):
        raise FeedError(f"target.deleted_column needs one row for each key, so give {plan.table} a unique index on it")
    expressions.derive(placement.ledger.conn, columns, reader, plan.key_names)
    return OpenedFile(
        reader=reader,
        plan=plan,
        added_columns=added,
        ignored_columns=[name for name in reader.header.extras.values() if name],
        notes=new_columns.notes_on_ignored(reader.header),
    )


def open_reader(placement: Placement, columns: ColumnMap) -> DeliveryReader:
    """Find the header, and the place in it of each column that the feed loads."""
    attempt = placement.attempt
    history = placement.history
    supplied_before = {name for load in (history.last_of_name, history.previous) if load for name in load.columns}

    def report_progress(bytes_read: int) -> None:
        if attempt.progress and attempt.checksums:
            attempt.progress(bytes_read / attempt.checksums.size)

    return DeliveryReader(
        attempt.parts,
        attempt.feed.format,
        columns.column_specs(placement.load_id, supplied_before, placement.mode.next_day(attempt.delivery, history)),
        database_encoding=database_encoding(placement.ledger.conn),
        on_bytes=report_progress,
    )


def _make_plan(columns: ColumnMap, supplied: Sequence[ColumnSpec], pretended: Sequence[str]) -> Plan:
    mode = columns.mode
    by_name = {spec.name: _plan_column(columns, spec, stored=spec.name not in pretended) for spec in supplied}
    key = _choose_key(columns, set(by_name) - set(columns.bookkeeping))
    if columns.named("deleted_column") and not key:
        raise FeedError("target.deleted_column needs a key, by which a row can return. Set target.key")
    version = columns.named("version")
    if version and by_name[version].type.kind in ("other", "boolean", "uuid", "text"):
        raise FeedError(f"target.version: {version} is {by_name[version].type.name}. It needs a number or a time")
    return Plan(
        table=columns.table,
        columns=tuple(by_name.values()),
        key=tuple(by_name[name] for name in key),
        validity=tuple(by_name[name] for name in columns.validity_columns),
        version=by_name[version] if version else None,
        bounds=columns.bounds,
        feed_wide_values={
            name: value for name, value in columns.feed_wide_values.items() if name not in columns.bounds
        },
        matches_rows=not mode.only_inserts,
        deletes=mode.replaces,
        keeps_key_history=mode.keeps_key_history,
        duplicates=columns.feed.target.duplicates,
        max_bad_rows=columns.feed.checks.max_bad_rows,
    )


def _plan_column(columns: ColumnMap, spec: ColumnSpec, stored: bool) -> PlanColumn:
    source = _source_of(columns, spec)
    return replace(
        PlanColumn.of(columns.column(spec.name), source),
        stored=stored and source != "delete_flag",
        compared=source not in ("load_id", "validity", "delete_flag"),
        rounded=spec.options.round,
        is_secret=spec.is_secret,
    )


def _source_of(columns: ColumnMap, spec: ColumnSpec) -> ColumnSource:
    sources: dict[str | None, ColumnSource] = {
        columns.load_id_column: "load_id",
        columns.day_column: "day",
        columns.named("deleted_column"): "deleted",
        DELETE_FLAG: "delete_flag",
        **dict.fromkeys(columns.validity_columns, "validity"),
    }
    return sources.get(spec.name, "file" if spec.constant is None else "constant")


def _choose_key(columns: ColumnMap, supplied: set[str]) -> list[str]:
    """Choose the columns that identify a row. There may be none, unless the mode keeps a key history."""
    mode = columns.mode
    key = columns.intended_key
    is_declared = bool(columns.feed.target.key)
    missing = [name for name in key if name not in supplied]
    if key and not missing:
        return key
    if not is_declared and not mode.only_inserts and (unique := _only_unique_index(columns, supplied)):
        return unique
    if not is_declared and not mode.keeps_key_history:
        return []
    if not key:
        raise FeedError(f"{mode.name} needs a key, and {columns.table} has no primary key. Set target.key")
    is_generated = columns.table.columns[missing[0]].always_generated
    why = "is GENERATED ALWAYS" if is_generated else "comes from neither the file nor the feed"
    raise FeedError(f"the key column {missing[0]} {why}. Set target.key to columns that the file has")


def _only_unique_index(columns: ColumnMap, supplied: set[str]) -> list[str]:
    """Return the columns of the one unique index that the file supplies, or none if there are several."""
    usable = [index.columns for index in columns.table.indexes if index.unique and set(index.columns) <= supplied]
    if len(set(map(frozenset, usable))) != 1:
        return []
    return [name for name in usable[0] if name]
