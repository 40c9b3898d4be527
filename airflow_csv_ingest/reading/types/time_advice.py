"""Saying why a text is no date or time, with the feed key that can help, and no key that cannot."""

import re

from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types.conversion import NULL_ADVICE, SQL_ADVICE
from airflow_csv_ingest.reading.types.time_spellings import time_spellings

_EPOCH_SECONDS = re.compile(rb"9{9,10}(\.9+)?")
_PLAIN_NUMBER = re.compile(rb"-?(9{1,5}|9{11,13}|9{15,})([.,]9+)?")
_WORD_BESIDE_A_DAY = re.compile(rb"(?<![9:])99?[-./ ]{1,2}[A-Za-z\x80-\xff]{3}|^[A-Za-z\x80-\xff]{3,}[-./ ]+9")
_THREE_PARTS = re.compile(rb"9+[^9]+9+[^9]+9|9{6}|9.*[A-Za-z]{3}|[A-Za-z]{3}.*9|9{4}[-/.]99?$|^99?[-/.]9{4}$")


def why_unreadable(shape: bytes, column: ColumnSpec, language: str | None, date_order: str | None) -> str:
    """Return the reason for the unreadable values of one shape, such as `99.99.99`."""
    time_only = column.type.kind == "time"
    formats = column.options.format
    reason = f"is not a real {'time' if time_only else 'date'}"
    if b"9" not in shape:
        return reason + NULL_ADVICE
    if formats:
        reason += f" in the column's format {' or '.join(formats)}"
    if spellings := time_spellings(shape, formats, time_only, language):  # the calendar or the clock lacks it
        has_an_order = date_order and any("first" in found.re.groupindex for found, _ in spellings)
        return f"{reason} (read as {date_order}, see format.date_order)" if has_an_order else reason + NULL_ADVICE
    if not time_only and _PLAIN_NUMBER.fullmatch(shape):  # as days of a spreadsheet, or milliseconds
        return reason + SQL_ADVICE
    if _EPOCH_SECONDS.fullmatch(shape):
        return f'{reason}; if it counts seconds since 1970, set the column\'s `format` to "%s"'
    if _WORD_BESIDE_A_DAY.search(shape):
        return (
            f"{reason}; a month in another language needs format.language, and a two-digit year the column's `format`"
        )
    if time_only or _THREE_PARTS.search(shape):
        return f"{reason}; another spelling, such as a two-digit year, needs the column's `format`"
    return reason + SQL_ADVICE
