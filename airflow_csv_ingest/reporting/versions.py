"""Which of a day's files are versions of one delivery, so that a later one ends the refusal of an earlier one."""

import re
from collections.abc import Sequence

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.mode_keys import MODE_KEYS
from airflow_csv_ingest.feed.pattern import FIELD
from airflow_csv_ingest.ledger.reports import PastAttempt

_VERSION_MARK = re.compile(r"[-_. ]v(\d+)(?=\.\w+$|$)", re.IGNORECASE)


def open_errors(feed: Feed, attempts: Sequence[PastAttempt]) -> list[PastAttempt]:
    """Return one day's refusals and failures, less those that a later version or the original has ended."""
    errors = [attempt for attempt in attempts if attempt.error and not attempt.original_is_back]
    if not errors:
        return []
    loads = [attempt for attempt in attempts if attempt.is_current or attempt.status == "superseded"]
    return [error for error in errors if not any(is_later_version(feed, load, error) for load in loads)]


def is_later_version(feed: Feed, one: PastAttempt, other: PastAttempt) -> bool:
    """Tell whether one attempt of a day takes the place of another.

    Where the day's files may be parts, only a mark such as `-v2` says so, or a name that a person has given by hand.
    So `a-v2.csv` takes the place of `a.csv`, and so does `fixed.csv` with `--day`, but `b.csv` may be another part.
    """
    source = feed.source
    if one.file == other.file:
        return one.id > other.id
    if _sender_and_hour(feed, one) != _sender_and_hour(feed, other):
        return False
    by_arrival = one.by_arrival or other.by_arrival
    if source.several == "versions":
        return one.id > other.id if by_arrival else one.rank > other.rank
    if _VERSION_MARK.sub("", one.file) == _VERSION_MARK.sub("", other.file):
        return _version_number(one) > _version_number(other)
    if source.several == "parts":
        return False
    is_named_by_hand = by_arrival and source.pattern.dated
    has_one_file_a_day = not MODE_KEYS[feed.target.mode].allows_separate_parts
    return one.id > other.id and (has_one_file_a_day or is_named_by_hand)


def _version_number(attempt: PastAttempt) -> int:
    mark = _VERSION_MARK.search(attempt.file)
    return int(mark[1]) if mark else 0


def _sender_and_hour(feed: Feed, attempt: PastAttempt) -> tuple[dict[str, str], int | None]:
    """Return what in a file's name tells whose rows it has."""
    match = feed.source.pattern.match(attempt.first_part)
    if match is None:
        return {}, None
    in_columns = {field for value in feed.values.values() for field, _ in FIELD.findall(value)}
    telling = in_columns | feed.source.senders.keys()
    return {field: value for field, value in match.fields.items() if field in telling}, match.hour
