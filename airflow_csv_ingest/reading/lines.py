"""Counting physical lines, which end in LF, CRLF or CR."""

import codecs
from collections.abc import Iterable

DOS_END_MARK = "\x1a"
EDGE_BYTES = 8
"""Enough of a file's start for a byte order mark, and of its end for two characters, in any encoding."""


def count_lines(text: bytes) -> int:
    """Count the line ends in UTF-8 text."""
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def last_line_number(blocks: Iterable[bytes]) -> int:
    """Return the number of the last line of UTF-8 text. A final line end does not begin another line."""
    line_ends = 0
    tail = b""
    for block in blocks:
        text = tail + block  # a CRLF may lie across two blocks
        line_ends += count_lines(text) - count_lines(tail)
        tail = text[-EDGE_BYTES:]
    if ends_with_line_end(b"", tail, "utf-8"):
        return line_ends
    return line_ends + 1


def ends_with_line_end(head: bytes, tail: bytes, encoding: str) -> bool:
    """Tell from the first and last `EDGE_BYTES` of a file whether its last line is ended."""
    if encoding in ("utf-16", "utf-32"):
        big_endian = head.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
        encoding += "-be" if big_endian else "-le"
    encoder = codecs.getincrementalencoder(encoding)()
    encoder.encode("a")  # a byte order mark comes with the first character only
    tail = tail.removesuffix(encoder.encode(DOS_END_MARK))
    return tail.endswith((encoder.encode("\n"), encoder.encode("\r")))
