"""The small value types of a feed file: `90s`, `50GB`, `1%`, zones and names."""

import codecs
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, ByteSize, PlainSerializer, PlainValidator, WithJsonSchema

from airflow_csv_ingest.feed.period import Offset

MAX_NAME_BYTES = 63
MAX_DELIMITER_LENGTH = 16
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MAX_SECONDS = 36500 * 86400
_SIZE_UNITS = ("", "b", "kb", "mb", "gb", "tb", "kib", "mib", "gib", "tib")
_QUANTITY = re.compile(r"(?P<amount>\d{1,15}(?:\.\d+)?) ?(?P<unit>[a-z%]*)")


@dataclass(frozen=True)
class Allowance:
    """A count of rows, or a percentage of some total."""

    amount: float
    percent: bool = False

    def of(self, total: float) -> float:
        return self.amount * total / 100 if self.percent else self.amount

    def __str__(self) -> str:
        return f"{self.amount:.15g}{'%' if self.percent else ''}"


def _quantity(value: Any, units: Collection[str], wanted: str) -> tuple[float, str]:
    """Split a text such as `1.5 GB` into its amount and its unit, in lower case. Zero needs no unit."""
    found = _QUANTITY.fullmatch(str(value).strip().lower())
    if found:
        amount = float(found["amount"])
        if found["unit"] in units or amount == 0:
            return amount, found["unit"]
    raise ValueError(f"{value!r} is not {wanted}")


def duration(value: Any) -> timedelta:
    """Read a text such as `15m`."""
    if isinstance(value, timedelta):
        return value
    amount, unit = _quantity(value, _SECONDS_PER_UNIT, "a duration such as 30s, 15m, 2h or 7d")
    seconds = amount * _SECONDS_PER_UNIT[unit] if amount else 0
    if seconds > _MAX_SECONDS:
        raise ValueError(f"{value!r} is more than 100 years")
    return timedelta(seconds=seconds)


def offset(value: int | str) -> Offset:
    """Read a count of days, or a text such as `-1h`, `-2w` or `-1mo`."""
    found = re.fullmatch(r"([+-]?\d{1,4}) ?(h|d|w|mo|)", str(value).strip().lower())
    if not found:
        raise ValueError(f"{value!r} is not a count of days such as -1, or an offset such as -1h, -1w or -1mo")
    count = int(found[1])
    units = {"h": Offset(hours=count), "w": Offset(days=7 * count), "mo": Offset(months=count)}
    parsed = units.get(found[2], Offset(days=count))
    if max(parsed.days_ahead, (-parsed).days_ahead) > 3660:
        raise ValueError(f"{value!r} is more than 10 years")
    return parsed


def _whole_size_text(value: Any) -> str:
    """Refuse what `ByteSize` would misread. It ignores all after the first number, so `1,000MB` would be one byte."""
    amount, _ = _quantity(value, _SIZE_UNITS, "a size such as 500MB or 50GB")
    return str(value) if amount else "0"


def _allowance(value: Any) -> Allowance:
    amount, unit = _quantity(value, ("", "%"), "a count such as 10 or a share such as 1%")
    percent = bool(unit)
    valid = amount <= 100 if percent else amount.is_integer()
    if not valid:
        raise ValueError(f"{value!r} is neither a whole count nor a share from 0% to 100%")
    return Allowance(amount, percent)


def _allowance_or_auto(value: Any) -> Allowance | Literal["auto"]:
    return "auto" if value == "auto" else _allowance(value)


def _count_or_auto(value: Any) -> int | Literal["auto"]:
    if value == "auto":
        return "auto"
    if not re.fullmatch(r"\d{1,15}", str(value)):
        raise ValueError(f"{value!r} is neither a whole count nor auto")
    return int(value)


def _window(value: Any) -> int | Literal["rows"]:
    if value == "rows":
        return "rows"
    amount, unit = _quantity(value, ("d", "w"), "rows, or a length such as 30d or 4w")
    if not amount.is_integer() or not 0 < amount <= 3660:
        raise ValueError(f"{value!r} is not a whole number of days, from 1 to 3,660")
    return int(amount) * (7 if unit == "w" else 1)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Berlin") from None
    return name


def encoding(name: str) -> str:
    """Return Python's own name for a text encoding, so that `UTF8` and `utf-8` are the same."""
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _character(text: str) -> str:
    if text.lower() in ("tab", r"\t"):
        return "\t"
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in "\r\n\0":
        raise ValueError(f"{text!r} is not one ASCII punctuation or control character")
    return text


def _delimiter(text: str) -> str:
    if text.lower() in ("tab", r"\t"):
        return "\t"
    is_a_word = text.isascii() and text.isalnum()
    if not 0 < len(text) <= MAX_DELIMITER_LENGTH or is_a_word or not set(text).isdisjoint("\r\n\0"):
        raise ValueError(f'{text!r} is not a delimiter such as ";", tab or "~|~"')
    return text


def _language(name: str) -> str:
    from babel import Locale, UnknownLocaleError

    try:
        return str(Locale.parse(name.replace("-", "_")))
    except (UnknownLocaleError, ValueError):
        raise ValueError(f"{name!r} is not the code of a language, such as de, fr or pt_BR") from None


def identifier(name: str) -> str:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES or "\0" in name:
        raise ValueError(f"{name!r} is not a PostgreSQL name of 1 to {MAX_NAME_BYTES} bytes")
    return name


@cache
def cron(text: str) -> str:
    from croniter import croniter

    if not croniter.is_valid(text):
        raise ValueError(f'{text!r} is not a cron string such as "0 6 * * *"')
    return text


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
Duration = Annotated[
    timedelta, BeforeValidator(duration), PlainSerializer(lambda span: f"{span.total_seconds():f}s"), _TEXT_OR_NUMBER
]
Size = Annotated[ByteSize, BeforeValidator(_whole_size_text), _TEXT_OR_NUMBER]
Share = Annotated[Allowance, PlainValidator(_allowance), PlainSerializer(str), _TEXT_OR_NUMBER]
ShareOrAuto = Annotated[
    Allowance | Literal["auto"], PlainValidator(_allowance_or_auto), PlainSerializer(str), _TEXT_OR_NUMBER
]
CountOrAuto = Annotated[int | Literal["auto"], PlainValidator(_count_or_auto), PlainSerializer(str), _TEXT_OR_NUMBER]
Window = Annotated[
    int | Literal["rows"],
    PlainValidator(_window),
    PlainSerializer(lambda days: days if days == "rows" else f"{days}d"),
    WithJsonSchema({"type": "string"}),
]
Cron = Annotated[str, AfterValidator(cron)]
Zone = Annotated[str, AfterValidator(_zone)]
Encoding = Annotated[str, AfterValidator(encoding)]
Character = Annotated[str, AfterValidator(_character)]
Delimiter = Annotated[str, AfterValidator(_delimiter)]
Language = Annotated[str, AfterValidator(_language)]
Identifier = Annotated[str, AfterValidator(identifier)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
