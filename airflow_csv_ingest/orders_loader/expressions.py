"""Having the server work out a feed's `sql` and `where`, for one batch of rows at a time."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import psycopg
import pyarrow as pa

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.document import KeyPath
from airflow_csv_ingest.feed.expressions import ROW_ALIAS, columns_used
from airflow_csv_ingest.orders_loader.column_map import ColumnMap
from airflow_csv_ingest.postgres import Connection, copy_binary, literal, quoted, run
from airflow_csv_ingest.postgres.catalog import TableColumn
from airflow_csv_ingest.postgres.copy_writer import CopyChunk, Destination, copy_chunks
from airflow_csv_ingest.postgres.errors import ROW_ERRORS, is_row_error
from airflow_csv_ingest.postgres.transaction import temporary
from airflow_csv_ingest.reading import DeliveryReader, arrays
from airflow_csv_ingest.reading.columns import DELETE_FLAG
from airflow_csv_ingest.reading.derived import WHERE, Expression, Result

_RESULTS = temporary("results")
_INPUTS_OF_WHERE = temporary("inputs_of_where")
_INPUTS_OF_COLUMNS = temporary("inputs_of_columns")
_NUMBER_TYPES = {psycopg.postgres.types[name].oid for name in ("int2", "int4", "int8", "numeric", "float4", "float8")}
_MIN_ROWS_TO_DEDUPLICATE = 4000
_CONDITIONS: dict[str | None, KeyPath] = {WHERE: ("target", "where"), DELETE_FLAG: ("target", "delete_when")}
_NULL = 0xFF  # in place of a text; UTF-8 has no such byte

# A result must not depend on who connects.
_SETTINGS = """
    select set_config('timezone', $1, true), set_config('datestyle', $2, true),
           set_config('intervalstyle', 'postgres', true), set_config('bytea_output', 'hex', true)"""

# A WHERE clause takes no aggregate, window function or set of rows, all of which would see only one batch.
_VALIDATE = """
    select (
        {sql}
    ) from {rows} where (
        {sql}
    ) {test} limit 0"""

# All results of an expression as one text, parted by NULs, which spares a Python object for each row.
# A temporary table that is only filled once gives its rows in the order in which they came.
_JOINED_TEXTS = "string_agg(coalesce(textsend(({}\n)::text), decode('ff', 'hex')), decode('00', 'hex'))"

_ROW_BY_ROW = f"""
    declare
        _csv_ingest_input record;
        _csv_ingest_result text;
        _csv_ingest_error text;
    begin
        create temp table {_RESULTS} (result text, error text);
        for _csv_ingest_input in select * from {{inputs}} loop
            begin
                _csv_ingest_error := null;
                select ({{sql}}
                )::text into _csv_ingest_result from (select {{values}}) {ROW_ALIAS};
            exception when {ROW_ERRORS} or cardinality_violation then
                _csv_ingest_result := null;
                _csv_ingest_error := {{error}};
            end;
            insert into {_RESULTS} values (_csv_ingest_result, _csv_ingest_error);
        end loop;
    end"""
_MESSAGE = "regexp_replace(left(sqlerrm, 200), '[[:space:]]+', ' ', 'g')"
_CODE_ALONE = "'SQLSTATE ' || sqlstate"


def derive(conn: Connection, columns: ColumnMap, reader: DeliveryReader, key: Sequence[str]) -> None:
    """Give the reader the results for all rows. A mistake in an expression is raised before any row is read."""
    feed = columns.feed
    sql_by_column: dict[str | None, str] = {it.name: it.options.sql for it in reader.columns if it.options.sql}
    if feed.target.where:
        sql_by_column[WHERE] = feed.target.where
    if feed.target.where and feed.target.delete_when:  # a deleting row may lack the values that `where` tests
        sql_by_column[WHERE] = f"coalesce(({feed.target.where}\n), ({feed.target.delete_when}\n) or null)"
    if not sql_by_column:
        return
    supplied = [it.name for it in reader.columns if not it.options.sql and it.name not in columns.bookkeeping]
    absent = [name for name, options in columns.options.items() if options.optional and not options.sql]
    inputs = {name: columns.column(name) for name in (*supplied, *absent)}
    evaluator = _Evaluator(conn, feed, inputs, supplied)
    with conn.transaction(force_rollback=True):
        date_order = (feed.format.date_order or "ymd").upper()
        run(conn, _SETTINGS, feed.format.timezone or "UTC", f"ISO, {date_order}")
        expressions = []
        for name, sql in sql_by_column.items():
            at = _CONDITIONS.get(name) or ("columns", columns.name_in_feed(str(name)), "sql")
            expressions.append(evaluator.validate(name, sql, at))
        reader.derive(expressions, evaluator.evaluate, key)


class _Evaluator:
    """`inputs` are the columns that an expression may name. Those that are not `supplied` are null."""

    def __init__(
        self, conn: Connection, feed: Feed, inputs: Mapping[str, TableColumn], supplied: Sequence[str]
    ) -> None:
        self._conn = conn
        self._feed = feed
        self._inputs = inputs
        self._supplied = supplied
        self._is_immutable = cache(self._ask_if_immutable)

    def validate(self, column: str | None, sql: str, at: KeyPath) -> Expression:
        """Run an expression on no rows. A mistake in it is a `FeedError` at its key."""
        rows = f"(select {self._values({})} offset 0) {ROW_ALIAS}"
        try:
            cursor = run(
                self._conn,
                _VALIDATE.format(sql=sql, rows=rows, test="" if column in _CONDITIONS else "is null"),
                binary=True,
            )
        except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
            cause = error.diag.message_primary or str(error)
            if isinstance(error, psycopg.errors.UndefinedColumn):
                cause += f". The file and its name supply {', '.join(map(quoted, self._inputs)):.600}"
            raise self._feed.problem(at, cause) from None
        assert cursor.description
        gives_numbers = cursor.description[0].type_code in _NUMBER_TYPES
        return Expression(column, sql, tuple(columns_used(sql, self._supplied)), gives_numbers)

    def evaluate(self, expressions: Sequence[Expression], values: Mapping[str, pa.Array], count: int) -> list[Result]:
        """Work the expressions out for each row, or only for each value if they use one column that has few."""
        if not count:
            return [Result(arrays.texts_of(), arrays.texts_of()) for _ in expressions]
        if count > _MIN_ROWS_TO_DEDUPLICATE and len(values) == 1:
            [(name, column)] = values.items()
            if pa.types.is_string(column.type) or pa.types.is_integer(column.type):
                encoded = column.dictionary_encode(null_encoding="encode")
                distinct = encoded.dictionary
                if 2 * len(distinct) < count and all(map(self._is_immutable, expressions)):
                    results = self._evaluate_each(expressions, {name: distinct}, len(distinct))
                    return [Result(*(part.take(encoded.indices) for part in result)) for result in results]
        return self._evaluate_each(expressions, values, count)

    def _ask_if_immutable(self, expression: Expression) -> bool:
        """Tell whether equal inputs always give equal results. Only such an expression can be in an index."""
        create = f"create temp table {ROW_ALIAS} as select {self._values({})} limit 0"
        try:
            with self._conn.transaction(force_rollback=True):
                run(self._conn, f"{create}; create index on pg_temp.{ROW_ALIAS} ((({expression.sql}\n) is null))")
        except (psycopg.ProgrammingError, psycopg.NotSupportedError):
            return False
        return True

    def _evaluate_each(
        self, expressions: Sequence[Expression], values: Mapping[str, pa.Array], count: int
    ) -> list[Result]:
        """Work out all expressions in one query. Only one that fails is then tried row by row."""
        table = _INPUTS_OF_COLUMNS if expressions[0].column else _INPUTS_OF_WHERE
        fields = {name: f"input_{number}" for number, name in enumerate(values)}
        inputs = self._send(table, fields, values) if values else f"generate_series(1, {count})"
        if results := self._all_at_once(expressions, inputs, fields):
            return results
        results = []
        for expression in expressions:
            results += self._all_at_once([expression], inputs, fields) or [self._row_by_row(expression, inputs, fields)]
        return results

    def _send(self, table: str, fields: Mapping[str, str], values: Mapping[str, pa.Array]) -> str:
        definitions = ", ".join(f"{field} {self._inputs[name].stage_type}" for name, field in fields.items())
        create = f"create temp table if not exists {table} ({definitions}); truncate {table}"
        copy_chunks(self._conn, [CopyChunk(Destination(table, create), copy_binary.encode(list(values.values())))])
        return table

    def _all_at_once(
        self, expressions: Sequence[Expression], inputs: str, fields: Mapping[str, str]
    ) -> list[Result] | None:
        """Return None if an expression fails for any row."""
        texts = ", ".join(_JOINED_TEXTS.format(expression.sql) for expression in expressions)
        query = f"select {texts} from (select {self._values(fields)} from {inputs}) {ROW_ALIAS}"
        try:
            with self._conn.transaction():
                [row] = run(self._conn, query, binary=True)
        except psycopg.Error as error:
            if is_row_error(error) or isinstance(error, psycopg.errors.CardinalityViolation):
                return None
            raise
        return [Result(column, pa.nulls(len(column), pa.string())) for column in map(_split, row)]

    def _row_by_row(self, expression: Expression, inputs: str, fields: Mapping[str, str]) -> Result:
        of_the_row = {name: f"_csv_ingest_input.{fields[name]}" for name in expression.inputs}
        may_quote_a_secret = not self._feed.unstored.keys().isdisjoint(expression.inputs)
        body = _ROW_BY_ROW.format(
            inputs=inputs,
            sql=expression.sql,
            values=self._values(of_the_row),
            error=_CODE_ALONE if may_quote_a_secret else _MESSAGE,
        )
        with self._conn.transaction(force_rollback=True):
            run(self._conn, f"do {literal(body)}")
            both = f"select {_JOINED_TEXTS.format('result')}, {_JOINED_TEXTS.format('error')} from {_RESULTS}"
            [row] = run(self._conn, both, binary=True)
        return Result(*map(_split, row))

    def _values(self, fields: Mapping[str, str]) -> str:
        """Return SQL that gives each input its own name and type. One that is not among `fields` is null."""
        values = [f"{fields.get(name, 'null')}::{it.base_type} as {it.sql}" for name, it in self._inputs.items()]
        return ", ".join(values)


def _split(joined: bytes) -> pa.Array:
    """Cut what `_JOINED_TEXTS` gives into its texts."""
    data = np.frombuffer(joined + b"\0", np.uint8)
    ends = arrays.positions_of(data == 0)
    starts = np.append(0, ends[:-1] + 1)
    present = data[starts] != _NULL
    texts = arrays.slices(data, starts[present], ends[present])
    return texts if present.all() else arrays.spread(texts, present)
