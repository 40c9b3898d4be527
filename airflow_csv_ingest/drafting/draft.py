"""Putting what the samples show into a commented feed file."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from airflow_csv_ingest.drafting.columns_section import column_lines
from airflow_csv_ingest.drafting.format_section import format_lines
from airflow_csv_ingest.drafting.keys import key_candidates
from airflow_csv_ingest.drafting.names import Naming, naming_of, unused_name
from airflow_csv_ingest.drafting.other_lines import OtherLines, find_other_lines
from airflow_csv_ingest.drafting.samples import Sample, tables_in_zip
from airflow_csv_ingest.drafting.table import SampleTable
from airflow_csv_ingest.drafting.trial import Trial, try_draft
from airflow_csv_ingest.drafting.yaml_text import comment, open_choice, scalar, section
from airflow_csv_ingest.errors import EncodingError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed, FilePattern, Source, Target
from airflow_csv_ingest.feed.pgp import Pgp
from airflow_csv_ingest.reading import Content, pgp

MAX_KEYS_SHOWN = 4
MAX_PROBLEM_LINES = 8
PASSPHRASE_VARIABLE = "PGP_PASSPHRASE"


def draft_feed(
    files: Sequence[Path], encoding: str = "utf-8", member: str | None = None, key_file: Path | None = None
) -> str:
    """Read the samples whole, and return the text of a feed file that loads them."""
    source = Source(root=".", file="*", member=member, pgp=_pgp(key_file))
    table = SampleTable()
    samples = []
    other_members: list[str] = []
    with ExitStack() as stack:
        for file in files:
            with _errors_of(file):
                content = stack.enter_context(closing(_open(file, source)))
                if not source.member and len(members := tables_in_zip(content)) > 1:
                    largest, *other_members = members
                    source = source.model_copy(update={"member": _glob_for(largest, other_members)})
                samples.append(Sample(file, replace(content, source=source), encoding))
                if samples[-1].format.header != samples[0].format.header:
                    raise ValidationError(f"only one of this and {files[0].name} seems to have a header")
        other_lines = find_other_lines(samples)
        for sample, its_other_lines in zip(samples, other_lines, strict=True):
            table.add(sample, its_other_lines)
        draft = "\n".join(_lines(samples, other_lines, table, _container_lines(source, other_members))) + "\n"
        return "\n".join([*_introduction(len(files), try_draft(draft, samples)), draft])


def _pgp(key_file: Path | None) -> Pgp | None:
    passphrase = f"${{{PASSPHRASE_VARIABLE}}}" if os.environ.get(PASSPHRASE_VARIABLE) else None
    return Pgp(key_file=os.path.abspath(key_file), passphrase=passphrase) if key_file else None


def _open(file: Path, source: Source) -> Content:
    with file.open("rb") as stream:
        if not source.pgp and pgp.is_pgp(stream.read(pgp.HEAD_BYTES)):
            raise ValidationError(
                f"is encrypted with PGP. Give --key-file, and any passphrase in {PASSPHRASE_VARIABLE}"
            )
    feed = Feed(name="sample", source=source, target=Target(table="sample"))
    return Content.of(lambda: file.open("rb"), file.name, feed)


def _glob_for(member: str, others: list[str]) -> str:
    """Leave open the numbers in a member's name, such as its date, unless they tell it from the others."""

    def without_numbers(path: str) -> str:
        return re.sub(r"\d[\d_.-]*\d|\d|[\[\]]", "*", path.rpartition("/")[2])

    return member if without_numbers(member) in map(without_numbers, others) else without_numbers(member)


@contextmanager
def _errors_of(file: Path) -> Iterator[None]:
    """Make errors name the sample, and the option of `init` where a load would name a key of the feed."""
    try:
        yield
    except OSError as error:
        raise TemporaryError(f"cannot be read: {error.strerror}", file=str(file)) from None
    except EncodingError as error:
        raise EncodingError(
            error.problem, advice=error.advice, setting="--encoding", file=str(file), line=error.line
        ) from None
    except ValidationError as error:
        raise ValidationError(error.cause, file=str(file), line=error.line) from None


