"""The words by which a row says that it is a total."""

import re

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Mask

_MAX_WHOLE_LABEL_LENGTH = 80

TOTAL_WORD = (
    r"((grand|sub|sous|overall|report|file)[ _-]?)?(total(s|es?|t|en|i)?|totaal|totaux|sum|suma|somme)"
    r"|(zwischen|end)?summe|(ins)?gesamt(summe|ergebnis|betrag)?|(под)?итого?|[小合総总][計计]"
)
_PART_OF_EACH_WORD = r"(?i)tota|sum|somme|gesamt|итог|計|计"
_LABEL = rf"(?i)^[^\pL\pN]*({TOTAL_WORD})(\PL|$)|(^|\PL)({TOTAL_WORD})[^\pL\pN]*$"
_WHOLE_LABEL = re.compile(
    rf"(?i)\W*({TOTAL_WORD}|total g[ée]n[ée]ral|(file[ _-]?)?trailer|(row|record)[ _]?count|end of (file|report))"
    r"([ _](rows|records|lines|count|amount))?[\W\d]*(rows|records|lines)?"
)


def labelled(texts: pa.Array) -> Mask:
    """Mark the texts that begin or end with such a word. That is only a hint, since `Total Wine` is a name."""
    if not arrays.occurs_in_any(texts, _PART_OF_EACH_WORD):
        return np.zeros(len(texts), bool)
    return arrays.matches(texts, _LABEL)


def is_whole_label(text: str) -> bool:
    """Tell whether a text says nothing else, as `Grand total:` and `Record count 120` do."""
    return len(text) < _MAX_WHOLE_LABEL_LENGTH and bool(_WHOLE_LABEL.fullmatch(text))
