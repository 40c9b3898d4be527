"""Storing the keys that a load holds, so that a late file can leave its rows alone.

Only a key's latest holder matters. So a load takes its keys out of the sets just before it, and a feed that sends
the same keys every day stores them once. A load with other columns keeps its keys, as it still holds those values.
"""

from collections.abc import Iterable

from airflow_csv_ingest.ledger import Ledger, key_history
from airflow_csv_ingest.ledger.key_history import EarlierLoadHints, NewPart, StoredPart
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.write.key_sets import FETCH_KEYS, KeyPart, KeySet
from airflow_csv_ingest.orders_loader.write.taken_keys import TakenKeys, note_taken
from airflow_csv_ingest.orders_loader.write.written import FileKeys, SkippedKeys

MOST_TO_SHRINK = 4  # times the load's own keys, so that a small file never pays for a large one
SMALL_PART_KEYS = 1 << 15


def in_stored_order(key: Iterable[PlanColumn]) -> tuple[PlanColumn, ...]:
    """Sort a key's columns by name. What is stored must not depend on how a feed lists them."""
    return tuple(sorted(key, key=lambda column: column.name))


def signature_of(key: Iterable[PlanColumn]) -> str:
    """Name a key's columns and their kinds. Stored keys can be compared only under one signature."""
    return ", ".join(f"{column.name} {column.type.kind}" for column in in_stored_order(key))


def key_with_signature(plan: Plan, signature: str | None) -> tuple[PlanColumn, ...] | None:
    """Return the plan's key, alone or with its bounds, whichever has this signature. None if neither has."""
    with_bounds = {*plan.history_key, *(column for column in plan.columns if column.name in plan.bounds)}
    matching = [key for key in (plan.history_key, with_bounds) if signature_of(key) == signature]
    return in_stored_order(matching[0]) if plan.key and matching else None


def store_keys(ledger: Ledger, load_id: int, signature: str, keys: FileKeys, hints: EarlierLoadHints) -> int:
    """Store the keys that a load holds, and take them from earlier loads. Returns how many a correction withdrew."""
    accepted = keys.of_good_rows.without(keys.dropped_lines).without(keys.held_lines)
    if keys.skipped:
        if _hand_over(ledger, load_id, signature, accepted.only(keys.skipped.new_lines), keys.skipped, hints):
            return 0
        for skipped_keys in keys.skipped.read():
            accepted.add_without_lines(skipped_keys)
    unstored = list(accepted.parts)
    taken = TakenKeys(accepted) if ledger.feed.target.undo_for else None
    # The key of a row that was set aside or superseded is not held, but not withdrawn either.
    set_aside = KeySet()
    if hints.corrects:
        set_aside.update(keys.of_bad_rows)
        if unwritten := keys.dropped_lines | keys.held_lines:
            set_aside.update(keys.of_good_rows.only(unwritten))

    withdrawn = 0
    replaced: list[int] = []
    taken_over: list[int] = []
    shrunk: list[NewPart] = []
    for stored in _earlier_parts(ledger, signature, accepted, hints):
        part = _with_content(ledger, stored)
        if stored.can_shrink and part in unstored:
            unstored.remove(part)
            taken_over.append(stored.id)
            if taken:
                taken.add(stored.load_id, part)
            continue
        is_corrected = stored.load_id == hints.corrects
        rest = accepted.remove_from(part, if_worthwhile=not is_corrected)
        if stored.can_shrink and rest is not part:
            replaced.append(stored.id)
            if taken:
                taken.add(stored.load_id, part)
            if rest:
                shrunk.append(_new_part(stored.load_id, rest))
        if is_corrected and rest and (gone := set_aside.remove_from(rest)):
            withdrawn += gone.count
        if sum(new.count for new in shrunk) > FETCH_KEYS:
            key_history.store(ledger, signature, load_id, shrunk)
            shrunk = []

    for part in unstored[1:]:  # one at a time, since the driver copies all that a statement sends
        key_history.store(ledger, signature, load_id, [_new_part(load_id, part)])
    first = [_new_part(load_id, part) for part in unstored[:1]]
    with ledger.conn.pipeline():
        key_history.store(ledger, signature, load_id, first + shrunk, delete=replaced, take_over=taken_over)
        if taken:
            taken.store(ledger, load_id)
    return withdrawn


def _hand_over(
    ledger: Ledger, load_id: int, signature: str, new_keys: KeySet, skipped: SkippedKeys, hints: EarlierLoadHints
) -> bool:
    """Take over the last load's parts, less the keys that are gone. Small parts are merged with the new keys.

    Returns False, and changes nothing, for a correction, if another load came between, or if the parts lack some keys.
    """
    last = skipped.last_load_id
    if hints.corrects or hints.previous != last:
        return False
    parts = key_history.shrinkable_parts_of(ledger, signature, hints)
    if sum(stored.count for stored in parts) != skipped.keys_of_last_load:
        return False

    to_add = KeySet()
    to_add.update(new_keys)
    replaced = []
    for stored in parts:
        is_to_be_merged = stored.count < SMALL_PART_KEYS and bool(new_keys.parts)
        if is_to_be_merged or any(part.overlaps(stored) for part in skipped.gone.parts):
            part = _with_content(ledger, stored)
            rest = skipped.gone.remove_from(part)
            if rest and is_to_be_merged:
                to_add.add_without_lines(rest.keys())
            elif rest is part:  # it has none of the keys that are gone
                continue
            elif rest:
                key_history.store(ledger, signature, load_id, [_new_part(load_id, rest)])
            replaced.append(stored.id)

    taken_over = [stored.id for stored in parts if stored.id not in replaced]
    with ledger.conn.pipeline():
        key_history.store(ledger, signature, load_id, [], delete=replaced, take_over=taken_over)
        for holder, held in ((load_id, to_add), (last, skipped.gone)):
            for part in held.parts:
                key_history.store(ledger, signature, load_id, [_new_part(holder, part)])
        if ledger.feed.target.undo_for:
            note_taken(ledger, load_id, last, new_keys, all_but=True)
    return True


def _earlier_parts(ledger: Ledger, signature: str, keys: KeySet, hints: EarlierLoadHints) -> list[StoredPart]:
    if not (hints.previous or hints.corrects):
        return []
    parts = keys.parts
    low = min((part.low for part in parts), default=b"")
    high = max((part.high for part in parts), default=b"")
    most_keys = MOST_TO_SHRINK * sum(part.count for part in parts)
    return key_history.earlier_parts(ledger, signature, hints, low, high, most_keys)


def _with_content(ledger: Ledger, stored: StoredPart) -> KeyPart:
    parquet = stored.parquet or key_history.contents(ledger, [stored.id])[stored.id]
    return KeyPart(stored.count, stored.low, stored.high, parquet)


def _new_part(load_id: int, part: KeyPart) -> NewPart:
    return NewPart(load_id, part.count, part.low, part.high, part.parquet)
