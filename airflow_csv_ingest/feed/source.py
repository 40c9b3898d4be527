"""The section `source` of a feed file."""

import posixpath
import re
from datetime import date, timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from airflow_csv_ingest.feed.holidays import holidays_named
from airflow_csv_ingest.feed.pattern import FilePattern
from airflow_csv_ingest.feed.period import Offset
from airflow_csv_ingest.feed.pgp import Pgp
from airflow_csv_ingest.feed.units import (
    Cron,
    Duration,
    Size,
    Texts,
    offset,
)
from airflow_csv_ingest.feed.validation import KeyProblem, Section


class SenderQuery(Section):
    """Senders that a table lists."""

    sql: str = Field(min_length=1)
    """A query whose first column has one sender in each row."""


def _dates_as_texts(value: Any) -> list[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(item) if isinstance(item, date) else item for item in values]


class Source(Section):
    """Where files arrive, and when one is finished."""

    root: str = Field(min_length=1)
    """A folder, absolute or relative to the feed file, or an fsspec URL such as `s3://…`. `${VAR}` expands."""
    conn_id: str | None = None
    """The Airflow Connection for a remote root."""
    file: str = Field(min_length=1)
    """The path under the root. Takes `{date}`, `{date:%Y/%m/%d}`, `*`, `**` and `{any_field}`."""
    member: str | None = Field(default=None, min_length=1)
    """Which file of a zip to load, such as `orders*.csv`. Several feeds of one folder may read one zip."""
    pgp: Pgp | None = None
    several: Literal["parts", "versions"] | None = None
    """What a second file on one day is: more rows, or a correction. With a marker or manifest of a fixed name, `parts`
    are one delivery, in every mode."""
    lookback: Duration = timedelta(days=7)
    """A scheduled run also takes late and corrected files this far back."""
    exclude: Texts = ()
    """Globs to pass over, on top of temporary names, dot names, `archive` and `failed`."""
    period: Literal["hour", "day", "week", "month"] | None = None
    """What one file stands for. By default a week or a month if the name gives only that, and else a day."""
    day_offset: int | str = 0
    """With -1, today's run loads the file named for yesterday. It also takes a unit: `-1h`, `-1w`, `-1mo`."""
    senders: dict[str, Texts | SenderQuery] = Field(default={})
    """For a field of `file`, who must send in each period: `{store: [north, south]}` or `{store: {sql: …}}`."""
    holidays: Annotated[Texts, BeforeValidator(_dates_as_texts)] = ()
    """Days on which no file is due: dates, and calendars such as `US`, `DE-BY` or `NYSE`."""
    ready: Literal["stable", "rename", "marker", "manifest"] = "stable"
    """What shows that a file is finished."""
    stable_for: Duration = timedelta(seconds=60)
    """How long size and modification time must stay the same under `ready: stable`."""
    marker: str = "{stem}.done"
    """The marker's name under `ready: marker`. A fixed name such as `_SUCCESS` vouches for its folder."""
    manifest: str = "{stem}.manifest.json"
    """The manifest's name under `ready: manifest`: JSON with any of `rows`, `bytes`, `sha256`, `md5`."""
    poll: Duration = Field(default=timedelta(seconds=30), gt=timedelta(0))
    """Time between looks."""
    wait: Duration = timedelta(hours=2)
    """How long past its scheduled time a run waits for its file."""
    expected: Cron | None = None
    """For a feed without a cron schedule, a cron string for when a file is due. By default, `status` expects one by
    the end of each weekday on which one has come lately."""
    optional: bool = False
    """Skip a day without a file, instead of failing."""
    archive: str | None = None
    """Where loaded files move, such as `archive/{date:%Y/%m}`."""
    failed: str | None = None
    """Where refused files move, each with its reason beside it."""
    max_size: Size = ByteSize(50 * 1000**3)
    """The largest file, once decompressed."""
    max_compression_ratio: PositiveInt | None = 250
    """How many times its own size a compressed file may grow to, once past 128 MiB. `null` sets no limit."""

    @field_validator("file")
    @classmethod
    def _valid_pattern(cls, text: str) -> str:
        if text.startswith("/") or ".." in text.split("/"):
            raise ValueError("must be a path under source.root")
        if not FilePattern(text).dated and re.search(r"\{date[:}]", text):
            raise ValueError("the date needs a year, and a month or a week, as in {date:%Y%m%d}")
        return text

    @field_validator("archive", "failed")
    @classmethod
    def _valid_folder(cls, folder: str | None) -> str | None:
        if folder is None:
            return None
        normalized = posixpath.normpath(folder)
        if "://" in folder or normalized.startswith("{") or normalized == ".":
            raise ValueError("must be a folder in the same store, from source.root, that starts with a fixed name")
        return folder.rstrip("/")

    @field_validator("day_offset")
    @classmethod
    def _valid_offset(cls, value: int | str) -> int | str:
        parsed = offset(value)
        return value if parsed.hours or parsed.months else parsed.days

    @field_validator("holidays")
    @classmethod
    def _known_holidays(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            holidays_named(name)
        return names

    @model_validator(mode="after")
    def _names_tell_what_is_due(self) -> Self:
        pattern = FilePattern(self.file)
        for key in ("period", "senders"):
            if getattr(self, key) and not pattern.dated:
                raise KeyProblem((key,), "needs a {date} in source.file")
        if self.period == "hour" and not (pattern.has_hour and pattern.named_length == "day"):
            raise KeyProblem(("period",), "needs the day and the hour in source.file, as in {date:%Y%m%d%H}")
        if self.period and pattern.named_length not in ("day", self.period):
            raise KeyProblem(("period",), f"cannot be {self.period}, since source.file names a {pattern.named_length}")
        for field in self.senders.keys() - pattern.fields:
            raise KeyProblem(("senders", field), f"source.file has no field {{{field}}}")
        if self.holidays and self.pattern.period_length != "day":
            raise KeyProblem(("holidays",), f"are days, but a file stands for a {self.pattern.period_length}")
        return self

    @cached_property
    def pattern(self) -> FilePattern:
        return FilePattern(self.file, self.period)

    @cached_property
    def offset(self) -> Offset:
        return offset(self.day_offset)

    @property
    def has_slots(self) -> bool:
        """Whether a day needs several files: one of each sender, or for each hour."""
        return bool(self.senders) or self.period == "hour"

    def is_holiday(self, day: date) -> bool:
        return any(day in holidays_named(name) for name in self.holidays)

    @property
    def sidecar(self) -> str:
        """The name of a file's marker, or else of its manifest, which counts even if it is not waited for."""
        return self.marker if self.ready == "marker" else self.manifest

    @property
    def has_one_sidecar_per_folder(self) -> bool:
        """Whether the sidecar has a fixed name, such as `_SUCCESS`."""
        return "{stem}" not in self.sidecar and "{name}" not in self.sidecar

    @property
    def has_sets(self) -> bool:
        """Whether the parts that one marker or manifest vouches for are one delivery."""
        return self.several == "parts" and self.ready in ("marker", "manifest") and self.has_one_sidecar_per_folder
