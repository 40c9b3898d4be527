"""Reading a sample through a feed, as a load would, but with no database."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pyarrow as pa

from airflow_csv_ingest.drafting.assumed_table import UNKNOWN_TYPE, assumed_columns
from airflow_csv_ingest.errors import IngestError, ValidationError
from airflow_csv_ingest.feed import Feed, Format
from airflow_csv_ingest.feed.expressions import columns_used
from airflow_csv_ingest.orders_loader import new_columns
from airflow_csv_ingest.orders_loader.attempt import Attempt, contents_of
from airflow_csv_ingest.orders_loader.column_map import ColumnMap
from airflow_csv_ingest.orders_loader.local_file import delivery_of_local_file
from airflow_csv_ingest.orders_loader.options import DEFAULT_OPTIONS
from airflow_csv_ingest.orders_loader.recording import as_ingest_error
from airflow_csv_ingest.reading import BadRowReport, ColumnSpec, DeliveryReader, arrays, comparable
from airflow_csv_ingest.reading.header_candidates import likeliest_candidate
from airflow_csv_ingest.reading.reader import top_of

_SUM_GROUP = re.compile(r"\(\?P<sum_(\w+)>")


@dataclass(frozen=True)
class SampleReport:
    """A sample in which nothing was found that a load would refuse."""

    rows: int
    parts: Sequence[str]
    """The names of all that was read, if the sample is one part of a set."""
    notes: Sequence[str]
    unchecked: Sequence[str]
    """What a load would check too."""


@dataclass(frozen=True)
class _RowCheck:
    rows: int
    bad: BadRowReport
    doubtful: BadRowReport
    """The rows that are bad unless one of the feed's conditions lets them off."""


def check_samples(
    feed: Feed, files: Sequence[Path], day: date | None = None
) -> Iterator[tuple[Path, SampleReport | IngestError]]:
    """Read local files whole. Yield each with its report, or with the error that a load would raise.

    A part stands for its whole set, so further parts of that set are left out.
    """
    sets_done = set()
    for file in files:
        verdict: SampleReport | IngestError
        try:
            delivery = delivery_of_local_file(feed, file, day)
            if delivery.file.path in sets_done:
                continue
            if delivery.file.is_set:
                sets_done.add(delivery.file.path)
            with contents_of(feed, delivery) as contents:
                verdict = _check(Attempt(feed, delivery, DEFAULT_OPTIONS, None, contents).hashed())
        except (OSError, IngestError) as problem:
            verdict = as_ingest_error(problem, file.name)
        yield file, verdict


def _check(attempt: Attempt) -> SampleReport:
    feed = attempt.feed
    columns = assumed_columns(feed, attempt.delivery, _headings(attempt))
    specs = _column_specs(columns)
    format = _without_unknown_sums(feed.format, columns, specs)
    reader = DeliveryReader(attempt.parts, format, specs, database_encoding=None, on_bytes=lambda count: None)
    added = new_columns.columns_to_add(columns, reader.header)
    checked = _check_rows(columns, reader)
    _require_loadable(feed, reader, checked)
    return SampleReport(
        rows=checked.rows,
        parts=attempt.part_names or (),
        notes=list(_notes(attempt, reader, checked, added)),
        unchecked=list(_unchecked(attempt, reader)),
    )


def _headings(attempt: Attempt) -> list[str]:
    """Return the names in the sample's header, if the feed leaves its columns to the table."""
    feed = attempt.feed
    if feed.lists_file_columns:
        return []
    if not feed.format.header:
        cause = "without a header, only the table says what the fields are. List them here, or use load --dry-run"
        raise feed.problem(("columns",), cause)
    filled = [part for part in attempt.parts if not part.checksums.is_blank]
    if not filled:
        raise ValidationError("the file is empty", line=1)
    return likeliest_candidate(top_of(filled[0].content, feed.format), feed.format).names


def _column_specs(columns: ColumnMap) -> list[ColumnSpec]:
    """Return the columns that a load would look for, less those that the server works out."""
    specs = [
        spec for spec in columns.column_specs(load_id=0, supplied_before=(), next_day=None) if not spec.options.sql
    ]
    if columns.delivery.dated or columns.delivery.day_given:
        return specs
    return [_for_any_day(spec, columns.feed.format) for spec in specs]


def _for_any_day(spec: ColumnSpec, format: Format) -> ColumnSpec:
    """Let a column hold any day, since the sample's own is unknown."""
    if spec.may_repeat_constant and format.header:
        return replace(spec, constant=None, may_repeat_constant=False)
    return replace(spec, allowed=None)


def _without_unknown_sums(format: Format, columns: ColumnMap, specs: Sequence[ColumnSpec]) -> Format:
    """Stop the footer from checking the sum of a column whose numbers only the database knows."""
    if not isinstance(format.footer, str):
        return format
    unknown = {comparable(spec.name) for spec in specs if spec.type == UNKNOWN_TYPE}
    unknown |= {comparable(name) for name, options in columns.options.items() if options.sql}
    footer = _SUM_GROUP.sub(lambda group: "(" if comparable(group[1]) in unknown else group[0], format.footer)
    return format.model_copy(update={"footer": footer})


