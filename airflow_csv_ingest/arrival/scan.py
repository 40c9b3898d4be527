"""Listing a feed's files, each with what the ledger says of it and whether it is finished."""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from operator import methodcaller
from zoneinfo import ZoneInfo

from airflow_csv_ingest.arrival.listing import list_folders, require_feed_path
from airflow_csv_ingest.arrival.memory import LedgerState, Memory
from airflow_csv_ingest.arrival.part_sets import as_sets
from airflow_csv_ingest.arrival.readiness import unfinished_files
from airflow_csv_ingest.arrival.sidecars import judged_versions, sidecar_path
from airflow_csv_ingest.arrival.source_file import SourceFile, Waiting, in_load_order
from airflow_csv_ingest.arrival.store import FileInfo, Listing, NameFilter, Store
from airflow_csv_ingest.arrival.unloaded import look_of
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.feed.exclusions import Exclusions
from airflow_csv_ingest.feed.folder import feeds_before
from airflow_csv_ingest.feed.pattern import is_valid_text
from airflow_csv_ingest.ledger.file_state import Verdict
from airflow_csv_ingest.ledger.looks import Look


@dataclass(frozen=True)
class Scan:
    files: list[SourceFile]
    others: list[str]
    """Paths that were seen and did not match."""
    look: Look | None = None
    """The uploads without a verdict, as the ledger keeps them."""

    @property
    def pending(self) -> list[SourceFile]:
        """The files that are still to be loaded, finished or not."""
        return [file for file in self.files if not file.verdict and not file.passed_over]

    @property
    def ready(self) -> list[SourceFile]:
        """The pending files that are finished, in the order of loading."""
        return in_load_order(file for file in self.pending if not file.waiting)

    @property
    def next_due(self) -> float | None:
        """Seconds until time alone may finish a file."""
        return min((file.waiting.seconds for file in self.files if file.waiting and file.waiting.seconds), default=None)


