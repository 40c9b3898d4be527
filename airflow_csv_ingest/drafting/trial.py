"""Reading the samples through a draft, as a load would, but with no database."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from airflow_csv_ingest.drafting.samples import Sample
from airflow_csv_ingest.drafting.yaml_text import with_first_choices
from airflow_csv_ingest.errors import IngestError, ValidationError
from airflow_csv_ingest.feed import Column, Feed
from airflow_csv_ingest.reading import BadRowReport, ColumnSpec, ColumnType, Reader
from airflow_csv_ingest.reading.columns import Kind


@dataclass(frozen=True)
class Trial:
    rows: int
    problems: list[str]
    """Why a sample would be refused, with the first value of each open choice."""


def try_draft(draft: str, samples: list[Sample]) -> Trial:
    try:
        feed = Feed.from_text(with_first_choices(draft), Path("the draft"))
    except IngestError as error:
        return Trial(0, [str(error)])
    rows = 0
    problems = []
    for sample in samples:
        try:
            rows += _count_rows(feed, sample)
        except ValidationError as error:
            error.file = sample.path.name
            problems.append(str(error))
    return Trial(rows, problems)


def _count_rows(feed: Feed, sample: Sample) -> int:
    """Raise what a load would refuse the sample for."""
    columns = [_spec(name, column) for name, column in feed.columns.items()]
    reader = Reader(replace(sample.content, source=feed.source), None, feed.format, columns)
    report = BadRowReport()
    rows = 0
    for batch in reader.batches(feed.target.key):
        rows += batch.count
        if batch.faults is not None:
            report.add(batch.faults)
    for doubt in reader.findings.doubts:
        raise ValidationError(doubt.cause, line=doubt.line)
    if report.rows:
        raise ValidationError(f"it has bad rows ({report.rows:,} of {rows:,}):\n{report.describe(details=False)}")
    if not rows:
        raise ValidationError("it has no rows")
    return rows


def _spec(name: str, column: Column) -> ColumnSpec:
    type = column.type or "text"
    kind = "integer" if type == "bigint" else cast(Kind, type)  # the other types that are drafted name their kind
    return ColumnSpec(name, ColumnType(kind, type), column, expected=not column.optional, constant=column.value)
