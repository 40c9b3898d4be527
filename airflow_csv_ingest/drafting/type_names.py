"""What the `type` of a column means, as far as that can be told without asking a server."""

import re

from airflow_csv_ingest.reading import ColumnType
from airflow_csv_ingest.reading.columns import Kind

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["smallint", "integer", "bigint"], "integer"),
    **dict.fromkeys(["real", "double precision"], "float"),
    **dict.fromkeys(["numeric", "money"], "numeric"),
    **dict.fromkeys(["text", "character varying", "character", "bpchar", "citext"], "text"),
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "time": "time",
    "uuid": "uuid",
    **dict.fromkeys(["json", "jsonb", "jsonpath", "xml", "bytea", "bit", "bit varying", "interval", "timetz"], "other"),
    **dict.fromkeys(["inet", "cidr", "macaddr", "macaddr8", "tsvector", "tsquery", "name", "oid", "xid"], "other"),
    **dict.fromkeys(["xid8", "cid", "tid", "point", "line", "lseg", "box", "path", "polygon", "circle"], "other"),
}
_ALIASES = {
    **dict.fromkeys(["int2", "smallserial", "serial2"], "smallint"),
    **dict.fromkeys(["int", "int4", "serial", "serial4"], "integer"),
    **dict.fromkeys(["int8", "bigserial", "serial8"], "bigint"),
    **dict.fromkeys(["float", "float8"], "double precision"),
    **dict.fromkeys(["decimal", "dec"], "numeric"),
    **dict.fromkeys(["varchar", "char varying", "nchar varying"], "character varying"),
    **dict.fromkeys(["char", "nchar"], "character"),
    "float4": "real",
    "bool": "boolean",
    "varbit": "bit varying",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
    "time without time zone": "time",
    "time with time zone": "timetz",
}
_RANGES = {
    "int4range": "integer",
    "int8range": "bigint",
    "numrange": "numeric",
    "daterange": "date",
    "tsrange": "timestamp",
    "tstzrange": "timestamptz",
}
_ELEMENTS = _RANGES | {name.replace("range", "multirange"): element for name, element in _RANGES.items()}
_OF_OTHER_SYSTEMS = {
    **dict.fromkeys(["string", "str", "varchar2", "nvarchar", "clob"], "text"),
    **dict.fromkeys(["long", "int64"], "bigint"),
    **dict.fromkeys(["double", "float64"], "double precision"),
    "datetime": "timestamp",
    "number": "numeric",
    "tinyint": "smallint",
    "blob": "bytea",
}
_BITS = {"smallint": 16, "integer": 32, "real": 32}
_TAKE_A_LENGTH = {"character varying", "character", "bpchar"}
_TAKE_DIGITS_OF_SECONDS = {"timestamp", "timestamptz", "time"}
_TAKE_A_SIZE = {*_TAKE_A_LENGTH, *_TAKE_DIGITS_OF_SECONDS, "numeric", "timetz", "interval", "bit", "bit varying"}
_MAX_BITS_OF_A_REAL = 24
_USUAL_MONEY_SCALE = 2
_LETTERS_OF_A_LONG_NAME = 6

_ARRAY_SUFFIX = re.compile(r"( *\[\d*\])+$")
_SIZES = re.compile(r"\(([^)]*)\)")


def built_in_type(declared: str) -> ColumnType | None:
    """Describe one of PostgreSQL's own types as its catalog would. Return None for any other, such as an enum."""
    element_text = _ARRAY_SUFFIX.sub("", declared)
    if element_text != declared:
        element = built_in_type(element_text)
        return ColumnType("other", declared, element=element) if element else None
    written = _bare_name(declared)
    name = _standard_name(written)
    sizes = _sizes(declared)
    if name in _ELEMENTS:
        return ColumnType("other", name, element=built_in_type(_ELEMENTS[name]))
    if name not in _KINDS or sizes is None:
        return None
    if written == "float" and sizes and sizes[0] <= _MAX_BITS_OF_A_REAL:
        name = "real"
    return _sized(name, declared, sizes)


def mistake_in(declared: str) -> str | None:
    """Say what is wrong with a type. A name that resembles none of PostgreSQL's may be the user's own, and passes."""
    if "." in _SIZES.sub("", declared) or '"' in declared:
        return None
    written = _bare_name(_ARRAY_SUFFIX.sub("", declared))
    name = _standard_name(written)
    if name in _KINDS or name in _ELEMENTS:
        if _SIZES.search(declared) and name not in _TAKE_A_SIZE and written != "float":
            return f"{written} takes no size in PostgreSQL"
        return f"the size of {written} must be whole numbers" if _sizes(declared) is None else None
    meant = _OF_OTHER_SYSTEMS.get(written) or next((it for it in (*_KINDS, *_ALIASES) if _is_typo(written, it)), None)
    if meant is None:
        return None
    return (
        f"PostgreSQL has no type {written!r}; the nearest is {meant!r}. "
        f"If it is a type of your own, give its schema too, as in public.{written}"
    )


def _sized(name: str, declared: str, sizes: list[int]) -> ColumnType:
    kind = _KINDS[name]
    if kind in ("integer", "float"):
        return ColumnType(kind, name, bits=_BITS.get(name, 64))
    if name == "money":
        return ColumnType(kind, name, precision=19, scale=_USUAL_MONEY_SCALE)
    if name == "timetz":  # the reader knows it by its first word
        return ColumnType(kind, "time with time zone")
    shown = declared.lower()
    if name == "numeric" and sizes:
        return ColumnType(kind, shown, precision=sizes[0], scale=sizes[1] if len(sizes) > 1 else 0)
    if name in _TAKE_A_LENGTH and sizes:
        return ColumnType(kind, shown, precision=sizes[0])
    if name == "character":
        return ColumnType(kind, shown, precision=1)
    if name in _TAKE_DIGITS_OF_SECONDS and sizes:
        return ColumnType(kind, shown, scale=sizes[0])
    return ColumnType(kind, shown)


def _bare_name(declared: str) -> str:
    """Turn `TIMESTAMP(3) with time zone` into `timestamp with time zone`."""
    return " ".join(_SIZES.sub(" ", declared).lower().split())


def _standard_name(written: str) -> str:
    return "interval" if written.startswith("interval ") else _ALIASES.get(written, written)


def _sizes(declared: str) -> list[int] | None:
    """Return the numbers in a type's brackets, or None if something else is there."""
    found = _SIZES.search(declared)
    try:
        return [int(size) for size in found[1].split(",")] if found else []
    except ValueError:
        return None


def _is_typo(written: str, name: str) -> bool:
    """Tell whether one slip of the hand turns a name into what is written.

    A wrong letter counts only in a long name, since `rate` is more likely a domain than a mistake for `date`.
    """
    for place in range(len(name)):
        before = name[:place]
        letter = name[place]
        after = name[place + 1 :]
        swapped = before + after[:1] + letter + after[1:]
        doubled = before + letter + letter + after
        left_out = before + after
        if written in (swapped, doubled, left_out):
            return True
        if len(name) >= _LETTERS_OF_A_LONG_NAME and re.fullmatch(f"{before}[a-z]{letter}?{after}", written):
            return True
    return False
