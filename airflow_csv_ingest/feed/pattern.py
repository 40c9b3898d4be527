"""`source.file`: which names belong to a feed, and what a name says about its file."""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Literal

from airflow_csv_ingest.feed.period import Length, Period

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
ARCHIVED_VERSION = re.compile(r"~(\d+)(?=(\.\w+){0,3}$)")  # a second a.csv is archived as a~2.csv
FIELD = re.compile(r"\{([A-Za-z_]\w*)(?::([^{}]+))?\}")

_ENCRYPTION_SUFFIX = re.compile(r"(?i)\.(?:pgp|gpg)$|(\.[a-z]\w*)\.asc$")  # by itself, .asc is an old name for text
_TOKEN = re.compile(rf"{FIELD.pattern}|\*\*/|\*\*|\*|\?|\[!?[\w-]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_DATE_PARTS = {
    "Y": r"\d{4}",
    "G": r"\d{4}",
    "V": r"\d\d",
    "j": r"\d{3}",
    "b": "[A-Za-z]{3}",
    "B": "[A-Za-z]{3,9}",
    "y": r"\d\d",
    "m": r"\d\d",
    "d": r"\d\d",
    "H": r"\d\d",
    "M": r"\d\d",
    "S": r"\d\d",
}
_DEFAULT_DATE_FORMAT = "%Y-%m-%d"


def is_valid_text(path: str) -> bool:
    """Tell whether a path is valid Unicode. Any other could not be entered in the ledger."""
    return "\0" not in path and (path.isascii() or not re.search("[\ud800-\udfff]", path))


def without_encryption(name: str) -> str:
    """Take a suffix such as `.pgp` off a name."""
    return _ENCRYPTION_SUFFIX.sub(r"\1", name) if name.lower().endswith((".pgp", ".gpg", ".asc")) else name


def without_compression(name: str) -> str:
    """Take suffixes such as `.gz` and `.pgp` off a name."""
    if name.endswith(".csv"):  # as nearly all do
        return name
    name = without_encryption(name)
    return name.rpartition(".")[0] if name.lower().endswith(COMPRESSION_SUFFIXES) else name


def numbered(path: str, number: int) -> str:
    """Put a number into a name. The first copy gets none, unless the sender's own name looks numbered."""
    if number <= 1 and not ARCHIVED_VERSION.search(path):
        return path
    uncompressed = without_compression(path)
    compression = path.removeprefix(uncompressed)
    stem, extension = posixpath.splitext(uncompressed)
    return f"{stem}~{number}{extension}{compression}"


def without_number(path: str) -> str:
    """Turn `a~2.csv` back into `a.csv`."""
    return ARCHIVED_VERSION.sub("", path)


def archive_number(path: str) -> int:
    """Return which copy of its name a file in the archive is."""
    found = ARCHIVED_VERSION.search(path)
    return int(found[1]) if found else 1


def fill(template: str, day: date | None, fields: Mapping[str, str]) -> str:
    """Put in what is known of `{date}`, `{date:%Y/%m}` and `{field}`, and leave the rest standing."""

    def value(field: re.Match[str]) -> str:
        name, format = field.groups()
        if name != "date":
            return fields.get(name, field[0])
        if day is None:
            return field[0]
        return day.strftime(format or _DEFAULT_DATE_FORMAT)

    return FIELD.sub(value, template)


@dataclass(frozen=True)
class NameMatch:
    day: date | None
    fields: Mapping[str, str]
    hour: int | None = None
    """Known where the feed's period is an hour."""
    time_in_period: str = ""
    """Sorts the files of one period by their date or hour, where the name gives more than the period."""


