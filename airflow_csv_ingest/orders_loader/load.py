"""The loader's entry points, and what becomes of a load that fails."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import psycopg

from airflow_csv_ingest.errors import ConflictError, FileGoneError, IngestError, TemporaryError, ValidationError
from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.orders_loader.attempt import Attempt
from airflow_csv_ingest.orders_loader.database import Connection, translated
from airflow_csv_ingest.orders_loader.delivery import Delivery
from airflow_csv_ingest.orders_loader.ledger.entry import Entry, record, register, remember_file, same_failure
from airflow_csv_ingest.orders_loader.new_columns import ColumnsNeeded, add_columns
from airflow_csv_ingest.orders_loader.options import DEFAULT_OPTIONS, LoadOptions
from airflow_csv_ingest.orders_loader.result import LoadResult
from airflow_csv_ingest.orders_loader.transaction import Transaction

Progress = Callable[[float], None]


def load_orders(path: str | os.PathLike[str], conn: Connection) -> int | None:
    """Upsert `orders-<date>.csv` into the table `orders`. Gives the rows merged, or None if it was already loaded."""
    source = {"root": str(Path(path).absolute().parent), "file": "orders-{date}.csv"}
    feed = Feed.model_validate({"name": "orders", "source": source, "target": {"table": "orders"}})
    result = load_delivery(feed, _delivery_of(feed, Path(path), None, needs_a_day=False), conn)
    return result.inserted + result.updated if result.status == "loaded" else None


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
    delivery = _delivery_of(feed, Path(file), day, needs_a_day=feed.source.pattern.dated)
    options = LoadOptions(reload=reload, accept=accept, force=force, dry_run=dry_run)
    return load_delivery(feed, delivery, conn, options, progress)


def load_delivery(
    feed: Feed,
    delivery: Delivery,
    conn: Connection,
    options: LoadOptions = DEFAULT_OPTIONS,
    progress: Progress | None = None,
) -> LoadResult:
    """`load_file` for a file from any store."""
    entry = _new_entry(feed, delivery, options)
    try:
        with translated():
            try:
                Attempt(entry, conn, progress).run()
            except ColumnsNeeded as needed:
                entry = replace(_new_entry(feed, delivery, options), started=entry.started)
                add_columns(conn, feed, needed.names)
                Attempt(entry, conn, progress, added=needed.names).run()
    except (OSError, IngestError) as problem:
        problem = _change_under_the_load(delivery) or problem
        entry.result.seconds = entry.elapsed()
        error = _with_result(problem, entry.result)
        if not options.dry_run:
            entry.result.inserted = entry.result.updated = entry.result.unchanged = entry.result.deleted = 0
            if not isinstance(error, FileGoneError):
                _record_failure(conn, entry, error)
        raise error from None
    return entry.result


def _new_entry(feed: Feed, delivery: Delivery, options: LoadOptions) -> Entry:
    return Entry(feed, delivery, LoadResult("failed", feed.name, delivery.name, delivery.day), options)


def _delivery_of(feed: Feed, path: Path, day: date | None, needs_a_day: bool) -> Delivery:
    try:
        delivery = Delivery.of_file(feed, path, day)
        if needs_a_day and not delivery.dated:
            raise ValidationError(
                f"its name does not fit {feed.source.file}, so its day is unknown. Rename it, or use --day"
            )
    except (OSError, IngestError) as error:
        raise _with_result(error, LoadResult("failed", feed.name, path.name, day)) from None
    return delivery


def _change_under_the_load(delivery: Delivery) -> TemporaryError | None:
    """Whatever went wrong, it is no verdict on a file that has changed since."""
    try:
        return None if delivery.unchanged() else TemporaryError("changed while it was being loaded")
    except FileNotFoundError:
        return FileGoneError("is gone, as when another watcher has loaded it and put it away")
    except (OSError, IngestError):
        return None


def _with_result(problem: OSError | IngestError, result: LoadResult) -> IngestError:
    error = (
        problem
        if isinstance(problem, IngestError)
        else TemporaryError(f"cannot be read: {problem.strerror or problem}")
    )
    error.file = error.file or result.file
    result.status = "refused" if isinstance(error, ValidationError) else "failed"
    result.error, result.load_id, result.alarms = str(error), None, []
    error.result = result
    return error


def _record_failure(conn: Connection, entry: Entry, error: IngestError) -> None:
    """After the rollback, and without the table's lock. If the database cannot take it, the first error stands."""
    target = entry.feed.target.model_copy(update={"lock_timeout": timedelta(seconds=2)})
    refusal = error if isinstance(error, ValidationError) else None
    with suppress(psycopg.Error, IngestError):
        transaction = Transaction(conn, target, keep=True)
        with transaction.open():
            ledger, load_id = register(transaction.ledger(entry.feed, lock=False), entry.feed)
            is_tried_again = refusal is None or isinstance(refusal, ConflictError)
            repeated = same_failure(ledger, entry) if is_tried_again else None
            load_id = repeated or load_id
            nothing_kept = LoadResult(entry.result.status, entry.feed.name, entry.result.file, entry.result.day)
            kept = {name: getattr(entry.result, name) for name in ("sha256", "notes", "error", "seconds")}
            result = replace(nothing_kept, load_id=load_id, **kept)
            failure = replace(entry, result=result, corrects=None, adopted=False, refusal=refusal)
            (remember_file if repeated else record)(ledger, failure)
        entry.result.load_id = load_id
