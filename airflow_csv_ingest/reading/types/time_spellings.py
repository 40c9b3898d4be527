"""The spellings of dates and times that load without a `format`, matched against shapes such as `99.99.9999`."""

import re
from functools import cache, lru_cache

from airflow_csv_ingest.feed.date_formats import MONTH_NAME, OFFSET, format_pattern

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, None)}
MONTHS["sept"] = 9

_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_ORDINAL = _DAY + "(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_DATES = [
    rf"{_YEAR}(?P<mark>[-/. ]){_MONTH}(?P=mark){_DAY}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?P<first>\d\d?)(?P<mark>[-/]|\. ?)(?P<next>\d\d?)(?P=mark){_YEAR}",
    rf"{_ORDINAL}[-/. ]{{0,2}}{MONTH_NAME}[-/., ]{{0,2}}{_YEAR}",
    rf"{MONTH_NAME}[-/. ]{{1,2}}{_ORDINAL}[-/, ]{{1,2}}{_YEAR}",
    rf"{_YEAR}[-/ ]{MONTH_NAME}[-/ ]{_DAY}",
]
_GAP = "(?: |\xc2\xa0|\xe2\x80\xaf)?"  # shapes are matched as Latin-1, so that a span counts bytes
_AFTER_SECONDS = rf"(?:[.,](?P<fraction>\d{{1,12}}))?)?(?:{_GAP}(?P<half>[ap])\.?m\.?)?(?: ?{OFFSET})?"
_TIME = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_AFTER_SECONDS}"
_COMPACT_TIME = rf"(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d){_AFTER_SECONDS}"


@cache
def _patterns(formats: tuple[str, ...], time_only: bool) -> list[re.Pattern[str]]:
    if formats:
        return [format_pattern(format.encode().decode("latin-1")) for format in formats]
    dates = [rf"{_WEEKDAY}{date}(?:(?:t|,? +){_TIME})?" for date in _DATES] + [f"{_DATES[1]}[t _]?{_COMPACT_TIME}"]
    return [re.compile(text, re.IGNORECASE | re.ASCII) for text in ([_TIME] if time_only else dates)]


@lru_cache(maxsize=4096)
def time_spellings(shape: bytes, formats: tuple[str, ...], time_only: bool) -> list[re.Match[str]]:
    """Every way to read the shape. Only a column with several `format`s can have more than one."""
    matches = (pattern.fullmatch(shape.decode("latin-1")) for pattern in _patterns(formats, time_only))
    return [found for found in matches if found and (found.groupdict().get("month_name") or "may").lower() in MONTHS]
