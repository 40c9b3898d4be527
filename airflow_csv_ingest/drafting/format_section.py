"""The `format` of a draft. A key is set where the samples prove it, and left as a TODO where they do not."""

import json
from collections.abc import Iterator

from airflow_csv_ingest.drafting.other_lines import OtherLines
from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.drafting.samples import Line, Sample
from airflow_csv_ingest.drafting.yaml_text import open_choice, scalar

_LINES_SHOWN = 5


def format_lines(
    samples: list[Sample], other_lines: list[OtherLines], profiles: list[Profile], is_ragged: bool
) -> Iterator[str]:
    first = samples[0].format
    if first.encoding != "utf-8":
        yield f"encoding: {first.encoding}"
    delimiters = {sample.format.delimiter or "" for sample in samples}
    if len(delimiters) == 1:
        yield f"delimiter: {scalar(first.delimiter or '')}"
    yield from _quoting(samples)
    yield from _header(samples)
    yield from _lines_that_are_no_rows(samples, other_lines)
    if is_ragged:
        yield "ragged: true  # TODO: rows differ in their number of fields; confirm that no value has shifted"
    yield from _decimal(profiles, delimiters)
    yield from _date_order(profiles)
    yield from _language(profiles)
    yield from _negative(profiles)
    yield from _timezone(profiles)


def _quoting(samples: list[Sample]) -> Iterator[str]:
    quotes = {sample.format.quote for sample in samples}
    if None in quotes:
        yield "quote: null  # TODO: the quotes do not pair up, so they stay in the values. Is the file cut short?"
    elif "'" in quotes:
        yield 'quote: "\'"'
    if any(sample.format.escape for sample in samples):
        yield "escape: '\\'"


def _header(samples: list[Sample]) -> Iterator[str]:
    if not samples[0].format.header:
        yield "header: false  # TODO: confirm that no line is the header, and name the columns below"
        return
    doubtful = [sample.layout.first_line for sample in samples if sample.layout.header_is_doubtful]
    if doubtful:
        names = scalar(", ".join(doubtful[0].names)[:60])
        yield f"# TODO: confirm that line {doubtful[0].line}, {names}, is the header, and that no row is above it."
    if any(sample.layout.has_a_wide_title for sample in samples):
        yield "title: true"


def _lines_that_are_no_rows(samples: list[Sample], other_lines: list[OtherLines]) -> Iterator[str]:
    footer = list(dict.fromkeys(pattern for found in other_lines for pattern in found.footer))
    skip = [pattern for found in other_lines for pattern in found.skip]
    if not all(found.footer for found in other_lines):
        skip += [pattern.replace("?P<rows>", "") for pattern in footer]
        footer = []
    yield from _shown([line for found in other_lines for line in found.lines])
    if skip:
        yield f"skip: {scalar('|'.join(dict.fromkeys(skip)))}  # TODO: confirm that it is not data"
    if footer:
        # A group's name may come only once, so a pattern that counts the rows goes first and alone keeps it.
        first, *others = sorted(footer, key=lambda pattern: "<rows>" not in pattern)
        pattern = scalar("|".join([first, *(pattern.replace("?P<rows>", "") for pattern in others)]))
        todo = "" if "<rows>" in first and not others else "TODO: confirm that it is not data; "
        yield f"footer: {pattern}  # {todo}a file without it is refused as cut short"
        return
    for sample, found in zip(samples, other_lines, strict=True):
        if total := found.unlabelled_total:
            why = f"line {total.line} of {scalar(sample.path.name)} looks like a total, and `false` takes it for data"
            yield from open_choice("footer", [total.pattern, "false"], why)
            return


def _shown(lines: list[Line]) -> Iterator[str]:
    if lines:
        yield "# Lines that seem not to be rows:"
    for line in lines[:_LINES_SHOWN]:
        yield f"#   {line.number}: {scalar(line.text[:80])}"
    if len(lines) > _LINES_SHOWN:
        yield f"#   and {len(lines) - _LINES_SHOWN} more"


