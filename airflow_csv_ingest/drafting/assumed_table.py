"""The table that a sample is read for, where there is no database to describe the real one."""

from collections.abc import Sequence

from airflow_csv_ingest.drafting.type_names import built_in_type
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader import Delivery
from airflow_csv_ingest.orders_loader.column_map import ColumnMap
from airflow_csv_ingest.orders_loader.modes import mode_of
from airflow_csv_ingest.postgres.catalog import Table, TableColumn
from airflow_csv_ingest.reading import ColumnType, comparable

UNKNOWN_TYPE = ColumnType("text", "unknown")
"""Takes any value."""
_DATE = ColumnType("date", "date")
_BIGINT = ColumnType("integer", "bigint")


def assumed_columns(feed: Feed, delivery: Delivery, headings: Sequence[str]) -> ColumnMap:
    """Map the feed onto a table with its `columns`. `headings` stand in for a table that it does not describe."""
    types = _types(feed, headings)
    columns = {
        name: TableColumn(number, name, type, type.name, type.name, type.name)
        for number, (name, type) in enumerate(types.items(), 1)
    }
    unstored = {name: columns.pop(name) for name in feed.unstored}
    schema, table_name = feed.target.schema_and_name
    table = Table(
        schema=schema or "public",
        name=table_name,
        columns=columns,
        indexes=(),
        deferrable={},
        deferrable_foreign_keys=(),
        self_references=(),
        has_triggers_or_rules=False,
        has_row_security=False,
        is_readable=True,
        has_children=False,
        cascades_on_delete=False,
        blanks_on_update=False,
    )
    return ColumnMap(feed, mode_of(feed.target), table, delivery, unstored)


def _types(feed: Feed, headings: Sequence[str]) -> dict[str, ColumnType]:
    """Give a type to each column that the feed or the header names."""
    target = feed.target
    types = {name: built_in_type(column.type or "") or UNKNOWN_TYPE for name, column in feed.columns.items()}
    spellings = {comparable(name): name for name in types}

    def assume(name: str | None, type: ColumnType) -> None:
        if name:
            name = spellings.setdefault(comparable(name), name)
            if types.get(name, UNKNOWN_TYPE) == UNKNOWN_TYPE:
                types[name] = type

    for name in (*target.key, target.version):
        assume(name, UNKNOWN_TYPE)
    assume(target.day_column, _DATE)
    assume(target.deleted_column, _DATE)
    assume(target.load_id_column, _BIGINT)
    if mode_of(target).keeps_versions:
        assume(target.valid_from, _DATE)
        assume(target.valid_to, _DATE)
    if not feed.lists_file_columns:
        for heading in headings:
            assume(heading, UNKNOWN_TYPE)
    return types
