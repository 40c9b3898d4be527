"""How a feed's file maps onto its table: which columns are written, and which make the key and the scope."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from zoneinfo import ZoneInfo

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Column, Feed
from airflow_csv_ingest.feed.pattern import FIELD, fill
from airflow_csv_ingest.feed.units import MAX_NAME_BYTES
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.table import DEFAULT_LOAD_ID_COLUMN, Table, TableColumn
from airflow_csv_ingest.reading import ColumnSpec, Reader, comparable
from airflow_csv_ingest.reading.checking import read_constant
from airflow_csv_ingest.reading.types.converters import as_text


@dataclass(frozen=True)
class Layout:
    """What is known before the file is read. All names are the table's own."""

    feed: Feed
    table: Table
    delivery: Delivery

    @cached_property
    def declared(self) -> dict[str, Column]:
        return {self._named(name, "columns").name: options for name, options in self.feed.columns.items()}

    @cached_property
    def day_column(self) -> str | None:
        name = self.feed.target.day_column
        return name and self._named(name, "target.day_column").name

    @cached_property
    def load_id_column(self) -> str | None:
        if name := self.feed.target.load_id_column:
            return self._named(name, "target.load_id_column").name
        ours = self.feed.target.mode == "append" and DEFAULT_LOAD_ID_COLUMN not in self.declared
        return DEFAULT_LOAD_ID_COLUMN if ours and DEFAULT_LOAD_ID_COLUMN in self.table.columns else None

    @cached_property
    def constants(self) -> dict[str, str]:
        """The text of each `value` column, and of the day column."""
        delivery, texts = self.delivery, {}
        for name, options in self.declared.items():
            if options.value is None:
                continue
            if any(field not in ("date", *delivery.fields) for field, _ in FIELD.findall(options.value)):
                raise ValidationError(f"its name does not fit {self.feed.source.file}, so it gives no {name}")
            texts[name] = fill(options.value, delivery.day, delivery.fields)
        if self.day_column:
            midnight = datetime.combine(delivery.day, time(), ZoneInfo(self.feed.timezone))
            spellings = {"integer": f"{delivery.day:%Y%m%d}", "timestamptz": midnight.isoformat()}
            texts[self.day_column] = spellings.get(self.table.columns[self.day_column].type.kind, str(delivery.day))
        return texts

    @cached_property
    def scope(self) -> dict[str, str]:
        return self._canonical([self._named(name, "target.scope").name for name in self.feed.target.scope])

    @cached_property
    def bounds(self) -> dict[str, str]:
        """The values that mark the rows which this file stands for, and may delete."""
        by_day = self.feed.target.mode == "replace_day" and self.day_column
        return self.scope | self._canonical([by_day] if by_day else [])

    @cached_property
    def fixed_values(self) -> dict[str, str]:
        """The values that all rows of this file have."""
        return self._canonical(list(self.constants))

    @cached_property
    def reach(self) -> dict[str, str]:
        """The values outside which this file can neither update nor delete a row."""
        if self.feed.target.mode != "upsert":
            return self.bounds
        key = self.intended_key
        if not self.feed.target.key and any(self.table.columns[name].fills_itself for name in key):
            return {}  # the file may lack the primary key, and so have another
        return {name: value for name, value in self.fixed_values.items() if name in key}

    @cached_property
    def literals(self) -> dict[str, str]:
        """The `value` columns that the feed spells out, and so are the same for all its files."""
        values = {name: options.value for name, options in self.declared.items() if options.value is not None}
        return {name: self.fixed_values[name] for name, value in values.items() if not FIELD.search(value)}

    @cached_property
    def identity(self) -> dict[str, str]:
        """The constants that make equal bytes into different rows, such as a store. The day does not count."""
        values = {name: options.value for name, options in self.declared.items() if options.value is not None}
        return self._canonical([name for name, value in values.items() if not re.search(r"\{date[:}]", value)])

    @cached_property
    def intended_key(self) -> list[str]:
        target = self.feed.target
        if key := [self._named(name, "target.key").name for name in target.key]:
            per_scope = target.mode == "upsert" and not self.table.unique_by(key)  # the other modes have bounds
            return list(dict.fromkeys([*(name for name in self.scope if per_scope and name not in key), *key]))
        return [name for index in self.table.indexes if index.primary for name in index.columns if name]

    def wanted(self, load_id: int, supplied_before: Collection[str]) -> list[ColumnSpec]:
        constants = self.constants | ({self.load_id_column: str(load_id)} if self.load_id_column else {})
        listed = any(options.value is None for options in self.declared.values())
        names = [*self.declared, *constants] if listed else [*self.table.columns]
        if listed and self.feed.format.extra_columns == "add":
            names += self.table.columns
        wanted = []
        for column in (self.table.columns[name] for name in dict.fromkeys(names)):
            options = self.declared.get(column.name, Column())
            if column.always_generated:
                if column.name in self.declared:
                    raise FeedError(f"columns: {column.name} is GENERATED ALWAYS, so no file can fill it")
                continue
            if listed:
                expected = column.name in self.declared and not options.optional
            else:
                expected = not column.added and (not column.fills_itself or column.name in supplied_before)
            constant, is_day = constants.get(column.name), column.name == self.day_column
            expected = (expected or column.name in self.feed.target.key) and constant is None
            wanted.append(ColumnSpec(column.name, column.type, options, expected, column.not_null, constant, is_day))
        return wanted

    def key(self, supplied: Collection[str]) -> list[str]:
        """Choose the columns that identify a row. Outside `upsert` there may be none."""
        key, target = self.intended_key, self.feed.target
        missing = [name for name in key if name not in supplied or name == self.load_id_column]
        if key and not missing:
            return key
        if not target.key and (unique := self._only_unique_index(supplied)):
            return unique
        if target.mode == "upsert" and not key:
            raise FeedError(f"upsert needs a key, and {self.table} has no primary key. Set target.key")
        if target.mode == "upsert" or target.key:
            generated = self.table.columns[missing[0]].always_generated
            why = "is GENERATED ALWAYS" if generated else "comes from neither the file nor the feed"
            raise FeedError(f"the key column {missing[0]} {why}. Set target.key to columns that the file has")
        return []

    def _only_unique_index(self, supplied: Collection[str]) -> list[str]:
        """The columns of the one unique index that the file supplies. `append` matches no rows, so it needs none."""
        usable = set(supplied) - {self.load_id_column}
        indexes = [index.columns for index in self.table.indexes if index.unique and set(index.columns) <= usable]
        if self.feed.target.mode == "append" or len(set(map(frozenset, indexes))) != 1:
            return []
        return [name for name in indexes[0] if name]

    def _canonical(self, names: Sequence[str]) -> dict[str, str]:
        columns = (
            ColumnSpec(
                name, self.table.columns[name].type, self.declared.get(name, Column()), constant=self.constants[name]
            )
            for name in names
        )
        return {column.name: as_text(read_constant(column))[0].as_py() for column in columns}

    def _named(self, name: str, key: str) -> TableColumn:
        if column := self.table.column(name):
            return column
        raise FeedError(f"{key}: {self.table} has no column {name!r}. It has {', '.join(self.table.columns):.600}")


