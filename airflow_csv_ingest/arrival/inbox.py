"""A feed's files as they lie in its store now."""

import logging
import posixpath
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from operator import methodcaller

from airflow_csv_ingest.arrival import readiness
from airflow_csv_ingest.arrival.listing import Exclusions, listings, require_own, usable
from airflow_csv_ingest.arrival.memory import Known, Memory
from airflow_csv_ingest.arrival.readiness import NEEDS_STABILITY, STAMP_JOINT, Waiting, companion_of
from airflow_csv_ingest.arrival.store import State, Store, Wanted
from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.feed import Feed, NameMatch, without_compression
from airflow_csv_ingest.orders_loader import Delivery, Manifest
from airflow_csv_ingest.orders_loader.delivery import companion_path
from airflow_csv_ingest.orders_loader.ledger.files import Verdict
from airflow_csv_ingest.orders_loader.position import is_early, last_due_day, name_rank

log = logging.getLogger("csv_ingest")
REASON_SUFFIX = ".reason.txt"
MAY_GROW_FOR = 3600  # seconds for which a stalled upload is given the chance to go on


@dataclass(slots=True)
class Found:
    path: str
    """Where it arrived, under the root."""
    match: NameMatch
    state: State
    companion: State | None = None
    """Its marker or manifest."""
    moved_to: str | None = None
    """Where it lies now, if in `archive` or `failed`."""
    waiting: Waiting | None = None
    verdict: Verdict | None = None
    """The ledger's, on this very version."""
    touched: bool = False
    """It has had a verdict, and only its change time has moved since, as after a chmod."""
    lapsed: Verdict | None = None
    """The refusal of this very version, if it no longer stands."""
    passed_over: bool = False
    """It loads only when its day is asked for: that day is not due yet, or lies before the feed's first."""

    @property
    def place(self) -> str:
        return self.moved_to or self.path

    @property
    def stamp(self) -> str:
        return self.state.stamp + (STAMP_JOINT + self.companion.stamp if self.companion else "")

    def day_sent(self, zone: tzinfo) -> date:
        """The day in its name, or else the one on which it seems to have been written."""
        written = min(self.state.changed, self.state.modified or self.state.changed)
        return self.match.day or datetime.fromtimestamp(written, zone).date()

    @property
    def order(self) -> tuple[date, str, float]:
        if self.match.day:
            return self.match.day, name_rank(without_compression(self.path)), self.state.changed
        return date.max, f"{self.state.changed:030.6f}{name_rank(self.path)}", 0


