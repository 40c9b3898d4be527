"""The bytes of a file: decrypted, decompressed, measured, hashed and decoded."""

import codecs
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import BinaryIO, Self

from xxhash import xxh3_128

from airflow_csv_ingest.errors import EncodingError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed, Source
from airflow_csv_ingest.feed.pattern import without_compression, without_encryption
from airflow_csv_ingest.reading.compression import Blocks, decompressed
from airflow_csv_ingest.reading.lines import EDGE_BYTES, count_lines, ends_with_line_end
from airflow_csv_ingest.reading.pgp import HEAD_BYTES, Decryption, is_pgp

MAX_RECORD_BYTES = 16 << 20
RECORD_TOO_LONG = "a record is longer than the limit of 16 MiB"
RATIO_COUNTS_FROM = 128 << 20
"""A smaller file may have any compression ratio."""


@dataclass(frozen=True)
class Checksums:
    size: int
    sha256: str
    md5: str | None
    ends_with_line_end: bool
    """Whether the last line is ended. The end-of-file mark of DOS may follow."""
    is_blank: bool = False
    """Whether it has nothing but perhaps a byte order mark and a line end."""
    xxh3: str | None = None
    """Of one file. It is far quicker than SHA-256, and shows as well that a later pass has read the same bytes."""


@dataclass(frozen=True)
class Content:
    """A file that can be read any number of times, within the feed's limits on its size."""

    open: Callable[[], BinaryIO]
    name: str
    source: Source
    decryption: Decryption | None = None

    @classmethod
    def of(cls, open: Callable[[], BinaryIO], name: str, feed: Feed) -> Self:
        """Describe a file as the feed reads it. The caller closes it."""
        return cls(open, name, feed.source, Decryption(open, feed.pgp_keys) if feed.source.pgp else None)

    def close(self) -> None:
        if self.decryption:
            self.decryption.close()

    def as_sent(self) -> Self:
        """Return the same file, to be read without decrypting or decompressing it."""
        return replace(self, name="")

    def checksums(self, md5: bool = False, encoding: str = "utf-8") -> Checksums:
        """Measure and hash the decompressed bytes in one pass. `encoding` says what a line end looks like."""
        size = 0
        bytes_without_line_end = 0
        head = b""
        tail = b""
        sha256_digest = hashlib.sha256()
        xxh3_digest = xxh3_128()
        md5_digest = hashlib.md5(usedforsecurity=False)
        with closing(self.blocks()) as blocks:
            for block in blocks:
                size += len(block)
                if b"\n" in block or b"\r" in block:
                    bytes_without_line_end = 0
                else:
                    bytes_without_line_end += len(block)
                if bytes_without_line_end > 4 * MAX_RECORD_BYTES:  # too long in any encoding, so stop early
                    raise ValidationError(RECORD_TOO_LONG)
                head = head or block[:EDGE_BYTES]
                tail = (tail + block[-EDGE_BYTES:])[-EDGE_BYTES:]
                xxh3_digest.update(block)
                if not self._known_sha256:
                    sha256_digest.update(block)
                if md5:
                    md5_digest.update(block)
        return Checksums(
            size=size,
            sha256=self._known_sha256 or sha256_digest.hexdigest(),
            md5=md5_digest.hexdigest() if md5 else None,
            ends_with_line_end=ends_with_line_end(head, tail, encoding),
            is_blank=size == len(head) and not head.decode(encoding, "replace").strip("\ufeff\r\n"),
            xxh3=xxh3_digest.hexdigest(),
        )

    def starts_with(self, size: int, sha256: str) -> bool:
        """Tell whether the first `size` bytes have this hash, as when rows were appended to an earlier file."""
        digest = hashlib.sha256()
        for block in self.first_blocks(size):
            digest.update(block)
        return digest.hexdigest() == sha256

    def first_blocks(self, size: int) -> Blocks:
        """Yield the first `size` bytes, decompressed."""
        with closing(self.blocks()) as blocks:
            for block in blocks:
                yield block[:size]
                size -= len(block)
                if size <= 0:
                    return

    def blocks(self, xxh3: str | None = None) -> Blocks:
        """Yield the decompressed bytes. With `xxh3`, reaching the end proves that they are those that were hashed."""
        size = 0
        digest = xxh3_128()
        with self.open_decrypted() as file:
            compressed_size = file.seek(0, os.SEEK_END)
            file.seek(0)
            with closing(decompressed(file, without_encryption(self.name), self.source.member)) as blocks:
                for block in blocks:
                    size += len(block)
                    compressed_so_far = compressed_size if file.closed else file.tell()
                    self._check_size(size, compressed_so_far)
                    if xxh3:
                        digest.update(block)
                    yield block
        if xxh3 and digest.hexdigest() != xxh3:
            raise TemporaryError("changed while it was being loaded")

    def open_decrypted(self) -> BinaryIO:
        """Open the file, or its plain text if it is encrypted or must be signed."""
        with self.open() as file:
            head = file.read(HEAD_BYTES)
            size = file.seek(0, os.SEEK_END)
        self._check_size(size, size)
        if not self.name:
            return self.open()
        if self.decryption:
            is_encrypted = is_pgp(head) or without_encryption(self.name) != self.name
            return self.decryption.open(is_encrypted, largest=self._largest_size(size))
        if is_pgp(head) or self.name.lower().endswith((".pgp", ".gpg")):
            raise ValidationError(
                "is encrypted or signed with PGP. Give the feed its keys in source.pgp. "
                "If it is only a signature or a key, list it in source.exclude"
            )
        return self.open()

    @property
    def _known_sha256(self) -> str | None:
        """The hash that decrypting has given, unless the plain text is still to be decompressed."""
        is_the_csv = self.name and without_compression(self.name) == without_encryption(self.name)
        return self.decryption.sha256 if self.decryption and is_the_csv else None

    def _largest_size(self, compressed_size: int) -> int:
        ratio = self.source.max_compression_ratio
        if ratio is None:
            return self.source.max_size
        return min(self.source.max_size, max(RATIO_COUNTS_FROM, compressed_size * ratio))

    def _check_size(self, size: int, compressed_size: int) -> None:
        if size > self.source.max_size:
            raise ValidationError(f"is larger than the limit of {self.source.max_size:,} bytes (source.max_size)")
        ratio = self.source.max_compression_ratio
        if size > self._largest_size(compressed_size):
            raise ValidationError(
                f"decompresses to over {ratio:,} times its size, the limit that stops compression bombs. "
                "If that is expected, raise source.max_compression_ratio"
            )


