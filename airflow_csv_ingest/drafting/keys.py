"""Which columns could be a key."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.reading.arrays import Ints

MAX_COLUMNS_TRIED = 16
_MOST_WORDS = 6
_FREE_TEXT_NAME = re.compile(r"(^|_)(description|desc|memo|notes?|comments?|details?|narrative|remarks?)$")
_ID_NAME = re.compile(r"(?i)(^|_)(id|uuid|key|no|nr|number)$")

Fingerprints = dict[str, Ints]
"""A fingerprint of each row's value, by column, for one file."""


def key_candidates(profiles: list[Profile], files: list[Fingerprints]) -> list[list[str]]:
    """Return the smallest sets of columns that are filled and unique in every sample, the likeliest first."""
    usable = [profile for profile in profiles if _could_be_in_a_key(profile, files)]
    usable.sort(key=lambda profile: not _ID_NAME.search(profile.name))
    names = [profile.name for profile in usable]
    keys = _unique_in_each(names, 1, files) or _unique_in_each(names, 2, files)
    if not keys:
        return []

    # With one date in each file, the same things are reported daily, and a key without it keeps only the last.
    dates = [profile.name for profile in usable if _is_date_of_file(profile, files)]
    if dates and dates[0] not in keys[0] and _recurs(keys[0], files):
        return [[dates[0], *keys[0]], *keys]
    return keys


def _could_be_in_a_key(profile: Profile, files: list[Fingerprints]) -> bool:
    has_nulls = profile.has_empties or (bool(profile.null_words) and profile.type != "text")
    if has_nulls or profile.type in ("numeric", "boolean") or _is_free_text(profile):
        return False
    return all(profile.name in file for file in files)


def _is_free_text(profile: Profile) -> bool:
    """Such texts often differ within a few rows, and then repeat in the next file."""
    has_sentences = any(len(text.split()) > _MOST_WORDS for text in profile.examples)
    return has_sentences or bool(_FREE_TEXT_NAME.search(profile.name))


def _unique_in_each(names: list[str], size: int, files: list[Fingerprints]) -> list[list[str]]:
    """Return the sets of `size` columns that repeat no value within any one file."""
    return [list(key) for key in combinations(names, size) if all(_is_unique(key, [file]) for file in files)]


def _is_date_of_file(profile: Profile, files: list[Fingerprints]) -> bool:
    if not profile.type.startswith(("date", "timestamp")):
        return False
    return all((file[profile.name] == file[profile.name][0]).all() for file in files)


def _recurs(key: list[str], files: list[Fingerprints]) -> bool:
    """Tell whether a key's values come again in other files. With one sample, only its name can say."""
    if len(files) > 1:
        return not _is_unique(key, files)
    return not _ID_NAME.search(key[0])


def _is_unique(key: Sequence[str], files: list[Fingerprints]) -> bool:
    """Tell whether no two rows of all these files have the same key."""
    hashes = np.concatenate([_combined(key, file) for file in files])
    hashes.sort()
    return bool((hashes[1:] != hashes[:-1]).all())


def _combined(key: Sequence[str], file: Fingerprints) -> Ints:
    """Make one fingerprint of each row's key. Each column has its own odd factor, so that (a, b) is not (b, a)."""
    hashes = np.zeros(len(file[key[0]]), np.uint64)
    for index, name in enumerate(key):
        hashes += file[name] * np.uint64(2 * index + 1)
    return hashes
