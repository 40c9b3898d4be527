"""The lines of a sample that are not rows, such as units, totals and closing remarks, and patterns that match them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airflow_csv_ingest.drafting.samples import LINES_LOOKED_AT, Line, Sample, lines_of
from airflow_csv_ingest.drafting.value_kinds import is_filled, kind_of
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Column
from airflow_csv_ingest.reading import ColumnSpec, ColumnType, comparable
from airflow_csv_ingest.reading.skipping import matching
from airflow_csv_ingest.reading.total_labels import TOTAL_WORD, is_whole_label
from airflow_csv_ingest.reading.types.currencies import is_currency

_MANY_TOTALS = 50  # the reader lists no more of one label
_LONGEST_LABEL = 40
_MOST_FOOTER_LINES = 10
_NUMERIC = ColumnType("numeric", "numeric")
_UNIT = re.compile(r"[(\[].*[)\]]|%")
_STARTS_AS_A_TOTAL = re.compile(rf"(?i)({TOTAL_WORD})\b")
_ENDS_AS_A_TOTAL = re.compile(rf"(?i)\b({TOTAL_WORD})$")
_COUNT = re.compile(r"(?P<label>\D+)(?P<count>\d{1,20})(?![\d.])")


class UnlabelledTotal(NamedTuple):
    """A last line that sums the others, but may be a row."""

    line: int
    pattern: str


@dataclass(frozen=True)
class OtherLines:
    footer: list[str]
    """A pattern for each closing line."""
    skip: list[str]
    lines: list[Line]
    """Those that the patterns were made for."""
    unlabelled_total: UnlabelledTotal | None


@dataclass(frozen=True)
class _Found:
    """The lines of one sample that are no rows, before there are patterns for them."""

    sample: Sample
    lines: dict[int, Line]
    closing: list[Line]
    total_numbers: set[int]
    """The lines that a load would take for totals. There may be more of them than `lines` holds."""


def find_other_lines(samples: list[Sample]) -> list[OtherLines]:
    """Find them in each sample. No pattern matches a row of any of the samples."""
    found = list(map(_find_lines, samples))
    choices = [{number: _patterns(line, it.sample) for number, line in it.lines.items()} for it in found]
    wide = {pattern for choice in choices for patterns in choice.values() for pattern in patterns[:-1]}
    unsafe = {pattern for it in found for pattern in _matching_a_row(it, wide)}
    safest = [
        {number: next(it for it in patterns if it not in unsafe) for number, patterns in choice.items()}
        for choice in choices
    ]
    return list(map(_as_footer_and_skip, found, safest))


def _find_lines(sample: Sample) -> _Found:
    survey = sample.survey
    total_numbers = _total_numbers(sample)
    wanted = sorted(total_numbers)[:LINES_LOOKED_AT]
    totals = [line for it in (sample.records() if wanted else []) for line in lines_of(it[np.isin(it.lines, wanted)])]
    labelled = {line.number: line for line in totals if _total_patterns(line, sample)}
    classifier = _LineClassifier(sample)
    closing = []
    for line in reversed(survey.last[1:]):
        if line.number not in labelled and not classifier.is_a_closing_remark(line):
            break
        closing.append(line)
    anywhere = (*survey.first, *survey.misfits, *survey.last)
    others = [*classifier.units(), *filter(classifier.is_a_remark, anywhere), *closing]
    lines = dict(sorted((labelled | {line.number: line for line in others}).items()))
    return _Found(sample, lines, closing, total_numbers)


def _as_footer_and_skip(found: _Found, patterns: dict[int, str]) -> OtherLines:
    """Closing lines become the footer, unless they are too many or too much alike for one."""
    closing = found.closing
    survey = found.sample.survey
    footer = [patterns[line.number] for line in closing]
    skip = [pattern for number, pattern in patterns.items() if number not in {line.number for line in closing}]
    is_plain = all(len(line.text.splitlines()) == 1 for line in closing) and len(closing) <= _MOST_FOOTER_LINES
    if is_plain and len(set(footer) - set(skip)) == len(footer):
        footer = [_with_row_count(line, patterns[line.number], survey.count - len(found.lines)) for line in closing]
    else:
        skip += footer
        footer = []
    last = [line for line in survey.last[-1:] if line.number in found.total_numbers - found.lines.keys()]
    unlabelled = UnlabelledTotal(last[0].number, _label_patterns(last[0], found.sample)[0]) if last else None
    return OtherLines(footer, list(dict.fromkeys(skip)), list(found.lines.values()), unlabelled)


class _LineClassifier:
    """Tells lines from rows by what the sample's rows usually hold."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._width = sample.survey.width
        rows = [line.fields for line in sample.survey.first if len(line.fields) >= self._width]
        first_fields = {row[0] for row in rows}
        self._record_type = first_fields.pop() if len(first_fields) == 1 and len(rows) > 2 else None
        self._dates = [position for position, kind in sample.kinds.items() if kind == "date"]
        dated = [row for row in rows if any(row[position] for position in self._dates)]
        filled_counts = {position: sum(bool(row[position]) for row in dated) for position in range(self._width)}
        self._usually_filled = [position for position, count in filled_counts.items() if count > len(dated) / 2]

    def units(self) -> Iterator[Line]:
        """Yield the lines just under the header that are no rows, as one of units or an opening balance."""
        for line in self._sample.survey.first[:-1][:2]:
            words, values = self._words_and_values(line)
            has_a_hint = not all(line.fields) or any(_UNIT.fullmatch(word) or is_currency(word) for word in words)
            holds_units = not values and (len(words) > 1 or (bool(words) and has_a_hint))
            if not (holds_units or self._lacks_most(line)):
                return
            yield line

    def is_a_remark(self, line: Line) -> bool:
        """Tell whether a line is no row, wherever it stands."""
        filled = [text for text in line.fields if text]
        if self._sample.format.header and list(map(comparable, filled)) == [
            comparable(name) for name in self._sample.names if name
        ]:
            return True
        if len(line.fields) != self._width and self._record_type not in (None, line.fields[0]):
            return True
        if len(line.fields) >= self._width:
            return self._width > 1 and len(filled) == 1 and filled[0].startswith("# ")
        words, values = self._words_and_values(line)
        return bool(words) or is_whole_label(filled[0]) or (not values and len(filled) == 1)

    def is_a_closing_remark(self, line: Line) -> bool:
        filled = [text for text in line.fields if text]
        words, values = self._words_and_values(line)
        has_only_a_remark = self._width > 2 and len(filled) == 1 and not values
        has_a_date = "date" in map(kind_of, values)
        is_mostly_empty = bool(words) and not has_a_date and 2 * len(filled) <= self._width
        return (
            self.is_a_remark(line)
            or is_whole_label(filled[0])
            or has_only_a_remark
            or is_mostly_empty
            or self._lacks_most(line)
        )

    def _words_and_values(self, line: Line) -> tuple[list[str], list[str]]:
        """Of the fields in which rows have numbers or dates, return those that hold a word, and those that do not."""
        texts = [line.fields[position] for position in self._sample.kinds if position < len(line.fields)]
        filled = list(filter(is_filled, texts))
        return [text for text in filled if not kind_of(text)], [text for text in filled if kind_of(text)]

    def _lacks_most(self, line: Line) -> bool:
        """Tell whether a line of full width has no date, and lacks most other fields that rows usually fill."""
        if len(line.fields) < self._width or any(line.fields[position] for position in self._dates):
            return False
        gaps = sum(not line.fields[position] for position in self._usually_filled)
        return gaps > 2 and 3 * gaps > 2 * len(self._usually_filled)


