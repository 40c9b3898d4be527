"""The file pattern that samples share, and names that PostgreSQL takes without quotes."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_csv_ingest.feed import FilePattern, without_compression
from airflow_csv_ingest.feed.units import MAX_NAME_BYTES

_YEAR_FIRST = ["%Y-%m-%d", "%Y%m%d", "%Y_%m_%d", "%Y.%m.%d", "%Y/%m/%d"]
_YEAR_LAST = [mark.join([*order, "%Y"]) for mark in ("-", "_", ".", "") for order in (("%d", "%m"), ("%m", "%d"))]
_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}


@dataclass(frozen=True)
class Naming:
    root: str
    patterns: list[str]
    """More than one where the samples leave open whether day or month comes first."""

    @property
    def feed_name(self) -> str:
        return snake_case(re.sub(r"\{.*?\}|\.\w+$", " ", self.patterns[0].rpartition("/")[2]), set(), "feed")


def naming_of(files: Sequence[Path]) -> Naming:
    paths = [Path(os.path.abspath(file)) for file in files]
    for depth in range(1, min(5, *(len(path.parts) for path in paths))):
        names = [without_compression("/".join(path.parts[-depth:])) for path in paths]
        for formats in (*([format] for format in _YEAR_FIRST), _YEAR_LAST, ["%Y-%m"]):
            if patterns := [pattern for format in formats if (pattern := _dated_pattern(names, format))]:
                return Naming(str(paths[0].parents[depth - 1]), patterns[: 1 if "%d.%m" in patterns[0] else 2])
    return Naming(str(paths[0].parent), [_shared([without_compression(path.name) for path in paths])])


def _dated_pattern(names: list[str], format: str) -> str | None:
    digits = re.sub("%[md]", r"\\d\\d", re.escape(format).replace("%Y", r"(?:19|20)\d\d"))
    splits = [re.split(rf"(?<!\d){digits}(?=(?:\d{{4}}|\d{{6}})?(?!\d))", name, maxsplit=1) for name in names]
    if any(len(split) != 2 for split in splits):
        return None
    afters = [
        re.sub(r"^[T_ -]?\d\d[-:.]?\d\d([-:.]?\d\d)?Z?(?!\d)", "*", after) for _, after in splits
    ]  # a time of day
    field = "{date}" if format == "%Y-%m-%d" else f"{{date:{format}}}"
    pattern = _shared([before for before, _ in splits]) + field + _shared(afters)
    return pattern if all(map(FilePattern(pattern).match, names)) else None


def _shared(texts: list[str]) -> str:
    texts = [re.sub(r"[{}\[\]]", "?", text) for text in texts]
    if len(set(texts)) == 1:
        return texts[0]
    start = re.sub(r"[^\W_]*$", "", os.path.commonprefix(texts))
    end = os.path.commonprefix([text[len(start) :][::-1] for text in texts])[::-1]
    return re.sub(r"\*+", "*", start + "*" + re.sub(r"^[^\W_]*", "", end))


def snake_case(text: str, taken: set[str], fallback: str) -> str:
    """At most 63 bytes, and new to `taken`, to which it is added."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).replace("%", "_pct_").replace("#", "_no_").replace("ß", "ss")
    plain = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text))
    name = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", plain)).strip("_").lower() or fallback
    name = f"_{name}" if name[0].isdigit() else name
    for number in range(1, len(taken) + 3):
        suffix = f"_{number}" if number > 1 else ""
        candidate = name.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
        if candidate not in taken | _SYSTEM_COLUMNS:
            break
    taken.add(candidate)
    return candidate
