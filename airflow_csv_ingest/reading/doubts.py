"""What makes a file look misread although it is valid. A guard refuses it, until a person accepts it."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import to_numpy
from airflow_csv_ingest.reading.header import Header
from airflow_csv_ingest.reading.records import Records


class Doubt(NamedTuple):
    line: int
    cause: str
    lines_of_totals: tuple[int, ...] = ()


def ditto_marks(records: Records, header: Header) -> Doubt | None:
    """Find the first record that seems to be several rows, joined by quotes that stand alone for "as above"."""
    dialect = header.dialect
    if not dialect.quote or dialect.quote.encode() not in records.text:
        return None
    may_span_lines = np.append(np.diff(records.lines) > 1, True)
    suspects = records[may_span_lines]
    texts = suspects.raw()
    all_text = arrays.concatenated(texts)
    if b"\n" not in all_text and b"\r" not in all_text:
        return None
    lines_of_each = pc.split_pattern_regex(texts, r"\r\n|[\r\n]")
    lines = lines_of_each.flatten()
    delimiter = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", dialect.delimiter)
    has_a_lone_quote = arrays.matches(lines, rf"(^|{delimiter}) *\x{ord(dialect.quote):02x} *({delimiter}|$)")
    is_a_whole_row = to_numpy(pc.count_substring(lines, dialect.delimiter)) >= len(header.names) - 1
    record_of_line = to_numpy(pc.list_parent_indices(lines_of_each))
    is_joined = np.bincount(record_of_line[has_a_lone_quote & is_a_whole_row], minlength=1) >= 2
    if not is_joined.any():
        return None
    return Doubt(
        int(suspects.lines[is_joined.argmax()]),
        "a quote stands alone as a field here and on a later line, which makes one row of those lines. If the quotes "
        "are ditto marks, have the values written out. If it is one value of several lines, use accept",
    )
