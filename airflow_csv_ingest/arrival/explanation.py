"""Telling a person what was looked for, where, and what was seen."""

import posixpath
from collections.abc import Collection
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

from airflow_csv_ingest.arrival.archive_search import find_archived
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.scan import Scan
from airflow_csv_ingest.arrival.store import MissingRootError
from airflow_csv_ingest.feed.pattern import fill

MOST_TO_NAME = 10
MOST_TO_COMPARE = 200


class SourceView:
    """What the store shows of some days, for a report. The ledger cannot tell a missing marker or a misspelt name."""

    def __init__(self, inbox: Inbox, days: Collection[date]) -> None:
        self._inbox = inbox
        self._days = days
        scan = inbox.scan(days, skip_settled=True)
        self._scan_of_unsettled = scan
        self.look = scan.look if scan.files or scan.others or _has_root(inbox) else None
        """The uploads that have had no verdict. None if the root is not there, as on a host without its mount."""
        self.passed_over = [file for file in scan.files if file.passed_over]

    def explain(self, day: date, was_tried: bool) -> str:
        """Say what is there for a day. Only one whose files were tried can have some that are settled."""
        needs_all = was_tried or not self._inbox.source.pattern.dated
        return explain_day(self._inbox, self._whole_scan if needs_all else self._scan_of_unsettled, day)

    @cached_property
    def _whole_scan(self) -> Scan:
        return self._inbox.scan(self._days)


def _has_root(inbox: Inbox) -> bool:
    try:
        inbox.store.require_root()
    except MissingRootError:
        return False
    return True


def explain_day(inbox: Inbox, scan: Scan, day: date) -> str:
    """Say which name was looked for on a day, where, and what is there."""
    wanted = fill(inbox.source.file, day, {})
    places = inbox.store.shown
    if inbox.source.archive:
        places += f" and its {fill(inbox.source.archive, day, {})}"
    findings = _matching_files(inbox, scan, day) + _unusable_paths(inbox)
    if not findings:
        findings = [f"{path!r} is close, but does not count" for path in _near_misses(wanted, scan.others, day)]
    if not findings:
        has_entries = any(inbox.store.list("", wanted=lambda _: False))
        findings = ["no such file is there" if has_entries else "the folder is empty, or is not there"]
    return f"Looked for {wanted} in {places}: {'; '.join(findings)}"


def _matching_files(inbox: Inbox, scan: Scan, day: date) -> list[str]:
    """Describe the day's files, or else those of them that lie in `failed`."""
    files = [file for file in scan.files if file.match.day in (day, None)][:MOST_TO_NAME]
    if files or not inbox.source.failed:
        return [f"{file.current_path} {file.waiting.reason if file.waiting else 'is there'}" for file in files]
    refused = find_archived(inbox, day, include_failed=True)[:MOST_TO_NAME]
    return [f"{file.current_path} was refused; run with accept or reload to try it again" for file in refused]


def _unusable_paths(inbox: Inbox) -> list[str]:
    """Describe the links and folders that the store has passed over."""
    passed_over = islice(inbox.store.passed_over.items(), MOST_TO_NAME)
    return [f"{path!r} is passed over: {reason}" for path, reason in passed_over]


def _near_misses(wanted: str, paths: list[str], day: date) -> list[str]:
    """Return the paths most like the wanted name. Comparing is slow, so of many only the likely ones are tried."""
    for part in (f"{day:%Y}", f"{day:%m}", f"{day:%d}"):
        if len(paths) > MOST_TO_COMPARE:
            paths = [path for path in paths if part in path] or paths
    by_name = {posixpath.basename(path).lower(): path for path in paths[:MOST_TO_COMPARE]}
    closest = get_close_matches(posixpath.basename(wanted).lower(), by_name, n=3, cutoff=0.6)
    return [by_name[name] for name in closest]
