"""The bytes of a file: unpacked, measured, hashed and decoded."""

import codecs
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import BinaryIO, Self

from airflow_csv_ingest.errors import TemporaryError, ValidationError
from airflow_csv_ingest.feed import Source
from airflow_csv_ingest.reading.compression import Blocks, decompressed
from airflow_csv_ingest.reading.lines import EDGE_BYTES, count_lines, ends_with_line_end

MAX_RECORD_BYTES = 16 << 20
RECORD_TOO_LONG = "a record is longer than the limit of 16 MiB"
RATIO_COUNTS_FROM = 128 << 20


@dataclass(frozen=True)
class Checksums:
    size: int
    sha256: str
    md5: str | None
    ends_with_line_end: bool
    """Whether the last line is ended. The end-of-file mark of DOS may follow."""


@dataclass(frozen=True)
class Content:
    open: Callable[[], BinaryIO]
    name: str
    max_size: int
    max_compression_ratio: int | None

    @classmethod
    def of(cls, open: Callable[[], BinaryIO], name: str, source: Source) -> Self:
        return cls(open, name, source.max_size, source.max_compression_ratio)

    def as_sent(self) -> Self:
        return replace(self, name="")

    def checksums(self, md5: bool = False, encoding: str = "utf-8") -> Checksums:
        """Measure and hash the unpacked bytes in one pass. `encoding` says what a line end looks like."""
        size = unbroken = 0
        head = tail = b""
        strong, weak = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
        with closing(self.blocks()) as blocks:
            for block in blocks:
                size += len(block)
                unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
                if unbroken > 4 * MAX_RECORD_BYTES:  # too long in any encoding, so hashing the rest is a waste
                    raise ValidationError(RECORD_TOO_LONG)
                head = head or block[:EDGE_BYTES]
                tail = (tail + block[-EDGE_BYTES:])[-EDGE_BYTES:]
                strong.update(block)
                if md5:
                    weak.update(block)
        ended = ends_with_line_end(head, tail, encoding)
        return Checksums(size, strong.hexdigest(), weak.hexdigest() if md5 else None, ended)

    def starts_with(self, size: int, sha256: str) -> bool:
        digest = hashlib.sha256()
        for block in self.first_blocks(size):
            digest.update(block)
        return digest.hexdigest() == sha256

    def first_blocks(self, size: int) -> Blocks:
        """The first `size` bytes, unpacked."""
        with closing(self.blocks()) as blocks:
            for block in blocks:
                yield block[:size]
                size -= len(block)
                if size <= 0:
                    return

    def blocks(self, sha256: str | None = None) -> Blocks:
        """The unpacked bytes. With `sha256`, reaching the end proves that they are the ones that were hashed."""
        size, digest = 0, hashlib.sha256()
        with self.open() as packed:
            packed_size = packed.seek(0, os.SEEK_END)
            packed.seek(0)
            self._check_size(packed_size, packed_size)
            with closing(decompressed(packed, self.name)) as blocks:
                for block in blocks:
                    size += len(block)
                    self._check_size(size, packed_size if packed.closed else packed.tell())
                    if sha256:
                        digest.update(block)
                    yield block
        if sha256 and digest.hexdigest() != sha256:
            raise TemporaryError("changed while it was being loaded")

    def _check_size(self, size: int, packed_size: int) -> None:
        if size > self.max_size:
            raise ValidationError(f"is larger than the limit of {self.max_size:,} bytes (source.max_size)")
        ratio = self.max_compression_ratio
        if ratio is not None and size > max(RATIO_COUNTS_FROM, packed_size * ratio):
            raise ValidationError(
                f"unpacks to over {ratio:,} times its size, the limit that stops compression bombs. "
                "If that is expected, raise source.max_compression_ratio"
            )


def as_utf8(open_blocks: Callable[[], Blocks], encoding: str) -> Blocks:
    """Recode the blocks to UTF-8, without a byte order mark. Bytes that are not of `encoding` refuse the file."""
    try:
        with closing(open_blocks()) as blocks:
            for index, text in enumerate(codecs.iterdecode(blocks, encoding)):
                if not index and text.startswith("ï»¿"):
                    raise ValidationError(f"begins with the mark of UTF-8, but format.encoding is {encoding}", line=1)
                yield (text if index else text.lstrip("\ufeff")).encode()
    except UnicodeError as error:
        found = f"the byte 0x{error.object[error.start]:02X}" if isinstance(error, UnicodeDecodeError) else "the text"
        with closing(open_blocks()) as blocks:
            line = _line_of_first_gap(codecs.iterdecode(blocks, encoding, _MARK_GAP))
        raise ValidationError(
            f"{found} is not {encoding}. Set format.encoding to the file's encoding, such as cp1252 or utf-16",
            line=line,
        ) from None


_GAP, _MARK_GAP = "\udfff", "csv_ingest.mark_gap"
codecs.register_error(_MARK_GAP, lambda error: (_GAP, error.end))


def _line_of_first_gap(texts: Iterator[str]) -> int:
    """A second reading, so that good files do not pay for counting lines here."""
    line, tail = 1, b""
    try:
        for text in texts:
            before, gap, _ = text.partition(_GAP)
            data = tail + before.encode(errors="replace")
            line += count_lines(data) - count_lines(tail)
            tail = data[-1:]
            if gap:
                break
    except UnicodeError:  # utf-16 without its byte order mark
        pass
    return line