@dataclass
class Look:
    files: list[Found] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Paths that were seen and did not match."""

    @property
    def pending(self) -> list[Found]:
        """The files that are still to be loaded, finished or not."""
        return [found for found in self.files if not found.verdict and not found.passed_over]

    @property
    def new(self) -> list[Found]:
        """The pending files that are finished, in the order of loading."""
        return in_order(found for found in self.pending if not found.waiting)

    @property
    def next_due(self) -> float | None:
        """Seconds until time alone may finish a file."""
        return min((it.waiting.seconds for it in self.files if it.waiting and it.waiting.seconds), default=None)


def in_order(files: Iterable[Found]) -> list[Found]:
    return sorted(files, key=lambda found: found.order)


class Inbox:
    def __init__(self, feed: Feed, store: Store, memory: Memory) -> None:
        self.feed, self.store, self.memory = feed, store, memory
        self.source, self.exclusions = feed.source, Exclusions(feed.source)

    def look(self, days: Collection[date] | None = None) -> Look:
        """With `days`, only dated files of those days are returned."""
        look, pattern = Look(), self.source.pattern
        self.finish_moves()
        for folder, listing in listings(self.store, "", pattern.text, days, self.exclusions, self._may_be_own()):
            prefix = f"{folder}/" if folder else ""
            look.others += [prefix + name for name in listing.others] if prefix else listing.others
            companions = self._companions_among(listing.files)
            for name, state in listing.files.items():
                path = prefix + name
                match = pattern.match(path)
                if match and name not in companions and usable(path) and not self.exclusions.covers(path):
                    companion = self._companion(path, listing.files) if companions else None
                    look.files.append(Found(path, match, state, companion))
                else:
                    look.others.append(path)
        # Files of all days are judged, so that each run of a backfill starts the window for the others.
        self._judge(look.files, passed_over_too=days is not None)
        if days is not None:
            look.files = [found for found in look.files if found.match.day is None or found.match.day in days]
        return look

    def inspect(self, paths: Iterable[str]) -> list[Found]:
        """Those of the paths that are there. They may come from outside, so each must be one of the feed's own."""
        files = []
        for path in dict.fromkeys(paths):
            match = require_own(self.source, path)
            if state := self.store.state(path):
                files.append(Found(path, match, state, self._companion(path)))
        self._judge(files, passed_over_too=True)
        return files

    @contextmanager
    def delivery(self, found: Found, day: date | None = None) -> Iterator[Delivery]:
        """`day` is for a name that gives none, and is otherwise today."""
        store, place = self.store, found.place

        def manifest() -> Manifest | None:
            path = companion_path(self.source.manifest, place)
            is_there = store.state(path) if self.source.ready == "marker" else found.companion
            return readiness.read_manifest(store, path) if is_there else None

        def unchanged() -> bool:
            if (now := store.state(place)) is None:
                raise FileNotFoundError(place)
            return now.stamp == found.state.stamp

        with store.fetched(place, self.source.max_size) as open_file:
            yield Delivery(
                name=without_compression(found.path),
                day=found.match.day or day or self.feed.today(),
                dated=found.match.day is not None,
                by_arrival=found.match.day is None,
                path=place,
                size=found.state.size,
                stamp=found.stamp,
                open=open_file,
                unchanged=unchanged,
                fields=found.match.fields,
                manifest=manifest,
                seen_before=bool(found.moved_to or found.verdict or found.touched),
                may_have_grown=self.goes_by_pauses,
                found_by_a_look=True,
            )

    @property
    def goes_by_pauses(self) -> bool:
        return self.source.ready == "stable" and not self.store.objects

    def may_still_grow(self, state: State) -> bool:
        """Whether only a pause says that this file is finished, and that pause may be shorter than an hour."""
        slack = self.store.clock_slack
        return self.goes_by_pauses and (slack is None or time.time() - state.changed - slack < MAY_GROW_FOR)

    def finish_moves(self) -> None:
        """Remove each original that has been copied to `archive` or `failed`, and has since stopped changing."""
        if not (self.goes_by_pauses and (self.source.archive or self.source.failed)):
            return
        for move in self.memory.moves():
            if move.seconds_ago < MAY_GROW_FOR:
                continue
            try:
                copy = self.store.state(move.moved_to)
                if copy and copy.size == move.size:
                    self.store.remove(move.path, move.stamp)
                self.memory.forget_move(move)
            except IngestError as error:  # new files must load all the same
                log.warning("%s: %s is copied, but cannot be removed: %s", self.feed.name, move.path, error)

    def _may_be_own(self) -> Wanted:
        """A quick test of a name, so that feeds which share a folder do not pay for each other's files."""
        start = self.source.pattern.name_start
        before, field, _ = posixpath.basename(readiness.companion_template(self.source)).partition("{")
        return methodcaller("startswith", (start, before + start if field else before))

    def _companions_among(self, names: Collection[str]) -> set[str]:
        """The names that the markers or manifests of these files would have. Empty where surely none is there."""
        template = readiness.companion_template(self.source)
        ending = template.rpartition("}")[2]
        if "/" not in template and not any(name.endswith(ending) for name in names):
            return set()
        return {companion_of(self.source, name) for name in names}

    def _companion(self, path: str, listed: Mapping[str, State] | None = None) -> State | None:
        """`listed` is the file's folder, where that has just been read."""
        beside = companion_of(self.source, path)
        if listed is not None and posixpath.dirname(beside) == posixpath.dirname(path):
            return listed.get(posixpath.basename(beside))
        return self.store.state(beside)

    def _judge(self, files: list[Found], passed_over_too: bool) -> None:
        """Fill in what the ledger says of each file, and whether it is finished."""
        known = self.memory.known([found.path for found in files])
        last_due = last_due_day(self.feed)
        unsure = []
        for found in files:
            earlier = known.verdicts.get(found.path)
            same_version = earlier and readiness.settles(earlier, found.state, found.companion)
            if earlier and same_version and not earlier.lapsed:
                found.verdict = earlier
                continue
            found.lapsed = earlier if same_version else None
            found.touched = readiness.only_touched(earlier, self.store, found.state)
            if day := found.match.day:
                too_old = earlier is None and self._is_before_the_feed(day, known)
                found.passed_over = too_old or (day > last_due and is_early(self.feed, day))
            if found.passed_over and not passed_over_too:
                continue
            earlier = None if earlier and earlier.lapsed else earlier
            found.waiting = readiness.judge(self.source, self.store, found.path, found.state, found.companion, earlier)
            if found.waiting is NEEDS_STABILITY:
                unsure.append(found)
        ages = self.memory.ages({found.path: found.stamp for found in unsure})
        for found in unsure:
            window = self.source.stable_for.total_seconds()
            found.waiting = Waiting.for_stability(window, ages[found.path], found.state.size)

    def _is_before_the_feed(self, day: date, known: Known) -> bool:
        if self.feed.start_date and day < self.source.pattern.period_of(self.feed.start_date).start:
            return True
        if known.adopted_through:
            return day <= known.adopted_through
        return known.baseline is not None and day < known.baseline
