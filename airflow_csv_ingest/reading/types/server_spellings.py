"""The types that the server parses: which spellings it would misread, and which need writing out for it.

Each function takes a column's texts, and returns those to send and their faults.
"""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from airflow_csv_ingest.reading import arrays
from airflow_csv_ingest.reading.columns import ColumnSpec
from airflow_csv_ingest.reading.types.conversion import SQL_ADVICE, Converted, Fault, would_round

_AMOUNT = r"[+-]? ?(\d+(\.\d*)?|\.\d+)"
_CLOCK = r"[+-]?\d+:\d\d?(:\d\d?)?(\.\d*)?"
_INTERVAL_SPELLINGS = (
    r"P[-+\dYMWDTHS.:]+",  # ISO 8601
    rf"(@ *)?({_AMOUNT} *[a-z]+,? *)+({_CLOCK})?( +ago)?",  # 1 day, 2:03:04
    rf"[+-]?\d+-\d\d?( +[+-]?\d+ +{_CLOCK})?",  # SQL's years and months
    rf"([+-]?\d+ +)?{_CLOCK}",  # SQL's days and time
    rf"{_AMOUNT}|[+-]?infinity",
)
# In SQL's standard, and so in Oracle, a first minus is for all parts. In PostgreSQL it is for the first alone.
_MINUS_OF_UNCLEAR_REACH = r"(?i)^(@ *)?- ?[\d.-]+( *[a-z]+,? *| +)[\d.]"
_PYTHON_TIMEDELTA = r"^-\d+ days?, \d+:\d\d:\d\d"  # its minus is for the days alone
_UNDER_A_MICROSECOND = r"(?i)\.\d{6}0*[1-9]\d* *(s|$)|\.\d{3}0*[1-9]\d* *(ms|milli)|\.0*[1-9]\d* *(us|micro)"
_PART_OF_A_YEAR = r"(?i)\.0*[1-9]\d* *y"
_WHOLE_MONTHS_OF_A_YEAR = r"(?i)\.(25|5|75)0* *y"

_BASE64_OR_BARE_HEX = r"^(([[:xdigit:]]{2})+|[A-Za-z0-9+/]{2,}==?|[xX]'[[:xdigit:]]*')$"
_TIME_AND_OFFSET = r"(?i)^\d\d?:?\d\d(:?[0-5]\d(\.\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d?(:?\d\d)?)$"


def _interval(texts: pa.Array, column: ColumnSpec) -> Converted:
    texts = _with_own_fields(texts, column.type.name)
    is_known = arrays.matches(texts, f"(?i)^({'|'.join(_INTERVAL_SPELLINGS)})$")
    has_unclear_sign = arrays.matches(texts, _MINUS_OF_UNCLEAR_REACH) & ~arrays.matches(texts, _PYTHON_TIMEDELTA)
    faults = [
        Fault(~is_known, f"is not an interval such as 1 day 02:03:04{SQL_ADVICE}"),
        Fault(has_unclear_sign, f"has a minus that may be for its first part or for all of it{SQL_ADVICE}"),
    ]
    if not column.options.round:
        in_part_of_a_month = arrays.matches(texts, _PART_OF_A_YEAR) & ~arrays.matches(texts, _WHOLE_MONTHS_OF_A_YEAR)
        faults.append(would_round(column.type, in_part_of_a_month | arrays.matches(texts, _UNDER_A_MICROSECOND)))
    return Converted(texts, faults)


def _with_own_fields(texts: pa.Array, type: str) -> pa.Array:
    """Write out what a type such as `interval minute to second` implies. A cast from text does not look at that."""
    fields = re.findall("year|month|day|hour|minute|second", type)
    if not fields:
        return texts
    if fields == ["minute", "second"]:
        texts = pc.replace_substring_regex(texts, r"^([+-]?)(\d+:\d+(\.\d*)?)$", r"\10:\2")
    if fields == ["day", "hour"]:
        texts = pc.replace_substring_regex(texts, r"^([+-]?\d+) +(\d+)$", r"\1 days \2 hours")
    return pc.replace_substring_regex(texts, f"^({_AMOUNT})$", rf"\1 {fields[-1]}")


def _bytea(texts: pa.Array, column: ColumnSpec) -> Converted:
    """The server takes a text without `\\x` for the bytes of its letters."""
    reason = "looks like hex without 0x, or like base64; read the column as text, and use `sql` with decode()"
    with_prefix = pc.replace_substring_regex(texts, "^0[xX]", r"\\x")
    return Converted(with_prefix, [Fault(arrays.matches(with_prefix, _BASE64_OR_BARE_HEX), reason)])


def _timetz(texts: pa.Array, column: ColumnSpec) -> Converted:
    faults = [Fault(~arrays.matches(texts, _TIME_AND_OFFSET), "is not a time of day with an offset")]
    if not column.options.round:
        faults.append(would_round(column.type, arrays.matches(texts, r"\.\d{6}0*[1-9]")))
    return Converted(texts, faults)


def _cidr(texts: pa.Array, column: ColumnSpec) -> Converted:
    """Without all four numbers or a mask, the server guesses the mask from the old classes of networks."""
    is_complete = arrays.matches(texts, r"[/:]|^(\d+\.){3}\d+$")
    return Converted(texts, [Fault(~is_complete, "has no mask, such as /16")])


def _oid(texts: pa.Array, column: ColumnSpec) -> Converted:
    """The server turns -1 into 4294967295, and may read 010 as octal."""
    return Converted(texts, [Fault(~arrays.matches(texts, r"^(0|[1-9]\d*)$"), "is not a plain whole number")])


SPELLING_CHECKS: dict[str, Callable[[pa.Array, ColumnSpec], Converted]] = {
    "interval": _interval,
    "bytea": _bytea,
    "time": _timetz,  # without a zone it is not left to the server
    "cidr": _cidr,
    "oid": _oid,
    "xid": _oid,
    "xid8": _oid,
}
"""By the first word of the type's name."""
