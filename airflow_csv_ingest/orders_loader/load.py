"""The loader's entry points, and the story of one load."""

import os
from datetime import date
from pathlib import Path

from airflow_csv_ingest.errors import IngestError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import Ledger
from airflow_csv_ingest.orders_loader import new_columns
from airflow_csv_ingest.orders_loader.attempt import Attempt, Progress, contents_of
from airflow_csv_ingest.orders_loader.decide import Write, decide
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.local_file import delivery_of_local_file
from airflow_csv_ingest.orders_loader.new_columns import RehearsalPassed
from airflow_csv_ingest.orders_loader.options import DEFAULT_OPTIONS, LoadOptions
from airflow_csv_ingest.orders_loader.placement import place
from airflow_csv_ingest.orders_loader.recording import as_ingest_error, record, record_failure, status_of
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.skip_step import skip
from airflow_csv_ingest.orders_loader.write_step import write
from airflow_csv_ingest.postgres import Connection, translated
from airflow_csv_ingest.postgres.transaction import transaction


def load_delivery(
    feed: Feed,
    delivery: Delivery,
    conn: Connection,
    options: LoadOptions = DEFAULT_OPTIONS,
    progress: Progress | None = None,
) -> LoadResult:
    """Load a delivery from any store, all or nothing."""
    with contents_of(feed, delivery) as contents:
        attempt = Attempt(feed, delivery, options, progress, contents)
        rehearsal = None
        while True:
            try:
                return _load(attempt, conn, rehearsal)
            except RehearsalPassed as passed:  # the table first needs new columns
                rehearsal = passed


def _load(attempt: Attempt, conn: Connection, rehearsal: RehearsalPassed | None) -> LoadResult:
    """Hash, lock, ask the ledger, write, guard, record."""
    feed = attempt.feed
    outcome = None
    try:
        with translated():
            if rehearsal:
                new_columns.add_to_table(conn, feed, rehearsal.new_columns)
            attempt = attempt.hashed()
            with transaction(conn, feed.target.lock_timeout, keep=not attempt.options.dry_run) as own_transaction:
                ledger, load_id = Ledger.lock_and_open(own_transaction, feed, lock=True)
                placement = place(attempt, ledger, load_id, own_transaction.is_callers)
                attempt = placement.attempt
                decision = decide(placement)
                if isinstance(decision, Write):
                    outcome = write(placement, decision.corrects, rehearsal)
                else:
                    outcome = skip(placement, decision)
                if outcome.refusal:
                    raise outcome.refusal
                return record(placement, outcome)
    except (OSError, IngestError) as problem:
        raise record_failure(conn, attempt, outcome, problem) from None


def load_file(
    feed: Feed,
    file: str | os.PathLike[str],
    conn: Connection,
    day: date | None = None,
    reload: bool = False,
    accept: bool = False,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> LoadResult:
    """Load a finished local file, all or nothing.

    On an idle connection it commits; in the caller's READ COMMITTED transaction it joins that. Raises
    `ValidationError`, `FeedError` or `TemporaryError`, each with its `result`.
    """
    delivery = _local_delivery(feed, Path(file), day, needs_a_day=feed.source.pattern.dated)
    options = LoadOptions(reload=reload, accept=accept, force=force, dry_run=dry_run)
    return load_delivery(feed, delivery, conn, options, progress)


def load_orders(path: str | os.PathLike[str], conn: Connection) -> int | None:
    """Upsert `orders-<date>.csv` into the table `orders`. Returns the rows merged, or None if it was already loaded."""
    source = {"root": str(Path(path).absolute().parent), "file": "orders-{date}.csv"}
    feed = Feed.model_validate({"name": "orders", "source": source, "target": {"table": "orders"}})
    result = load_delivery(feed, _local_delivery(feed, Path(path), None, needs_a_day=False), conn)
    return result.inserted + result.updated if result.status == "loaded" else None


def _local_delivery(feed: Feed, path: Path, day: date | None, needs_a_day: bool) -> Delivery:
    """Work out which delivery a file is. An error has its `result`, although the ledger never hears of it."""
    try:
        delivery = delivery_of_local_file(feed, path, day)
        if needs_a_day and not delivery.dated:
            raise ValidationError(
                f"its name does not fit {feed.source.file}, so its day is unknown. Rename it, or use --day"
            )
    except (OSError, IngestError) as problem:
        error = as_ingest_error(problem, path.name)
        error.result = LoadResult(status_of(error), feed.name, path.name, day, error=str(error))
        raise error from None
    return delivery
