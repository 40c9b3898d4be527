"""The names of the months, in English and in a feed's `language`."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

_ENGLISH_NAMES = "january february march april may june july august september october november december"
_ENGLISH = {name[:length]: number for number, name in enumerate(_ENGLISH_NAMES.split(), 1) for length in (3, None)}
_ENGLISH["sept"] = 9
_OF_SPREADSHEETS = {"de": {"mrz": 3}}


def month_number(name: str, language: str | None) -> int | None:
    """Return the number of a month, from 1, or None if the name is not one. Case and a final dot do not count."""
    return _months(language).get(_folded(name))


@cache
def _months(language: str | None) -> Mapping[str, int]:
    """List the language's own names. Shorter, unaccented and English ones count where they mean only one month."""
    if language is None:
        return _ENGLISH
    from babel import Locale

    locale = Locale.parse(language)
    own = dict(_OF_SPREADSHEETS.get(locale.language, {}))
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            own |= {_folded(name): number for number, name in locale.months[context][width].items()}
    meanings = defaultdict(set)
    for name, number in [*own.items(), *_ENGLISH.items()]:
        for spelling in (name, _without_accents(name)):
            for length in (3, 4, None):
                meanings[spelling[:length]].add(number)
    return {name: min(numbers) for name, numbers in meanings.items() if len(numbers) == 1} | own


def _folded(name: str) -> str:
    """Of a name such as the Catalan `de gener`, only the last word counts."""
    return unicodedata.normalize("NFC", name).casefold().rpartition(" ")[2].rstrip(".")


def _without_accents(name: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFD", name) if not unicodedata.combining(letter))
