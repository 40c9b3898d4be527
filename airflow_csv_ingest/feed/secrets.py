"""Keeping the secrets of a URL out of logs, messages and pages."""

import re

_PASSWORD = re.compile(r"(://[^/:@\s]*:).*@")
_TOKEN_AS_USER = re.compile(r"(https?://)[^/:@\s]+@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*")


def redacted(text: str) -> str:
    return _QUERY.sub(r"\1***", _TOKEN_AS_USER.sub(r"\1***@", _PASSWORD.sub(r"\1***@", text)))
