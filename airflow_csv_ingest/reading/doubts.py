"""What makes a file look misread although it is valid. A guard refuses it, until a person accepts it."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Ints, to_arrow, to_numpy
from airflow_csv_ingest.reading.header import Header
from airflow_csv_ingest.reading.records import Dialect, Records


class Doubt(NamedTuple):
    line: int
    cause: str
    lines_of_totals: tuple[int, ...] = ()


def ditto_marks(records: Records, header: Header, ragged: bool) -> Doubt | None:
    """Find the first record in which two quotes seem to stand alone, each for "as above", and so swallow fields."""
    dialect = header.dialect
    if not dialect.quote or dialect.quote.encode() not in records.text:
        return None
    width = len(header.names)
    delimiter = re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", dialect.delimiter)
    quote = rf" *\x{ord(dialect.quote):02x} *"
    short = records[records.field_counts < width]
    found = short.lines[arrays.matches(short.raw(), f"(^|{delimiter}){quote}{delimiter}{quote}({delimiter}|$)")]

    several = lines_within(records[np.append(np.diff(records.lines) > 1, True)], dialect)
    has_a_lone_quote = arrays.matches(several.texts, f"(^|{delimiter}){quote}({delimiter}|$)")
    is_a_row = several.field_counts >= (min(width, 2) if ragged else width)
    first_lines, counts = np.unique(several.record_lines[has_a_lone_quote & is_a_row], return_counts=True)
    found = np.append(found, first_lines[counts >= 2])
    if not found.size:
        return None
    return Doubt(
        int(found.min()),
        "a quote stands alone as a field here, and again further on, which makes one value of all between. If the "
        "quotes are ditto marks, have the values written out. If it is one value, use accept",
    )


class PhysicalLines(NamedTuple):
    """Each array has one item for each line."""

    texts: pa.Array
    field_counts: Ints
    """As if there were no quotes."""
    record_lines: Ints
    """The line on which its record starts."""


def lines_within(records: Records, dialect: Dialect) -> PhysicalLines:
    """Split those of the records that have several lines."""
    texts = records.raw()
    all_text = arrays.concatenated(texts)
    if b"\n" not in all_text and b"\r" not in all_text:
        return PhysicalLines(texts[:0], records.lines[:0], records.lines[:0])
    has_several = arrays.matches(texts, r"[\r\n]")
    lines_of_each = pc.split_pattern_regex(texts.filter(to_arrow(has_several)), r"\r\n|[\r\n]")
    lines = lines_of_each.flatten()
    field_counts = to_numpy(pc.count_substring(lines, dialect.delimiter)) + 1
    return PhysicalLines(
        lines, field_counts, records.lines[has_several][to_numpy(pc.list_parent_indices(lines_of_each))]
    )
