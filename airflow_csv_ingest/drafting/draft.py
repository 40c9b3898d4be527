"""Putting what the samples show into a commented feed file."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from airflow_csv_ingest.drafting.format_section import format_lines
from airflow_csv_ingest.drafting.keys import MAX_COLUMNS_TRIED, Fingerprints, key_candidates
from airflow_csv_ingest.drafting.names import Naming, naming_of, snake_case, unused_name
from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.drafting.samples import Sample
from airflow_csv_ingest.drafting.yaml_text import scalar, section
from airflow_csv_ingest.errors import EncodingError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import FilePattern
from airflow_csv_ingest.reading import arrays, comparable
from airflow_csv_ingest.reading.fingerprints import fingerprints

MAX_KEYS_SHOWN = 4


def draft_feed(files: Sequence[Path], encoding: str = "utf-8") -> str:
    """Read the samples whole, and return the text of a feed file that loads them."""
    columns = _Columns()
    samples = []
    for file in files:
        with _errors_of(file):
            sample = Sample(file, encoding)
            columns.add(sample)
        samples.append(sample)

    naming = naming_of(files)
    keys = key_candidates(columns.profiles, columns.fingerprints)
    noun = "samples" if len(files) > 1 else "sample"
    lines = [
        f"# Drafted by `csv-ingest init` from {len(files)} {noun}.",
        f"name: {naming.feed_name}",
        'schedule: "0 6 * * *"  # a cron string, or on_arrival',
        *section("source", _source_lines(naming)),
        *section("format", format_lines(samples, columns.profiles, encoding)),
        *section("target", _target_lines(naming, keys)),
        *section("columns", _column_lines(columns, len(files))),
    ]
    return "\n".join(lines) + "\n"


@contextmanager
def _errors_of(file: Path) -> Iterator[None]:
    """Make errors name the sample, and the option of `init` where a load would name a key of the feed."""
    try:
        yield
    except OSError as error:
        raise TemporaryError(f"cannot be read: {error.strerror}", file=str(file)) from None
    except EncodingError as error:
        raise EncodingError(
            error.problem, advice=error.advice, setting="--encoding", file=str(file), line=error.line
        ) from None
    except ValidationError as error:
        raise ValidationError(error.cause, file=str(file), line=error.line) from None


class _Columns:
    """The columns of all samples, matched by their headers."""

    def __init__(self) -> None:
        self._by_header: dict[str, Profile] = {}
        self.sample_counts: Counter[str] = Counter()
        """How many samples have each column."""
        self.fingerprints: list[Fingerprints] = []

    @property
    def profiles(self) -> list[Profile]:
        return list(self._by_header.values())

    def add(self, sample: Sample) -> None:
        """Show every value of a sample to the profile of its column."""
        profiles = self._profiles_by_position(sample)
        self.sample_counts.update(profile.name for profile in profiles.values())
        batches = defaultdict(list)
        for records in filter(len, sample.rows()):
            for position, profile in profiles.items():
                texts = arrays.trimmed(records.column(position))
                profile.add(texts)
                if position < MAX_COLUMNS_TRIED:
                    batches[profile.name].append(fingerprints(texts))
        self.fingerprints.append({name: np.concatenate(parts) for name, parts in batches.items()})

    def _profiles_by_position(self, sample: Sample) -> dict[int, Profile]:
        """Find the profile of each field of a sample, and start one for each new column."""
        header_counts = Counter(map(comparable, sample.header.positions))
        taken = {profile.name for profile in self.profiles}
        profiles = {}
        for header, position in sample.header.positions.items():
            # Headers that differ only in spelling are one column, unless one file has both.
            identity = comparable(header) if header_counts[comparable(header)] == 1 else header
            if identity not in self._by_header:
                name = unused_name(snake_case(header) or f"column_{position + 1}", taken)
                taken.add(name)
                self._by_header[identity] = Profile(name, header)
            profiles[position] = self._by_header[identity]
        return profiles


def _source_lines(naming: Naming) -> Iterator[str]:
    yield f"root: {scalar(naming.root)}"
    if len(naming.patterns) == 1:
        yield f"file: {scalar(naming.patterns[0])}"
        return
    for pattern in naming.patterns:
        yield f"# file: {scalar(pattern)}  # TODO: keep the line with the right order"


def _target_lines(naming: Naming, keys: list[list[str]]) -> Iterator[str]:
    yield f"table: public.{naming.feed_name}"
    if not keys:
        yield "mode: append  # TODO: no column or pair is unique; with a key, upsert or snapshot may fit"
        return
    if FilePattern(naming.patterns[0]).dated:
        yield "mode: upsert  # or append, replace_day, snapshot"
    else:
        yield "mode: upsert  # or snapshot"
    likeliest, *others = [f"[{', '.join(map(scalar, key))}]" for key in keys[:MAX_KEYS_SHOWN]]
    line = f"key: {likeliest}  # TODO: confirm; it is unique in each sample"
    if others:
        line += f", as is {' or '.join(others)}"
    yield line


def _column_lines(columns: _Columns, sample_count: int) -> Iterator[str]:
    header_counts = Counter(comparable(profile.header) for profile in columns.profiles)
    for profile in columns.profiles:
        keys = []
        if _is_renamed(profile) or header_counts[comparable(profile.header)] > 1:
            keys.append(f"from: {scalar(profile.header)}")
        if columns.sample_counts[profile.name] < sample_count:
            keys.append("optional: true")
        if profile.null_words and profile.type != "text":
            null_values = ["", *sorted(profile.null_words)]
            keys.append(f"null_values: {json.dumps(null_values)}")
        definition = profile.type
        if keys:
            definition = "{" + ", ".join([f"type: {profile.type}", *keys]) + "}"
        line = f"{scalar(profile.name)}: {definition}"
        if not profile.has_values and not profile.null_words:
            line += "  # empty in the samples"
        yield line


def _is_renamed(profile: Profile) -> bool:
    """Tell whether the column's name differs from its header by more than case and the marks between words."""
    if comparable(profile.name) != comparable(profile.header):
        return True
    return profile.name[-1].isdigit() != profile.header[-1].isdigit()
