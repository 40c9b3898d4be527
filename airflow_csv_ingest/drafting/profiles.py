"""What type a column's values allow, judged by the converters that will load them."""

import re
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.feed import Format
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, arrays
from airflow_csv_ingest.reading.columns import Kind
from airflow_csv_ingest.reading.types.conversion import Context
from airflow_csv_ingest.reading.types.converters import FALSE, TRUE, converter_for
from airflow_csv_ingest.reading.types.numbers import CUT_BY_A_SPREADSHEET

NULL_WORDS = ("NA", "N/A", "n/a", "NULL", "null", "None", "#N/A", "-", "\\N")
_FEW_VALUES = 20
_CODE_NAME = re.compile(
    r"(?i)(^|_)(zip|post_?code|postal|plz|phone|tel|fax|mobile|ean|upc|gtin|isbn|sku|code|iban)(_|$)"
)
# Values that would read as numbers, but are codes.
_CODE_VALUES = (
    r"^[+-]?0\d",  # a leading zero
    r"^\+\d{7}",  # a phone number
    r"^\d+ \d{3} \d{3}$",  # another
    r"^\d{19,}$",  # too long for bigint
    r"^\d+[eE]\d+$",  # 12E45
    r"^\d{1,3}(\.\d{1,3}){3}$",  # an IP address
    CUT_BY_A_SPREADSHEET,
)
_PLAIN_INTEGER = r"^-?\d{1,18}$"
# ON alone may be Ontario, F a sex and NO Norway.
_CLEARLY_BOOLEAN = [{true, false} for true, false in zip(TRUE, FALSE, strict=True)] + [{"true"}, {"false"}, {"yes"}]

Settings = dict[str, Any]
"""Some keys of `format`."""


class _Candidate(NamedTuple):
    """A type, and each choice of settings under which it may hold."""

    kind: Kind
    settings: list[Settings]


_NUMBER_SETTINGS: list[Settings] = [
    {"decimal": mark, "negative": style} for style in (None, "parentheses", "trailing") for mark in ".,"
]
_DATE_SETTINGS: list[Settings] = [{"date_order": "dmy"}, {"date_order": "mdy"}]
# The first that holds for all values is drafted.
_CANDIDATES = [
    _Candidate("numeric", _NUMBER_SETTINGS),
    _Candidate("boolean", [{}]),
    _Candidate("date", _DATE_SETTINGS),
    _Candidate("timestamp", _DATE_SETTINGS),
    _Candidate("timestamptz", _DATE_SETTINGS),
    _Candidate("timestamptz", [settings | {"timezone": "UTC"} for settings in _DATE_SETTINGS]),
    _Candidate("time", [{}]),
    _Candidate("uuid", [{}]),
]


class Profile:
    """What one column's values have shown, over all samples."""

    def __init__(self, name: str, header: str) -> None:
        self.name = name
        self.header = header
        self.has_values = False
        self.has_empties = False
        self.null_words: set[str] = set()
        self.ambiguous_value: str | None = None
        """A value that the remaining settings read differently."""
        self._only_integers = True
        self._first_words: set[str] = set()
        self._candidates = _CANDIDATES

    @property
    def type(self) -> str:
        """The type to draft, with room to grow: no lengths, no scales, and the widest integer."""
        if not self._candidates or not self.has_values:
            return "text"
        kind = self._candidates[0].kind
        if kind == "boolean" and self._first_words not in _CLEARLY_BOOLEAN:
            return "text"
        if kind == "numeric" and self._only_integers:
            return "bigint"
        return kind

    def choices(self, key: str) -> set[str | None]:
        """Return the values of a `format` key under which the type holds. None stands for leaving the key out."""
        if self.type == "text":
            return set()
        return {settings.get(key) for settings in self._candidates[0].settings}

    def add(self, texts: pa.Array) -> None:
        """Drop the types and settings that a batch of values rules out."""
        if (arrays.lengths(texts) == 0).any():
            self.has_empties = True
        distinct = pc.unique(texts)
        is_null = pc.is_in(distinct, arrays.texts_of("", *NULL_WORDS))
        self.null_words |= set(distinct.filter(is_null).to_pylist()) - {""}
        values = distinct.filter(pc.invert(is_null))
        if not len(values):
            return
        self.has_values = True
        if len(self._first_words) < 3:  # a third word shows that it is no boolean
            self._first_words |= set(pc.ascii_lower(values[:_FEW_VALUES]).to_pylist())
        if not arrays.matches(values, _PLAIN_INTEGER).all():
            self._only_integers = False

        unlikely = self._unlikely_kinds(values)
        narrowed = [self._narrow(candidate, values) for candidate in self._candidates if candidate.kind not in unlikely]
        self._candidates = [candidate for candidate in narrowed if candidate.settings]

    def _unlikely_kinds(self, values: pa.Array) -> set[Kind]:
        """Return the kinds that might read these values, but that the vendor hardly meant."""
        kinds: set[Kind] = set()
        named_like_a_code = self._only_integers and _CODE_NAME.search(self.name)
        if named_like_a_code or arrays.matches(values, "|".join(_CODE_VALUES)).any():
            kinds.add("numeric")
        if pc.any(pc.ascii_is_decimal(values)).as_py():
            kinds |= {"boolean", "date", "timestamp", "timestamptz", "uuid"}
        if pc.any(pc.match_substring(values, ":")).as_py():
            kinds.add("date")
        return kinds

    def _narrow(self, candidate: _Candidate, texts: pa.Array) -> _Candidate:
        """Keep the settings under which all texts read, and note a text on which the first two of them differ."""
        kept = []
        readings = []
        for settings in candidate.settings:
            values = self._read(texts, candidate.kind, settings)
            if values is not None:
                kept.append(settings)
                readings.append(values)
        if len(readings) > 1 and not self.ambiguous_value and not readings[0].equals(readings[1]):
            rows = zip(texts, readings[0], readings[1], strict=True)
            self.ambiguous_value = next(text.as_py() for text, one, other in rows if one != other)
        return _Candidate(candidate.kind, kept)

    def _read(self, texts: pa.Array, kind: Kind, settings: Settings) -> pa.Array | None:
        """Convert the texts, or return None if any is bad."""
        converter = converter_for(ColumnSpec(self.name, ColumnType(kind, kind)), Context(Format(**settings)))
        if converter.convert_without_lines(texts[:_FEW_VALUES]).first_reason():  # most candidates fail at once
            return None
        converted = converter.convert_without_lines(texts)
        return None if converted.first_reason() else converted.values
