"""The `format` of a draft. A key is set where the samples prove it, and left as a TODO where they do not."""

import json
from collections.abc import Iterator

from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.drafting.samples import Sample
from airflow_csv_ingest.drafting.yaml_text import scalar


def format_lines(samples: list[Sample], profiles: list[Profile], encoding: str) -> Iterator[str]:
    if encoding != "utf-8":
        yield f"encoding: {encoding}"
    delimiter = samples[0].delimiter
    if all(sample.delimiter == delimiter for sample in samples):
        yield f"delimiter: {scalar(delimiter)}"
    yield from _header(samples)
    yield from _footer(samples)
    yield from _row_of_totals(samples, profiles)
    yield from _decimal(profiles, delimiter)
    yield from _date_order(profiles)
    yield from _negative(profiles)
    yield from _timezone(profiles)


def _header(samples: list[Sample]) -> Iterator[str]:
    if not samples[0].has_header:
        yield "header: false  # TODO: the first line looks like data, so name the columns below"
        return
    doubtful = [sample.header for sample in samples if sample.header_is_doubtful]
    if doubtful:
        names = scalar(", ".join(doubtful[0].names)[:60])
        yield f"# TODO: confirm that line {doubtful[0].line}, {names}, is the header, and that no row is above it."


def _footer(samples: list[Sample]) -> Iterator[str]:
    patterns = dict.fromkeys(pattern for sample in samples for pattern in sample.footer_patterns)
    if not patterns:
        return
    # A group's name may come only once, so a pattern that counts the rows goes first and alone keeps it.
    first, *others = sorted(patterns, key=lambda pattern: "<rows>" not in pattern)
    unnamed = [pattern.replace("?P<rows>", "") for pattern in others]
    footer = scalar("|".join([first, *unnamed]))
    if not all(sample.footer_patterns for sample in samples):
        yield f"# footer: {footer}  # TODO: only some samples end so; use `footer: false` if that line is data"
    elif "<rows>" in first:
        yield f"footer: {footer}  # a file without it is refused as cut short"
    else:
        yield f"footer: {footer}  # TODO: confirm that it is not data; a file without it is refused as cut short"


def _row_of_totals(samples: list[Sample], profiles: list[Profile]) -> Iterator[str]:
    number_headers = [profile.header for profile in profiles if profile.type in ("bigint", "numeric")]
    for sample in samples:
        if sample.footer_patterns:
            continue
        line = sample.line_of_totals(number_headers)
        if line:
            yield f"# footer: false  # TODO: line {line} of {scalar(sample.path.name)} looks like a total."
            yield "# Keep `false` if it is data; if it is a total, give a pattern that matches it, such as '^Total'"
            return


def _decimal(profiles: list[Profile], delimiter: str) -> Iterator[str]:
    marks = _possible("decimal", [".", ","], profiles)
    if marks == [","] and delimiter == ",":
        yield 'decimal: ","  # TODO: confirm that these are numbers, not lists'
    elif len(marks) == 1:
        yield f"decimal: {scalar(marks[0])}"
    else:
        examples = _ambiguous_values("decimal", profiles)
        if delimiter != ";":  # then a load takes a point for a decimal point
            examples = {name: value for name, value in examples.items() if "," in value}
        yield from _open_choice("decimal", marks, examples)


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
    return [profile for profile in profiles if profile.choices(key) - {None}]


def _open_choice(key: str, choices: list[str], examples: dict[str, str]) -> Iterator[str]:
    """Offer each choice as a comment, if any value depends on it."""
    if not examples:
        return
    name, value = next(iter(examples.items()))
    for choice in choices:
        yield f"# {key}: {scalar(choice)}  # TODO: keep one; {json.dumps(value)} in {name} reads both ways"


def _negative(profiles: list[Profile]) -> Iterator[str]:
    for profile in profiles:
        styles = profile.choices("negative")
        if styles and None not in styles:
            yield f"negative: {min(map(str, styles))}  # TODO: confirm that these are negative numbers, not codes"
            return


def _timezone(profiles: list[Profile]) -> Iterator[str]:
    partly_zoned = ", ".join(profile.name for profile in profiles if profile.choices("timezone") == {"UTC"})
    naive = ", ".join(profile.name for profile in profiles if profile.type == "timestamp")
    if partly_zoned:
        yield f"# timezone: Europe/Berlin  # TODO: the zone of the times in {partly_zoned} that have no offset"
    elif naive:
        yield f"# TODO: the times in {naive} have no zone. To store instants, name it and use timestamptz."
        yield "# timezone: Europe/Berlin"
