"""A column's `format`, such as `%d.%m.%y`, as a pattern with a named group for each part."""

import re

_WORD = r"[a-z\x80-\xff]{2,40}"  # shapes are matched as Latin-1, so that a span counts bytes
MONTH_NAME = f"(?P<month_name>{_WORD})"
OFFSET = r"(?P<zone>z|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?|utc|gmt)"
ZONE = rf"(?:{OFFSET}|(?P<zone_name>[a-z]{{3,5}}))"

_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": rf"{MONTH_NAME}\.?",
    "B": MONTH_NAME,
    "d": r"(?P<day>\d\d?)",
    "H": r"(?P<hour>\d\d?)",
    "I": r"(?P<hour>\d\d?)",
    "M": r"(?P<minute>\d\d)",
    "S": r"(?P<second>\d\d)",
    "f": r"(?P<fraction>\d{1,12})",
    "p": "(?P<am_pm>[ap])m",
    "z": OFFSET,
    "Z": ZONE,
    "s": r"(?P<before_1970>-)?(?P<epoch>\d{1,12})(?:\.(?P<fraction>\d{1,12}))?",
    "a": rf"{_WORD}\.?",
    "A": _WORD,
}
_ZONE_AS_TEXT = re.compile(r"(?<![A-Za-z])((?i:z|utc|gmt)|[A-Z]{2,4}T|MSK)(?![A-Za-z])")
_NUMBER_DIRECTIVES = ("%Y", "%y", "%m", "%d", "%H", "%I", "%M", "%S")


def format_pattern(format: str) -> re.Pattern[str]:
    """Compile a format. Raise `ValueError` if it is not valid, or cannot give a date or a time."""
    if re.search(r"\d", format):
        raise ValueError(f"{format!r} holds a digit; write it with directives such as %d.%m.%Y")
    if "%I" in format and "%p" not in format:
        raise ValueError(f"{format!r} has %I without %p, so morning and evening look alike")
    if "%s" in format and format.count("%") > 1:
        raise ValueError(f"{format!r} has %s, which gives the whole time, beside another directive")
    try:
        pattern = re.compile(re.sub(r"%.?|[^%]+", _translate, format), re.IGNORECASE | re.ASCII)
    except re.error:
        raise ValueError(f"{format!r} gives one part twice") from None
    parts = pattern.groupindex
    has_year = "year" in parts or "short_year" in parts
    has_month = "month" in parts or "month_name" in parts
    if not (has_year and has_month) and "hour" not in parts and "epoch" not in parts:
        raise ValueError(f"{format!r} gives neither a year and month nor a time; write it like %d.%m.%Y")
    return pattern


def _with_zone_group(text: str) -> str:
    """Return the regular expression for a fixed text. A zone in it, such as `Z`, is still the zone of the time."""
    before, *zone_and_rest = _ZONE_AS_TEXT.split(text, maxsplit=1)
    if not zone_and_rest:
        return re.escape(text)
    zone, after = zone_and_rest
    return f"{re.escape(before)}(?P<fixed_zone>{zone}){re.escape(after)}"


def _translate(token: re.Match[str]) -> str:
    """Return the regular expression for one directive, or for the text between two."""
    text = token[0]
    if not text.startswith("%"):
        return re.escape(text) if "%z" in token.string.lower() else _with_zone_group(text)
    regex = _DIRECTIVES.get(text[1:])
    if regex is None:
        raise ValueError(f"{text} is not one of {' '.join('%' + known for known in _DIRECTIVES)}")
    before = token.string[: token.start()]
    after = token.string[token.end() :]
    touches_a_number = before.endswith(_NUMBER_DIRECTIVES) or after.startswith(_NUMBER_DIRECTIVES)
    if touches_a_number and text != "%z":  # 112 could be 1 and 12 or 11 and 2, so both digits are needed
        return regex.replace(r"\d\d?", r"\d\d")
    return regex
