"""Which columns could be a key."""

import re
from itertools import combinations

import numpy as np

from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.reading.arrays import Ints

MOST_COLUMNS_TRIED = 16
_ID_NAME = re.compile(r"(?i)(^|_)(id|uuid|key|no|nr|number)$")

Prints = dict[str, Ints]
"""A fingerprint of each row's value, by column, for one file."""


def key_candidates(profiles: list[Profile], files: list[Prints]) -> list[list[str]]:
    """The smallest sets of columns that are filled and unique in every sample, the likeliest first."""
    fit = [
        p
        for p in profiles
        if not p.empties and p.type not in ("numeric", "boolean") and all(p.name in f for f in files)
    ]
    fit = [profile for profile in fit if profile.type == "text" or not profile.null_words]
    fit.sort(key=lambda profile: not _ID_NAME.search(profile.name))
    names = [profile.name for profile in fit]
    stamps = [p.name for p in fit if p.type.startswith(("date", "timestamp")) and _constant_in_each(p.name, files)]
    for size in (1, 2):
        if keys := [list(key) for key in combinations(names, size) if all(_unique(key, [file]) for file in files)]:
            first = keys[0]
            recurs = not _unique(first, files) if len(files) > 1 else not _ID_NAME.search(first[0])
            # With one date in each file, the same things are reported daily, and a key without it keeps only the last.
            return ([[stamps[0], *first]] if stamps and recurs and stamps[0] not in first else []) + keys
    return []


def _constant_in_each(name: str, files: list[Prints]) -> bool:
    return all((file[name] == file[name][:1]).all() for file in files)


def _unique(key: tuple[str, ...] | list[str], files: list[Prints]) -> bool:
    prints = np.concatenate([sum(file[name] * np.uint64(2 * n + 1) for n, name in enumerate(key)) for file in files])
    prints.sort()
    return bool((prints[1:] != prints[:-1]).all())
