"""What the loader is handed: the files of one delivery, and its place in the order."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import BinaryIO, Self

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed import Feed, NameMatch, Period, without_compression
from airflow_csv_ingest.ledger.records import SortKey
from airflow_csv_ingest.orders_loader.manifest import Manifest


@dataclass(frozen=True)
class PartFile:
    path: str
    """Where it arrived, with its compression suffix."""
    open: Callable[[], BinaryIO]


@dataclass(frozen=True)
class DeliveryFile:
    """One file or one set of parts, in whichever store."""

    path: str
    """Where it lies, with its compression suffix: under the root, or absolute for a copy from elsewhere.
    For a set, this is the set's name."""
    size: int
    version: str
    """Changes whenever the content may have. A poll compares it with the ledger's, and so need not hash."""
    contents: Sequence[PartFile]
    """The file, or each part. `open` gives the bytes as sent, seekable, and is called several times."""
    is_unchanged: Callable[[], bool]
    """Tells whether the store still holds this version. Raises FileNotFoundError if it holds none."""
    read_manifest: Callable[[], Manifest | None]
    is_set: bool = False
    seen_before: bool = False
    """This very copy has had a verdict, so it is not a fresh upload of earlier bytes."""
    found_by_scan: bool = False
    """A watcher or a run has judged it finished, not a person."""
    may_have_grown: bool = False
    """The previous version counted as finished only because it stopped changing, so this may be the rest of it."""


@dataclass(frozen=True)
class Delivery:
    name: str
    """The path under the root, less any compression suffix."""
    period: Period
    sort_key: SortKey
    file: DeliveryFile
    fields: Mapping[str, str]
    """What the name gives for the pattern's fields, such as `{store}`."""
    time_in_period: str
    """As in `NameMatch`."""
    hour: int | None
    """Known where the feed's period is an hour."""
    dated: bool
    """False where the day is only that of arrival."""
    day_given: bool
    """A person has named the day, so the ledger does not change it."""

    @classmethod
    def build(
        cls,
        feed: Feed,
        name: str,
        match: NameMatch | None,
        file: DeliveryFile,
        *,
        given_day: date | None = None,
        arrival_day: date | None = None,
    ) -> Self:
        """Make the delivery of a file or a set. `match` is what the feed's pattern makes of its name.

        Its day is the one in its name, else `given_day`, else `arrival_day`, else today.
        """
        named_day = match.day if match else None
        if given_day and feed.source.period:
            given_day = feed.source.pattern.period_of(given_day).start
        if named_day and given_day and named_day != given_day:
            raise ValidationError(f"its name says {named_day}, but the day given is {given_day}")
        is_undated_name = match is not None and not feed.source.pattern.dated
        dated = bool(named_day or given_day) and not is_undated_name
        name = without_compression(name)
        day = named_day or given_day or arrival_day or feed.today()
        time_in_period = match.time_in_period if match else ""
        by_name = match is not None and dated
        return cls(
            name=name,
            period=Period(day, feed.source.pattern.period_length),
            sort_key=SortKey(day, time_in_period + natural_order(name) if by_name else None),
            file=file,
            fields=match.fields if match else {},
            time_in_period=time_in_period,
            hour=match.hour if match else None,
            dated=dated,
            day_given=given_day is not None,
        )

    @property
    def day(self) -> date:
        return self.period.start

    @property
    def is_misnamed(self) -> bool:
        """Whether a person has given a day for a name that does not fit the pattern, as for a fix by hand."""
        return self.dated and self.sort_key.by_arrival

    def arrived(self, arrival: int, day: date) -> Self:
        """Return it with the arrival that the ledger gives it, and the day of that arrival."""
        sort_key = replace(self.sort_key, day=day, arrival=arrival)
        return replace(self, period=replace(self.period, start=day), sort_key=sort_key)

    def renamed(self, name: str) -> Self:
        """Return it under the name of the original, of which it is a copy."""
        if self.sort_key.by_arrival:
            return replace(self, name=name)
        return replace(
            self, name=name, sort_key=replace(self.sort_key, name_order=self.time_in_period + natural_order(name))
        )


def version_of_all(versions: Mapping[str, str]) -> str:
    """Return a text that changes whenever any of these paths or their versions does."""
    return hashlib.sha256(repr(sorted(versions.items())).encode()).hexdigest()[:32]


def natural_order(name: str) -> str:
    """Return a text that sorts `part2` before `part10`, and `orders` before `orders-v2`."""
    padded = re.sub(r"\d+", lambda digits: f"{int(digits[0]):030}", posixpath.splitext(name)[0].lower())
    padded = padded.replace("*", "~")  # so that a set comes after any of its parts that loaded alone
    return f"{padded[:800]}\x01{name[-400:]}"