def as_utf8(open_blocks: Callable[[], Blocks], encoding: str) -> Blocks:
    """Recode the blocks to UTF-8, without a byte order mark. Bytes that are not of `encoding` refuse the file."""
    try:
        with closing(open_blocks()) as blocks:
            texts = (
                _checked_utf8(blocks) if encoding == "utf-8" else map(str.encode, codecs.iterdecode(blocks, encoding))
            )
            for index, text in enumerate(texts):
                yield _without_byte_order_mark(text.decode(), encoding).encode() if index == 0 else text
    except UnicodeError as error:
        found = f"the byte 0x{error.object[error.start]:02X}" if isinstance(error, UnicodeDecodeError) else "the text"
        with closing(open_blocks()) as blocks:
            line = _line_of_first_gap(codecs.iterdecode(blocks, encoding, _MARK_GAP))
        advice = " to the file's encoding, such as cp1252 or utf-16"
        raise EncodingError(f"{found} is not {encoding}", advice=advice, line=line) from None


def _checked_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield whole characters. Encoding them again would take twice as long as decoding them."""
    rest = b""
    for block in blocks:
        data = rest + block
        _, size = codecs.utf_8_decode(data)
        rest = data[size:]
        if size:
            yield data[:size]
    rest.decode()  # raises if the file ends inside a character


def _without_byte_order_mark(text: str, encoding: str) -> str:
    if text.startswith(codecs.BOM_UTF8.decode("latin-1")):
        raise ValidationError(f"begins with the mark of UTF-8, but format.encoding is {encoding}", line=1)
    return text.lstrip("\ufeff")


# An error handler that puts a lone surrogate, which no valid text holds, in place of bytes that cannot be decoded.
_GAP = "\udfff"
_MARK_GAP = "csv_ingest.mark_gap"
codecs.register_error(_MARK_GAP, lambda error: (_GAP, error.end))


def _line_of_first_gap(texts: Iterator[str]) -> int:
    """Find the line of the first undecodable byte. This is a second pass, so that good files do not pay for it."""
    line = 1
    tail = b""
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
