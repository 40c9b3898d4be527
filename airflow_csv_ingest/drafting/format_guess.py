"""The formats that a date may have where it loads under no usual spelling, as with a two-digit year."""

import re

_TWO_NUMBERS = re.compile(r"\d\d?(?P<mark>[-/.])\d\d?(?P=mark)(?P<year>\d{4}|\d\d)(?!\d)")
_DAY_AND_NAME = re.compile(r"\d\d?(?P<first>[-/. ]*)[^\W\d]{3,}\.?(?P<second>[-/, ]*)(?P<year>\d{4}|\d\d)(?!\d)")
_NAME_AND_DAY = re.compile(r"[^\W\d]{3,}\.?(?P<first>[-/ ])\d\d?(?P<second>[-/, ]+)(?P<year>\d{4}|\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})(?P<mark>[-/.])\d\d?(?P=mark)\d\d?")
_TIME = re.compile(
    r"(?i)(?P<gap>[T, _-]+)\d\d?(?P<mark>[:.])\d\d(?P<seconds>(?P=mark)\d\d)?(?:(?P<point>[.,:])\d+)?"
    r"(?:(?P<before_am_pm> ?)[ap]m)?(?:(?P<before_zone> ?)(?:[+-][\d:]+|[a-z]{3,5}|z))?"
)


def possible_formats(text: str) -> list[str]:
    """Return the formats that a text fits by its shape, the likeliest first."""
    if found := _TWO_NUMBERS.match(text):
        dates = ["%d{mark}%m{mark}{year}", "%m{mark}%d{mark}{year}"]
        if len(found["year"]) == 2:
            dates.append("%y{mark}%m{mark}%d")
    elif found := _DAY_AND_NAME.match(text):
        dates = ["%d{first}%b{second}{year}"]
    elif found := _NAME_AND_DAY.match(text):
        dates = ["%b{first}%d{second}{year}"]
    elif found := _YEAR_FIRST.match(text):
        dates = ["%Y{mark}%m{mark}%d"]
    else:
        return []
    time = _time_format(text[found.end() :])
    parts = found.groupdict() | {"year": "%Y" if len(found["year"]) == 4 else "%y"}
    return [] if time is None else [date.format(**parts) + time for date in dates]


def _time_format(text: str) -> str | None:
    found = _TIME.fullmatch(text)
    if not found:
        return None if text else ""
    has_am_pm = found["before_am_pm"] is not None
    parts = [found["gap"], "%I" if has_am_pm else "%H", found["mark"], "%M"]
    if found["seconds"]:
        parts += [found["mark"], "%S"]
    if found["point"]:
        parts += [found["point"], "%f"]
    if has_am_pm:
        parts += [found["before_am_pm"], "%p"]
    if found["before_zone"] is not None:
        parts += [found["before_zone"], "%Z"]
    return "".join(parts)