class Scanner:
    def __init__(self, feed: Feed, store: Store, memory: Memory) -> None:
        self._feed = feed
        self._source = feed.source
        self._store = store
        self._memory = memory
        self._exclusions = Exclusions(feed.source)

    def scan(self, days: Collection[date] | None, skip_settled: bool = False) -> Scan:
        """List the feed's files. With `days`, dated files of other days are left out.

        `skip_settled` allows leaving out the files that have their verdict, which spares reading their names.
        """
        listed, others = self._list(days, skip_settled)
        # Files of all days are checked, so that each run of a backfill starts `stable_for` for the others.
        files = self._assess(listed, check_passed_over=days is not None)
        look = look_of(self._feed, self._store, files, days)
        self._memory.note_look(look)
        if days is not None:
            files = [file for file in files if file.match.day is None or file.match.day in days]
        return Scan(files, others, look)

    def inspect(self, paths: Iterable[str]) -> list[SourceFile]:
        """Return the files at these paths that are there, or their sets. A path that is not the feed's is refused."""
        matches = {path: require_feed_path(self._source, path) for path in paths}
        listed = []
        if self._source.has_sets:
            sets = {self._feed.name_of_set(path) for path in matches}
            for folder in dict.fromkeys(map(posixpath.dirname, matches)):
                files, _ = self._files_in(folder, self._store.list(folder, self._name_filter()))
                listed += [file for file in files if self._feed.name_of_set(file.path) in sets]
        else:
            for path, match in matches.items():
                if info := self._store.info(path):
                    listed.append(SourceFile(path, match, info, self._store.info(sidecar_path(self._source, path))))
        return self._assess(listed, check_passed_over=True)

    def _list(self, days: Collection[date] | None, skip_settled: bool) -> tuple[list[SourceFile], list[str]]:
        """Walk the folders, and return the feed's files, and the paths of all other files."""
        listed: list[SourceFile] = []
        others: list[str] = []
        pattern = self._source.pattern.text
        days = days and self._source.pattern.days_in_names(days)
        listings = list(list_folders(self._store, "", pattern, days, self._exclusions, self._name_filter()))
        settled = self._settled_paths(listings) if skip_settled else ()
        for folder, listing in listings:
            its_files, its_others = self._files_in(folder, listing, settled)
            listed += its_files
            others += its_others
        return listed, others

    def _settled_paths(self, listings: list[tuple[str, Listing]]) -> set[str]:
        """Return the paths of the files that have a standing verdict on this very version."""
        versions: dict[str, str] = {}
        for folder, listing in listings:
            prefix = f"{folder}/" if folder else ""
            versions |= {prefix + name: info.version for name, info in listing.files.items()}
        verdicts = self._memory.state(list(filter(is_valid_text, versions))).verdicts
        return {path for path, it in verdicts.items() if it.version == versions.get(path) and not it.lapsed}

    def _files_in(
        self, folder: str, listing: Listing, skipped: Collection[str] = ()
    ) -> tuple[list[SourceFile], list[str]]:
        """Return the feed's files in one folder, and the paths of all other files."""
        prefix = f"{folder}/" if folder else ""
        files = []
        others = [prefix + name for name in listing.others] if prefix else list(listing.others)
        sidecar_names = self._sidecar_names(listing.files)
        for name, info in listing.files.items():
            path = prefix + name
            if path in skipped:
                continue
            match = self._source.pattern.match(path)
            if match and name not in sidecar_names and is_valid_text(path) and not self._exclusions.covers(path):
                sidecar = self._find_sidecar(path, listing.files) if sidecar_names else None
                files.append(SourceFile(path, match, info, sidecar))
            else:
                others.append(path)
        return files, others

    def _name_filter(self) -> NameFilter:
        """Make a quick test of a name's start, so that feeds which share a folder do not pay for each other's files."""
        file_start = self._source.pattern.name_start
        before_field, field, _ = posixpath.basename(self._source.sidecar).partition("{")
        sidecar_start = before_field + file_start if field else before_field
        return methodcaller("startswith", (file_start, sidecar_start))

    def _sidecar_names(self, names: Collection[str]) -> set[str]:
        """Return the names that the sidecars of these files would have, or nothing if surely none is there."""
        template = self._source.sidecar
        ending = template.rpartition("}")[2]
        if "/" not in template and not any(name.endswith(ending) for name in names):
            return set()
        return {sidecar_path(self._source, name) for name in names}

    def _find_sidecar(self, path: str, same_folder: Mapping[str, FileInfo]) -> FileInfo | None:
        """Find a file's sidecar, without a further call to the store if it lies in the same folder."""
        folder, name = posixpath.split(sidecar_path(self._source, path))
        if folder == posixpath.dirname(path):
            return same_folder.get(name)
        return self._store.info(posixpath.join(folder, name))

    def _assess(self, listed: list[SourceFile], check_passed_over: bool) -> list[SourceFile]:
        """Ask the ledger about each file, and check whether those without a verdict are finished."""
        if self._source.has_sets:
            listed = as_sets(self._feed, self._store, listed)
        ledger = self._memory.state([file.ledger_path for file in listed])
        today = self._feed.today()
        files = [self._with_verdict(file, ledger, today) for file in listed]
        to_check = [file for file in files if not file.verdict and (check_passed_over or not file.passed_over)]
        waiting = unfinished_files(self._feed, self._store, self._memory, to_check)
        waiting |= self._waiting_for_other_feeds([file for file in to_check if file.path not in waiting], today)
        if not waiting:
            return files
        return [file._replace(waiting=waiting.get(file.path)) if not file.verdict else file for file in files]

    def _waiting_for_other_feeds(self, files: list[SourceFile], today: date) -> dict[str, Waiting]:
        """Return by path what each file waits for under `after`."""
        others = feeds_before(self._feed) if files else []
        if not others:
            return {}

        @cache
        def first_unsettled(day: date) -> Waiting | None:
            days = [it for it in self._source.pattern.period_of(day).days() if it <= max(today, day)]
            for other in others:
                for its_day in days:
                    if not self._memory.of_feed(other).is_settled(its_day):
                        return Waiting(f"waits for the feed {other.name} to load {its_day} (after)")
            return None

        zone = ZoneInfo(self._feed.timezone)
        return {file.path: waiting for file in files if (waiting := first_unsettled(file.day_sent(zone)))}

    def _with_verdict(self, file: SourceFile, ledger: LedgerState, today: date) -> SourceFile:
        """Join what the store tells of a file with what the ledger does."""
        day = file.match.day
        verdict = ledger.verdicts.get(file.ledger_path)
        if verdict is None:
            return file._replace(passed_over=self._is_early(day, today) or self._is_before_the_feed(day, ledger))
        if not _is_on_this_version(verdict, file.info, file.sidecar) and not self._is_half_archived(file):
            return file._replace(earlier_verdict=verdict, passed_over=self._is_early(day, today))
        if verdict.lapsed:
            return file._replace(expired_refusal=verdict, passed_over=self._is_early(day, today))
        return SourceFile(
            file.path, file.match, file.info, file.sidecar, verdict, set_name=file.set_name, parts=file.parts
        )

    def _is_half_archived(self, file: SourceFile) -> bool:
        """Tell whether these are the parts that were left when the move of their set broke off."""
        if not (file.set_name and file.sidecar and file.sidecar.changed >= file.info.changed):
            return False
        return any(move.version == file.sidecar.version for move in self._memory.moves(file.set_name))

    def _is_early(self, day: date | None, today: date) -> bool:
        return day is not None and self._source.pattern.period_of(day).is_early(today, self._source.offset)

    def _is_before_the_feed(self, day: date | None, ledger: LedgerState) -> bool:
        """Tell whether a day lies before `start_date`, or among those that the table held before the feed."""
        if day is None:
            return False
        if self._feed.start_date and day < self._source.pattern.period_of(self._feed.start_date).start:
            return True
        if ledger.adopted_through:
            return day <= ledger.adopted_through
        return ledger.baseline is not None and day < ledger.baseline


def _is_on_this_version(verdict: Verdict, info: FileInfo, sidecar: FileInfo | None) -> bool:
    """Tell whether a verdict is on this version of a file. A new sidecar earns a refused file another try."""
    if sidecar is None and verdict.version == info.version:  # nearly every file of an idle poll
        return True
    file_version, sidecar_version = judged_versions(verdict)
    if file_version != info.version:
        return False
    return not verdict.refused or sidecar_version == (sidecar.version if sidecar else "")