def _introduction(sample_count: int, trial: Trial) -> Iterator[str]:
    samples = "1 sample" if sample_count == 1 else f"{sample_count} samples"
    if not trial.problems:
        yield f"# Drafted by `csv-ingest init` from {samples}. Rows that it has read through this feed: {trial.rows:,}."
        return
    yield f"# Drafted by `csv-ingest init` from {samples}."
    yield "# TODO: this feed does not load them yet."
    yield from map(comment, "\n".join(trial.problems).splitlines()[:MAX_PROBLEM_LINES])


def _lines(
    samples: list[Sample], other_lines: list[OtherLines], table: SampleTable, container: Iterator[str]
) -> list[str]:
    profiles = table.profiles
    naming = naming_of([sample.path for sample in samples])
    field = unused_name("store", {profile.name for profile in profiles})
    by_sender = naming.with_sender(field)
    sender = field if by_sender else None
    keys = key_candidates(profiles, table.fingerprints)

    source = [*_place_lines(by_sender or naming), *container]
    if naming.has_a_day_twice and not sender and not keys:
        source += open_choice("several", ["parts", "versions"], "a day's further file adds rows, or replaces them")
    elif naming.has_a_day_twice and not sender:
        source.append("# TODO: a day has several files, and rows of a later one replace those with the same key.")
        source.append("# If the * stands for a sender, make it {store}, and add a column with that `value` to the key.")
    columns = list(column_lines(profiles, table.optional_names, samples[0].format.header))
    if sender:
        todo = "TODO: confirm that this part of the name is a sender with rows of its own"
        columns.insert(0, f'{sender}: {{type: text, value: "{{{sender}}}"}}  # {todo}')
    return [
        f"name: {naming.feed_name}",
        'schedule: "0 6 * * *"  # a cron string, or on_arrival',
        *section("source", source),
        *section("format", format_lines(samples, other_lines, profiles, table.is_ragged)),
        *section("target", _target_lines(naming, keys, sender)),
        *section("columns", columns),
    ]


def _place_lines(naming: Naming) -> Iterator[str]:
    yield f"root: {scalar(naming.root)}"
    if len(naming.patterns) > 1:
        yield from open_choice("file", naming.patterns, "the names do not show whether day or month comes first")
        return
    [pattern] = naming.patterns
    has_a_number = re.search(r"\d\d", pattern)
    todo = "  # TODO: put * or {date} for any number that changes" if has_a_number else ""
    yield f"file: {scalar(pattern)}{todo}"


def _container_lines(source: Source, other_members: list[str]) -> Iterator[str]:
    if source.member:
        others = ", ".join(map(scalar, other_members[:10]))
        todo = f"  # TODO: each of the zip's other tables needs a feed too (--member): {others}" if others else ""
        yield f"member: {scalar(source.member)}{todo}"
    if source.pgp:
        yield from section("pgp", (f"{key}: {scalar(value)}" for key, value in source.pgp if value))[1:]


def _target_lines(naming: Naming, keys: list[list[str]], sender: str | None) -> Iterator[str]:
    yield f"table: public.{naming.feed_name}"
    if sender:
        yield f"scope: [{sender}]"
        keys = [[sender, *key] for key in keys]
    if not keys:
        yield "mode: append  # TODO: no column or pair is unique; with a key, upsert or snapshot may fit"
        return
    if FilePattern(naming.patterns[0]).dated:
        yield "mode: upsert  # or append, replace_day, snapshot"
    else:
        yield "mode: upsert  # or snapshot"
    likeliest, *others = [f"[{', '.join(map(scalar, key))}]" for key in keys[:MAX_KEYS_SHOWN]]
    line = f"key: {likeliest}  # TODO: confirm, since a row replaces the one with its key. It is unique in each sample"
    if others:
        line += f", as is {' or '.join(others)}"
    yield line
