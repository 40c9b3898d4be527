"""Which files a run for one day should load."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

from airflow_csv_ingest.arrival import undated
from airflow_csv_ingest.arrival.archive import not_yet_archived
from airflow_csv_ingest.arrival.archive_search import find_archived
from airflow_csv_ingest.arrival.explanation import explain_day
from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.listing import require_feed_path
from airflow_csv_ingest.arrival.scan import Scan
from airflow_csv_ingest.arrival.source_file import SourceFile, Waiting, in_load_order
from airflow_csv_ingest.errors import IngestError, TemporaryError, ValidationError


@dataclass(frozen=True)
class Search:
    finished: list[SourceFile]
    unfinished: list[SourceFile]
    late_files: list[SourceFile]
    """Late and corrected files of earlier days."""
    explanation: str
    """What was looked for, where, and what was seen."""


def search_day(inbox: Inbox, day: date, look_back: bool = False, retry_failed: bool = False) -> Search:
    """Find a day's files in the root and in `archive`, and with `look_back` the late files of earlier days.

    `retry_failed` is a person's reload, accept or force, which also reaches into `failed`.
    """
    span = inbox.source.lookback if look_back else timedelta(0)
    scan = inbox.scan({period.start for period in inbox.source.pattern.period_of(day).looking_back(span)})
    finished = []
    unfinished = []
    late_files = _late_files(inbox, [file for file in scan.files if file.match.day not in (day, None)])
    seen = []
    for file in scan.files:
        if file.match.day not in (day, None):
            continue
        reason = None
        if file.match.day is None and not file.waiting:
            reason = undated.why_not_for_day(inbox, file, day, retry_failed)
        if file.waiting:
            unfinished.append(file)
        elif reason is None:
            finished.append(file)
        elif file.expired_refusal and look_back:
            late_files.append(file)
        else:
            file = file._replace(waiting=Waiting(reason))
        seen.append(file)
    in_root = {file.name for file in finished + unfinished}
    archived = [file for file in find_archived(inbox, day, include_failed=retry_failed) if file.name not in in_root]
    return Search(
        finished=in_load_order(finished + archived),
        unfinished=unfinished,
        late_files=in_load_order(late_files),
        explanation=explain_day(inbox, Scan(seen + archived, scan.others), day),
    )


def _late_files(inbox: Inbox, of_earlier_days: list[SourceFile]) -> list[SourceFile]:
    """Return the files of earlier days that are still to be loaded or archived."""
    to_load = Scan(of_earlier_days, others=[]).ready
    if to_load and inbox.memory.first_safe_day():
        to_load = []  # the table has rows from before the feed, so the run's own day must be the first load
    return to_load + not_yet_archived(inbox, of_earlier_days)


def locate(inbox: Inbox, paths: list[str], day: date, retry_failed: bool) -> tuple[list[SourceFile], list[IngestError]]:
    """Find the files that a search gave, wherever they are now. Also return an error for each that cannot load."""
    in_root = {file.path: file for file in inbox.inspect(paths)}

    @cache
    def archived(day: date, include_failed: bool) -> dict[str, SourceFile]:
        return {file.path: file for file in find_archived(inbox, day, include_failed)}

    def find(path: str) -> SourceFile | None:
        file = in_root.get(path)
        if file is None:
            its_day = require_feed_path(inbox.source, path).day or day
            return archived(its_day, retry_failed).get(path) or archived(its_day, True).get(path)
        if file.match.day is None and undated.is_day_closed(inbox, file, day, retry_failed):
            return archived(day, retry_failed).get(path, file)
        return file

    files: list[SourceFile] = []
    errors: list[IngestError] = []
    for path in paths:
        file = find(path)
        if file is None:
            errors.append(ValidationError(f"is no longer in {inbox.store.shown}", file=path))
        elif file.waiting:
            errors.append(TemporaryError(file.waiting.reason, file=path))
        else:
            files.append(file)
    return in_load_order(files), errors