class FilePattern:
    """Matches paths under the root. A compression suffix and the case of the extension do not count."""

    def __init__(self, text: str, period: Length | Literal["hour"] | None = None) -> None:
        self.text = without_compression(text)
        self._period = period
        self.fields: list[str] = []
        self._date_parts: list[str] = []
        extension = re.search(r"\.\w+$", self.text)
        body = self.text[: extension.start()] if extension else self.text
        self._regex_text = "".join(map(self._translate, _TOKEN.finditer(body)))
        if extension:
            self._regex_text += f"(?i:{re.escape(extension[0])})"

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(self._regex_text, re.ASCII)

    @cached_property
    def name_start(self) -> str:
        """The fixed text with which the name of each matching file starts, in whichever folder."""
        name = FIELD.sub(lambda field: "/*" if "/" in field[0] else "*", self.text).rpartition("/")[2]
        return "" if "**" in name else re.split(r"[*?\[.]", name)[0]

    @cached_property
    def dated(self) -> bool:
        """Whether a name gives a year, and at least a month or a week. Those stand for their first day."""
        parts = set(self._date_parts)
        has_year = not parts.isdisjoint("Yy")
        has_month = not parts.isdisjoint("mbBj")
        return (has_year and has_month) or {"G", "V"} <= parts

    def match(self, name: str) -> NameMatch | None:
        """Return the day and the fields that a name gives, or None if it is not one of the feed's."""
        found = self._regex.fullmatch(without_compression(name))
        if not found:
            return None
        try:
            day = self._day(found) if self.dated else None
        except ValueError:
            return None
        fields = {field: found[f"field_{field}"] for field in self.fields}
        if self._period == "hour":
            return NameMatch(day, fields, int(found["H"]), found["H"])
        if day and self.period_length != self.named_length:
            return NameMatch(self.period_of(day).start, fields, None, day.isoformat())
        return NameMatch(day, fields)

    @cached_property
    def period_length(self) -> Length:
        """What one file stands for. Hours are ordered and shown by their day."""
        return self.named_length if self._period is None or self._period == "hour" else self._period

    @cached_property
    def named_length(self) -> Length:
        """The shortest period that a name tells, leaving hours aside."""
        if not self.dated or {"d", "j"} & set(self._date_parts):
            return "day"
        return "week" if "V" in self._date_parts else "month"

    @property
    def has_hour(self) -> bool:
        return "H" in self._date_parts

    def period_of(self, day: date) -> Period:
        """Return the period of the file that covers a day."""
        return Period.containing(day, self.period_length)

    def days_in_names(self, period_starts: Collection[date]) -> Collection[date]:
        """Return each date that a name of these periods can have."""
        if self.period_length == self.named_length:
            return period_starts
        return [day for start in period_starts for day in self.period_of(start).days()]

    def name_of_set(self, name: str, fields: Collection[str]) -> str | None:
        """Return the name of a part's set: its folder, then the pattern with the date and these fields put in."""
        found = self._regex.fullmatch(without_compression(name))
        if not found:
            return None

        def value(field: re.Match[str]) -> str:
            if field[1] == "date":
                return re.sub("%(.)", lambda part: found[part[1]], field[2] or _DEFAULT_DATE_FORMAT)
            return found[f"field_{field[1]}"] if field[1] in fields else "*"

        return posixpath.join(posixpath.dirname(name), posixpath.basename(FIELD.sub(value, self.text)))

    def only_name(self, day: date | None, fields: Mapping[str, str]) -> str | None:
        """Return the one name that fits, where the day and the fields leave nothing open."""
        name = fill(self.text, day, fields)
        has_wildcard = re.search(r"[*?\[{]", name)
        has_time_of_day = not set(self._date_parts).isdisjoint("HMS")
        has_any_day = self.period_length != self.named_length
        return None if has_wildcard or has_time_of_day or has_any_day else name

    def names_before(self, name: str) -> list[str]:
        """Return what this file would have been called on each of the seven days before."""
        match = self.match(name)
        if not match or not match.day or match.day.year < 1000:
            return []
        formats = [format or _DEFAULT_DATE_FORMAT for field, format in FIELD.findall(self.text) if field == "date"]
        names = []
        for days_back in range(1, 8):
            day = match.day - timedelta(days_back)
            earlier = name
            for format in formats:
                earlier = earlier.replace(match.day.strftime(format), day.strftime(format))
            if earlier != name:
                names.append(earlier)
        return names

    def _day(self, found: re.Match[str]) -> date:
        if {"Y", "m", "d"} <= set(self._date_parts):  # strptime is too slow for a folder of 100,000 names
            return date(int(found["Y"]), int(found["m"]), int(found["d"]))
        if self.named_length == "week":
            return date.fromisocalendar(int(found["G"]), int(found["V"]), 1)
        text = " ".join(found[part] for part in self._date_parts)
        return datetime.strptime(text, " ".join(f"%{part}" for part in self._date_parts)).date()

    def _translate(self, token: re.Match[str]) -> str:
        """Return the regular expression for one field, wildcard or character of the pattern."""
        text = token[0]
        field, format = token.groups()
        if field == "date":
            return re.sub(r"%.?|[^%]+", self._date_part, format or _DEFAULT_DATE_FORMAT)
        if field and not format:
            return self._group(self.fields, field, f"field_{field}", "[^/]+?")
        if field or text in "{}":
            raise ValueError(f"{text!r} is not a field such as {{date}}, {{date:%Y%m%d}} or {{store}}")
        if len(text) > 2 and text[0] == "[":
            return text.replace("!", "^/")
        return _WILDCARDS.get(text) or re.escape(text)

    def _date_part(self, token: re.Match[str]) -> str:
        if token[0][0] != "%":
            return re.escape(token[0])
        part = token[0][1:]
        if part == "V" and "%G" not in self.text:
            raise ValueError("%V needs %G, the year that a week belongs to, as in {date:%G-W%V}")
        if part not in _DATE_PARTS:
            raise ValueError(f"{token[0]} is not one of {' '.join('%' + known for known in _DATE_PARTS)}")
        return self._group(self._date_parts, part, part, _DATE_PARTS[part])

    @staticmethod
    def _group(seen: list[str], name: str, group: str, regex: str) -> str:
        """Return a named group, and add `name` to `seen`. A name that comes again must match the same text."""
        if name in seen:
            return f"(?P={group})"
        seen.append(name)
        return f"(?P<{group}>{regex})"
