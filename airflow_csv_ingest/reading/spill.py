"""Keeping what grows with a long file out of memory, in a temporary file that has no name."""

import os
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import IO

MEMORY_BYTES = 16 << 20


class Spill:
    """Holds the first blocks in memory and the rest on disk. The file goes with the last block that is in use."""

    def __init__(self) -> None:
        self._bytes_in_memory = 0

    def keep(self, block: bytes) -> Callable[[], bytes]:
        """Store a block, and return a function that reads it back. It stays in memory if the disk will not take it."""
        size = len(block)
        if self._bytes_in_memory + size > MEMORY_BYTES and (offset := self._write(block)) is not None:
            return lambda: os.pread(self._file.fileno(), size, offset)
        self._bytes_in_memory += size
        return lambda: block

    def _write(self, block: bytes) -> int | None:
        try:
            offset = self._file.tell()
            return offset if self._file.write(block) == len(block) else None
        except OSError:
            return None

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
