"""What a database that is not UTF-8 can hold."""

import codecs
import re

from airflow_csv_ingest.postgres.errors import translated
from airflow_csv_ingest.postgres.statements import Connection

# SQL_ASCII stores the bytes of UTF-8 as they come.
_UNICODE_ENCODINGS = ("UTF8", "SQL_ASCII")
# Python has no codec for these, or one with other characters than PostgreSQL's.
_MULTIBYTE_ENCODINGS = ("EUC_", "MULE_")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")


def database_encoding(conn: Connection) -> str | None:
    """Return the Python codec with just the characters that the database can hold.

    Return None if it can hold all characters, or if only the server can tell which.
    """
    name = _server_encoding(conn)
    if name in _UNICODE_ENCODINGS or name.startswith(_MULTIBYTE_ENCODINGS):
        return None
    return codecs.lookup(name.replace("WIN", "cp").replace("KOI8", "koi8_")).name


def storable(conn: Connection, text: str) -> str:
    r"""Write each character that the database may not hold, NUL too, as an escape such as `\u0141`."""
    if text.isascii() and "\0" not in text:
        return text
    encoding = "utf-8" if holds_unicode(conn) else database_encoding(conn) or "ascii"
    return text.replace("\0", r"\x00").encode(encoding, "backslashreplace").decode(encoding)


def unescaped(text: str) -> str:
    """Give back the characters that `storable` has written as escapes."""
    return _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), text)


def holds_unicode(conn: Connection) -> bool:
    return _server_encoding(conn) in _UNICODE_ENCODINGS


def _server_encoding(conn: Connection) -> str:
    with translated():
        return conn.info.parameter_status("server_encoding") or "UTF8"
