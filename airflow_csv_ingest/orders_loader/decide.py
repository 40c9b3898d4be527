"""What a file means, given what was loaded before: new, a correction, a repeat, or too late."""

from dataclasses import dataclass

from airflow_csv_ingest.errors import ConflictError, NotDueError, ValidationError
from airflow_csv_ingest.ledger import LoadRecord
from airflow_csv_ingest.orders_loader.baseline import ADOPT_ADVICE
from airflow_csv_ingest.orders_loader.late_files import superseding_load
from airflow_csv_ingest.orders_loader.modes import mode_named
from airflow_csv_ingest.orders_loader.part_sets import loaded_part_by_part, require_whole_set
from airflow_csv_ingest.orders_loader.placement import Placement, is_plain_rerun


@dataclass(frozen=True)
class Write:
    """The file is to be written."""

    corrects: LoadRecord | None


@dataclass(frozen=True)
class Superseded:
    """A later load stands for all its rows."""

    by: LoadRecord


@dataclass(frozen=True)
class AlreadyLoaded:
    """The load of this name stands. The file has its bytes, or is an old copy."""

    of: LoadRecord


@dataclass(frozen=True)
class CopyOfAnotherFile:
    """It has the bytes of another delivery, and must not load twice."""

    of: LoadRecord


@dataclass(frozen=True)
class Adopted:
    """The table has its rows from before the feed."""


Decision = Write | Superseded | AlreadyLoaded | CopyOfAnotherFile | Adopted


def decide(placement: Placement) -> Decision:
    """Decide what to do with the file. Raises `ValidationError` for one that must not load."""
    if already_there := _already_in_table(placement):
        return already_there
    if same := _loaded_under_another_period(placement):
        return AlreadyLoaded(same)
    if single := loaded_part_by_part(placement):
        return AlreadyLoaded(single)
    require_whole_set(placement)
    _require_due(placement)
    _require_after_baseline(placement)
    _require_no_other_feeds_version(placement)
    _require_no_history_in_the_table(placement)
    if _is_of_the_repeated_hour(placement):
        return Write(None)
    corrects = _corrected_load(placement)
    later = _later_version(placement) or superseding_load(placement)
    if later and not placement.attempt.options.force:
        return Superseded(later)
    return Write(corrects)


def _already_in_table(placement: Placement) -> AlreadyLoaded | CopyOfAnotherFile | Adopted | None:
    """Recognise a file that the table has had: under this name, before the feed, or under another name."""
    attempt = placement.attempt
    options = attempt.options
    history = placement.history
    last = history.last_of_name
    if last and last.sha256 == attempt.sha256:
        return AlreadyLoaded(last) if is_plain_rerun(attempt, history, placement.ledger) else None
    if history.undone and not options.reload:
        return AlreadyLoaded(history.undone)
    if options.adopt:
        return Adopted()
    if last and _is_an_old_copy(placement, last) and not options.force:
        if options.reload:
            raise ValidationError(f"this copy is older than the correction in {last}. Reload that, or use force")
        return AlreadyLoaded(last)
    if options.reload:
        return None
    if _is_adopted(placement):
        return Adopted()
    same = history.same_content
    is_a_version_of_it = (
        same == history.same_day and attempt.feed.source.several == "versions" and attempt.delivery.dated
    )
    if same and not is_a_version_of_it and placement.mode.skips_same_content(attempt.delivery, history):
        return CopyOfAnotherFile(same)
    return None


def _is_an_old_copy(placement: Placement, last: LoadRecord) -> bool:
    """Tell whether other bytes have come under this name since this very copy did."""
    verdict = placement.history.last_verdict
    if verdict is None or not placement.attempt.delivery.file.seen_before:
        return False
    return (verdict.arrival, verdict.id) < (last.arrival, last.id)


def _is_adopted(placement: Placement) -> bool:
    """Tell whether `adopt` covers the file. An undated one that arrives after it is new, also on the adopted day."""
    attempt = placement.attempt
    delivery = attempt.delivery
    history = placement.history
    through = placement.ledger.state.adopted_through
    if not delivery.dated and history.adopted and history.adopted.sha256 == attempt.sha256:
        return True
    if history.last_of_name or through is None or delivery.day > through:
        return False
    return not delivery.is_misnamed if delivery.dated else delivery.day_given


def _loaded_under_another_period(placement: Placement) -> LoadRecord | None:
    """Return the file's load from before `source.period` changed. Any other file of that time cannot be placed."""
    attempt = placement.attempt
    other = placement.history.of_another_period
    match = attempt.feed.source.pattern.match(attempt.part_names[0] if attempt.part_names else attempt.delivery.name)
    if other is None or not (match and match.day) or attempt.options.force:
        return None
    if (other.file, other.sha256) == (attempt.delivery.name, attempt.sha256) and not attempt.options.reload:
        return other
    raise ConflictError(
        f"{other} was loaded with another source.period or date format, so it is not clear what this file replaces. "
        "Load it with the earlier setting"
    )


def _is_of_the_repeated_hour(placement: Placement) -> bool:
    """Tell whether a person has accepted a second file for the hour that comes twice when the clock goes back."""
    attempt = placement.attempt
    delivery = attempt.delivery
    other = placement.history.same_day
    is_a_second_file = other is not None and not placement.history.last_of_name and not attempt.options.force
    if delivery.hour is None or not (is_a_second_file and placement.mode.only_inserts):
        return False
    if attempt.feed.source.several == "parts" or not delivery.period.repeats_hour(delivery.hour, attempt.feed.timezone):
        return False
    if not attempt.options.accept:
        raise ValidationError(
            f"its hour comes twice on this day, so it may be a version of {other}, or the other hour. "
            "To add its rows, use accept"
        )
    return True


