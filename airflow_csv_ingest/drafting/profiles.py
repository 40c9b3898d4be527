"""What type a column's values allow, judged by the converters that will load them."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, arrays
from airflow_csv_ingest.reading.columns import Kind
from airflow_csv_ingest.reading.types.conversion import Context
from airflow_csv_ingest.reading.types.converters import FALSE, TRUE, converter_for
from airflow_csv_ingest.reading.types.numbers import CUT_BY_A_SPREADSHEET

NULL_WORDS = ("NA", "N/A", "n/a", "NULL", "null", "None", "#N/A", "-", "\\N")
_CODE_NAMES = re.compile(
    r"(?i)(^|_)(zip|post_?code|postal|plz|phone|tel|fax|mobile|ean|upc|gtin|isbn|sku|code|iban)(_|$)"
)
_CODE_VALUE = r"^[+-]?0\d|^\+\d{7}|^\d{19,}$|^\d+[eE]\d+$|^\d+ \d{3} \d{3}$|^\d{1,3}(\.\d{1,3}){3}$"
_CODE_VALUE += f"|{CUT_BY_A_SPREADSHEET}"
_PLAIN_INTEGER = r"^-?\d{1,18}$"
# ON alone may be Ontario, F a sex and NO Norway.
_CLEARLY_BOOLEAN = [*map(set, zip(TRUE, FALSE, strict=True)), {"true"}, {"false"}, {"yes"}]
_ORDERS: list[dict[str, Any]] = [{"date_order": "dmy"}, {"date_order": "mdy"}]
_MARKS: list[dict[str, Any]] = [
    {"decimal": mark} | ({"negative": style} if style else {})
    for style in (None, "parentheses", "trailing")
    for mark in ".,"
]
# From the narrowest. Each comes with the settings under which it may hold.
_CANDIDATES: list[tuple[Kind, list[dict[str, Any]]]] = [
    ("numeric", _MARKS),
    ("boolean", [{}]),
    ("date", _ORDERS),
    ("timestamp", _ORDERS),
    ("timestamptz", _ORDERS),
    ("timestamptz", [order | {"timezone": "UTC"} for order in _ORDERS]),
    ("time", [{}]),
    ("uuid", [{}]),
]


@dataclass
class Profile:
    name: str
    header: str
    files: int = 0
    values: int = 0
    empties: int = 0
    null_words: set[str] = field(default_factory=set)
    doubt: str | None = None
    """A value that the remaining settings read differently."""
    _whole: bool = True
    _words: set[str] = field(default_factory=set)
    _candidates: list[tuple[Kind, list[dict[str, Any]]]] = field(default_factory=lambda: list(_CANDIDATES))

    def add(self, texts: pa.Array) -> None:
        self.empties += int((arrays.lengths(texts) == 0).sum())
        distinct = pc.unique(texts)
        nulls = pc.is_in(distinct, arrays.texts_of("", *NULL_WORDS))
        self.null_words |= set(distinct.filter(nulls).to_pylist()) - {""}
        if not len(distinct := distinct.filter(pc.invert(nulls))):
            return
        self.values += len(distinct)
        self._words |= set(pc.ascii_lower(distinct[:20]).to_pylist()) if len(self._words) < 3 else set()
        self._whole &= pc.all(pc.match_substring_regex(distinct, _PLAIN_INTEGER)).as_py()
        digits_only = pc.any(pc.ascii_is_decimal(distinct)).as_py()
        code = pc.any(pc.match_substring_regex(distinct, _CODE_VALUE)).as_py() or (
            self._whole and _CODE_NAMES.search(self.name)
        )
        timed = pc.any(pc.match_substring(distinct, ":")).as_py()
        ruled_out = {"numeric": code, "boolean": digits_only, "date": digits_only or timed, "uuid": digits_only}
        ruled_out |= dict.fromkeys(["timestamp", "timestamptz"], digits_only)
        tried = [
            (kind, self._holding(kind, settings, distinct))
            for kind, settings in self._candidates
            if not ruled_out.get(kind)
        ]
        self._candidates = [(kind, settings) for kind, settings in tried if settings]

    def _holding(self, kind: Kind, settings: list[dict[str, Any]], texts: pa.Array) -> list[dict[str, Any]]:
        readings = []
        for setting in settings:
            converter = converter_for(ColumnSpec(self.name, ColumnType(kind, kind)), Context(Format(**setting)))
            for some in (texts[:20], texts):  # most candidates fail at once
                converted = converter.convert(some, np.zeros(len(some), np.int64))
                if any(rows.any() for rows, _ in converted.faults):
                    break
            else:
                readings.append((setting, converted.values))
        if len(readings) > 1 and not self.doubt and not readings[0][1].equals(readings[1][1]):
            self.doubt = next(
                t.as_py() for t, a, b in zip(texts, readings[0][1], readings[1][1], strict=True) if a != b
            )
        return [setting for setting, _ in readings]

    @property
    def type(self) -> str:
        """With room to grow: no lengths, no scales, and the widest integer."""
        kind = self._candidates[0][0] if self._candidates and self.values else "text"
        if kind == "boolean" and self._words not in _CLEARLY_BOOLEAN:
            return "text"
        return "bigint" if kind == "numeric" and self._whole else kind

    def choices(self, key: str) -> set[str | None]:
        """The values of a `format` key under which the column holds. None stands for leaving the key out."""
        settings = self._candidates[0][1] if self.type != "text" else []
        return {setting.get(key) for setting in settings}
