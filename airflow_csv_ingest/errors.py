"""The three ways a load ends badly. The type says whether trying again can help."""

from typing import Any, ClassVar


class IngestError(Exception):
    """Says where (`file`, `line`) and why (`cause`). From a load, `result` is its `LoadResult`."""

    exit_code: ClassVar[int]

    def __init__(self, cause: str, *, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.file = file
        self.line = line
        self.result: Any = None

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, self.line and f"line {self.line}"]))  # type: ignore[list-item]
        return f"{place}: {self.cause}" if place else self.cause


class FeedError(IngestError):
    """The feed file, the table or the grants need changing."""

    exit_code = 78


class ValidationError(IngestError):
    """The file is refused, and will be again until it or the feed changes."""

    exit_code = 65


class TemporaryError(IngestError):
    """The same load may succeed later."""

    exit_code = 75


class FileGoneError(TemporaryError):
    """The file left its place under the load, as when another watcher has put it away."""