def _require_due(placement: Placement) -> None:
    attempt = placement.attempt
    period = attempt.delivery.period
    today = attempt.feed.today()
    offset = attempt.feed.source.offset
    if period.is_due(today, offset) or attempt.options.accept or placement.history.last_of_name:
        return
    kind = NotDueError if period.is_early(today, offset) else ValidationError
    raise kind(f"its day, {period}, is in the future. To load it now, use accept")


def _require_after_baseline(placement: Placement) -> None:
    day = placement.attempt.delivery.day
    options = placement.attempt.options
    state = placement.ledger.state
    before_baseline = state.baseline is not None and day < state.baseline
    before_adopted = state.adopted_through is not None and day < state.adopted_through and not options.reload
    if (before_baseline or before_adopted) and not options.force:
        raise ConflictError(
            f"{placement.ledger.table} has rows from before the feed, which may be of {day} or later, so this file "
            f"could overwrite or double them. {ADOPT_ADVICE}"
        )


def _require_no_history_in_the_table(placement: Placement) -> None:
    """Another mode would take the versions of a key for copies of one row."""
    before = placement.history.same_day or placement.history.previous
    if before is None or placement.mode.keeps_versions or placement.attempt.options.force:
        return
    if mode_named(before.mode).keeps_versions and not placement.ledger.state.emptied_since(before.id):
        raise ConflictError(
            f"{before} was loaded in the mode {before.mode}, and {placement.mode.name} would destroy the earlier "
            "versions. Use another table. Or delete all but the current rows, and use force once"
        )


def _require_no_other_feeds_version(placement: Placement) -> None:
    """Refuse a file that may be a version of one that another feed has loaded.

    A feed whose name and source have both changed looks like a new one, and its corrections like new files.
    """
    attempt = placement.attempt
    if attempt.options.accept:
        return
    for feed, name in placement.ledger.possible_former_feeds(attempt.delivery.day, attempt.footprint):
        if _may_be_a_version_of(placement, name):
            remedy = "use accept once"
            if placement.mode.replaces:
                remedy = "give each a column with a constant `value`, and list that in target.scope"
            raise ConflictError(
                f"the feed {feed} has loaded {name} for this day. If that is this feed under its old name, give "
                f"this feed the name {feed} again. If the two feeds have different senders, {remedy}"
            )


def _may_be_a_version_of(placement: Placement, other_name: str) -> bool:
    """Tell whether this feed would take the file for a version of another. Their roots may lie at different depths."""
    source = placement.attempt.feed.source
    own = placement.attempt.delivery.name.split("/")
    other = other_name.split("/")
    depth = min(len(own), len(other))
    if source.several == "parts" or (placement.mode.loads_every_file_of_a_day and not source.several):
        return own[-depth:] == other[-depth:]
    return source.pattern.match("/".join(own[:-depth] + other[-depth:])) is not None


def _corrected_load(placement: Placement) -> LoadRecord | None:
    """Find the load that this file replaces. Refuses a second file of a day where the feed does not say what it is."""
    attempt = placement.attempt
    delivery = attempt.delivery
    several = attempt.feed.source.several
    last = placement.history.last_of_name
    other = placement.history.same_day
    if last and last.is_current and (delivery.dated or last.arrival == delivery.sort_key.arrival):
        return last
    if last and other and delivery.dated and other.file == last.file:  # the latest version was superseded
        return other
    if several == "parts" and placement.mode.only_inserts and delivery.is_misnamed and not attempt.options.accept:
        raise ValidationError(
            "its name does not tell whether it corrects a part or adds one. Give it the name of that part. "
            "If it only adds rows, use accept"
        )
    if other is None or (several == "parts" and not placement.mode.replaces):
        return None
    if several == "versions":
        return other if attempt.options.force or not _is_later(placement, other) else None
    if placement.mode.loads_every_file_of_a_day:
        return None
    other_is_made_by_hand = other.by_arrival and not delivery.sort_key.by_arrival
    if other_is_made_by_hand and not _is_later(placement, other):
        return other
    raise ValidationError(f"{other} is already loaded for this day. {_advice_for_a_second_file(placement, other)}")


def _later_version(placement: Placement) -> LoadRecord | None:
    """Find a later version of this day, in a mode where only the last version counts."""
    other = placement.history.same_day
    if other is None or placement.attempt.feed.source.several != "versions" or placement.mode.loads_every_file_of_a_day:
        return None
    has_its_rows = not placement.ledger.state.emptied_since(other.id)
    return other if has_its_rows and _is_later(placement, other) else None


def _is_later(placement: Placement, same_day: LoadRecord) -> bool:
    return same_day.comes_after(placement.attempt.file_version(placement.load_id).sort_key)


def _advice_for_a_second_file(placement: Placement, first: LoadRecord) -> str:
    footprint = placement.attempt.footprint
    choices = []
    unscoped = [name for name in footprint.day_independent if name not in footprint.scope]
    if unscoped:
        choices.append(f"If each {', '.join(unscoped)} has rows of its own, list that in target.scope")
    if placement.attempt.feed.source.has_sets:
        return ". ".join([*choices, "All parts of a day must lie in one folder, with one marker"])
    choices.append(placement.mode.advice_for_parts(first))
    if _is_later(placement, first):
        loss = f"all rows of this file are passed over, as {first.file} is the later"
    else:
        loss = f"this file deletes each of the {first.rows_in_table:,} rows of {first.file} that it lacks"
    choices.append(f"Only if each is a whole version of the day, set source.several to versions. Then {loss}")
    return ". ".join(choices)
