"""The spellings of dates and times that load without a `format`, matched against shapes such as `99.99.9999`.

A new spelling is a line in `_DATES`, or a part of `_TIME`. Its named groups are the parts that `TimeShape` reads. The
directives of a column's `format` are in `feed/date_formats.py`, and use the same names.
"""

import re
from functools import cache, lru_cache

from airflow_csv_ingest.feed.date_formats import MONTH_NAME, ZONE, format_pattern
from airflow_csv_ingest.reading.types.months import month_number

_YEAR = r"(?P<year>\d{4})"
_MONTH = r"(?P<month>\d\d?)"
_DAY = r"(?P<day>\d\d?)"
_ORDINAL = _DAY + "(?:st|nd|rd|th|er)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_COMPACT_DATE = rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
_DATES = [
    rf"{_YEAR}(?P<mark>[-/. ]){_MONTH}(?P=mark){_DAY}",  # 2026-10-02
    _COMPACT_DATE,  # 20261002
    rf"(?P<first>\d\d?)(?P<mark>[-/]|\. ?)(?P<next>\d\d?)(?P=mark){_YEAR}",  # 02/10/2026, in either order
    rf"{_ORDINAL}[-/. ]{{0,2}}{MONTH_NAME}[-/., ]{{0,2}}{_YEAR}",  # 2nd Oct 2026
    rf"{_DAY} de {MONTH_NAME}\.? de {_YEAR}",  # 2 de octubre de 2026
    rf"{MONTH_NAME}[-/. ]{{1,2}}{_ORDINAL}[-/, ]{{1,2}}{_YEAR}",  # October 2, 2026
    rf"{_YEAR}(?:[-/ ]|\. ){MONTH_NAME}\.?[-/ ]{_DAY}\.?",  # 2026-Oct-02
]
_GAP = "(?: |\xc2\xa0|\xe2\x80\xaf)?"  # a space, or one of the no-break spaces in UTF-8
_AFTER_SECONDS = rf"(?:[.,](?P<fraction>\d{{1,12}}))?)?(?:{_GAP}(?P<am_pm>[ap])\.?m\.?)?(?: ?{ZONE})?"
_TIME = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_AFTER_SECONDS}"
_COMPACT_TIME = rf"(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d){_AFTER_SECONDS}"


@cache
def _patterns(formats: tuple[str, ...], time_only: bool) -> list[re.Pattern[str]]:
    if formats:
        return [format_pattern(format.encode().decode("latin-1")) for format in formats]
    if time_only:
        spellings = [_TIME]
    else:
        spellings = [rf"{_WEEKDAY}{date}(?:(?:t|,? +){_TIME})?" for date in _DATES]
        spellings.append(f"{_COMPACT_DATE}[t _]?{_COMPACT_TIME}")
    return [re.compile(spelling, re.IGNORECASE | re.ASCII) for spelling in spellings]


@lru_cache(maxsize=4096)
def time_spellings(
    shape: bytes, formats: tuple[str, ...], time_only: bool, language: str | None
) -> list[tuple[re.Match[str], int]]:
    """Return every way to read a shape, each with the month that it names, or 0.

    Only a column with several `format`s can have more than one.
    """
    spellings = []
    for pattern in _patterns(formats, time_only):
        found = pattern.fullmatch(shape.decode("latin-1"))
        if not found:
            continue
        name = found.groupdict().get("month_name")
        if not name:
            spellings.append((found, 0))
        elif month := month_number(name.encode("latin-1").decode(errors="replace"), language):
            spellings.append((found, month))
    return spellings
