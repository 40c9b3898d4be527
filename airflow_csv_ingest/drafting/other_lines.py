"""The lines of a sample that are not rows, such as units, totals and closing remarks, and patterns that match them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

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


@dataclass(frozen=True)
class OtherLines:
    footer: list[str]
    """A pattern for each closing line."""
    skip: list[str]
    lines: list[Line]
    """Those that the patterns were made for."""
    unlabelled_total: int | None
    """A last line that sums the others, and that no pattern can tell from a row."""


def find_other_lines(sample: Sample) -> OtherLines:
    survey = sample.survey
    totals = _totals(sample)
    labelled = {line.number: line for line in totals if _total_patterns(line, sample)}
    judge = _Judge(sample)
    closing = []
    for line in reversed(survey.last[1:]):
        if line.number not in labelled and not judge.is_a_closing_remark(line):
            break
        closing.append(line)
    anywhere = (*survey.first, *survey.misfits, *survey.last)
    others = [*judge.units(), *filter(judge.is_a_remark, anywhere), *closing]
    lines = dict(sorted((labelled | {line.number: line for line in others}).items()))
    patterns = _safe_patterns(sample, lines, len(labelled))

    footer = [patterns[line.number] for line in closing]
    skip = [pattern for number, pattern in patterns.items() if number not in {line.number for line in closing}]
    is_plain = all(len(line.text.splitlines()) == 1 for line in closing) and len(closing) <= _MOST_FOOTER_LINES
    if is_plain and len(set(footer) - set(skip)) == len(footer):
        footer = [_with_row_count(line, patterns[line.number], survey.count - len(lines)) for line in closing]
    else:
        skip += footer
        footer = []
    unlabelled = next((line.number for line in totals if line.number not in lines), None)
    return OtherLines(footer, list(dict.fromkeys(skip)), list(lines.values()), unlabelled)


class _Judge:
    """Tells lines from rows by what the sample's rows usually hold."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._width = sample.survey.width
        rows = [line.fields for line in sample.survey.first if len(line.fields) >= self._width]
        filled_counts = {position: sum(bool(row[position]) for row in rows) for position in range(self._width)}
        self._usually_filled = [position for position, count in filled_counts.items() if count > len(rows) / 2]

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
        if len(line.fields) >= self._width:
            return self._width > 1 and len(filled) == 1 and filled[0].startswith("# ")
        words, values = self._words_and_values(line)
        return bool(words) or is_whole_label(filled[0]) or (not values and 2 * len(filled) <= self._width)

    def is_a_closing_remark(self, line: Line) -> bool:
        filled = [text for text in line.fields if text]
        words, values = self._words_and_values(line)
        has_only_a_remark = self._width > 2 and len(filled) == 1 and not values
        is_mostly_empty = bool(words) and 2 * len(filled) <= self._width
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
        dates = [position for position, kind in self._sample.kinds.items() if kind == "date"]
        if len(line.fields) < self._width or not dates or any(line.fields[position] for position in dates):
            return False
        gaps = sum(not line.fields[position] for position in self._usually_filled)
        return gaps > 2 and 3 * gaps > 2 * len(self._usually_filled)


def _totals(sample: Sample) -> list[Line]:
    """Find the lines that a load would take for totals, under either decimal mark."""
    positions = [position for position, kind in sample.kinds.items() if kind == "number"]
    if sample.format.header and len(positions) == len(sample.names):  # one name must be left to find the header by
        positions = positions[1:]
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
    if not numbers:
        return []
    wanted = sorted(numbers)[:LINES_LOOKED_AT]
    return [line for records in sample.records() for line in lines_of(records[np.isin(records.lines, wanted)])]


def _safe_patterns(sample: Sample, lines: dict[int, Line], total_count: int) -> dict[int, str]:
    """Choose for each line the widest pattern that matches no row."""
    choices = {
        number: [*_total_patterns(line, sample), *_label_patterns(line, sample)] for number, line in lines.items()
    }
    unsafe: set[str] = set()
    if lines and total_count < _MANY_TOTALS and len(sample.survey.misfits) < LINES_LOOKED_AT:  # else not all are known
        widest = {pattern for patterns in choices.values() for pattern in patterns[:-1]}
        for records in sample.records():
            rows = records[~np.isin(records.lines, list(lines))]
            unsafe |= {pattern for pattern in widest - unsafe if matching(rows, pattern).any()}
    return {number: next(it for it in patterns if it not in unsafe) for number, patterns in choices.items()}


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
    if not found or int(found["count"]) != rows or "otal" in found["label"].lower():  # a total may be a sum
        return pattern
    return rf"^{_escaped(found['label'])}(?P<rows>\d+)"


def _escaped(text: str) -> str:
    """Escape no more than is needed, so that the pattern stays easy to read."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
