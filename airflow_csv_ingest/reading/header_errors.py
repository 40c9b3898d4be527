"""The message for a file whose header was not found."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.reading.columns import ColumnSpec, comparable
from airflow_csv_ingest.reading.header_candidates import TOP_LINES, Candidate

MAX_MISSING_SHOWN = 20


def header_not_found(closest: Candidate | None, columns: Sequence[ColumnSpec]) -> ValidationError:
    """Say which columns are missing from the line that came closest, and what to do."""
    names = closest.names if closest else []
    named = [column for column in columns if column.headers]
    if not named:
        cause = f"none of the top {TOP_LINES} lines has as many fields as each `position` needs"
    elif _may_hold_other_data(names, columns):
        wanted = ", ".join(" or ".join(column.headers) for column in named)
        cause = (
            f"the header lacks {wanted:.600}: none of the top {TOP_LINES} lines has any of these names. "
            "Give renamed columns `from` under `columns`; for a file without a header set format.header: false"
        )
    else:
        missing = ", ".join(_describe_missing(names, named))
        found = ", ".join(map(repr, names))
        cause = (
            f"the header lacks {missing}. The closest line to a header has {found:.600}. "
            "Give a renamed column `from`, or mark it `optional`, under `columns`"
        )
    if len(names) < 2:
        cause += "; for another delimiter set format.delimiter"
    return ValidationError(cause, line=closest.line if closest else 1)


def _describe_missing(names: list[str], columns: Sequence[ColumnSpec]) -> list[str]:
    """Name each missing column, with the most similar name that no other column claims."""
    found = {comparable(name): name for name in names}
    known = _known_names(columns)
    unclaimed = [name for name in found if name not in known]
    required = [column for column in columns if column.expected] or columns
    missing = [column for column in required if column.comparable_headers.isdisjoint(found)]
    descriptions = []
    for column in missing[:MAX_MISSING_SHOWN]:
        description = " or ".join(column.headers)
        nearest = get_close_matches(comparable(column.headers[0]), unclaimed, n=1, cutoff=0)
        if nearest:
            description += f" (nearest: {found[nearest[0]]!r:.80})"
        descriptions.append(description)
    return descriptions


def _may_hold_other_data(fields: list[str], columns: Sequence[ColumnSpec]) -> bool:
    """Tell whether a line could be a row with fields that the feed does not load. No message may quote those."""
    if 1 < len(fields) <= len(columns) and not any(column.is_secret for column in columns):
        return False
    words = [word for text in fields for word in re.split(r"[^\w .-]", text)]  # its delimiter may be unknown
    return _known_names(columns).isdisjoint(map(comparable, fields + words))


def _known_names(columns: Sequence[ColumnSpec]) -> set[str]:
    return {name for column in columns for name in column.comparable_headers}
