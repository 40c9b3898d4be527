"""Which files a run for one day should load, and what to say when there are none."""

import posixpath
from dataclasses import dataclass, field
from datetime import date, timedelta
from difflib import get_close_matches
from functools import cache
from itertools import islice
from math import ceil

from airflow_csv_ingest.arrival.inbox import Found, Inbox, Look, in_order
from airflow_csv_ingest.arrival.intake import awaits_putting_away
from airflow_csv_ingest.arrival.listing import require_own
from airflow_csv_ingest.arrival.readiness import Waiting
from airflow_csv_ingest.arrival.shelves import put_away_on
from airflow_csv_ingest.errors import IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import without_compression
from airflow_csv_ingest.feed.pattern import fill
from airflow_csv_ingest.orders_loader.baseline import first_safe_day
from airflow_csv_ingest.orders_loader.database import Connection, translated
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.files import latest_day, read_outcome, versions_on

MOST_TO_COMPARE = 200


@dataclass
class Search:
    finished: list[Found] = field(default_factory=list)
    unfinished: list[Found] = field(default_factory=list)
    brought_along: list[Found] = field(default_factory=list)
    """Late and corrected files of earlier days."""
    account: str = ""
    """What was looked for, where, and what was seen."""


def search_day(inbox: Inbox, conn: Connection, day: date, look_back: bool = False, again: bool = False) -> Search:
    """`again` is a person's reload, accept or force, which also reaches into `failed`."""
    source = inbox.source
    back = ceil(source.lookback / timedelta(days=1)) if look_back else 0
    days = {source.pattern.period_of(day - timedelta(count)).start for count in range(back + 1)}
    look = inbox.look(days)
    search, earlier = Search(), []
    for found in look.files:
        if found.match.day not in (day, None):
            earlier.append(found)
        elif found.waiting:
            search.unfinished.append(found)
        elif found.match.day is None and (reason := _why_not_of(inbox, conn, found, day, again)):
            if found.lapsed and look_back:
                search.brought_along.append(found)
            else:
                found.waiting = Waiting(reason)
        else:
            search.finished.append(found)
    late = Look(earlier).new
    if late and not first_safe_day(conn, inbox.feed):  # else the run's own day comes first, and is the baseline
        search.brought_along += late
    search.brought_along += awaits_putting_away(inbox, earlier)
    in_root = {without_compression(found.path) for found in search.finished + search.unfinished}
    shelved = [it for it in _shelved(inbox, conn, day, again) if without_compression(it.path) not in in_root]
    search.finished += shelved
    search.finished, search.brought_along = in_order(search.finished), in_order(search.brought_along)
    search.account = account(inbox, conn, Look(look.files + shelved, look.others), day)
    return search


def locate(
    inbox: Inbox, conn: Connection, paths: list[str], day: date, again: bool
) -> tuple[list[Found], list[IngestError]]:
    """The files that a search gave, where they are now, and an error for each that is not fit to load."""
    in_root = {found.path: found for found in inbox.inspect(paths)}
    shelved = cache(lambda day, failed_too: {found.path: found for found in _shelved(inbox, conn, day, failed_too)})
    files: list[Found] = []
    errors: list[IngestError] = []
    for path in paths:
        its_day = require_own(inbox.source, path).day or day
        found = in_root.get(path)
        if found and not found.match.day and _is_past(inbox, conn, found, day, again):
            found = shelved(day, again).get(path) or found
        found = found or shelved(its_day, again).get(path) or shelved(its_day, True).get(path)
        if found is None:
            errors.append(ValidationError(f"is no longer in {inbox.store.shown}", file=path))
        elif found.waiting:
            errors.append(TemporaryError(found.waiting.reason, file=path))
        else:
            files.append(found)
    return in_order(files), errors


