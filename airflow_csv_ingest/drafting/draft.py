"""Putting what the samples show into a commented feed file."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from airflow_csv_ingest.drafting.keys import MOST_COLUMNS_TRIED, Prints, key_candidates
from airflow_csv_ingest.drafting.names import naming_of, snake_case
from airflow_csv_ingest.drafting.profiles import Profile
from airflow_csv_ingest.drafting.samples import Sample, open_sample
from airflow_csv_ingest.errors import IngestError, TemporaryError
from airflow_csv_ingest.feed import FilePattern, Format
from airflow_csv_ingest.reading import arrays, comparable
from airflow_csv_ingest.reading.fingerprints import fingerprints


def draft_feed(files: Sequence[Path], encoding: str = "utf-8") -> str:
    by_header: dict[str, Profile] = {}
    samples, prints = [], []
    for file in files:
        try:
            samples.append(open_sample(file, encoding))
            prints.append(_profile(samples[-1], by_header))
        except OSError as error:
            raise TemporaryError(f"cannot be read: {error.strerror}", file=str(file)) from None
        except IngestError as error:
            error.file, error.cause = str(file), error.cause.replace("Set format.encoding", "Set --encoding")
            raise
    profiles, naming = list(by_header.values()), naming_of(files)
    headers = Counter(comparable(profile.header) for profile in profiles)
    pattern, *other_order = naming.patterns
    lines = [
        f"# Drafted by `csv-ingest init` from {len(files)} sample{'s' * (len(files) > 1)}.",
        f"name: {naming.feed_name}",
        'schedule: "0 6 * * *"  # a cron string, or on_arrival',
        "",
        "source:",
        f"  root: {_scalar(naming.root)}",
        *(
            [f"  file: {_scalar(pattern)}"]
            if not other_order
            else [f"  # file: {_scalar(it)}  # TODO: keep the line with the right order" for it in naming.patterns]
        ),
        *_section(
            "format",
            [*_dialect(samples, encoding), *_sums(samples, profiles, encoding), *_conventions(profiles, samples[0])],
        ),
        *_section("target", [f"table: public.{naming.feed_name}", *_key(key_candidates(profiles, prints), pattern)]),
        *_section("columns", [_column(profile, headers, len(files)) for profile in profiles]),
    ]
    return "\n".join(lines) + "\n"


def _profile(sample: Sample, by_header: dict[str, Profile]) -> Prints:
    columns, taken = {}, {profile.name for profile in by_header.values()}
    positions = sample.reader.header.positions
    for header, position in positions.items():
        alike = [other for other in positions if comparable(other) == comparable(header)]
        identity = comparable(header) if len(alike) == 1 else header
        if identity not in by_header:
            by_header[identity] = Profile(snake_case(header, taken, f"column_{position + 1}"), header)
        columns[position] = by_header[identity]
        columns[position].files += 1
    prints = defaultdict(list)
    for records in filter(len, sample.rows()):
        for position, profile in columns.items():
            profile.add(texts := arrays.trimmed(records.column(position)))
            if position < MOST_COLUMNS_TRIED:
                prints[profile.name].append(fingerprints(texts))
    return {name: np.concatenate(parts) for name, parts in prints.items()}


def _dialect(samples: list[Sample], encoding: str) -> Iterator[str]:
    if encoding != "utf-8":
        yield f"encoding: {encoding}"
    delimiters = {sample.reader.header.dialect.delimiter for sample in samples}
    if len(delimiters) == 1:
        yield f"delimiter: {_scalar(delimiters.pop())}"
    if not samples[0].has_header:
        yield "header: false  # TODO: the first line looks like data, so name the columns below"
    elif doubtful := next((sample.reader.header for sample in samples if sample.doubtful_header), None):
        names = _scalar(", ".join(doubtful.names)[:60])
        yield f"# TODO: confirm that line {doubtful.line}, {names}, is the header, and that no row is above it."
    if patterns := list(dict.fromkeys(pattern for sample in samples for pattern in sample.footer)):
        first, *others = sorted(patterns, key=lambda pattern: "<rows>" not in pattern)
        footer = _scalar("|".join([first, *(other.replace("?P<rows>", "") for other in others)]))
        if all(sample.footer for sample in samples):
            doubt = "" if "<rows>" in first else "TODO: confirm that it is not data; "
            yield f"footer: {footer}  # {doubt}a file without it is refused as cut short"
        else:
            yield f"# footer: {footer}  # TODO: only some samples end so; use `footer: false` if that line is data"


def _sums(samples: list[Sample], profiles: list[Profile], encoding: str) -> Iterator[str]:
    numbers = [profile.header for profile in profiles if profile.type in ("bigint", "numeric")]
    for sample in samples:
        delimiter = sample.reader.header.dialect.delimiter
        format = Format(encoding=encoding, header=sample.has_header, delimiter=delimiter, title=True)
        if not sample.footer and (line := sample.line_of_sums(format, numbers)):
            yield f"# footer: false  # TODO: line {line} of {_scalar(sample.path.name)} looks like a total."
            yield "# Keep `false` if it is data; if it is a total, give a pattern that matches it, such as '^Total'"
            return


def _conventions(profiles: list[Profile], sample: Sample) -> Iterator[str]:
    """A key is set where the samples prove it, and left to the user where they do not."""
    for key, both in (("decimal", (".", ",")), ("date_order", ("dmy", "mdy"))):
        concerned = [profile for profile in profiles if profile.choices(key) - {None}]
        possible = set(both).intersection(*(profile.choices(key) for profile in concerned))
        doubted = [profile for profile in concerned if profile.doubt]
        if key == "decimal" and sample.reader.header.dialect.delimiter != ";":
            doubted = [profile for profile in doubted if "," in (profile.doubt or "")]
        if key == "date_order":
            doubted = [profile for profile in doubted if "." not in (profile.doubt or "")[:3]]
        if len(possible) == 1:
            odd = possible == {","} == {sample.reader.header.dialect.delimiter}
            yield f"{key}: {_scalar(possible.pop())}" + "  # TODO: confirm that these are numbers, not lists" * odd
        elif possible and doubted:
            example = f"{json.dumps(doubted[0].doubt)} in {doubted[0].name}"
            yield from (f"# {key}: {_scalar(it)}  # TODO: keep one; {example} reads both ways" for it in both)
    styles = [choices for profile in profiles if None not in (choices := profile.choices("negative")) and choices]
    if styles:
        yield f"negative: {min(map(str, styles[0]))}  # TODO: confirm that these are negative numbers, not codes"
    if mixed := [profile.name for profile in profiles if profile.choices("timezone") == {"UTC"}]:
        yield f"# timezone: Europe/Berlin  # TODO: the zone of the times in {', '.join(mixed)} that have no offset"
    elif naive := [profile.name for profile in profiles if profile.type == "timestamp"]:
        yield f"# TODO: the times in {', '.join(naive)} have no zone. To store instants, name it and use timestamptz."
        yield "# timezone: Europe/Berlin"


def _key(candidates: list[list[str]], pattern: str) -> Iterator[str]:
    if not candidates:
        yield "mode: append  # TODO: no column or pair is unique; with a key, upsert or snapshot may fit"
        return
    key, *others = (f"[{', '.join(map(_scalar, key))}]" for key in candidates[:4])
    yield (
        "mode: upsert  # or append, replace_day, snapshot"
        if FilePattern(pattern).dated
        else "mode: upsert  # or snapshot"
    )
    yield f"key: {key}  # TODO: confirm; it is unique in each sample" + (
        f", as is {' or '.join(others)}" if others else ""
    )


def _column(profile: Profile, headers: Counter[str], files: int) -> str:
    keys, header = [], comparable(profile.header)
    has_a_twin = headers[header] > 1
    if header != comparable(profile.name) or profile.name[-1].isdigit() != profile.header[-1].isdigit() or has_a_twin:
        keys.append(f"from: {_scalar(profile.header)}")
    if profile.files < files:
        keys.append("optional: true")
    if profile.null_words and profile.type != "text":
        keys.append(f"null_values: [{', '.join(map(json.dumps, ['', *sorted(profile.null_words)]))}]")
    definition = f"{{{', '.join([f'type: {profile.type}', *keys])}}}" if keys else profile.type
    return f"{_scalar(profile.name)}: {definition}" + (
        "" if profile.values or profile.null_words else "  # empty in the samples"
    )


def _section(name: str, lines: list[str]) -> list[str]:
    return ["", f"{name}:", *(f"  {line}" for line in lines)] if lines else []


def _scalar(text: str) -> str:
    """JSON's quoting is YAML's too."""
    if re.fullmatch(r"[\w/][\w/.-]*", text) and text.lower() != "null":
        return text
    return re.sub(
        r"[\x7f-\xa0\u2028\u2029\ufeff]", lambda it: f"\\u{ord(it[0]):04x}", json.dumps(text, ensure_ascii=False)
    )
