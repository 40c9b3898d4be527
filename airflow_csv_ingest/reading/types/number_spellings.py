"""The spellings of numbers: what a shape such as `-9.999,99` means under each decimal mark.

A new spelling goes in `_NUMBER` and `number_spelling`. The digits are taken from the value in the order that they are
written, so whatever else it holds needs only to be matched here.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from airflow_csv_ingest.reading.types.currencies import is_currency

OTHER_MARK = {".": ",", ",": "."}

_GAP = r"[ \u00a0\u202f]*"
_NUMBER = re.compile(
    r"'?"  # a spreadsheet's guard against formulas
    rf"(?P<parenthesis>\({_GAP})?"
    r"(?P<sign>[-+\u2212]?)"
    r"(?P<body>[9.,'’ \u00a0\u202f]*?9[.,]?)"
    r"(?:[eE](?P<exponent_sign>[-+]?)(?P<exponent>9{1,4}))?"
    r"(?P<trailing_minus> ?-)?"
    rf"(?(parenthesis){_GAP}\))"
)
# A currency or a percent sign. Only signs and parentheses may stand between it and the edge of the value.
_UNIT = r"(?P<unit>[^-+\u2212()9.,'’\s]{1,4}(?:(?<=[prsб])\.)?)"
_UNIT_BEFORE = re.compile(rf"(?P<start>'?[-+\u2212(]?){_GAP}{_UNIT}{_GAP}(?P<end>.*9.*)")
_UNIT_AFTER = re.compile(rf"(?P<start>.*9[-.,)]?){_GAP}{_UNIT}(?P<end>[-)]?)")
_GROUPED = re.compile(
    r"9{1,3}(?P<mark>[^9])999(?:(?P=mark)999)*"  # 1,234,567
    r"|99?(?P<indian_mark>,)(?:99,)+999"  # 12,34,567
)
_PLAIN_GROUP_MARKS = str.maketrans("\u00a0\u202f’", "  '")


class NumberSpelling(NamedTuple):
    """The signs of a number, and how many digits each of its parts has."""

    negative: bool = False
    whole_digits: int = 0
    fraction_digits: int = 0
    exponent_digits: int = 0
    exponent_sign: int = 1


@lru_cache(maxsize=4096)
def split_unit(shape: bytes) -> tuple[bytes, str]:
    """Take a currency or a percent sign off a shape: `-$9.99` gives `-9.99` and `$`. The unit may be empty."""
    text = shape.decode()
    for pattern in (_UNIT_BEFORE, _UNIT_AFTER):
        found = pattern.fullmatch(text)
        if found and (found["unit"] == "%" or is_currency(found["unit"])):
            return (found["start"] + found["end"]).encode(), found["unit"]
    return shape, ""


@lru_cache(maxsize=4096)
def number_spelling(
    shape: bytes, leading_zero: bool, decimal_mark: str, thousands: str | None, negative: str | None
) -> NumberSpelling | None:
    """Return how a shape without a unit reads, or None if it is no number. The last two are the feed's keys."""
    found = _NUMBER.fullmatch(shape.decode())
    if not found or not _sign_is_allowed(found, negative):
        return None
    whole, _, fraction = found["body"].translate(_PLAIN_GROUP_MARKS).partition(decimal_mark)
    if not _only_digits(fraction):
        return None
    if not _only_digits(whole) and (leading_zero or not _is_grouped(whole, thousands)):
        return None
    return NumberSpelling(
        negative=bool(found["parenthesis"] or found["trailing_minus"] or found["sign"] in ("-", "\u2212")),
        whole_digits=whole.count("9"),
        fraction_digits=len(fraction),
        exponent_digits=len(found["exponent"] or ""),
        exponent_sign=-1 if found["exponent_sign"] == "-" else 1,
    )


def _sign_is_allowed(found: re.Match[str], negative: str | None) -> bool:
    signs = [sign for sign in found.group("parenthesis", "sign", "trailing_minus") if sign]
    if len(signs) > 1:
        return False
    if found["parenthesis"]:
        return negative == "parentheses"
    if found["trailing_minus"]:
        return negative == "trailing"
    return True


def _only_digits(shape: str) -> bool:
    return not shape.strip("9")


def _is_grouped(whole: str, thousands: str | None) -> bool:
    """Tell whether the digits stand in proper groups, with the feed's mark between them if it names one."""
    found = _GROUPED.fullmatch(whole)
    if not found:
        return False
    mark = found["mark"] or found["indian_mark"]
    return thousands is None or mark == thousands.translate(_PLAIN_GROUP_MARKS)
