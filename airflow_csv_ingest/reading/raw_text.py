"""What the ledger may keep of a row's text."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from airflow_csv_ingest.reading import arrays


@dataclass(frozen=True)
class Redaction:
    """Says which fields are left blank, and which characters are escaped."""

    delimiter: str = ","
    loaded: tuple[bool, ...] = ()
    """For each field of the header, whether the feed stores it."""
    database_encoding: str | None = None

    @property
    def hides_fields(self) -> bool:
        return not all(self.loaded)

    def runs(self) -> list[tuple[bool, list[int]]]:
        """Group the positions of the fields into neighbours that are all loaded, or all not."""
        groups = groupby(range(len(self.loaded)), key=self.loaded.__getitem__)
        return [(loaded, list(positions)) for loaded, positions in groups]


def escaped(texts: pa.Array, encoding: str | None) -> pa.Array:
    r"""Write each character that `encoding` lacks as `\u0141`. Return `texts` itself if there is none."""
    if encoding is None or _can_encode(texts, encoding):
        return texts
    values = texts.to_pylist()
    present = np.array([value is not None for value in values])
    written = (value.encode(encoding, "backslashreplace").decode(encoding) for value in values if value is not None)
    return arrays.spread(arrays.texts_of(*written), present)


def _can_encode(texts: pa.Array, encoding: str) -> bool:
    try:
        arrays.concatenated(texts).decode().encode(encoding)
    except UnicodeEncodeError:
        return False
    return True