def _total_numbers(sample: Sample) -> set[int]:
    """Find the lines that a load would take for totals, under either decimal mark."""
    positions = [position for position, kind in sample.kinds.items() if kind == "number"]
    if sample.format.header and len(positions) == len(sample.names):  # one name must be left to find the header by
        positions = positions[1:]
    # No header has a name with a NUL, so these cannot clash with one.
    columns = [ColumnSpec(f"\0{position}", _NUMERIC, Column(position=position + 1)) for position in positions]
    numbers: set[int] = set()
    for mark in ".,":
        settings = {"decimal": mark, "negative": "parentheses", "ragged": True}
        try:
            reader = sample.reader(sample.format.model_copy(update=settings), columns)
            for _ in reader.batches():
                pass
        except ValidationError:  # loading the draft will tell
            continue
        numbers |= {number for doubt in reader.findings.doubts for number in doubt.lines_of_totals}
    return numbers


def _matching_a_row(found: _Found, patterns: set[str]) -> set[str]:
    """Return those of the patterns that match a row of a sample."""
    sample = found.sample
    survey = sample.survey
    label_counts = Counter(_label_patterns(line, sample)[0] for line in found.lines.values())
    of_unlisted_totals = [pattern for pattern, count in label_counts.items() if count >= _MANY_TOTALS]
    unsafe: set[str] = set()
    for records in sample.records() if patterns else []:
        rows = records[~np.isin(records.lines, [*found.lines, *found.total_numbers])]
        if len(survey.misfits) == LINES_LOOKED_AT:  # not all short lines were looked at
            rows = rows[rows.field_counts >= survey.width]
        for pattern in of_unlisted_totals:
            rows = rows[~matching(rows, pattern)]
        unsafe |= {pattern for pattern in patterns - unsafe if matching(rows, pattern).any()}
    return unsafe


