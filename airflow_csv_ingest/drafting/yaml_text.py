"""Writing pieces of YAML by hand, because a YAML library cannot write comments."""

import json
import re
from collections.abc import Iterable

_NEEDS_NO_QUOTES = re.compile(r"[\w/][\w/.-]*")
_INVISIBLE = re.compile(r"[\x7f-\xa0\u2028\u2029\ufeff]")


def scalar(text: str) -> str:
    """Write a text, in quotes if it needs them. JSON's quoting is YAML's too."""
    if _NEEDS_NO_QUOTES.fullmatch(text) and text.lower() != "null":
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def section(name: str, lines: Iterable[str]) -> list[str]:
    """Indent lines under a key, after a blank line. Without lines there is no section."""
    indented = [f"  {line}" for line in lines]
    return ["", f"{name}:", *indented] if indented else []
