"""What the loads that stay have written over an undone one. Its changes there must wait until those are undone too."""

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.feed.period import Days
from airflow_csv_ingest.ledger import Footprint, Ledger, SortKey, journal
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.ledger.records import FileVersion
from airflow_csv_ingest.orders_loader.modes import MODE_TRAITS, mode_named
from airflow_csv_ingest.orders_loader.plan import Plan, PlanColumn
from airflow_csv_ingest.orders_loader.write.key_history import key_with_signature


@dataclass(frozen=True)
class Cover:
    """The rows of an undone load that later ones stand for."""

    later: Sequence[JournaledLoad] = ()
    """The loads that came after it, and stand over it."""
    is_whole: bool = False
    days: Sequence[Days] = ()
    holders: Sequence[tuple[int, tuple[PlanColumn, ...]]] = ()
    """Each load that holds keys, and the columns of those."""


def loads_over(ledger: Ledger, load: JournaledLoad) -> list[JournaledLoad]:
    """List the loads that may share rows with this one and stand over it: later ones, corrections and forced ones."""
    sort_key = SortKey(load.day, None if load.by_arrival else load.rank, load.arrival)
    file = FileVersion(load.file, sort_key, True, load.path, 0, "", load.sha256, True, hour=load.hour)
    footprint = Footprint(load.fixed_values, scope=load.scope, reach=load.reach or {})
    history = ledger.history(file, footprint, MODE_TRAITS, feed=load.feed, feed_id=load.feed_id, mode=load.mode)
    of_its_own = {"of_feed": load.feed_id, "name": load.file, "day": load.day, "scope": load.scope}
    written_over = ledger.run("loads_written_over", load_id=load.id, replaced_by=load.replaced_by, **of_its_own)
    ids = {*(later.id for later in history.later), *(load_id for (load_id,) in written_over)}
    return journal.read_loads(ledger, "loads_by_id", ids=list(ids - {load.id}))


def stands_for_all(later: JournaledLoad, load: JournaledLoad) -> bool:
    """Tell whether a later load has replaced all the rows that another one stands for.

    A snapshot of the 3rd does so for any load of the 2nd in its scope. A window does so only for a day within it.
    """
    own_rows = (load.reach or {}) if mode_named(load.mode).replaces else load.fixed_values
    has_them_in_its_bounds = later.reach is not None and later.reach.items() <= own_rows.items()
    if not (mode_named(later.mode).replaces and has_them_in_its_bounds):
        return False
    is_one_day = load.window is None and load.mode == later.mode
    return later.window is None or (is_one_day and load.day in later.window)


def find_cover(ledger: Ledger, load: JournaledLoad, plan: Plan, force: bool) -> Cover:
    """Find the rows, days and keys that later loads stand for. Refuses if that cannot be told of one of them."""
    if not plan.matches_rows and load.replaced_by:
        return Cover(is_whole=True)
    # A load that came first was left alone, or was overwritten by force and is to be put back.
    later_loads = [later for later in loads_over(ledger, load) if later.id > load.id]
    if covering := [later for later in later_loads if stands_for_all(later, load)]:
        if not force and all(_why_values_stayed(later, plan) for later in covering):
            require_all_values_replaced(load, covering[-1], plan)
        return Cover(later_loads, is_whole=True)

    days = []
    holders = []
    for later in later_loads:
        if later.mode == load.mode and (later.window or load.window):
            days.append(later.window or Days(later.day, later.day))
            own_days = load.window or Days(load.day, load.day)
            if not force and own_days.without(days[-1:]) != [own_days]:
                require_all_values_replaced(load, later, plan)
        elif mode_named(later.mode).keeps_key_history:
            if key := _key_held_by(ledger, later, load, plan):
                holders.append((later.id, key))
        elif not mode_named(later.mode).only_inserts and _may_share_rows(later, load):
            raise _unknown_rows(load, later, f"was loaded in the mode {later.mode}")
    return Cover(later_loads, days=days, holders=holders)


def require_all_values_replaced(load: JournaledLoad, later: JournaledLoad, plan: Plan) -> None:
    """Refuse if a later file that stands for a load's rows may have left some of its values in them."""
    if cause := _why_values_stayed(later, plan):
        raise ConflictError(
            f"{later} {cause}, so it may have kept values from {load}. Undo that one first, and load it again "
            "afterwards, with reload. To leave those values, use force"
        )


def _why_values_stayed(later: JournaledLoad, plan: Plan) -> str | None:
    if not plan.matches_by_key:  # then it has deleted all that it does not have
        return None
    if lacking := plan.columns_beyond([*later.columns, *plan.bounds]):
        return f"lacks {', '.join(lacking)}"
    return "had bad rows" if later.rejected else None


def _may_share_rows(later: JournaledLoad, load: JournaledLoad) -> bool:
    return all(load.fixed_values.get(name, value) == value for name, value in (later.reach or {}).items())


def _key_held_by(ledger: Ledger, later: JournaledLoad, load: JournaledLoad, plan: Plan) -> tuple[PlanColumn, ...]:
    """Return the columns of the keys that a later load holds, or none if it holds no key."""
    if later.is_purged:
        raise _unknown_rows(load, later, "has had its keys purged")
    signatures = [signature for (signature,) in ledger.run("key_signature", load_id=later.id)]
    if not signatures:
        return ()
    key = key_with_signature(plan, signatures[0])
    if key is None or not plan.matches_rows:
        raise _unknown_rows(load, later, "was loaded by another key")
    if lacking := plan.columns_beyond([*later.columns, *plan.bounds]):
        raise _unknown_rows(load, later, f"lacks {', '.join(lacking)}")
    return key


def _unknown_rows(load: JournaledLoad, later: JournaledLoad, cause: str) -> ConflictError:
    return ConflictError(
        f"{load} comes before {later}, which {cause}, so the rows of the two cannot be told apart. "
        "Undo that one first, and load it again afterwards, with reload"
    )