def _why_not_of(inbox: Inbox, conn: Connection, found: Found, day: date, again: bool) -> str | None:
    """For an undated name in the root."""
    had_on, past = _had_on(inbox, conn, found), _is_past(inbox, conn, found, day, again)
    if had_on not in (day, None) and (past or not again):
        return f"is the version that {had_on} has had"
    return f"is a new version, which came after {day}" if past and had_on is None else None


def _is_past(inbox: Inbox, conn: Connection, found: Found, day: date, again: bool) -> bool:
    """Whether the name has moved on from that day, or a person is going back to a day that has had its version."""
    with translated():
        ledger = Ledger.find(conn, inbox.feed)
        latest = ledger and latest_day(ledger, without_compression(found.path))
    return bool(latest and (latest > day or (again and latest == day < inbox.feed.today())))


def _had_on(inbox: Inbox, conn: Connection, found: Found) -> date | None:
    """The day that has had these bytes under this undated name. A fresh upload of them is not a new version."""
    with translated():
        ledger = Ledger.find(conn, inbox.feed)
        verdict = found.verdict or inbox.memory.known([found.path]).verdicts.get(found.path)
        outcome = ledger and verdict and read_outcome(ledger, verdict.load_id)
    if not outcome or found.verdict or found.lapsed:
        return outcome.day if outcome else None
    return outcome.day if outcome.size == found.state.size and _sha256(inbox, found) == outcome.sha256 else None


def _shelved(inbox: Inbox, conn: Connection, day: date, failed_too: bool) -> list[Found]:
    @cache
    def versions() -> set[tuple[str, int, str | None]]:
        with translated():
            ledger = Ledger.find(conn, inbox.feed)
            return versions_on(ledger, day) if ledger else set()

    def is_of_the_day(found: Found) -> bool:
        known = {sha256 for *it, sha256 in versions() if it == [without_compression(found.path), found.state.size]}
        return bool(known) and _sha256(inbox, found) in known

    return put_away_on(inbox, day, failed_too, is_of_the_day)


def _sha256(inbox: Inbox, found: Found) -> str | None:
    from airflow_csv_ingest.reading import Content

    with inbox.delivery(found) as delivery:
        try:
            return Content.of(delivery.open, delivery.path, inbox.source).checksums().sha256
        except ValidationError:  # the load will refuse it, and say why
            return None


def account(inbox: Inbox, conn: Connection, look: Look, day: date) -> str:
    source = inbox.source
    wanted = fill(source.file, day, {})
    places = inbox.store.shown + (f" and its {fill(source.archive, day, {})}" if source.archive else "")
    own = [found for found in look.files if found.match.day in (day, None)]
    seen = [f"{found.place} {found.waiting.reason if found.waiting else 'is there'}" for found in own[:10]]
    if source.failed and not own:
        refused = [found.place for found in _shelved(inbox, conn, day, failed_too=True)]
        seen += [f"{place} was refused; run with accept or reload to try it again" for place in refused[:10]]
    seen += [f"{path!r} is passed over: {reason}" for path, reason in islice(inbox.store.passed_over.items(), 10)]
    if not seen:
        seen = [f"{path!r} is close, but does not count" for path in _near_misses(wanted, look.others, day)]
    if not seen and not any(inbox.store.list("", wanted=lambda _: False)):
        seen = ["the folder is empty, or is not there"]
    return f"Looked for {wanted} in {places}: {'; '.join(seen) or 'no such file is there'}"


def _near_misses(wanted: str, paths: list[str], day: date) -> list[str]:
    """The paths whose names are most like the wanted one. Comparing is slow, so of many only likely ones are tried."""
    for part in (f"{day:%Y}", f"{day:%m}", f"{day:%d}"):
        if len(paths) > MOST_TO_COMPARE:
            paths = [path for path in paths if part in path] or paths
    by_name = {posixpath.basename(path).lower(): path for path in paths[:MOST_TO_COMPARE]}
    return [by_name[name] for name in get_close_matches(posixpath.basename(wanted).lower(), by_name, n=3, cutoff=0.6)]
