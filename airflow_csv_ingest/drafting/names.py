"""The file pattern that samples share, and names that PostgreSQL takes without quotes."""

import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from airflow_csv_ingest.feed import FilePattern, without_compression
from airflow_csv_ingest.feed.units import MAX_NAME_BYTES

_MAX_DEPTH = 4  # as in 2026/10/02/orders.csv
# Tried in this order. The samples may fit several formats of one group.
_DATE_FORMAT_GROUPS = [
    ["%Y-%m-%d"],
    ["%Y%m%d"],
    ["%Y_%m_%d"],
    ["%Y.%m.%d"],
    ["%Y/%m/%d"],
    ["%d-%m-%Y", "%m-%d-%Y", "%d_%m_%Y", "%m_%d_%Y", "%d.%m.%Y", "%m.%d.%Y", "%d%m%Y", "%m%d%Y"],
    ["%Y-%m"],
    ["%Y_%m"],
]
_LEADING_TIME_OF_DAY = re.compile(r"^[T_ -]?\d\d[-:.]?\d\d([-:.]?\d\d)?Z?(?!\d)")
# Nothing, a part, a version, a time of day, a date or a hash.
_NO_SENDER = re.compile(
    r"(?i)|[\W_]*((part|v|rev|chunk|page)[\W_]?\d.*|final|fix(ed)?|copy|\(?\d\)?|0+\d)"
    r"|[T_ -]\d[\d:.-]*Z?|[\da-f._-]{8,}"
)
_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}


@dataclass(frozen=True)
class Naming:
    root: str
    patterns: list[str]
    """More than one where the samples leave open whether day or month comes first."""
    names: list[str]
    """Of the samples, under the root."""

    @property
    def has_a_day_twice(self) -> bool:
        pattern = FilePattern(self.patterns[0])
        days = [match.day for name in set(self.names) if (match := pattern.match(name))]
        return pattern.dated and len(set(days)) < len(days)

    def with_sender(self, field: str) -> "Naming | None":
        """Turn the `*` that seems to stand for a sender, such as a store, into a field. None if there is none."""
        for star in re.finditer(r"\*", self.patterns[0]):
            patterns = [f"{it[: star.start()]}{{{field}}}{it[star.end() :]}" for it in self.patterns]
            matches = [FilePattern(patterns[0]).match(name) for name in self.names]
            values = {match.fields[field] if match else "" for match in matches}
            if len(values) < 2 or any(_NO_SENDER.fullmatch(value) for value in values):
                continue
            if self.has_a_day_twice or not any(re.search(r"\d", value) for value in values):
                return replace(self, patterns=patterns)
        return None

    @property
    def feed_name(self) -> str:
        file_name = self.patterns[0].rpartition("/")[2]
        without_fields_and_extension = re.sub(r"\{.*?\}|\.\w+$", " ", file_name)
        return unused_name(snake_case(without_fields_and_extension) or "feed", taken=())


def naming_of(files: Sequence[Path]) -> Naming:
    """Find a root and a pattern for the samples, with as many of their folders as it takes to include a date."""
    paths = [Path(os.path.abspath(file)) for file in files]
    distinct = len({without_compression(str(path)) for path in paths})  # equal names need their folders
    max_depth = min(_MAX_DEPTH, *(len(path.parents) for path in paths))
    for depth in range(1, max_depth + 1):
        names = [without_compression("/".join(path.parts[-depth:])) for path in paths]
        patterns = _dated_patterns(names)
        if patterns and len(set(names)) == distinct:
            return Naming(str(paths[0].parents[depth - 1]), patterns, names)
    for depth in range(1, max_depth + 1):
        names = [without_compression("/".join(path.parts[-depth:])) for path in paths]
        if len(set(names)) == distinct:
            break
    return Naming(str(paths[0].parents[depth - 1]), [_common_glob(names)], names)


def _dated_patterns(names: list[str]) -> list[str]:
    """Return the pattern with a date that all names fit, or two if day and month can change places."""
    for formats in _DATE_FORMAT_GROUPS:
        tried = [_dated_pattern(names, format) for format in formats]
        patterns = [pattern for pattern in tried if pattern]
        if not patterns:
            continue
        if "%d.%m" in patterns[0]:  # those who write dots put the day first
            return patterns[:1]
        return patterns[:2]
    return []


def _dated_pattern(names: list[str], format: str) -> str | None:
    digits = re.escape(format).replace("%Y", r"(?:19|20)\d\d").replace("%m", r"\d\d").replace("%d", r"\d\d")
    date = re.compile(rf"(?<!\d){digits}(?=(?:\d{{4}}|\d{{6}})?(?!\d))")  # only a time of day may touch it
    prefixes = []
    suffixes = []
    for name in names:
        found = date.search(name)
        if not found:
            return None
        prefixes.append(name[: found.start()])
        without_other_dates = date.sub("*", name[found.end() :])
        suffixes.append(_LEADING_TIME_OF_DAY.sub("*", without_other_dates))
    field = "{date}" if format == "%Y-%m-%d" else f"{{date:{format}}}"
    pattern = _common_glob(prefixes) + field + _common_glob(suffixes)
    return pattern if all(map(FilePattern(pattern).match, names)) else None


def _common_glob(texts: list[str]) -> str:
    """Return the whole words with which all texts start and end, with `*` for what differs."""
    texts = [re.sub(r"[{}\[\]]", "?", text) for text in texts]  # a pattern cannot hold these as text
    if len(set(texts)) == 1:
        return re.sub(r"\*+", "*", texts[0])
    start = re.sub(r"[^\W_]*$", "", os.path.commonprefix(texts))
    reversed_rests = [text[len(start) :][::-1] for text in texts]
    end = re.sub(r"^[^\W_]*", "", os.path.commonprefix(reversed_rests)[::-1])
    return re.sub(r"\*+", "*", f"{start}*{end}")


def snake_case(text: str) -> str:
    """Turn `OrderID` into `order_id`, and `Région %` into `region_pct`. The result may be empty."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)
    text = text.replace("%", "_pct_").replace("#", "_no_").replace("ß", "ss")
    without_accents = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text))
    name = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", without_accents)).strip("_").lower()
    return f"_{name}" if name[:1].isdigit() else name


def unused_name(name: str, taken: Collection[str]) -> str:
    """Cut a name to PostgreSQL's limit, and number it if it is taken or is that of a system column."""
    candidate = _with_suffix(name, "")
    number = 1
    while candidate in taken or candidate in _SYSTEM_COLUMNS:
        number += 1
        candidate = _with_suffix(name, f"_{number}")
    return candidate


def _with_suffix(name: str, suffix: str) -> str:
    return name.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
