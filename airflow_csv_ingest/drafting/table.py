"""The rows of all samples, column by column."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from airflow_csv_ingest.drafting.keys import MAX_COLUMNS_TRIED, Fingerprints
from airflow_csv_ingest.drafting.names import snake_case, unused_name
from airflow_csv_ingest.drafting.other_lines import OtherLines
from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.drafting.samples import Sample
from airflow_csv_ingest.reading import arrays, comparable
from airflow_csv_ingest.reading.fingerprints import fingerprints
from airflow_csv_ingest.reading.records import Records
from airflow_csv_ingest.reading.row_shapes import by_shape
from airflow_csv_ingest.reading.skipping import matching


class SampleTable:
    """Matches the columns of the samples by their headers, or else by their positions."""

    def __init__(self) -> None:
        self._profiles: dict[str | int, Profile] = {}
        self._sample_counts: Counter[str] = Counter()
        self.fingerprints: list[Fingerprints] = []
        self.is_ragged = False

    @property
    def profiles(self) -> list[Profile]:
        """Those that have a name in the header, or a value."""
        return [it for it in self._profiles.values() if it.header or it.has_values or it.null_words or not it.position]

    @property
    def optional_names(self) -> set[str]:
        """The columns that some samples lack."""
        return {name for name, count in self._sample_counts.items() if count < len(self.fingerprints)}

    def add(self, sample: Sample, other_lines: OtherLines) -> None:
        """Show every value of a sample to the profile of its column."""
        profiles = self._profiles_by_position(sample)
        self._sample_counts.update(profile.name for profile in profiles)
        batches = defaultdict(list)
        for rows in filter(len, self._rows(sample, other_lines)):
            for position, profile in enumerate(profiles):
                texts = arrays.trimmed(rows.column(position))
                profile.add(texts)
                if position < MAX_COLUMNS_TRIED:
                    batches[profile.name].append(fingerprints(texts))
        self.fingerprints.append({name: np.concatenate(parts) for name, parts in batches.items()})

    def _rows(self, sample: Sample, other_lines: OtherLines) -> Iterator[Records]:
        for records in sample.records():
            records = records[~np.isin(records.lines, [line.number for line in other_lines.lines])]
            if other_lines.skip:
                records = records[~matching(records, "|".join(other_lines.skip))]
            if not len(records):
                continue
            rows = by_shape(records, sample.names, ragged=True).rows
            if len(by_shape(records, sample.names, ragged=False).rows) < len(rows):
                self.is_ragged = True
            yield rows

    def _profiles_by_position(self, sample: Sample) -> list[Profile]:
        """Find the profile of each field of a sample, and start one for each new column."""
        exact_counts = Counter(sample.names)
        similar_counts = Counter(map(comparable, sample.names))
        taken = {profile.name for profile in self._profiles.values()}
        profiles = []
        for position, header in enumerate(sample.names, 1):
            is_named = bool(header) and exact_counts[header] == 1
            identity: str | int = position
            if is_named:  # headers that differ only in spelling are one column, unless one file has both
                identity = comparable(header) if similar_counts[comparable(header)] == 1 else header
            if identity not in self._profiles:
                name = unused_name(snake_case(header) or f"column_{position}", taken)
                taken.add(name)
                needs_position = sample.format.header and not is_named
                self._profiles[identity] = Profile(name, header, position if needs_position else None)
            profiles.append(self._profiles[identity])
        return profiles
