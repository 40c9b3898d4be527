"""Shortening a list of days for people, so that a feed which has gone quiet does not hide its other problems."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby
from typing import NamedTuple

from airflow_csv_ingest.reporting.days import Day

LONGEST_LISTED = 5


class Stretch(NamedTuple):
    """One day, or many that lack their files."""

    first: Day
    last: Day
    why: str

    @property
    def label(self) -> str:
        return str(self.first.day) if self.first is self.last else f"{self.first.day} to {self.last.day}"


def stretches(days: Iterable[Day], listed_from: date) -> Iterator[Stretch]:
    """Yield each day by itself, but a long row of missing days before `listed_from` as one."""
    for can_join, group in groupby(days, key=lambda day: day.awaits_a_file and day.day < listed_from):
        alike = list(group)
        if can_join and len(alike) > LONGEST_LISTED:
            yield Stretch(alike[0], alike[-1], f"{len(alike):,} of these days lack files. On the last, {alike[-1].why}")
        else:
            yield from (Stretch(day, day, day.why) for day in alike)