def _decimal(profiles: list[Profile], delimiters: set[str]) -> Iterator[str]:
    marks = _possible("decimal", [".", ","], profiles)
    if marks == [","] and "," in delimiters and not _unproved_values(profiles, ","):
        yield 'decimal: ","  # TODO: confirm that these are numbers, not lists'
    elif len(marks) == 1 and (unproved := _unproved_values(profiles, marks[0])):
        name, value = next(iter(unproved.items()))
        yield f"decimal: {scalar(marks[0])}  # TODO: confirm that {json.dumps(value)} in {name} is in the thousands"
    elif len(marks) == 1:
        yield f"decimal: {scalar(marks[0])}"
    else:
        examples = _ambiguous_values("decimal", profiles)
        if delimiters == {","}:  # then a load takes a point for a decimal point
            examples = {name: value for name, value in examples.items() if "," in value}
        yield from _open_choice("decimal", marks, examples)


def _unproved_values(profiles: list[Profile], mark: str) -> dict[str, str]:
    """Return, by column, a value such as `1.085` that only another column's decimal comma makes 1085."""
    unproved = [profile for profile in profiles if len(profile.choices("decimal")) > 1 and mark == ","]
    return {name: value for name, value in _ambiguous_values("decimal", unproved).items() if "." in value}


def _date_order(profiles: list[Profile]) -> Iterator[str]:
    orders = _possible("date_order", ["dmy", "mdy"], profiles)
    if len(orders) == 1:
        yield f"date_order: {orders[0]}"
    else:
        examples = _ambiguous_values("date_order", profiles)
        without_dots = {name: value for name, value in examples.items() if "." not in value[:3]}  # dots mean dmy
        yield from _open_choice("date_order", orders, without_dots)


def _possible(key: str, choices: list[str], profiles: list[Profile]) -> list[str]:
    """Return the choices for a key under which every column reads."""
    affected = _affected_by(key, profiles)
    return [choice for choice in choices if all(choice in profile.choices(key) for profile in affected)]


def _ambiguous_values(key: str, profiles: list[Profile]) -> dict[str, str]:
    """Return, by column, a value whose meaning depends on a key."""
    return {profile.name: profile.ambiguous_value for profile in _affected_by(key, profiles) if profile.ambiguous_value}


def _affected_by(key: str, profiles: list[Profile]) -> list[Profile]:
    return [profile for profile in profiles if any(profile.choices(key))]


def _open_choice(key: str, choices: list[str], examples: dict[str, str]) -> Iterator[str]:
    """Offer each choice as a comment, if any value depends on it."""
    if not examples:
        return
    name, value = next(iter(examples.items()))
    yield from open_choice(key, choices, f"{json.dumps(value)} in {name} reads both ways")


def _language(profiles: list[Profile]) -> Iterator[str]:
    affected = _affected_by("language", profiles)
    languages = _possible("language", affected[0].choices("language"), profiles) if affected else []
    if languages:
        todo = f"  # TODO: confirm; the month names would also fit {', '.join(languages[1:])}" if languages[1:] else ""
        yield f"language: {languages[0]}{todo}"


def _negative(profiles: list[Profile]) -> Iterator[str]:
    for profile in profiles:
        styles = profile.choices("negative")
        if styles and None not in styles:
            yield f"negative: {min(map(str, styles))}  # TODO: confirm that these are negative numbers, not codes"
            return


def _timezone(profiles: list[Profile]) -> Iterator[str]:
    partly_zoned = ", ".join(profile.name for profile in profiles if profile.choices("timezone") == ["UTC"])
    by_name = [profile for profile in _affected_by("timezone", profiles) if profile.choices("timezone") != ["UTC"]]
    naive = ", ".join(profile.name for profile in profiles if profile.type == "timestamp")
    if by_name:
        example = json.dumps(by_name[0].examples[0])
        yield f"timezone: {by_name[0].choices('timezone')[0]}  # TODO: confirm that it is the zone of {example}"
    elif partly_zoned:
        yield f"# timezone: Europe/Berlin  # TODO: keep one; the zone of times in {partly_zoned} without an offset"
    elif naive:
        yield f"# TODO: the times in {naive} have no zone. To store instants, name it and use timestamptz."
        yield "# timezone: Europe/Berlin"
