"""The columns of a file that the feed does not know: refused, ignored, or added to the table.

`alter table` shuts readers out until its transaction ends. So the load is first rehearsed with the columns only
pretended. If the file would load, they are added in a short transaction of their own, and the load begins again.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.models import MAX_COLUMNS
from airflow_csv_ingest.feed.units import MAX_NAME_BYTES
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.orders_loader.column_map import ColumnMap
from airflow_csv_ingest.postgres import Connection, ddl
from airflow_csv_ingest.postgres.catalog import Table, TableColumn, describe
from airflow_csv_ingest.postgres.transaction import transaction
from airflow_csv_ingest.reading import ColumnType, comparable
from airflow_csv_ingest.reading.header import Header


class RehearsalPassed(Exception):
    """Ends a rehearsal that went well, which also undoes it."""

    def __init__(self, new_columns: Sequence[str]) -> None:
        self.new_columns = new_columns


def columns_to_add(columns: ColumnMap, header: Header) -> list[str]:
    """Return a name for each column that the table is to get. Refuses the file if `format.extra_columns` says so."""
    policy = columns.feed.format.extra_columns
    line = header.data_line - 1
    not_in_table = {
        position: name for position, name in header.extras.items() if not (name and columns.table.find_column(name))
    }
    unknown = header.extras if columns.declared else not_in_table
    if policy == "refuse" and unknown:
        cause = f"the header has {_listed(unknown)}, which the feed does not know (format.extra_columns is refuse)"
        raise ValidationError(cause, line=line)
    if policy != "add":
        return []

    headings = [name for name in not_in_table.values() if name]
    counts = Counter(comparable(_snake_case(heading)) for heading in headings)
    names = []
    for heading in headings:
        name = _snake_case(heading)
        is_repeated = counts[comparable(name)] > 1
        if comparable(name) != comparable(heading):  # it must match this heading again tomorrow
            name = heading
        if is_repeated or len(name.encode()) > MAX_NAME_BYTES or "\0" in heading:
            cause = f"cannot add the column {heading!r}: its name is repeated, or longer than {MAX_NAME_BYTES} bytes"
            raise ValidationError(f"{cause}. Declare it under `columns`, with `from`", line=line)
        names.append(name)
    return names


def notes_on_ignored(header: Header) -> list[str]:
    return [f"ignored {_listed(header.extras)}"] if header.extras else []


def pretend(table: Table, names: Sequence[str]) -> Table:
    """Describe the table as if it had these text columns, under numbers that no real column has."""
    pretended = {
        name: TableColumn(MAX_COLUMNS + place, name, ColumnType("text", "text"), "text", "text", "text", added=True)
        for place, name in enumerate(names, 1)
    }
    return replace(table, columns={**table.columns, **pretended})


def add_to_table(conn: Connection, feed: Feed, names: Sequence[str]) -> None:
    """Add the columns in a transaction of their own, unless another load has just done so."""
    with transaction(conn, feed.target.lock_timeout) as own_transaction:
        ledger, _ = Ledger.lock_and_open(own_transaction, feed)
        table = describe(conn, ledger.table.schema, ledger.table.name)
        missing = [name for name in names if table and not table.find_column(name)]
        if table and missing:
            ddl.add_columns_between_readers(conn, table, missing, patience=feed.target.lock_timeout)


def _snake_case(heading: str) -> str:
    return re.sub(r"\W+", "_", heading).strip("_").lower()


def _listed(headings: Mapping[int, str]) -> str:
    names = [repr(name) if name else f"unnamed field {position + 1}" for position, name in headings.items()]
    noun = "the columns" if len(names) > 1 else "the column"
    return f"{noun} {', '.join(names):.1000}"
