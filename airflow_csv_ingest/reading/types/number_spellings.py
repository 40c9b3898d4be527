"""What the shape of a number, such as `-9.999,99`, means under each decimal mark."""

import re
from functools import lru_cache
from typing import NamedTuple

_NUMBER = re.compile(
    r"(?P<open>\()?(?P<sign>[-+\u2212]?)(?P<body>[9.,'’ \u00a0\u202f]*?9[.,]?)"
    r"(?:[eE](?P<power_sign>[-+]?)(?P<power>9{1,4}))?(?P<trailing> ?-)?(?(open)\))"
)
# Threes, or the lakhs and crores of 12,34,567.
_GROUPED = re.compile(r"9{1,3}(?P<mark>[^9])999(?:(?P=mark)999)*|99?(,)(?:99,)+999")
_ANY_SPACE = str.maketrans("\u00a0\u202f’", "  '")


class Spelling(NamedTuple):
    """Counts of digits, in the order that they are written."""

    negative: int = 0
    whole: int = 0
    fraction: int = 0
    power: int = 0
    power_sign: int = 1


@lru_cache(maxsize=4096)
def spelling(
    shape: bytes, leading_zero: bool, mark: str, thousands: str | None, negative: str | None
) -> Spelling | None:
    found = _NUMBER.fullmatch(shape.decode())
    if not found or sum(map(bool, found.group("open", "sign", "trailing"))) > 1:
        return None
    if (found["open"] and negative != "parentheses") or (found["trailing"] and negative != "trailing"):
        return None
    whole, _, fraction = found["body"].translate(_ANY_SPACE).partition(mark)
    if fraction.strip("9"):
        return None
    if whole.strip("9"):
        grouped = _GROUPED.fullmatch(whole)
        if not grouped or leading_zero:
            return None
        if thousands is not None and (grouped[1] or grouped[2]) != thousands.translate(_ANY_SPACE):
            return None
    return Spelling(
        negative=bool(found["open"] or found["trailing"] or found["sign"] not in "+"),
        whole=whole.count("9"),
        fraction=len(fraction),
        power=len(found["power"] or ""),
        power_sign=-1 if found["power_sign"] == "-" else 1,
    )
