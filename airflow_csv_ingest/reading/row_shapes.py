"""Which records are rows of the table that the header describes."""

import numpy as np
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.arrays import Mask, to_numpy
from airflow_csv_ingest.reading.columns import comparable
from airflow_csv_ingest.reading.records import Records

_AROUND_A_NAME = '\ufeff" '


def by_shape(records: Records, names: list[str]) -> tuple[Records, Records, Records]:
    """The records to read, those with a wrong number of fields, and those that repeat the header."""
    width = len(names)
    fits, long = records.counts >= width, np.flatnonzero(records.counts > width)
    if long.size:
        fits[long] = records[long].filled() <= width
        fits &= ~_pushed_along(records, width)
    whole = records if fits.all() else records[fits]
    repeats = _headers(whole, names)
    return whole[~repeats] if repeats.any() else whole, records[~fits], whole[repeats]


def first_reordered(headers: Records, names: list[str]) -> int | None:
    """Return the line of the first repeated header that has the names in another order."""
    moved = np.zeros(len(headers), bool)
    for position, name in enumerate(names):
        texts = headers.column(position).to_pylist()
        moved |= [comparable(text.strip(_AROUND_A_NAME)) != comparable(name) for text in texts]
    return int(headers.lines[moved.argmax()]) if moved.any() else None


def _pushed_along(records: Records, width: int) -> Mask:
    """Where the last column is often empty, a surplus empty field may be that one, behind an unquoted delimiter."""
    usual = max(int(np.bincount(records.counts).argmax()), width)
    whole = np.flatnonzero(records.counts >= usual)
    empty = arrays.lengths(arrays.trimmed(records[whole].column(width - 1))) == 0
    longer, pushed = records.counts[whole] > usual, np.zeros(len(records), bool)
    pushed[whole] = longer & ~empty & (empty & ~longer).any()
    return pushed


def _headers(records: Records, names: list[str]) -> Mask:
    """In any order, since a joined file's second part may have its columns in another."""
    spellings = {it for name in names for it in (name.lower(), comparable(name), name.lower().replace(" ", "_"))}
    spellings |= {it.replace("_", " ") for it in spellings}
    # The first letter rules out nearly all. An unnamed field has the delimiter or a quote there.
    initials = np.full(256, "" in spellings)
    initials[[it.encode()[0] for text in (*spellings, *_AROUND_A_NAME) if text for it in (text, text.upper())]] = True
    found, known = initials.take(records.initials()), arrays.texts_of(*spellings)
    for position in range(len(names)):
        if not found.any():
            return found
        bare = pc.utf8_lower(pc.utf8_trim(records[found].column(position), _AROUND_A_NAME))
        found[found] = to_numpy(pc.is_in(bare, known))
    wanted = sorted(map(comparable, names))
    rows = zip(*(records[found].column(position).to_pylist() for position in range(len(names))), strict=True)
    found[found] = [sorted(comparable(text.strip(_AROUND_A_NAME)) for text in row) == wanted for row in rows]
    return found
