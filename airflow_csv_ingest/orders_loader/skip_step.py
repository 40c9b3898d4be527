"""The outcome for a file that is not written."""

from airflow_csv_ingest.ledger import Counts, LoadRecord
from airflow_csv_ingest.orders_loader import alarms, guards
from airflow_csv_ingest.orders_loader.decide import Adopted, AlreadyLoaded, CopyOfAnotherFile, Superseded
from airflow_csv_ingest.orders_loader.outcome import Outcome
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.planning import open_reader
from airflow_csv_ingest.postgres import ddl
from airflow_csv_ingest.reading.columns import DELETE_FLAG

_RELOAD_ADVICE = "Unless its rows are back, use reload"


def skip(placement: Placement, decision: Superseded | AlreadyLoaded | CopyOfAnotherFile | Adopted) -> Outcome:
    """Say why the file is not written. A table that was created for it is dropped again."""
    if placement.columns.table.is_new:
        ddl.drop_table(placement.ledger.conn, placement.columns.table)
    match decision:
        case Superseded(by=later):
            return _superseded(placement, later)
        case AlreadyLoaded(of=load):
            return _rerun(placement, load)
        case CopyOfAnotherFile(of=load):
            alarm = f"not loaded, because it has the same bytes as {load}. If its rows are new all the same, use reload"
            return _with_alarms(placement, Outcome("already_loaded", alarms=[alarm, *_if_emptied(placement, load)]))
        case Adopted():
            return _adopted(placement)


def _superseded(placement: Placement, later: LoadRecord) -> Outcome:
    """Count the rows of a file that came too late."""
    guards.verify_checksums(placement.attempt)
    columns = placement.columns
    reader = open_reader(placement, columns)
    rows = sum(map(len, reader.records()))
    not_its_own = (columns.day_column, DELETE_FLAG, *columns.bookkeeping, *columns.unstored)
    own_columns = [spec.name for spec in reader.columns if spec.name not in not_its_own]
    lacking = [name for name in own_columns if name not in later.columns]
    return Outcome(
        "superseded",
        Counts(rows=rows, superseded=rows),
        notes=[f"the later delivery {later} stands"],
        alarms=[alarms.unused_columns(lacking)] if lacking else [],
    )


def _rerun(placement: Placement, load: LoadRecord) -> Outcome:
    """A plain rerun adds no row to the ledger, and repeats the alarms that nobody has accepted."""
    if load.status == "undone":
        return Outcome("already_loaded", notes=[f"{load} was undone. To load it again, use reload"], recorded_as=load)
    status = "already_loaded" if load.status == "loaded" else load.status
    if placement.attempt.options.accept:
        placement.ledger.accept_alarms([load.id])
    if emptied := _if_emptied(placement, load):
        return _with_alarms(placement, Outcome(status, alarms=emptied))
    return _as_recorded(placement, Outcome(status), load)


def _adopted(placement: Placement) -> Outcome:
    state = placement.ledger.state
    marked = placement.history.adopted
    notes = [f"the table was adopted through {state.adopted_through}; to load it, use reload"]
    if placement.found_emptied or (marked and state.emptied_since(marked.id)):
        alarm = f"its day was adopted, but {placement.emptied_message}. {_RELOAD_ADVICE}"
        return Outcome("already_loaded", notes=notes, alarms=[alarm], adopted=True)
    is_marked = marked is not None and marked.sha256 == placement.attempt.sha256
    return Outcome("already_loaded", notes=notes, adopted=True, recorded_as=marked if is_marked else None)


def _if_emptied(placement: Placement, load: LoadRecord) -> list[str]:
    """Return an alarm if the rows of a load are no longer in the table."""
    if placement.ledger.state.emptied_since(load.id) and (load.rows_in_table or load.superseded):
        return [f"the ledger has {load}, but {placement.emptied_message}. {_RELOAD_ADVICE}"]
    return []


def _with_alarms(placement: Placement, outcome: Outcome) -> Outcome:
    """Raise the outcome's alarms once. If the file was last skipped with the same ones, that row stands."""
    last = placement.history.last_skipped
    if last is None or last.alarms != list(outcome.alarms):
        return outcome
    if placement.attempt.options.accept:
        placement.ledger.accept_alarms([last.id])
    return _as_recorded(placement, outcome, last)


def _as_recorded(placement: Placement, outcome: Outcome, load: LoadRecord) -> Outcome:
    is_accepted = load.accepted or placement.attempt.options.accept
    return Outcome(outcome.status, alarms=[] if is_accepted else load.alarms, recorded_as=load)