def extra_columns(layout: Layout, reader: Reader) -> tuple[list[str], list[str]]:
    """The columns to add to the table, and a note about those that are ignored."""
    policy, line = layout.feed.format.extra_columns, reader.header.data_line - 1
    extras = reader.header.extras
    known = {position for position, name in extras.items() if name and layout.table.column(name)}
    if policy == "refuse" and (unknown := {p: name for p, name in extras.items() if p not in known or layout.declared}):
        cause = f"the header has {_listed(unknown)}, which the feed does not know (format.extra_columns is refuse)"
        raise ValidationError(cause, line=line)
    new = {position: name for position, name in extras.items() if policy == "add" and name and position not in known}
    names = [re.sub(r"\W+", "_", name).strip("_").lower() for name in new.values()]
    counts = Counter(map(comparable, names))
    for index, (name, header) in enumerate(zip(names, new.values(), strict=True)):
        if comparable(name) != comparable(header):  # it must match this header again tomorrow
            names[index] = header
        if counts[comparable(name)] > 1 or len(names[index].encode()) > MAX_NAME_BYTES or "\0" in header:
            cause = f"cannot add the column {header!r}: its name is repeated, or longer than {MAX_NAME_BYTES} bytes"
            raise ValidationError(f"{cause}. Declare it under `columns`, with `from`", line=line)
    ignored = {position: name for position, name in extras.items() if position not in new}
    return names, [f"ignored {_listed(ignored)}"] if ignored else []


def _listed(columns: Mapping[int, str]) -> str:
    names = [repr(name) if name else f"unnamed field {position + 1}" for position, name in columns.items()]
    return f"the column{'s' if len(names) > 1 else ''} {', '.join(names):.1000}"