def _check_rows(columns: ColumnMap, reader: DeliveryReader) -> _RowCheck:
    names = [spec.name for spec in reader.columns]
    key = [name for name in columns.intended_key if name in names]
    excusable = _excusable_columns(columns.feed, names, key)
    rows = 0
    bad = BadRowReport()
    doubtful = BadRowReport()
    for batch in reader.batches(key):
        rows += batch.count
        if batch.faults is not None:
            is_doubtful = arrays.is_in(batch.faults["column_name"].combine_chunks(), *excusable)
            _add(bad, batch.faults.filter(arrays.to_arrow(~is_doubtful)))
            _add(doubtful, batch.faults.filter(arrays.to_arrow(is_doubtful)))
    return _RowCheck(rows, bad, doubtful)


def _add(report: BadRowReport, faults: pa.Table) -> None:
    if len(faults):
        report.add(faults)


def _excusable_columns(feed: Feed, names: Collection[str], key: Collection[str]) -> set[str]:
    """Return the columns whose value does not matter in a row that `where` filters, or that deletes its key."""
    target = feed.target
    if target.where:
        return set(names) - set(columns_used(target.where, names))
    if target.delete_when:
        return set(names) - {*columns_used(target.delete_when, names), *key, target.version}
    return set()


def _require_loadable(feed: Feed, reader: DeliveryReader, checked: _RowCheck) -> None:
    """Apply the guards that need no database."""
    checks = feed.checks
    if reader.findings.doubts and not feed.target.where:  # `where` may filter the lines in doubt
        doubt = reader.findings.doubts[0]
        part, line = reader.place_of(doubt.line)
        raise ValidationError(doubt.cause, file=part, line=line)
    if checked.bad.rows > checks.max_bad_rows.of(checked.rows):
        verdict = f"bad, and checks.max_bad_rows allows {checks.max_bad_rows}"
        raise ValidationError(_describe(checked.bad, checked.rows, verdict, reader))
    good = checked.rows - checked.bad.rows
    if good < checks.min_rows:
        raise ValidationError(f"it has {good:,} good rows, and checks.min_rows wants {checks.min_rows:,}")


def _describe(report: BadRowReport, rows: int, verdict: str, reader: DeliveryReader) -> str:
    summary = f"{report.rows:,} of its {rows:,} rows {'is' if report.rows == 1 else 'are'} {verdict}"
    return f"{summary}:\n{report.describe(details=False, name_line=reader.name_line)}"


def _notes(attempt: Attempt, reader: DeliveryReader, checked: _RowCheck, added: Sequence[str]) -> Iterator[str]:
    source = attempt.feed.source
    target = attempt.feed.target
    if source.pattern.dated and not attempt.delivery.dated:
        yield f"its name does not fit {source.file}, so no run would find it"
    if added:
        yield f"a load adds these columns, unless the table has them: {', '.join(added):.1000}"
    else:
        yield from new_columns.notes_on_ignored(reader.header)
    yield from reader.findings.notes
    yield from reader.findings.alarms
    for doubt in reader.findings.doubts:
        yield f"unless target.where filters it, {reader.name_line(doubt.line)}: {doubt.cause}"
    if checked.bad.rows:
        yield _describe(checked.bad, checked.rows, "bad, and would be set aside", reader)
    if checked.doubtful.rows:
        excuse = "target.where filters them" if target.where else "target.delete_when holds for them"
        yield _describe(checked.doubtful, checked.rows, f"bad, unless {excuse}", reader)


def _unchecked(attempt: Attempt, reader: DeliveryReader) -> Iterator[str]:
    feed = attempt.feed
    fields = [spec for spec in reader.columns if spec.name in reader.header.positions]
    untyped = [spec.name for spec in fields if spec.type == UNKNOWN_TYPE]
    parsed_by_the_server = [spec.name for spec in fields if spec.type.kind == "other"]
    expressions = [f"columns.{name}.sql" for name, column in feed.columns.items() if column.sql]
    expressions += [f"target.{key}" for key in ("where", "delete_when") if getattr(feed.target, key)]
    if feed.checks.sql:
        expressions.append("checks.sql")
    if not feed.lists_file_columns:
        yield "the header's names and the values, since the feed has no `columns` for them"
    elif untyped:
        yield f"the values of {', '.join(untyped):.1000}, whose type only the database knows"
    if parsed_by_the_server:
        yield f"the values of {', '.join(parsed_by_the_server):.1000}, which the server parses"
    if expressions:
        yield f"the SQL of {', '.join(expressions):.1000}"
    if attempt.manifest:
        yield "the figures of its manifest"
    yield "repeated keys, the table's own types and constraints, and earlier loads"
