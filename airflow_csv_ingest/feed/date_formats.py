"""A column's `format`, such as `%d.%m.%y`, as a pattern with a named group for each part."""

import re

MONTH_NAME = "(?P<month_name>[a-z]{3,9})"
OFFSET = r"(?P<zone>z|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?|utc|gmt)"

_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<short_year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": MONTH_NAME,
    "B": MONTH_NAME,
    "d": r"(?P<day>\d\d?)",
    "H": r"(?P<hour>\d\d?)",
    "I": r"(?P<hour>\d\d?)",
    "M": r"(?P<minute>\d\d)",
    "S": r"(?P<second>\d\d)",
    "f": r"(?P<fraction>\d{1,12})",
    "p": "(?P<half>[ap])m",
    "z": OFFSET,
    "a": "[a-z]{3}",
    "A": "[a-z]{6,9}",
}


def format_pattern(format: str) -> re.Pattern[str]:
    def translate(token: re.Match[str]) -> str:
        if token[0][0] != "%":
            return re.escape(token[0])
        if token[0][1:] not in _DIRECTIVES:
            raise ValueError(f"{token[0]} is not one of {' '.join('%' + known for known in _DIRECTIVES)}")
        before, after = format[: token.start()], format[token.end() :]
        touches = re.search(r"%[YymdHIMS]$", before) or re.match(r"%[YymdHIMS]", after)  # then 112 could be 1 and 12
        return _DIRECTIVES[token[0][1:]].replace(r"\d\d?", r"\d\d" if touches and token[0] != "%z" else r"\d\d?")

    if re.search(r"\d", format):
        raise ValueError(f"{format!r} holds a digit; write it with directives such as %d.%m.%Y")
    if "%I" in format and "%p" not in format:
        raise ValueError(f"{format!r} has %I without %p, so morning and evening look alike")
    try:
        pattern = re.compile(re.sub(r"%.?|[^%]+", translate, format), re.IGNORECASE | re.ASCII)
    except re.error:
        raise ValueError(f"{format!r} gives one part twice") from None
    parts = set(pattern.groupindex)
    if not (parts & {"year", "short_year"} and parts & {"month", "month_name"}) and "hour" not in parts:
        raise ValueError(f"{format!r} gives neither a year and month nor a time; write it like %d.%m.%Y")
    return pattern
