"""The `columns` of a draft."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.drafting.value_kinds import kind_of, usual_kind
from airflow_csv_ingest.drafting.yaml_text import open_choice, scalar
from airflow_csv_ingest.reading import comparable

_TIME_NAME = re.compile(r"(?i)(^|_)(date|day|time|timestamp|ts|at|on|created|updated|epoch)(_|$)")
_DATES_AS_NUMBERS = {
    r"1\d{9}": 'if these are seconds since 1970, use {type: timestamptz, format: "%s"}',
    r"1\d{12}": "if these are milliseconds since 1970, a column with `sql` can give to_timestamp(… / 1000.0)",
    r"(19|20)\d\d[01]\d[0-3]\d": "if these are dates, use the type date",
}


def column_lines(profiles: list[Profile], is_optional: set[str], has_header: bool) -> Iterator[str]:
    header_counts = Counter(comparable(profile.header) for profile in profiles if not profile.position)
    for profile in profiles:
        keys = {"type": profile.type}
        todos = []
        if profile.position:
            keys["position"] = str(profile.position)
            cause = "the header has its name twice" if profile.header else "the header gives it no name"
            todos.append(f"name it; {cause}")
        elif has_header and (_is_renamed(profile) or header_counts[comparable(profile.header)] > 1):
            keys["from"] = scalar(profile.header)
        if profile.name in is_optional:
            keys["optional"] = "true"
        if profile.null_words and profile.type != "text":
            keys["null_values"] = json.dumps(["", *sorted(profile.null_words)], ensure_ascii=False)
        spelling, spelling_todos = _spelling(profile)
        todos += [*spelling_todos, *_doubts_about_the_type(profile)]
        comment = f"  # TODO: {'; '.join(todos)}" if todos else _remark(profile)
        yield from _entry(profile, keys | spelling, comment)


def _entry(profile: Profile, keys: dict[str, str], comment: str) -> Iterator[str]:
    name = scalar(profile.name)
    if formats := _open_formats(profile):
        yield f"{name}:{comment}"
        yield from (f"  {key}: {value}" for key, value in keys.items())
        why = f"{json.dumps(profile.ambiguous_value or profile.examples[0])} reads both ways"
        yield from (f"  {line}" for line in open_choice("format", formats, why))
    elif len(keys) == 1:
        yield f"{name}: {profile.type}{comment}"
    else:
        yield f"{name}: {{{', '.join(f'{key}: {value}' for key, value in keys.items())}}}{comment}"


def _open_formats(profile: Profile) -> list[str]:
    """Return the formats if the samples leave open whether day or month comes first. With dots, the day does."""
    formats = [format for format in profile.choices("format") if format]
    year_last = [format for format in formats if not format.startswith("%y")]
    return formats if len(year_last) > 1 and not year_last[0].startswith("%d.") else []


def _spelling(profile: Profile) -> tuple[dict[str, str], list[str]]:
    """Return the keys that the column's values need, and what to confirm about them."""
    keys = {}
    todos = []
    if any(profile.choices("percent")):
        keys["percent"] = "fraction"
        todos.append("5% is stored as 0.05, or as 5 with `points`")
    if any(profile.choices("format")) and not _open_formats(profile):
        likeliest, *others = map(scalar, profile.choices("format"))
        keys["format"] = likeliest
        if others:
            todos.append(f"confirm the format; {' and '.join(others)} would fit too")
    if any(profile.choices("years_from")):
        [first_year] = profile.choices("years_from")
        keys["years_from"] = str(first_year)
        todos.append(f"confirm that the years lie from {first_year} to {first_year + 99}")
    return keys, todos


def _doubts_about_the_type(profile: Profile) -> Iterator[str]:
    examples = profile.examples
    if profile.type == "bigint" and _TIME_NAME.search(profile.name):
        for pattern, advice in _DATES_AS_NUMBERS.items():
            if all(re.fullmatch(pattern, text) for text in examples):
                yield advice
    kind = usual_kind(examples) if profile.type == "text" else None
    if kind == "date" or (kind and not profile.is_a_code):
        odd = next((text for text in examples if kind_of(text) != kind), max(examples, key=len))
        yield f"kept as text, as not all read as {kind}s; see {scalar(odd[:40])}. null_values, format or sql may help"


def _remark(profile: Profile) -> str:
    return "" if profile.has_values or profile.null_words else "  # empty in the samples"


def _is_renamed(profile: Profile) -> bool:
    """Tell whether the column's name differs from its header by more than case and the marks between words."""
    if comparable(profile.name) != comparable(profile.header):
        return True
    return profile.name[-1].isdigit() != profile.header[-1].isdigit()
