"""Trying a draft on the samples that it was made from."""

from dataclasses import dataclass
from pathlib import Path

from airflow_csv_ingest.drafting.sample_check import check_samples
from airflow_csv_ingest.drafting.samples import Sample
from airflow_csv_ingest.drafting.yaml_text import with_first_choices
from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed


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
    for _, verdict in check_samples(feed, [sample.path for sample in samples]):
        if isinstance(verdict, IngestError):
            problems.append(str(verdict))
        else:
            rows += verdict.rows
    return Trial(rows, problems)
