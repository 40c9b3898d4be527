"""What a file means, given what was loaded before: new, a repeat, a correction, or too late."""

import posixpath
import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.ledger.entry import Entry
from airflow_csv_ingest.orders_loader.ledger.history import History, PastLoad

FAR_AHEAD = timedelta(days=7)


@dataclass(frozen=True)
class Decision:
    status: Literal["loaded", "already_loaded", "superseded"]
    because_of: PastLoad | None = None
    """The load that it corrects, repeats or comes too late for."""
    alarm: str | None = None
    rerun: bool = False


def name_rank(name: str) -> str:
    """Sorts `part2` before `part10`, and `orders` before `orders-v2`."""
    padded = re.sub(r"\d+", lambda digits: f"{int(digits[0]):030}", posixpath.splitext(name)[0].lower())
    return f"{padded[:800]}\x01{name[-400:]}"


def rank_of(delivery: Delivery, load_id: int) -> str:
    """A delivery's place within its day. Undated ones come by arrival."""
    return name_rank(delivery.name) if delivery.dated else f"~{load_id:020}"


def decide(entry: Entry, history: History, today: date) -> Decision:
    delivery, mode, several = entry.delivery, entry.feed.target.mode, entry.feed.source.several
    own, twin, sibling = history.own, history.twin, history.sibling
    if sibling and delivery.dated and sibling.file == delivery.name:
        sibling = None
    same = own is not None and own.sha256 == entry.result.sha256
    if own and same and not entry.reload:
        return Decision("already_loaded" if own.status == "loaded" else "superseded", own, rerun=True)
    if own and not same and history.outdated and delivery.seen_before:
        if not entry.reload:
            return Decision("already_loaded", own, rerun=True)
        if not entry.accept:
            raise ValidationError(f"this copy is older than the correction in {own}. Reload that, or use accept")
    goes_back = mode == "upsert" and not delivery.dated and not own
    if twin and not same and (mode == "append" or goes_back) and not entry.reload:
        return Decision("already_loaded", twin, f"not loaded, because it has the same bytes as {twin}")
    if delivery.day > today + FAR_AHEAD and not (entry.accept or own):
        raise ValidationError(f"its day, {delivery.day}, is more than a week ahead. If that is right, use accept")

    corrects = own if own and own.current and own.rank == entry.rank else None
    if sibling and not corrects and several == "versions":
        if sibling.rank < entry.rank:
            corrects = sibling
        elif mode != "upsert":
            return Decision("superseded", sibling)
    elif sibling and not corrects and not several and mode != "upsert":
        choices = "parts (it adds rows) or versions" if mode == "append" else "versions"
        advice = f"set source.several to {choices} (it corrects)"
        if unscoped := [name for name in entry.constants if name not in entry.scope]:
            advice = f"if each {', '.join(unscoped)} has rows of its own, list that in target.scope, or else {advice}"
        raise ValidationError(f"{sibling} is already loaded for this day; {advice}")
    latest, previous = history.latest, history.previous
    if mode == "snapshot" and latest and (latest.day, latest.rank) > (delivery.day, entry.rank):
        return Decision("superseded", latest)
    if history.later_snapshot and not (entry.reload and entry.accept):
        return Decision("superseded", history.later_snapshot)
    if mode == "snapshot" and history.later_of_another_feed and not entry.accept:
        raise ValidationError(
            f"this snapshot would undo the later {history.later_of_another_feed} of another feed. "
            "Use accept to load it, then reload that feed's later days"
        )
    if previous and previous.sha256 == entry.result.sha256 and previous.rows and not entry.reload:
        return Decision("loaded", corrects, f"it has the same bytes as the delivery just before it, {previous}")
    return Decision("loaded", corrects)
