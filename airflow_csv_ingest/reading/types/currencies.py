"""The signs and codes of currencies that may stand beside a number."""

import re
import unicodedata
from functools import cache

_WORDS = {"kr", "Kr", "zł", "Kč", "Ft", "lei", "Fr", "Rs", "RM", "Rp", "руб", "円", "元"}
_DOLLAR_OR_YEN = re.compile(r"(US|U|AU?|CA?|NZ|HK|S|R|MX|NT)\$|(CN|JP)¥")  # but k€ and M$ change the amount
_CENT_SIGNS = "¢￠₥"


def is_currency(text: str) -> bool:
    """Tell whether a text is a sign such as `€`, or an ISO code such as `EUR`. A sign for cents is not."""
    if len(text) == 1 and unicodedata.category(text) == "Sc":
        return text not in _CENT_SIGNS
    if text.removesuffix(".") in _WORDS or _DOLLAR_OR_YEN.fullmatch(text):
        return True
    return len(text) == 3 and text.isupper() and text in _iso_codes()


@cache
def _iso_codes() -> set[str]:
    from babel.numbers import list_currencies

    return list_currencies()