def _patterns(line: Line, sample: Sample) -> list[str]:
    """List the patterns for a line, the widest first. The last one matches only its own text."""
    return [*_total_patterns(line, sample), *_label_patterns(line, sample)]


def _total_patterns(line: Line, sample: Sample) -> list[str]:
    """Match the word of a total's label, so that `Total North` also stands for `Total South`."""
    delimiter = _escaped(sample.format.delimiter or "")
    for position, text in enumerate(line.fields):
        if found := _STARTS_AS_A_TOTAL.match(text):
            start = "^" if position == 0 else f"{delimiter} *"
            quote = '"' if f'"{text}' in line.text else ""
            return [f"{start}{quote}{_escaped(found[0])}" + (r"\b" if found[0].isascii() else "")]
        if found := _ENDS_AS_A_TOTAL.search(text):
            return [f'{_escaped(found[0])}"?({delimiter}|$)']
    return []


def _label_patterns(line: Line, sample: Sample) -> list[str]:
    """Match a line by the text with which it starts, up to any digit, and at last by all of it."""
    delimiter = sample.format.delimiter or ""
    text = line.text.splitlines()[0]
    before_digits = re.split(r"\d", text)[0]
    first_field = re.match(rf"(?:{re.escape(delimiter)})*.+?{re.escape(delimiter)}", before_digits)
    starts = ["#" if text.startswith("#") else "", first_field[0] if first_field else "", before_digits]
    whole = f"^{_escaped(text)}" + ("$" if text == line.text else "")
    return [*(f"^{_escaped(start[:_LONGEST_LABEL])}" for start in starts if start.strip('" ')), whole]


def _with_row_count(line: Line, pattern: str, rows: int) -> str:
    """Have the footer check the count of rows, if the line states it."""
    found = _COUNT.match(line.text)
    if not found or int(found["count"]) != rows or not _is_a_label_of_a_count(found["label"]):
        return pattern
    return rf"^{_escaped(found['label'])}(?P<rows>\d+)"


def _is_a_label_of_a_count(label: str) -> bool:
    """The number after `Total` may be a sum, and that after `A` a part of an id."""
    return "total" not in label.lower() and not label[-1].isalpha()


def _escaped(text: str) -> str:
    """Escape no more than is needed, so that the pattern stays easy to read."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
