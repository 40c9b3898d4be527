"""Keeping secrets out of logs, messages and pages."""

import re
from collections.abc import Iterable

_PASSWORD = re.compile(r"(://[^/:\s]*:).*@")
_TOKEN_AS_USER = re.compile(r"(https?://)[^/:@\s]+@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|\Z)", re.DOTALL)


def redacted(text: str, secrets: Iterable[str] = ()) -> str:
    """Hide the secrets of URLs, private keys, and each of `secrets` where it is not just a part of a word."""
    for secret in secrets:
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    text = _PRIVATE_KEY.sub("***", text)
    text = _PASSWORD.sub(r"\1***@", text)
    text = _TOKEN_AS_USER.sub(r"\1***@", text)
    return _QUERY.sub(r"\1***", text)
