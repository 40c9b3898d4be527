"""Which records are rows of the table that the header describes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Mask, to_arrow, to_numpy
from airflow_csv_ingest.reading.columns import comparable
from airflow_csv_ingest.reading.records import Records

_AROUND_A_NAME = '\ufeff" '


class RecordsByShape(NamedTuple):
    rows: Records
    ragged: Records
    """Those with a wrong number of fields."""
    repeated_headers: Records


def by_shape(records: Records, names: list[str], ragged: bool) -> RecordsByShape:
    """Separate the rows from the other records. Surplus blank fields do not count if every row has some.

    With `ragged`, any row may lack its last fields, or have surplus blank ones.
    """
    width = len(names)
    fits = records.field_counts <= width if ragged else records.field_counts == width
    long = np.flatnonzero(records.field_counts > width)
    if long.size and (ragged or not fits.any()):
        fits[long] = records[long].filled_widths() <= width
        if not ragged:
            fits &= ~_may_be_shifted(records, width)
    fitting = records.where(fits)
    is_header = _repeats_header(fitting, names)
    return RecordsByShape(rows=fitting.where(~is_header), ragged=records[~fits], repeated_headers=fitting[is_header])


def has_surplus_blank_fields(records: Records, width: int) -> bool:
    """Tell whether any record is of the kind that `by_shape` judges by its neighbours."""
    return bool((records[records.field_counts > width].filled_widths() <= width).any())


def why_ragged(records: Records, width: int) -> pa.Array:
    """Return the reason for each record that has a wrong number of fields."""
    advice = arrays.texts_of(
        "if rows leave out their empty last fields, set format.ragged. A line that is no row needs format.skip",
        "an unquoted delimiter may have shifted its values. If rows only add empty fields, set format.ragged",
        "an unquoted delimiter may have shifted its values. A column without a name needs a `position`",
    )
    kinds = (records.field_counts >= width).astype(np.int8) + (records.filled_widths() > width)
    counts = to_arrow(records.field_counts).cast(pa.string())
    return arrays.joined(f"the row does not have {width} fields [it has ", counts, "]; ", advice.take(to_arrow(kinds)))


def first_reordered(headers: Records, names: list[str]) -> int | None:
    """Return the line of the first repeated header that has the names in another order."""
    moved = np.zeros(len(headers), bool)
    for position, name in enumerate(names):
        moved |= [_as_name(text) != comparable(name) for text in headers.column(position).to_pylist()]
    return int(headers.lines[moved.argmax()]) if moved.any() else None


def _may_be_shifted(records: Records, width: int) -> Mask:
    """Mark the records in which an unquoted delimiter may have moved the values one column to the right.

    Where the last column is often empty, `1,1,234.50,` is more likely `1,"1,234.50",` than a row with a surplus field.
    """
    commonest_count = int(np.bincount(records.field_counts).argmax())
    usual_count = max(commonest_count, width)
    complete = np.flatnonzero(records.field_counts >= usual_count)
    last_is_empty = arrays.lengths(arrays.trimmed(records[complete].column(width - 1))) == 0
    is_longer = records.field_counts[complete] > usual_count
    shifted = np.zeros(len(records), bool)
    if (last_is_empty & ~is_longer).any():
        shifted[complete] = is_longer & ~last_is_empty
    return shifted


def _repeats_header(records: Records, names: list[str]) -> Mask:
    """Mark the records that hold the header's names in any order, as the second of two joined files may.

    Each test is dearer than the one before, and runs only on the records that have passed so far.
    """
    spellings = _spellings(names)
    suspects = _possible_first_bytes(spellings).take(records.first_bytes())
    known = arrays.texts_of(*spellings)
    for position in range(len(names)):
        if not suspects.any():
            return suspects
        texts = pc.utf8_lower(pc.utf8_trim(records[suspects].column(position), _AROUND_A_NAME))
        suspects[suspects] = to_numpy(pc.is_in(texts, known))
    wanted = sorted(map(comparable, names))
    columns = [records[suspects].column(position).to_pylist() for position in range(len(names))]
    suspects[suspects] = [sorted(map(_as_name, row)) == wanted for row in zip(*columns, strict=True)]
    return suspects


def _spellings(names: list[str]) -> set[str]:
    """Return the names in lower case, with spaces, underscores or nothing between their words."""
    spellings = set()
    for name in names:
        spellings |= {name.lower(), comparable(name), name.lower().replace(" ", "_")}
    return spellings | {spelling.replace("_", " ") for spelling in spellings}


def _possible_first_bytes(spellings: set[str]) -> Mask:
    """Mark, among the 256 bytes, those with which a repeated header can start."""
    if "" in spellings:  # a field without a name may come first
        return np.ones(256, bool)
    possible = np.zeros(256, bool)
    for text in (*spellings, *_AROUND_A_NAME):
        possible[text.encode()[0]] = True
        possible[text.upper().encode()[0]] = True
    return possible


def _as_name(text: str) -> str:
    return comparable(text.strip(_AROUND_A_NAME))
