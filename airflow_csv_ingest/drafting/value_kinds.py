"""A quick guess at whether one text is a number or a date, for telling rows from headers and remarks."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from airflow_csv_ingest.feed.models import NEGATIVE_STYLES
from airflow_csv_ingest.reading.arrays import DIGITS_AS_NINES
from airflow_csv_ingest.reading.types.number_spellings import number_spelling, split_unit

NULL_WORDS = ("NA", "N/A", "n/a", "n.a.", "NULL", "null", "None", "#N/A", "-", "--", "–", "—", "\\N")

ValueKind = Literal["number", "date"]

_DATE_OR_TIME = re.compile(
    r"(\d{1,4}([-/.]) ?\d\d?\2 ?\d{1,4}"
    r"|\d\d?[-/. ]*[^\W\d]{3,}[-/., ]*\d{2,4}"
    r"|[^\W\d]{3,}\.? \d\d?,? \d{2,4}"
    r"|\d{4}-\d\d$"
    r"|\d\d?:\d\d)(?![^\WT])"
)


def kind_of(text: str) -> ValueKind | None:
    shape, _ = split_unit(text[:100].encode().translate(DIGITS_AS_NINES))
    if any(number_spelling(shape, False, mark, None, style) for mark in ".," for style in NEGATIVE_STYLES):
        return "number"
    return "date" if _DATE_OR_TIME.match(text) else None


def is_filled(text: str) -> bool:
    return bool(text) and text not in NULL_WORDS


def usual_kind(texts: Sequence[str]) -> ValueKind | None:
    """Return the kind that at least half of the filled texts have."""
    kinds = Counter(kind_of(text) for text in texts if is_filled(text))
    return next((kind for kind, count in kinds.most_common() if kind and 2 * count >= kinds.total()), None)


def kinds_by_position(rows: Sequence[Sequence[str]], width: int) -> dict[int, ValueKind]:
    """Return the usual kind of each field that has one."""
    kinds = {position: usual_kind([row[position] for row in rows if position < len(row)]) for position in range(width)}
    return {position: kind for position, kind in kinds.items() if kind}
