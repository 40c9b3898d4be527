"""The rule of order: a file is written only where the ledger shows that nothing newer is there."""

from collections.abc import Mapping
from typing import NoReturn

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.orders_loader.held_keys import key_by_signature
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.layout import Layout
from airflow_csv_ingest.orders_loader.ledger.history import History, PastLoad

_REPLACING_MODES = ("snapshot", "replace_day")


def superseding_load(layout: Layout, history: History, feed_id: int | None) -> PastLoad | None:
    """Find a later load that has replaced all the rows that this file stands for."""
    deletes = layout.feed.target.mode in _REPLACING_MODES
    own_rows = layout.bounds if deletes else layout.fixed_values
    for load in history.later:
        covers = load.mode in _REPLACING_MODES and load.bounds is not None and load.bounds.items() <= own_rows.items()
        if covers and (load.feed_id == feed_id or not _differing(layout.literals, load.fixed_values)):
            return load
    return None


def require_known_keys(job: Job) -> None:
    """Refuse the file unless each later load is an upsert whose rows it can tell by their keys and leave alone."""
    keys = key_by_signature(job)
    for load in job.history.later:
        if load.mode != "upsert":
            _refuse(job, load, f"was loaded in the mode {load.mode}")
        if load.key not in keys:
            _refuse(job, load, "was loaded by another key")
        if job.mode == "append" and (job.not_among(load.columns) or job.entry.corrects):
            _refuse(job, load, "may have updated them")


def _refuse(job: Job, load: PastLoad, cause: str) -> NoReturn:
    advice = "To write it all the same, use force, and then reload the later days"
    if load.mode == "append":
        advice += ". A day that was appended can be reloaded only if it has target.load_id_column"
    if columns := _differing(job.layout.literals, load.fixed_values):
        advice = f"If each {', '.join(columns)} has rows of its own, list that in target.scope of each feed. {advice}"
    raise ConflictError(f"it comes before {load}, which {cause}, so it could overwrite or delete newer rows. {advice}")


def _differing(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    return [name for name, value in ours.items() if theirs.get(name, value) != value]
