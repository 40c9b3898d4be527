"""How a feed's columns map onto its table, as far as that is known before the file's header is read."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from airflow_csv_ingest.errors import FeedError, ValidationError
from airflow_csv_ingest.feed import Column, Feed, Period
from airflow_csv_ingest.feed.expressions import columns_used
from airflow_csv_ingest.feed.models import MAX_COLUMNS
from airflow_csv_ingest.feed.pattern import FIELD, fill
from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger import Footprint
from airflow_csv_ingest.orders_loader.day_column import DayColumn
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.modes import Mode
from airflow_csv_ingest.postgres.catalog import Table, TableColumn
from airflow_csv_ingest.reading import ColumnSpec
from airflow_csv_ingest.reading.columns import DELETE_FLAG, ColumnType, ValueRange
from airflow_csv_ingest.reading.file_columns import read_constant
from airflow_csv_ingest.reading.types.converters import as_text

_DELETE_FLAG = TableColumn(
    number=9 * MAX_COLUMNS,
    name=DELETE_FLAG,
    type=ColumnType("boolean", "boolean"),
    declared_type="boolean",
    base_type="boolean",
    unsized_type="boolean",
)


@dataclass(frozen=True)
class ColumnMap:
    """All names that it gives are the table's own, however the feed spells them."""

    feed: Feed
    mode: Mode
    table: Table
    delivery: Delivery
    unstored: Mapping[str, TableColumn]
    """The columns with `store: false`, described as if a table had them."""

    @cached_property
    def declared(self) -> dict[str, Column]:
        """The feed's `columns` that are stored."""
        return {name: options for name, options in self.options.items() if options.store}

    @cached_property
    def options(self) -> dict[str, Column]:
        """All of the feed's `columns`, in their order."""
        columns = self.feed.columns.items()
        return {self._resolve(name, "columns") if options.store else name: options for name, options in columns}

    def column(self, name: str) -> TableColumn:
        if name == DELETE_FLAG:
            return _DELETE_FLAG
        return self.unstored.get(name) or self.table.columns[name]

    def name_in_feed(self, name: str) -> str:
        """Return how `columns` spells a name."""
        return dict(zip(self.options, self.feed.columns, strict=False))[name]

    @cached_property
    def day_column(self) -> str | None:
        """The column that gets the file's day. Under `target.window` the file fills it, so there is none."""
        return None if self.feed.target.window else self.named("day_column")

    @cached_property
    def window_column(self) -> str | None:
        return self.named("day_column") if self.feed.target.window else None

    @cached_property
    def validity_columns(self) -> list[str]:
        """The columns that say from when and until when a version holds, in a mode that has them."""
        keys = ["valid_from", "valid_to"] if self.mode.keeps_versions else []
        return [self._resolve(getattr(self.feed.target, key), f"target.{key}") for key in keys]

    @cached_property
    def bookkeeping(self) -> list[str]:
        """The columns whose values say nothing of the file's content."""
        names = [self.load_id_column, self.named("deleted_column"), *self.validity_columns]
        return [name for name in names if name]

    def named(self, target_key: str) -> str | None:
        """Return the column that a key of `target` names."""
        name = getattr(self.feed.target, target_key)
        return self._resolve(name, f"target.{target_key}") if name else None

    @cached_property
    def load_id_column(self) -> str | None:
        if name := self.feed.target.load_id_column:
            return self._resolve(name, "target.load_id_column")
        default = self.mode.default_load_id_column
        return default if default in self.table.columns and default not in self.declared else None

    @cached_property
    def intended_key(self) -> list[str]:
        """The key that we expect to use. Planning picks another if the file lacks these columns."""
        declared = [self._resolve(name, "target.key") for name in self.feed.target.key]
        if not declared:
            return self.table.primary_key
        key = self.mode.key(list(dict.fromkeys(declared)), list(self.scope), self.table)
        if self.window_column and self.window_column not in key and not self.table.is_unique_by([*self.scope, *key]):
            return [self.window_column, *key]  # as without a window, each day has keys of its own
        return key

    @cached_property
    def fixed_texts(self) -> dict[str, str]:
        """The text of each `value` column, and of the day column, for this delivery."""
        texts = {name: self._filled(name, template) for name, template in self._templates.items()}
        if self.day_column:
            texts[self.day_column] = self.days_in(self.day_column).text(self.delivery.period)
        return texts

    @cached_property
    def fixed_values(self) -> dict[str, str]:
        """Those texts, each in the one spelling by which the ledger compares them."""
        values = {}
        for name, text in self.fixed_texts.items():
            spec = ColumnSpec(name, self.table.columns[name].type, self.declared.get(name, Column()), constant=text)
            values[name] = as_text(read_constant(spec))[0].as_py()
        return values

    @cached_property
    def scope(self) -> dict[str, str]:
        return self._values_of(self._resolve(name, "target.scope") for name in self.feed.target.scope)

    @cached_property
    def bounds(self) -> Mapping[str, str]:
        """The values that mark the rows which this file stands for."""
        return self.mode.bounds(self.scope, self._values_of([self.day_column] if self.day_column else []))

    @cached_property
    def feed_wide_values(self) -> dict[str, str]:
        """The `value` columns that the feed spells out, and that are therefore the same for all its files."""
        return self._values_of(name for name, template in self._templates.items() if not FIELD.search(template))

    @cached_property
    def footprint(self) -> Footprint:
        not_by_day = [name for name, template in self._templates.items() if not re.search(r"\{date[:}]", template)]
        key_is_sure = self.feed.target.key or not any(self.table.columns[it].has_default for it in self.intended_key)
        fixed_in_key = [name for name in self.fixed_values if name in self.intended_key and key_is_sure]
        return Footprint(
            fixed_values=self.fixed_values,
            day_independent=self._values_of(not_by_day),
            scope=self.scope,
            reach=self.mode.reach(self.bounds, self._values_of(fixed_in_key)),
            ignores_case=not all(self.table.columns[name].has_exact_equality for name in self.fixed_values),
        )

    def column_specs(self, load_id: int, supplied_before: Collection[str], next_day: date | None) -> list[ColumnSpec]:
        """Tell the reader which columns to look for.

        `supplied_before` are those that the feed's last files had. `next_day` is that of the next loaded file.
        """
        constants: dict[str, str | None] = dict(self.fixed_texts)
        for name, day in zip(self.validity_columns, (self.delivery.day, next_day), strict=False):
            self.days_in(name).require_ordered(self.mode.name)
            constants[name] = self.days_in(name).text(Period(day)) if day else None
        if deleted_column := self.named("deleted_column"):
            self.days_in(deleted_column).require_ordered("target.deleted_column")
            constants[deleted_column] = None
        if self.load_id_column:
            constants[self.load_id_column] = str(load_id)
        for name, options in self.feed.unstored.items():
            if options.value is not None:
                constants[name] = self._filled(name, options.value)
        specs = []
        for name in self._loadable_names(constants):
            column = self.column(name)
            options = self.options.get(name, Column())
            if column.always_generated and name in self.declared:
                raise FeedError(f"columns: {name} is GENERATED ALWAYS, so no file can fill it")
            if not column.always_generated:
                spec = ColumnSpec(
                    name=name,
                    type=column.type,
                    options=options,
                    expected=name not in constants and self._is_expected(column, supplied_before),
                    not_null=column.not_null or name == self.window_column,
                    always_null=name in constants and constants[name] is None,
                    allowed=self._days_of_the_window() if name == self.window_column else None,
                    needed_to_delete=name == self.named("version"),
                    constant=constants.get(name),
                    may_repeat_constant=name == self.day_column,
                    is_secret=not options.store or bool(columns_used(options.sql or "", self.unstored)),
                )
                specs.append(spec)
        if condition := self.feed.target.delete_when:
            flag = Column(sql=f"({condition}\n) is true")
            specs.append(ColumnSpec(DELETE_FLAG, _DELETE_FLAG.type, flag))
        return specs

    def days_in(self, name: str) -> DayColumn:
        return DayColumn(self.table.columns[name], self.feed.timezone)

    def _days_of_the_window(self) -> ValueRange | None:
        """Return the values that a window of a fixed length allows."""
        assert self.window_column
        column = self.days_in(self.window_column)
        column.require_ordered("target.window")
        length = self.feed.target.window
        if not isinstance(length, int):
            return None
        days = Days.ending_on(self.delivery.period.last_day, length)
        return ValueRange(*column.numbers(days), f"is outside this file's days, {days} (target.window)")

    @cached_property
    def _templates(self) -> dict[str, str]:
        """The `value` of each column that has one."""
        return {name: options.value for name, options in self.declared.items() if options.value is not None}

    @property
    def _lists_file_columns(self) -> bool:
        """Whether `columns` says what the file has. If not, the table's columns do."""
        return any(options.value is None and not options.sql for options in self.options.values())

    @property
    def _always_needed(self) -> list[str]:
        return [name for name in (self.window_column, self.named("version")) if name]

    def _loadable_names(self, constants: Iterable[str]) -> list[str]:
        if not self._lists_file_columns:
            return list(dict.fromkeys([*self.table.columns, *self.unstored]))
        names = [*self.options, *constants, *self._always_needed]
        if self.feed.format.extra_columns == "add":
            names += self.table.columns
        return list(dict.fromkeys(names))

    def _is_expected(self, column: TableColumn, supplied_before: Collection[str]) -> bool:
        """Tell whether a file that lacks this column is refused."""
        if column.name in (*self.feed.target.key, *self._always_needed):
            return True
        if self._lists_file_columns:
            return column.name in self.options and not self.options[column.name].optional
        return not column.added and (not column.has_default or column.name in supplied_before)

    def _filled(self, name: str, template: str) -> str:
        """Return a column's `value` with the fields of this delivery's name."""
        delivery = self.delivery
        if any(field not in ("date", *delivery.fields) for field, _ in FIELD.findall(template)):
            raise ValidationError(f"its name does not fit {self.feed.source.file}, so it gives no {name}")
        return fill(template, delivery.day, delivery.fields)

    def _values_of(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.fixed_values[name] for name in names}

    def _resolve(self, name: str, feed_key: str) -> str:
        """Return the table's own name for a column that the feed names under `feed_key`."""
        if column := self.table.find_column(name):
            return column.name
        raise FeedError(f"{feed_key}: {self.table} has no column {name!r}. It has {', '.join(self.table.columns):.600}")
