"""What a file means, given what was loaded before: new, a repeat, a correction, or too late."""

from dataclasses import dataclass
from typing import Literal

from airflow_csv_ingest.errors import ConflictError, NotDueError, ValidationError
from airflow_csv_ingest.orders_loader.baseline import ADOPT_ADVICE
from airflow_csv_ingest.orders_loader.layout import Layout
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.ledger.entry import Entry
from airflow_csv_ingest.orders_loader.ledger.history import History, PastLoad
from airflow_csv_ingest.orders_loader.order import superseding_load
from airflow_csv_ingest.orders_loader.position import is_early, last_due_day


@dataclass(frozen=True)
class Decision:
    status: Literal["loaded", "already_loaded", "superseded"]
    because_of: PastLoad | None = None
    """The load that it corrects, repeats or comes too late for. None for a file of an adopted day."""
    alarm: str | None = None
    rerun: bool = False


def decide(entry: Entry, layout: Layout, history: History, ledger: Ledger) -> Decision:
    """Raises `ValidationError` for a file that must not load."""
    if repeat := _repeat(entry, history, ledger):
        return repeat
    _require_due(entry, history)
    _require_after_baseline(entry, ledger)
    corrects = _corrected_load(entry, history)
    later = _later_version(entry, history, ledger) or superseding_load(layout, history, ledger.feed_id)
    if later and not entry.options.force:
        return Decision("superseded", later)
    previous = history.previous
    if previous and previous.sha256 == entry.result.sha256 and previous.rows and not entry.options.reload:
        return Decision("loaded", corrects, f"it has the same bytes as the delivery just before it, {previous}")
    return Decision("loaded", corrects)


def applies_again(entry: Entry, own: PastLoad, ledger: Ledger) -> bool:
    """Whether bytes that have had their load are to be written once more."""
    no_longer_superseded = own.status == "superseded" and own.id < ledger.emptied_before
    return entry.options.reload or (entry.options.force and own.superseded > 0) or no_longer_superseded


def _repeat(entry: Entry, history: History, ledger: Ledger) -> Decision | None:
    """Recognise a file that the table has had: under this name, under another, or before the feed."""
    own, twin = history.own, history.twin
    delivery, options = entry.delivery, entry.options
    if own and own.sha256 == entry.result.sha256:
        if applies_again(entry, own, ledger):
            return None
        return Decision("already_loaded" if own.status == "loaded" else "superseded", own, rerun=True)
    if options.adopt:
        return Decision("already_loaded")
    if own and _is_an_old_copy(entry, history) and not options.force:
        if options.reload:
            raise ValidationError(f"this copy is older than the correction in {own}. Reload that, or use force")
        return Decision("already_loaded", own, rerun=True)
    if options.reload:
        return None
    if _is_adopted(entry, history, ledger):
        return Decision("already_loaded")
    mode = entry.feed.target.mode
    goes_back = mode == "upsert" and not delivery.dated and not own
    is_a_version = twin == history.sibling and entry.feed.source.several == "versions" and delivery.dated
    if twin and (mode == "append" or goes_back) and not is_a_version:
        alarm = f"not loaded, because it has the same bytes as {twin}. If its rows are new all the same, use reload"
        return Decision("already_loaded", twin, alarm)
    return None


def _is_an_old_copy(entry: Entry, history: History) -> bool:
    """Whether other bytes have come under this name since this very copy did."""
    own, seen = history.own, history.last_verdict
    return bool(own and seen and entry.delivery.seen_before and (seen.arrival, seen.id) < (own.arrival, own.id))


def _is_adopted(entry: Entry, history: History, ledger: Ledger) -> bool:
    """An undated file that arrives after `adopt` is new, also on the adopted day."""
    delivery = entry.delivery
    if not delivery.dated and history.adopted and history.adopted.sha256 == entry.result.sha256:
        return True
    if history.own or ledger.adopted_through is None or delivery.day > ledger.adopted_through:
        return False
    return not delivery.by_arrival or (delivery.day_given and not delivery.dated)


def _require_due(entry: Entry, history: History) -> None:
    day = entry.delivery.day
    if day > last_due_day(entry.feed) and not entry.options.accept and not history.own:
        kind = NotDueError if is_early(entry.feed, day) else ValidationError
        raise kind(f"its day, {day}, is in the future. To load it now, use accept")


def _require_after_baseline(entry: Entry, ledger: Ledger) -> None:
    day, options = entry.delivery.day, entry.options
    before_baseline = ledger.baseline is not None and day < ledger.baseline
    before_adopted = ledger.adopted_through is not None and day < ledger.adopted_through and not options.reload
    if (before_baseline or before_adopted) and not options.force:
        raise ConflictError(
            f"{ledger.table} has rows from before the feed, which may be of {day} or later, so this file could "
            f"overwrite or double them. {ADOPT_ADVICE}"
        )


def _corrected_load(entry: Entry, history: History) -> PastLoad | None:
    """Find the load that this file replaces. Refuses a second file of a day where the feed does not say what it is."""
    own, sibling = history.own, history.sibling
    delivery, several = entry.delivery, entry.feed.source.several
    if own and own.current and (delivery.dated or own.arrival == entry.position.arrival):
        return own
    if sibling and delivery.dated and history.own and sibling.file == history.own.file:
        return sibling
    if (
        entry.feed.target.mode == "append"
        and several == "parts"
        and delivery.dated
        and delivery.by_arrival
        and not entry.options.accept
    ):
        raise ValidationError(
            "its name does not tell whether it mends a part or adds one. Give it the name of the part that it mends. "
            "If it only adds rows, use accept"
        )
    if sibling is None or several == "parts":
        return None
    if several == "versions":
        return sibling if entry.options.force or not _is_later(sibling, entry) else None
    if entry.feed.target.mode == "upsert":
        return None
    made_by_hand = sibling.by_arrival and not delivery.by_arrival
    if made_by_hand and not _is_later(sibling, entry):
        return sibling
    raise ValidationError(f"{sibling} is already loaded for this day. {_advice_for_a_second_file(entry, sibling)}")


def _later_version(entry: Entry, history: History, ledger: Ledger) -> PastLoad | None:
    """In `upsert` an earlier version still loads, since it may have keys that the later one lacks."""
    sibling = history.sibling
    if entry.feed.source.several != "versions" or entry.feed.target.mode == "upsert":
        return None
    return sibling if sibling and _is_later(sibling, entry) and sibling.id >= ledger.emptied_before else None


def _is_later(sibling: PastLoad, entry: Entry) -> bool:
    position = entry.position
    if sibling.by_arrival or position.by_arrival:
        return sibling.arrival > position.arrival
    return sibling.rank > position.rank


def _advice_for_a_second_file(entry: Entry, sibling: PastLoad) -> str:
    choices = []
    if unscoped := [name for name in entry.constants if name not in entry.scope]:
        choices.append(f"If each {', '.join(unscoped)} has rows of its own, list that in target.scope")
    if entry.feed.target.mode == "append":
        choices.append("If this file adds rows, set source.several to parts")
    else:
        choices.append(f"If this file is one part of the day, or mends some rows, join it into {sibling.file}")
    if _is_later(sibling, entry):
        loss = f"all rows of this file are passed over, as {sibling.file} is the later"
    else:
        loss = f"this file deletes each of the {sibling.held:,} rows of {sibling.file} that it lacks"
    choices.append(f"Only if each is a whole version of the day, set source.several to versions. Then {loss}")
    return ". ".join(choices)
