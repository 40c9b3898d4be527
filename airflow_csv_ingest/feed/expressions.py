"""Which columns a feed's SQL expression uses."""

import re
from collections.abc import Collection

ROW_ALIAS = "file"
"""In a subquery, `file.sku` tells the file's column from another table's."""

_WORD = re.compile(r'(?P<word>[^\W\d][\w$]*)(?P<dot>\s*\.(?!\s*\*))?|"(?P<quoted>(?:[^"]|"")+)"')


def columns_used(expression: str, names: Collection[str]) -> list[str]:
    """Return those of the names that an expression has as a word, even if only inside a string or a comment."""
    words = set()
    for found in _WORD.finditer(expression):
        if found["quoted"]:  # these quotes may lie in two strings, with code between them
            words |= {found["quoted"].replace('""', '"'), *re.findall(r"[\w$]+", found["quoted"].lower())}
        elif found["word"].lower() == ROW_ALIAS and not found["dot"]:  # the whole row
            return list(names)
        else:
            words |= {found["word"], found["word"].lower()}
    return [name for name in names if name in words]
