"""Decompressing a file whole. Every byte of it must belong to a stream or be padding."""

import bz2
import fnmatch
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Generator
from typing import IO, Any, BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from airflow_csv_ingest.errors import ValidationError

BLOCK_BYTES = 1 << 20
Blocks = Generator[bytes, None, None]

_INPUT_BYTES = 1 << 16
_DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    RuntimeError,
    ValueError,
    MemoryError,
)
_BINARY_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_OTHER_ZIP_METHODS = {1: "Shrink", 6: "Implode", 9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_ZIP_ENCRYPTED_FLAG = 0x1
_ZIP_SPLIT_MARK_BYTES = 4
_ZIP_END_SIGNATURE = b"PK\x05\x06"
_ZIP_END_BYTES = 22
_ZIP_MAX_COMMENT_BYTES = 1 << 16


def decompressed(file: BinaryIO, name: str, member: str | None = None) -> Blocks:
    """Yield the file's bytes in blocks, decompressed as the suffix of `name` says. Without a name, as they are.

    `member` is a glob for the file to take from a zip.
    """
    suffix = name.rpartition(".")[2].lower()
    if suffix not in (*_FORMATS, "zip"):
        if name and file.read(4).startswith(_BINARY_STARTS):
            raise ValidationError("is a workbook or a compressed file. Save it as CSV, or end its name in .zip or .gz")
        file.seek(0)
        yield from _blocks(file)
        return
    try:
        yield from _zip(file, member) if suffix == "zip" else _FORMATS[suffix](file)
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # the disk failed, not the file
            raise
        raise ValidationError(f"is cut short, damaged or not a .{suffix} file: {error}") from None


def _blocks(stream: IO[bytes]) -> Blocks:
    while block := stream.read(BLOCK_BYTES):
        yield block


def _gzip(file: BinaryIO) -> Blocks:
    """Use ISA-L, which is over twice as fast as the standard library."""
    with igzip.open(file) as stream:  # type: ignore[no-untyped-call]
        yield from _blocks(stream)


def _zstd(file: BinaryIO) -> Blocks:
    with pa.input_stream(file, compression="zstd") as stream:
        yield from _blocks(stream)


def _bzip2(file: BinaryIO) -> Blocks:
    return _streams(file, bz2.BZ2Decompressor, padding_unit=1)


def _xz(file: BinaryIO) -> Blocks:
    return _streams(file, lzma.LZMADecompressor, padding_unit=4)


def _streams(
    file: BinaryIO, new_decompressor: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor], padding_unit: int
) -> Blocks:
    """Decompress one stream after another. NULs may follow each, in multiples of `padding_unit`.

    `bz2.open` and `lzma.open` stop without an error at anything after a stream that they cannot read.
    """
    block = bytearray()
    data = b""
    while True:
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not data:
                data = file.read(_INPUT_BYTES)
                if not data:
                    raise EOFError("it ends inside a stream")
            block += decompressor.decompress(data, BLOCK_BYTES - len(block))
            data = b""
            if len(block) == BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        data = _after_padding(file, decompressor.unused_data, padding_unit)
        if not data:
            break
    if block:
        yield bytes(block)


def _after_padding(file: BinaryIO, data: bytes, padding_unit: int) -> bytes:
    """Skip the NULs at the start of `data` and then of the file. Return the next bytes, or none at the end."""
    padding = 0
    while True:
        rest = data.lstrip(b"\0")
        padding += len(data) - len(rest)
        if rest:
            break
        data = file.read(_INPUT_BYTES)
        if not data:
            break
    if padding % padding_unit:
        raise ValueError(f"the padding after a stream is not a multiple of {padding_unit} bytes")
    return rest


def _zip(file: BinaryIO, glob: str | None) -> Blocks:
    with zipfile.ZipFile(file) as archive:
        member = _member(archive, glob)
        _require_readable(member)
        _require_one_archive(file, archive)
        with archive.open(member) as stream:
            yield from _blocks(stream)


def tables_in(archive: zipfile.ZipFile, glob: str | None = None) -> list[zipfile.ZipInfo]:
    """List the members whose name or path fits a glob, in any case. Without one, the CSV files or the only file."""
    files = [info for info in archive.infolist() if not info.is_dir() and not info.filename.startswith("__MACOSX/")]
    if glob is None and len(files) == 1:
        return files
    pattern = (glob or "*.csv").lower()
    paths = [info.filename.lower().replace("\\", "/") for info in files]
    names = paths if "/" in pattern else [path.rpartition("/")[2] for path in paths]
    return [info for info, name in zip(files, names, strict=True) if fnmatch.fnmatchcase(name, pattern)]


def _member(archive: zipfile.ZipFile, glob: str | None) -> zipfile.ZipInfo:
    found = tables_in(archive, glob)
    if len(found) == 1:
        return found[0]
    names = ", ".join(info.filename for info in (found or archive.infolist())[:10]) or "nothing"
    if glob is None:
        raise ValidationError(f"must hold one CSV file, but holds {names}. Name the one to load in source.member")
    raise ValidationError(f"must hold one file that fits {glob} (source.member), but holds {names}")


def _require_readable(member: zipfile.ZipInfo) -> None:
    if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise ValidationError("is encrypted with a password, which is not supported. Ask for a zip without one")
    if member.compress_type not in _ZIP_METHODS:
        method = _OTHER_ZIP_METHODS.get(member.compress_type, f"method {member.compress_type}")
        raise ValidationError(
            f"is compressed with {method}, which is not supported. Ask for a zip that uses Deflate, or for a .gz file"
        )


def _require_one_archive(file: BinaryIO, archive: zipfile.ZipFile) -> None:
    """Refuse data before or after the archive. Of two zips that were joined, `zipfile` sees only one."""
    if min(member.header_offset for member in archive.infolist()) > _ZIP_SPLIT_MARK_BYTES:
        raise zipfile.BadZipFile("other data comes before the archive")
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _ZIP_END_BYTES - _ZIP_MAX_COMMENT_BYTES, 0))
    tail = file.read()
    end = tail.rfind(_ZIP_END_SIGNATURE) + _ZIP_END_BYTES + len(archive.comment)
    if tail[end:].strip(b"\0\r\n\x1a "):
        raise zipfile.BadZipFile("other data follows the archive")


_FORMATS: dict[str, Callable[[BinaryIO], Blocks]] = {"gz": _gzip, "bz2": _bzip2, "xz": _xz, "zst": _zstd}
