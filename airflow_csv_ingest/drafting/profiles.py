"""What type a column's values allow, judged by the converters that will load them."""

import re
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.drafting.format_guess import possible_formats
from airflow_csv_ingest.drafting.value_kinds import NULL_WORDS
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Column, Format
from airflow_csv_ingest.feed.models import NEGATIVE_STYLES
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, arrays
from airflow_csv_ingest.reading.columns import Kind
from airflow_csv_ingest.reading.types.conversion import Context
from airflow_csv_ingest.reading.types.converters import FALSE, TRUE, converter_for
from airflow_csv_ingest.reading.types.numbers import CUT_BY_A_SPREADSHEET

_FEW_VALUES = 20
_EXAMPLES = 200
_MONEY_NAME = re.compile(
    r"(?i)(^|_)(price|amount|amt|cost|total|balance|fees?|tax(es)?|vat|net|gross|revenue|sales|spen[dt]|salary|wages?"
    r"|pay|paid|debit|credit|discount|budget|value|rate|charge|refund|commission|weight|pct|preis|betrag|saldo|prix"
    r"|montant|importe|precio|bedrag|kosten|belopp|usd|eur|gbp)s?(_|$)(?!(id|no|count|code|type)$)"
)
_LANGUAGES = ("de", "fr", "es", "it", "nl", "pt", "sv", "da", "nb", "fi", "pl", "cs", "hu", "ro", "tr", "ru")
_ZONES = [f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")]
_ZONES += ["Europe/London", "Europe/Berlin", "Europe/Helsinki", "Asia/Kolkata", "Asia/Tokyo", "Australia/Sydney"]
_BIRTH_NAME = re.compile(r"(?i)birth|born|(^|_)dob(_|$)")
_CODE_NAME = re.compile(
    r"(?i)(^|_)(zip|post_?code|postal|plz|phone|tel|fax|mobile|ean|upc|gtin|isbn|sku|code|iban|acct|ref|reference|account_(no|nr|number))(_|$)"
)
# Values that would read as numbers, but are codes.
_CODE_VALUES = (
    r"^[+-]?0\d",  # a leading zero
    r"^\+\d{7}",  # a phone number
    r"^\d+ \d{3} \d{3}$",  # another
    r"^\d{19,}$",  # too long for bigint
    r"^\d+[eE]\d+$",  # 12E45
    r"^\d{1,3}(\.\d{1,3}){3}$",  # an IP address
    r"^[A-Z]{2,3}\d+$",  # CUP100, although CUP is a currency
    CUT_BY_A_SPREADSHEET,
)
_PLAIN_INTEGER = r"^-?\d{1,18}$"
# ON alone may be Ontario, F a sex and NO Norway.
_CLEARLY_BOOLEAN = [{true, false} for true, false in zip(TRUE, FALSE, strict=True)] + [{"true"}, {"false"}, {"yes"}]

Settings = dict[str, Any]
"""Some keys of `format`, and of the column."""


class _Candidate(NamedTuple):
    """A type, and each choice of settings under which it may hold."""

    kind: Kind
    settings: list[Settings]


_NUMBER_SETTINGS: list[Settings] = [
    {"decimal": mark, "negative": style} for style in (None, *NEGATIVE_STYLES) for mark in ".,"
]
_DATE_SETTINGS: list[Settings] = [{"date_order": "dmy"}, {"date_order": "mdy"}]
# The first that holds for all values is drafted.
_CANDIDATES = [
    _Candidate("numeric", _NUMBER_SETTINGS),
    _Candidate("numeric", [settings | {"percent": "fraction"} for settings in _NUMBER_SETTINGS]),
    _Candidate("boolean", [{}]),
    _Candidate("date", _DATE_SETTINGS),
    _Candidate("timestamp", _DATE_SETTINGS),
    _Candidate("timestamptz", _DATE_SETTINGS),
    _Candidate("timestamptz", [settings | {"timezone": "UTC"} for settings in _DATE_SETTINGS]),
    _Candidate("time", [{}]),
    _Candidate("uuid", [{}]),
]


def _with_words(value: str) -> list[_Candidate]:
    """List the ways to read a date that has a zone's short name, or a month in another language."""
    if not re.search(r"[^\W\d]{3}", value):
        return []
    by_language: list[Settings] = [{"language": language} for language in _LANGUAGES]
    by_zone = [settings | {"timezone": zone} for zone in _ZONES for settings in _DATE_SETTINGS]
    return [_Candidate("timestamptz", by_zone), _Candidate("date", by_language), _Candidate("timestamp", by_language)]


def _with_a_format(value: str, name: str) -> list[_Candidate]:
    """List the ways to read a column that needs a `format`, going by one of its values."""
    formats = possible_formats(value)
    if not formats:
        return []
    centuries: list[Settings] = [{}]
    if "%y" in formats[0]:
        never_ahead = {"years_from": date.today().year - 99}
        centuries = [never_ahead] if _BIRTH_NAME.search(name) else [{}, never_ahead]
    kind: Kind = "timestamp" if "%M" in formats[0] else "date"
    variants: list[list[Settings]] = [[{}]]
    if "%Z" in formats[0]:
        kind = "timestamptz"
        variants.append([{"timezone": zone} for zone in _ZONES])
    elif "%b" in formats[0]:
        variants.append([{"language": language} for language in _LANGUAGES])
    return [
        _Candidate(kind, [{"format": format} | century | settings for format in formats for settings in variant])
        for variant in variants
        for century in centuries
    ]


class Profile:
    """What one column's values have shown, over all samples."""

    def __init__(self, name: str, header: str, position: int | None) -> None:
        self.name = name
        self.header = header
        self.position = position
        """From 1, where the header does not tell the column."""
        self.examples: list[str] = []
        self.is_a_code = False
        """It may read as numbers, but its name or its values say that it is not."""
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
        if kind == "numeric" and self._only_integers and not _MONEY_NAME.search(self.name):
            return "bigint"
        return kind

    def choices(self, key: str) -> list[Any]:
        """Return the values of a key under which the type holds, the likeliest first. None is for leaving it out."""
        if self.type == "text":
            return []
        return list(dict.fromkeys(settings.get(key) for settings in self._candidates[0].settings))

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
        if not self.has_values:
            first = values[0].as_py()
            self._candidates = [*self._candidates, *_with_words(first), *_with_a_format(first, self.name)]
        self.has_values = True
        self.examples += values[: _EXAMPLES - len(self.examples)].to_pylist()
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
            self.is_a_code = True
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
        of_column = {key: value for key, value in settings.items() if key in Column.model_fields}
        of_file = {key: value for key, value in settings.items() if key not in of_column}
        column = ColumnSpec(self.name, ColumnType(kind, kind), Column(**of_column))
        converter = converter_for(column, Context(Format.model_construct(**of_file)))
        try:
            if converter.convert_without_lines(texts[:_FEW_VALUES]).first_reason():  # most candidates fail at once
                return None
            converted = converter.convert_without_lines(texts)
        except ValidationError:  # a text reads in two ways
            return None
        return None if converted.first_reason() else converted.values
