"""A feed's files as they lie in its store now."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date

from airflow_csv_ingest.arrival import readiness
from airflow_csv_ingest.arrival.listing import Exclusions, listings, require_own, usable
from airflow_csv_ingest.arrival.memory import Memory
from airflow_csv_ingest.arrival.readiness import NEEDS_STABILITY, STAMP_JOINT, Waiting, companion_of
from airflow_csv_ingest.arrival.store import State, Store
from airflow_csv_ingest.feed import Feed, NameMatch, without_compression
from airflow_csv_ingest.orders_loader import Delivery
from airflow_csv_ingest.orders_loader.decision import name_rank
from airflow_csv_ingest.orders_loader.ledger.files import Verdict

REASON_SUFFIX = ".reason.txt"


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

    @property
    def place(self) -> str:
        return self.moved_to or self.path

    @property
    def stamp(self) -> str:
        return self.state.stamp + (STAMP_JOINT + self.companion.stamp if self.companion else "")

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
    def new(self) -> list[Found]:
        """Finished, and without a verdict. In the order of loading."""
        return in_order(found for found in self.files if not found.verdict and not found.waiting)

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
        self._take_back_what_has_grown()
        for folder, listing in listings(self.store, "", pattern.text, days, self.exclusions):
            prefix = f"{folder}/" if folder else ""
            companions = {companion_of(self.source, name) for name in listing.files} if self.has_companions else ()
            for name, state in listing.files.items():
                path = prefix + name
                match = pattern.match(path)
                if match and name not in companions and usable(path) and not self.exclusions.covers(path):
                    look.files.append(Found(path, match, state, self._companion(path, listing.files)))
                else:
                    look.others.append(path)
        self._judge(look.files)  # of all days, so that each run of a backfill starts the window for the others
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
        self._judge(files)
        return files

    @contextmanager
    def delivery(self, found: Found, day: date | None = None) -> Iterator[Delivery]:
        """`day` is for a name that gives none, and is otherwise today."""
        store, place = self.store, found.place
        manifest = companion_of(self.source, place) if self.source.ready == "manifest" and found.companion else None

        def unchanged() -> bool:
            if (now := store.state(place)) is None:
                raise FileNotFoundError(place)
            return now.stamp == found.state.stamp

        with store.fetched(place, self.source.max_size) as open_file:
            yield Delivery(
                name=without_compression(found.path),
                day=found.match.day or day or self.feed.today(),
                dated=found.match.day is not None,
                path=place,
                size=found.state.size,
                stamp=found.stamp,
                open=open_file,
                unchanged=unchanged,
                fields=found.match.fields,
                manifest=lambda: readiness.read_manifest(store, manifest) if manifest else None,
                seen_before=bool(found.moved_to or found.verdict or found.touched),
                may_have_grown=self.goes_by_pauses,
            )

    @property
    def goes_by_pauses(self) -> bool:
        return self.source.ready == "stable" and not self.store.objects

    @property
    def has_companions(self) -> bool:
        return self.source.ready in ("marker", "manifest")

    def _take_back_what_has_grown(self) -> None:
        """A stalled upload keeps its file open, and so goes on writing to it in `archive` or `failed`."""
        for move in self.memory.recent_moves() if self.source.archive or self.source.failed else ():
            state = self.store.state(move.moved_to)
            if state and state.size > move.size and self.store.move(move.moved_to, move.path, state.stamp):
                self.store.remove(move.moved_to + REASON_SUFFIX)

    def _companion(self, path: str, listed: Mapping[str, State] | None = None) -> State | None:
        """`listed` is the file's folder, where that has just been read."""
        if not self.has_companions or not (beside := companion_of(self.source, path)):
            return None
        if listed is not None and posixpath.dirname(beside) == posixpath.dirname(path):
            return listed.get(posixpath.basename(beside))
        return self.store.state(beside)

    def _judge(self, files: list[Found]) -> None:
        verdicts = self.memory.verdicts([found.path for found in files])
        unsure = []
        for found in files:
            earlier = verdicts.get(found.path)
            if earlier and readiness.settles(earlier, found.state, found.companion):
                found.verdict = earlier
                continue
            found.touched = readiness.only_touched(earlier, self.store, found.state)
            found.waiting = readiness.judge(self.source, self.store, found.path, found.state, found.companion, earlier)
            if found.waiting is NEEDS_STABILITY:
                unsure.append(found)
        ages = self.memory.ages({found.path: found.stamp for found in unsure})
        for found in unsure:
            window = self.source.stable_for.total_seconds()
            found.waiting = Waiting.for_stability(window, ages[found.path], found.state.size)
