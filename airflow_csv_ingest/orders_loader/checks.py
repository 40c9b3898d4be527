"""Guards, which refuse a file before commit, and alarms, which doubt one that loads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low

import psycopg

from airflow_csv_ingest.errors import ConflictError, FeedError, ValidationError
from airflow_csv_ingest.feed import Allowance
from airflow_csv_ingest.orders_loader.database import quoted, run, translate
from airflow_csv_ingest.orders_loader.deletions import Cascade, Losses, rows_before
from airflow_csv_ingest.orders_loader.delivery import Manifest
from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.later_rows import unfilled_columns
from airflow_csv_ingest.orders_loader.write import Outcome
from airflow_csv_ingest.reading import Checksums, Content, comparable

ALWAYS_DELETABLE = 10
LOADS_FOR_A_USUAL = 3
_OTHERS_DEPEND = "it would delete rows on which other data depends"


def verify_bytes(manifest: Manifest, content: Content, unpacked: Checksums) -> None:
    """The manifest may speak of the file as it was sent, or of the CSV inside it."""
    promised = {"size": manifest.bytes, "sha256": manifest.sha256, "md5": manifest.md5}
    wrong = [name for name, value in promised.items() if value not in (None, getattr(unpacked, name))]
    if wrong:
        as_sent = content.as_sent().checksums(md5="md5" in wrong)
        if name := next((name for name in wrong if promised[name] != getattr(as_sent, name)), None):
            label = name.replace("size", "bytes")
            raise ValidationError(f"its manifest says {label} {promised[name]}, but it has {getattr(as_sent, name)}")


@dataclass(frozen=True)
class Failure:
    """Why a guard refuses a file."""

    cause: str
    waivable: bool = False
    """It is a judgement, which `accept` waives."""
    depends_on_database: bool = False
    cause_for_sender: str | None = None
    """In place of a cause that quotes our SQL or rows."""


def guard(job: Job, outcome: Outcome, manifest: Manifest | None, tell_all: bool) -> None:
    """Refuse the file with every guard that fails. `tell_all` notes those that pass too."""
    result, failures = job.entry.result, []
    for name, failure in _verdicts(job, outcome, manifest):
        if failure and failure.waivable and job.entry.options.accept:
            result.notes.append(f"accepted: {failure.cause}")
        elif failure:
            failures.append(failure)
        elif tell_all:
            result.notes.append(f"guard {name} passes")
    if failures:
        kind = ConflictError if any(failure.depends_on_database for failure in failures) else ValidationError
        for_sender = "\n".join(failure.cause_for_sender or failure.cause for failure in failures)
        raise kind("\n".join(failure.cause for failure in failures), cause_for_sender=for_sender)


def _verdicts(job: Job, outcome: Outcome, manifest: Manifest | None) -> Iterator[tuple[str, Failure | None]]:
    too_bad = _too_many_bad_rows(job, outcome)
    yield "max_bad_rows", too_bad
    if manifest and manifest.rows is not None:
        yield "manifest", _other_rows_than_promised(job, manifest.rows)
    yield "min_rows", _too_few_rows(job, count_bad_rows=too_bad is not None)
    for failure in filter(None, [_cut_in_the_last_line(job), _renamed_optional_column(job)]):
        yield "shape", failure
    if too_bad:  # the other guards would judge rows that the vendor has yet to mend
        return
    if job.mode != "upsert":
        yield "max_delete", _too_many_deleted(job)
    for failure in _lost_with_the_deleted(job, outcome.changes.losses):
        yield "deletions", failure
    if other_times := _day_marked_otherwise(job):
        yield "day", other_times
    for number, query in enumerate(job.entry.feed.checks.sql, 1):
        yield f"sql {number}", _returned_rows(job, query)


def _too_many_bad_rows(job: Job, outcome: Outcome) -> Failure | None:
    limit, rows, bad = job.entry.feed.checks.max_bad_rows, job.entry.result.rows, outcome.tally.bad
    if not outcome.conflicts and bad.rows <= limit.of(rows):
        return None
    allowed = "" if outcome.conflicts else f", and checks.max_bad_rows allows {limit}"
    summary = f"{bad.rows:,} of its {rows:,} rows {'is' if bad.rows == 1 else 'are'} bad{allowed}"
    return Failure(
        f"{summary}:\n{bad.describe(details=True)}",
        depends_on_database=outcome.breaks_a_foreign_key,
        cause_for_sender=f"{summary}:\n{bad.describe(details=False)}",
    )


def _other_rows_than_promised(job: Job, promised: int) -> Failure | None:
    rows = job.entry.result.rows
    return Failure(f"its manifest says {promised:,} rows, but it has {rows:,}") if rows != promised else None


def _too_few_rows(job: Job, count_bad_rows: bool) -> Failure | None:
    result, wanted = job.entry.result, job.entry.feed.checks.min_rows
    good = result.rows if count_bad_rows else result.rows - result.rejected
    if good >= wanted:
        return None
    cause = f"it has {good:,} good rows, and checks.min_rows wants {wanted:,}. If that is right, use accept"
    return Failure(cause, waivable=True)


def _cut_in_the_last_line(job: Job) -> Failure | None:
    """A stalled upload that ends inside a number looks whole, but lacks the line end that its sender writes."""
    entry, before = job.entry, job.history.own or job.history.previous
    judged_by_a_pause = entry.delivery.found_by_a_look and entry.feed.source.ready == "stable"
    if not judged_by_a_pause or entry.ends_with_line_end or not (before and before.ends_with_line_end):
        return None
    return Failure(
        f"line {job.reader.last_line()} has no line end, but {before.file} ended with one, so the upload may have "
        "stalled there. If the file is whole, use accept",
        waivable=True,
    )


def _renamed_optional_column(job: Job) -> Failure | None:
    """The load would pass over a renamed column, and leave its old values standing."""
    before = job.history.previous or job.history.own
    if before is None:
        return None
    optional = [name for name, options in job.layout.declared.items() if options.optional]
    gone = [name for name in optional if name in before.columns and name not in job.entry.columns]
    seen = set(map(comparable, [*before.ignored_columns, *before.columns]))
    new = [name for name in job.reader.header.names if name and comparable(name) not in seen]
    unknown = [name for name in new if name in job.entry.ignored_columns or _is_added(job, name)]
    if not (gone and unknown):
        return None
    return Failure(
        f"it lacks the optional column {', '.join(gone)}, which {before.file} had, and has the unknown column "
        f"{', '.join(unknown):.200}. If the column was renamed, list its names under `from`. If not, use accept",
        waivable=True,
    )


def _is_added(job: Job, header: str) -> bool:
    column = job.table.column(header)
    return column is not None and column.added


def _too_many_deleted(job: Job) -> Failure | None:
    """Without a key, a changed row is one deleted and one inserted, so only the net loss counts."""
    result, limit = job.entry.result, job.entry.feed.checks.max_delete
    lost = result.deleted - (0 if job.key and job.deletes else result.inserted)
    before = result.deleted + result.updated + result.unchanged + result.rejected
    if lost <= _most_to_delete(limit, before):
        return None
    return Failure(
        f"it would delete {lost:,} of {before:,} rows, and checks.max_delete allows {limit}. "
        "If the file is whole, use accept",
        waivable=True,
    )


def _most_to_delete(limit: Allowance, rows: int) -> float:
    return max(limit.of(rows), ALWAYS_DELETABLE if limit.percent and limit.amount else 0)


def _lost_with_the_deleted(job: Job, losses: Losses) -> Iterator[Failure]:
    if losses.other_senders:
        columns = ", ".join(losses.other_senders)
        yield Failure(
            f"it would delete rows that have another {columns} than this feed's. List {columns} in target.scope, "
            "so that the feed keeps to its own rows. If the feed's value has changed, update those rows first",
            depends_on_database=True,
        )
    for cascade in losses.cascades:
        if cascade.is_own and cascade.is_counted and job.deletes:
            yield Failure(
                f"through a foreign key, its deletes would also delete or blank {cascade.rows:,} rows of "
                f"{cascade.table} that are to stay. Change the rows that point at the deleted ones first",
                depends_on_database=True,
            )
        elif not job.matches_by_key:
            yield _lost_for_want_of_a_key(job, f"rows that {cascade.table} points at")
        elif failure := _too_many_cascaded(job, cascade):
            yield failure
    if losses.unfilled:
        yield _lost_for_want_of_a_key(job, f"rows with values in {', '.join(losses.unfilled)}, which it does not fill")


def _lost_for_want_of_a_key(job: Job, rows: str) -> Failure:
    mode = " and a mode other than append" if job.mode == "append" else ""
    cause = f"it would delete {rows}. With target.key{mode}, a changed row is updated. To delete them, use accept"
    return Failure(cause, waivable=True, cause_for_sender=_OTHERS_DEPEND)


def _too_many_cascaded(job: Job, cascade: Cascade) -> Failure | None:
    limit = job.entry.feed.checks.max_delete
    if not cascade.is_counted:
        lost = f"rows of {cascade.table}, which the server does not count (track_counts is off)"
    elif cascade.rows <= _most_to_delete(limit, cascade.rows):
        return None
    elif cascade.rows > _most_to_delete(limit, before := rows_before(job, cascade)):
        lost = f"{cascade.rows:,} of the {before:,} rows of {cascade.table}"
    else:
        return None
    return Failure(
        f"through a foreign key it would delete or blank {lost}, and checks.max_delete allows {limit}. "
        "If the file is whole, use accept",
        waivable=True,
        cause_for_sender=_OTHERS_DEPEND,
    )


def _day_marked_otherwise(job: Job) -> Failure | None:
    """A timestamp marks a day by its midnight. Rows of the day with another time would stay beside the new ones."""
    name, own = job.layout.day_column, job.history.own
    if job.mode != "replace_day" or not name or not job.table.columns[name].type.kind.startswith("timestamp"):
        return None
    bounds = job.layout.bounds
    midnight = job.typed(name, bounds[name])
    conditions = [f"t.{quoted(other)} = {job.typed(other, value)}" for other, value in job.layout.scope.items()]
    # The shortest day has 23 hours.
    times = [f"t.{quoted(name)} > {midnight} and t.{quoted(name)} < {midnight} + interval '23 hours'"]
    if own and own.day == job.entry.delivery.day and own.bounds and own.bounds.get(name, bounds[name]) != bounds[name]:
        times.append(f"t.{quoted(name)} = {job.typed(name, own.bounds[name])}")  # the feed's timezone has changed
    conditions.append(f"({' or '.join(times)})")
    if not run(job.conn, f"select from {job.table.sql} t where {' and '.join(conditions)} limit 1").rowcount:
        return None
    return Failure(
        f"{job.table} has rows of this day whose {name} is not {bounds[name]}, so they would not be replaced. "
        "Update or delete those rows first",
        depends_on_database=True,
    )


def _returned_rows(job: Job, query: str) -> Failure | None:
    try:
        cursor = run(job.conn, f"select g::text as text from (\n{query.rstrip().rstrip(';')}\n) g limit 6")
    except psycopg.Error as error:
        if isinstance(error, psycopg.ProgrammingError):
            raise FeedError(f"checks.sql: {query!r} cannot run: {error.diag.message_primary}") from None
        raise translate(error) from None
    rows = [f"{row.text:.200}" for row in cursor]
    shown = ", ".join(rows[:5]) + (", …" if len(rows) > 5 else "")
    if not rows:
        return None
    cause = f"the checks.sql query {query!r} returns {shown}"
    return Failure(cause, depends_on_database=True, cause_for_sender="it fails one of the receiver's own checks")


def alarms(job: Job, outcome: Outcome) -> Iterator[str]:
    if low_volume := _low_volume(job):
        yield low_volume
    if count := outcome.withdrawn:
        yield f"this correction withdrew {count:,} key{'s' * (count > 1)}; upsert never deletes, so the rows remain"
    if outcome.tally.superseded and (columns := unfilled_columns(job)):
        yield out_of_order(columns)
    if count := outcome.changes.swallowed:
        yield f"the triggers or rules of {job.table} dropped or diverted {count:,} of the changes"
    if count := outcome.changes.spared:
        yield f"{count:,} rows that the file lacks were not deleted, because a bad row's key could not be read"


def out_of_order(columns: Sequence[str]) -> str:
    return f"later deliveries lack {', '.join(columns)}, so the rows that they hold did not get this file's values"


def _low_volume(job: Job) -> str | None:
    """The usual is that of the same weekday, where there has been one."""
    feed, recent, day = job.entry.feed, job.history.recent, job.entry.delivery.day
    limit, rows = feed.checks.min_volume, job.entry.result.rows
    if limit is None or len(recent) < LOADS_FOR_A_USUAL:
        return None
    several = len({load.day for load in recent}) < len(recent) or (job.history.sibling and not job.entry.corrects)
    if limit == "auto":
        if several or feed.source.several == "parts":
            return None
        limit = Allowance(50, percent=True)
    usual = median_low(load.rows for load in [it for it in recent if it.day.weekday() == day.weekday()] or recent[:7])
    if rows >= limit.of(usual):
        return None
    return f"it has {rows:,} rows where {usual:,} are usual, under checks.min_volume of {limit}"
