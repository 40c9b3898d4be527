"""Parsing a DSN so that no part of its password can reach a message."""

import re
from typing import Any

import psycopg

from airflow_csv_ingest.errors import FeedError

# As libpq reads it: the credentials end at the first @, unless a / comes before it.
_URL = re.compile(r"postgres(?:ql)?://(?P<credentials>[^@/]*@)?(?P<place>[^?]*)")
_HOLDS_A_PASSWORD = re.compile(r"(?i)\b(password|pwd)\s*=|://[^/]*:.*@")
_MAY_HOLD_A_PASSWORD = ("password", "sslpassword", "options")
_ADVICE = (
    "In a URL, write @ / % and a space in a name or password as %40 %2F %25 and %20. "
    "In key=value pairs, put spaces between the pairs and 'single quotes' around a password"
)


def parse_dsn(dsn: str) -> dict[str, Any]:
    """Return the libpq parameters of a DSN.

    A failed connection prints its host, port, user and database. So a DSN is refused if libpq would take a part of
    the password for one of those.
    """
    try:
        settings = psycopg.conninfo.conninfo_to_dict(dsn)
    except (psycopg.ProgrammingError, UnicodeError):  # its message would repeat the text, password and all
        raise FeedError(f"the DSN is neither postgresql://user@host/database nor key=value pairs. {_ADVICE}") from None
    if _has_stray_at_sign(dsn) or _has_misplaced_password(settings):
        raise FeedError(f"the DSN is not valid: its host, port, user or database may hold a password. {_ADVICE}")
    return settings


def _has_stray_at_sign(dsn: str) -> bool:
    url = _URL.match(dsn)
    if not url:
        return False
    return "@" in url["place"] or bool(re.search(r"[?&]password=", url["credentials"] or ""))


def _has_misplaced_password(settings: dict[str, Any]) -> bool:
    if not re.fullmatch(r"[\d, ]*", settings.get("port", "")):  # as in postgresql://user:password/database
        return True
    others = (value for name, value in settings.items() if name not in _MAY_HOLD_A_PASSWORD)
    return any(_HOLDS_A_PASSWORD.search(value) for value in others)
