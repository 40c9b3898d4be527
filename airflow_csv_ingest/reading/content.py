"""The bytes of a file: unpacked, measured, hashed and decoded."""

import bz2
import codecs
import gzip
import hashlib
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Self

import pyarrow as pa

from airflow_csv_ingest.errors import TemporaryError, ValidationError
from airflow_csv_ingest.feed import Source
from airflow_csv_ingest.reading.lines import EDGE_BYTES, count_lines, ends_with_line_end

BLOCK_BYTES = 1 << 20
MAX_RECORD_BYTES = 16 << 20
RECORD_TOO_LONG = "a record is longer than the limit of 16 MiB"
MAX_PACKING = 250
PACKING_COUNTS_FROM = 128 << 20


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
    any_packing: bool = False

    @classmethod
    def of(cls, open: Callable[[], BinaryIO], name: str, source: Source) -> Self:
        return cls(open, name, source.max_size, "max_size" in source.model_fields_set)

    def as_sent(self) -> Self:
        return replace(self, name="")

    def checksums(self, md5: bool = False, encoding: str = "utf-8") -> Checksums:
        """Measure and hash the unpacked bytes in one pass. `encoding` says what a line end looks like."""
        size = unbroken = 0
        head = tail = b""
        strong, weak = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
        for block in self.blocks():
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
        for block in self.blocks():
            digest.update(block[:size])
            if (size := size - len(block)) <= 0:
                break
        return digest.hexdigest() == sha256

    def blocks(self, sha256: str | None = None) -> Iterator[bytes]:
        """The unpacked bytes. With `sha256`, reaching the end proves that they are the ones that were hashed."""
        size, digest = 0, hashlib.sha256()
        with self.open() as packed:
            packed_size = packed.seek(0, os.SEEK_END)
            packed.seek(0)
            self._check_size(packed_size, packed_size)
            for block in _unpack(packed, self.name):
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
        if size > max(PACKING_COUNTS_FROM, packed_size * MAX_PACKING) and not self.any_packing:
            raise ValidationError(
                f"unpacks to over {MAX_PACKING} times its size, the limit that stops compression bombs. "
                "If that is expected, set source.max_size"
            )


def _only_csv(packed: BinaryIO) -> Any:
    archive = zipfile.ZipFile(packed)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) > 1:
        names = [name for name in names if name.lower().endswith(".csv")]
    if len(names) != 1:
        raise ValidationError(f"must hold one CSV file, but holds {', '.join(archive.namelist()[:10]) or 'nothing'}")
    return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda packed: pa.input_stream(packed, compression="zstd"),
    "zip": _only_csv,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError, ValueError, MemoryError)


def _unpack(packed: BinaryIO, name: str) -> Iterator[bytes]:
    suffix = name.rpartition(".")[2].lower()
    if suffix not in _UNPACKERS:
        if name and packed.read(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise ValidationError("is a workbook or a packed file. Save it as CSV, or end its name in .zip or .gz")
        packed.seek(0)
        yield from iter(lambda: packed.read(BLOCK_BYTES), b"")
        return
    try:
        with closing(_UNPACKERS[suffix](packed)) as unpacked:
            yield from iter(lambda: unpacked.read(BLOCK_BYTES), b"")
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # the disk failed, not the file
            raise
        raise ValidationError(f"is cut short, damaged or not a .{suffix} file: {error}") from None


def as_utf8(blocks: Callable[[], Iterator[bytes]], encoding: str) -> Iterator[bytes]:
    def decoded(errors: str) -> Iterator[str]:
        return codecs.iterdecode(blocks(), encoding, errors)

    try:
        for index, text in enumerate(decoded("strict")):
            if not index and text.startswith("ï»¿"):
                raise ValidationError(f"begins with the mark of UTF-8, but format.encoding is {encoding}", line=1)
            yield (text if index else text.lstrip("\ufeff")).encode()
    except UnicodeError as error:
        found = f"the byte 0x{error.object[error.start]:02X}" if isinstance(error, UnicodeDecodeError) else "the text"
        raise ValidationError(
            f"{found} is not {encoding}. Set format.encoding to the file's encoding, such as cp1252 or utf-16",
            line=_line_of_first_gap(decoded(_MARK_GAP)),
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
