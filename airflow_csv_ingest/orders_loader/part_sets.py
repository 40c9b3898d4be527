"""What the ledger's other loads say about a set of parts."""

import posixpath

from airflow_csv_ingest.errors import ConflictError, ValidationError
from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.orders_loader.placement import Placement


def loaded_part_by_part(placement: Placement) -> LoadRecord | None:
    """Return a load of the day if each part has already loaded as a file of its own.

    Refuses a set that differs from those files, where it would double their rows.
    """
    attempt = placement.attempt
    delivery = attempt.delivery
    history = placement.history
    other = history.same_day or history.previous
    if not delivery.file.is_set or history.last_of_name or other is None or attempt.options.force:
        return None
    parts = {(part.name, part.checksums.sha256) for part in attempt.parts if not part.checksums.is_blank}
    single = placement.ledger.single_files(delivery.day, [name for name, _ in parts if name])
    of_this_set = {(name, sha256) for name, sha256 in single if attempt.feed.name_of_set(name) == delivery.name}
    if parts and parts <= of_this_set and not attempt.options.reload:
        return other
    would_double = parts & of_this_set or (of_this_set and delivery.dated)
    if would_double and placement.mode.only_inserts:
        raise ConflictError(
            f"its day has loaded part by part, as from {min(of_this_set)[0]}, so it cannot replace those rows. "
            "Delete the rows of that day, and use force"
        )
    return None


def require_whole_set(placement: Placement) -> None:
    """Refuse what may be only the mended parts of an earlier set, whose other parts have been put away."""
    attempt = placement.attempt
    delivery = attempt.delivery
    source = attempt.feed.source
    others_stay_in_place = delivery.file.found_by_scan and not (source.archive or source.failed)
    is_listed = attempt.manifest is not None and attempt.manifest.parts is not None
    if not delivery.file.is_set or others_stay_in_place or is_listed or attempt.options.accept:
        return
    last = placement.history.last_of_name
    names = set(attempt.part_names or ())
    for earlier in placement.ledger.sets_tried(delivery.name, delivery.day, since_load_id=last.id if last else 0):
        if names & earlier and earlier - names:
            lacking = posixpath.basename(min(earlier - names))
            raise ValidationError(
                f"it has only {len(names & earlier):,} of the {len(earlier):,} parts that came before; {lacking} is "
                "not among them. Have all parts sent again. If these are the whole delivery, use accept"
            )
