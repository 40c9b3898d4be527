"""Writing pieces of YAML by hand, because a YAML library cannot write comments."""

import json
import re
from collections.abc import Iterable

_NEEDS_NO_QUOTES = re.compile(r"[\w/][\w/.-]*")
_OPEN_CHOICE = re.compile(
    r"(?m)^(?P<indent> *)# (?P<key>\w+: )(?P<value>.*)  # TODO: keep one.*\n(?: *# (?P=key).*  # TODO: keep one.*\n)*"
)
_INVISIBLE = re.compile(r"[\x7f-\xa0\u2028\u2029\ufeff]")


def scalar(text: str) -> str:
    """Write a text, in quotes if it needs them. JSON's quoting is YAML's too."""
    if _NEEDS_NO_QUOTES.fullmatch(text) and text.lower() != "null":
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def comment(text: str) -> str:
    """Write one line as a comment. YAML takes no control character, not even there."""
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def open_choice(key: str, choices: Iterable[str], why: str) -> list[str]:
    """Offer each value of a key as a comment, so that nothing loads by a guess."""
    return [f"# {key}: {scalar(choice)}  # TODO: keep one; {why}" for choice in choices]


def with_first_choices(draft: str) -> str:
    """Settle each `open_choice` of a draft by its first value."""
    return _OPEN_CHOICE.sub(r"\g<indent>\g<key>\g<value>\n", draft)


def section(name: str, lines: Iterable[str]) -> list[str]:
    """Indent lines under a key, after a blank line. Without lines there is no section."""
    indented = [f"  {line}" for line in lines]
    return ["", f"{name}:", *indented] if indented else []
