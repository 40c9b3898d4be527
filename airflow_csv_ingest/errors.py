"""The three ways a load ends badly. The type says whether trying again can help."""

from collections.abc import Iterator
from contextlib import contextmanager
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
        return self._with_place(self.cause)

    def _with_place(self, cause: str) -> str:
        place = [self.file] if self.file else []
        if self.line:
            place.append(f"line {self.line}")
        return f"{', '.join(place)}: {cause}" if place else cause


class FeedError(IngestError):
    """The feed file, the table or the grants need changing."""

    exit_code = 78


class ValidationError(IngestError):
    """The file is refused, and will be again until it or the feed changes."""

    exit_code = 65

    def __init__(
        self, cause: str, *, file: str | None = None, line: int | None = None, cause_for_sender: str | None = None
    ) -> None:
        super().__init__(cause, file=file, line=line)
        self.cause_for_sender = cause_for_sender or cause

    def for_sender(self) -> str:
        """The message without our SQL and our rows, for whoever sent the file."""
        return self._with_place(self.cause_for_sender)


class EncodingError(ValidationError):
    """The file's bytes are not of the declared encoding. `setting` is where the user declares it."""

    def __init__(
        self,
        problem: str,
        *,
        advice: str = "",
        setting: str = "format.encoding",
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(f"{problem}. Set {setting}{advice}", file=file, line=line)
        self.problem = problem
        self.advice = advice


class ConflictError(ValidationError):
    """The file is refused for what the database holds now, so it stays in place and gets another try."""


class NotDueError(ConflictError):
    """The file is refused because its day has not come yet."""


class TemporaryError(IngestError):
    """The same load may succeed later."""

    exit_code = 75


class FileGoneError(TemporaryError):
    """The file left its place under the load, as when another watcher has archived it."""


@contextmanager
def errors_naming(part: str | None) -> Iterator[None]:
    """Have an error name the part of a set that it is about."""
    try:
        yield
    except IngestError as error:
        error.file = error.file or part
        raise
