"""Guards, which can refuse a file. They run after the write and before the commit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import psycopg

from airflow_csv_ingest.errors import ConflictError, FeedError, ValidationError, errors_naming
from airflow_csv_ingest.feed import Allowance
from airflow_csv_ingest.ledger import Counts
from airflow_csv_ingest.orders_loader.attempt import Attempt
from airflow_csv_ingest.orders_loader.manifest import Manifest, part_name
from airflow_csv_ingest.orders_loader.placement import Placement
from airflow_csv_ingest.orders_loader.plan import Plan
from airflow_csv_ingest.orders_loader.planning import OpenedFile
from airflow_csv_ingest.orders_loader.write.deletions import Cascade, Losses
from airflow_csv_ingest.orders_loader.write.written import WriteResult
from airflow_csv_ingest.postgres import Connection, run
from airflow_csv_ingest.reading import Checksums, DeliveryReader, Part, comparable

ALWAYS_DELETABLE = 10  # rows, under a `max_delete` that is a share
ROWS_SHOWN = 5  # of those that a query of `checks.sql` returns
_OTHERS_DEPEND = "it would delete rows on which other data depends"


@dataclass(frozen=True)
class Failure:
    """Why a guard refuses a file."""

    cause: str
    waivable: bool = False
    """It is a judgement, which `accept` waives."""
    depends_on_database: bool = False
    cause_for_sender: str | None = None
    """In place of a cause that quotes our SQL or rows."""
    line: int | None = None

    def describe(self, reader: DeliveryReader) -> str:
        return f"{reader.name_line(self.line)}: {self.cause}" if self.line else self.cause


@dataclass(frozen=True)
class GuardReport:
    refusal: ValidationError | None
    notes: Sequence[str]


def verify_checksums(attempt: Attempt) -> None:
    """Refuse a file or a part whose size or hash is not its manifest's."""
    manifest = attempt.manifest
    if manifest is None:
        return
    _verify(attempt.parts, manifest)
    for part in attempt.parts:
        if part.name and manifest.parts:
            with errors_naming(part.name):
                _verify([part], manifest.parts[part_name(part.name)])


def _verify(parts: Sequence[Part], manifest: Manifest) -> None:
    """A promise may speak of the CSV, or of the file as sent."""
    promised = {"bytes": manifest.bytes, "sha256": manifest.sha256, "md5": manifest.md5}
    found = _measures([part.checksums for part in parts])
    differing = [name for name, value in promised.items() if value not in (None, found[name])]
    if not differing:
        return
    as_sent = _measures([part.content.as_sent().checksums(md5="md5" in differing) for part in parts])
    for name in differing:
        if promised[name] != as_sent[name]:
            raise ValidationError(f"its manifest says {name} {promised[name]}, but it has {as_sent[name]}")


def _measures(parts: Sequence[Checksums]) -> dict[str, int | str | None]:
    if len(parts) == 1:
        return {"bytes": parts[0].size, "sha256": parts[0].sha256, "md5": parts[0].md5}
    no_hash = "several parts. List each under `files`, with its own hash"
    return {"bytes": sum(part.size for part in parts), "sha256": no_hash, "md5": no_hash}


def run_guards(placement: Placement, file: OpenedFile, written: WriteResult) -> GuardReport:
    """Run all guards, and join the causes of those that fail. A dry run also gets a note for each that passes."""
    options = placement.attempt.options
    notes = []
    failures = []
    for name, failure in _each_guard(placement, file, written):
        if failure and failure.waivable and options.accept:
            notes.append(f"accepted: {failure.describe(file.reader)}")
        elif failure:
            failures.append(failure)
        elif options.dry_run and name:
            notes.append(f"guard {name} passes")
    if not failures:
        return GuardReport(None, notes)
    kind = ConflictError if any(failure.depends_on_database for failure in failures) else ValidationError
    part, line = file.reader.place_of(failures[0].line) if failures[0].line else (None, None)
    failures[0] = replace(failures[0], line=None)  # the error itself names that line
    cause = "\n".join(failure.describe(file.reader) for failure in failures)
    cause_for_sender = "\n".join(failure.cause_for_sender or failure.describe(file.reader) for failure in failures)
    return GuardReport(kind(cause, file=part, line=line, cause_for_sender=cause_for_sender), notes)


def _each_guard(
    placement: Placement, file: OpenedFile, written: WriteResult
) -> Iterator[tuple[str | None, Failure | None]]:
    """Yield each guard's failure or None, with its name if the feed or the sender has set it up."""
    conn = placement.ledger.conn
    checks = placement.attempt.feed.checks
    manifest = placement.attempt.manifest
    plan = file.plan
    for doubt in file.reader.findings.doubts:
        yield None, Failure(doubt.cause, waivable=True, line=doubt.line)
    too_many_bad_rows = _too_many_bad_rows(plan, written, file.reader)
    yield "max_bad_rows", too_many_bad_rows
    if manifest and manifest.rows is not None:
        yield "manifest", _other_rows_than_promised(written.counts, manifest.rows, _headers_counted(placement.attempt))
    yield "min_rows", _too_few_rows(written.counts, checks.min_rows, count_bad_rows=too_many_bad_rows is not None)
    yield None, _cut_in_the_last_line(placement, file.reader)
    yield None, _renamed_optional_column(placement, file)
    if too_many_bad_rows:  # the other guards would judge rows that the vendor has yet to correct
        return
    if placement.mode.max_delete_applies:
        yield "max_delete", _too_many_deleted(plan, written.counts, checks.max_delete)
    elif plan.delete_flag:
        yield "max_delete", _too_many_keys_deleted(conn, plan, written.counts.deleted, checks.max_delete)
    for failure in _lost_with_the_deleted(conn, plan, written.losses, checks.max_delete):
        yield None, failure
    for number, query in enumerate(checks.sql, 1):
        yield f"sql {number}", _returned_rows(conn, query)


def _too_many_bad_rows(plan: Plan, written: WriteResult, reader: DeliveryReader) -> Failure | None:
    if not written.has_too_many_bad_rows(plan):
        return None
    report = written.bad_rows
    summary = f"{report.rows:,} of its {written.counts.rows:,} rows {'is' if report.rows == 1 else 'are'} bad"
    if not written.conflicting_duplicates:
        summary += f", and checks.max_bad_rows allows {plan.max_bad_rows}"
    return Failure(
        f"{summary}:\n{report.describe(details=True, name_line=reader.name_line)}",
        depends_on_database=written.breaks_a_foreign_key,
        cause_for_sender=f"{summary}:\n{report.describe(details=False, name_line=reader.name_line)}",
    )


def _headers_counted(attempt: Attempt) -> int:
    """Return how many headers the manifest may have counted as rows."""
    if not (attempt.manifest and attempt.manifest.may_count_headers and attempt.feed.format.header):
        return 0
    return sum(not part.checksums.is_blank for part in attempt.parts)


def _other_rows_than_promised(counts: Counts, promised: int, headers: int) -> Failure | None:
    if promised in (counts.rows, counts.rows + headers):
        return None
    return Failure(f"its manifest says {promised:,} rows, but it has {counts.rows:,}")


def _too_few_rows(counts: Counts, wanted: int, count_bad_rows: bool) -> Failure | None:
    good = counts.rows if count_bad_rows else counts.rows - counts.rejected
    if good >= wanted:
        return None
    cause = f"it has {good:,} good rows, and checks.min_rows wants {wanted:,}. If that is right, use accept"
    return Failure(cause, waivable=True)


def _cut_in_the_last_line(placement: Placement, reader: DeliveryReader) -> Failure | None:
    """A stalled upload that ends inside a number looks whole, but lacks the line end that its sender writes."""
    attempt = placement.attempt
    before = placement.history.last_of_name or placement.history.previous
    judged_by_a_pause = attempt.delivery.file.found_by_scan and attempt.feed.source.ready == "stable"
    has_line_end = attempt.checksums is not None and attempt.checksums.ends_with_line_end
    if has_line_end or not judged_by_a_pause or not (before and before.ends_with_line_end):
        return None
    return Failure(
        f"line {reader.last_line()} has no line end, but {before.file} ended with one, so the upload may have "
        "stalled there. If the file is whole, use accept",
        waivable=True,
    )


def _renamed_optional_column(placement: Placement, file: OpenedFile) -> Failure | None:
    """The load would pass over a renamed column, and leave its old values standing."""
    before = placement.history.previous or placement.history.last_of_name
    if before is None:
        return None
    may_be_absent = [name for name, options in placement.columns.declared.items() if options.optional or options.sql]
    gone = [name for name in may_be_absent if name in before.columns and name not in file.plan.names]
    seen = set(map(comparable, [*before.ignored_columns, *before.columns]))
    header = file.reader.header
    added_names = {column.name for column in file.plan.columns if column.added}
    added = [header.names[place] for name, place in header.positions.items() if name in added_names]
    unknown = [name for name in (*file.ignored_columns, *added) if comparable(name) not in seen]
    if not (gone and unknown):
        return None
    return Failure(
        f"it lacks the optional column {', '.join(gone)}, which {before.file} had, and has the unknown column "
        f"{', '.join(unknown):.200}. If the column was renamed, list its names under `from`. If not, use accept",
        waivable=True,
    )


def _too_many_deleted(plan: Plan, counts: Counts, limit: Allowance) -> Failure | None:
    """Without a key, a changed row is one deleted and one inserted, so only the net loss counts."""
    lost = counts.deleted if plan.matches_by_key else counts.deleted - counts.inserted
    before = counts.deleted + counts.updated + counts.unchanged + counts.rejected
    return _past_max_delete(lost, before, limit)


def _too_many_keys_deleted(conn: Connection, plan: Plan, deleted: int, limit: Allowance) -> Failure | None:
    """A file of changes stands for no rows but its own, so a share is of its scope. That is counted only so far."""
    if deleted <= _most_to_delete(limit, deleted):
        return None
    enough = math.ceil(deleted * 100 / limit.amount) if limit.percent and limit.amount else "all"
    is_counted = f"{plan.has_values_sql(plan.bounds)} and {plan.is_live_sql}"
    rows = f"select from {plan.table.sql} t where {is_counted} limit {enough}"
    [(left,)] = run(conn, f"select count(*) from ({rows}) t")
    return _past_max_delete(deleted, left + deleted, limit)


def _past_max_delete(lost: int, before: int, limit: Allowance) -> Failure | None:
    if lost <= _most_to_delete(limit, before):
        return None
    return Failure(
        f"it would delete {lost:,} of {before:,} rows, and checks.max_delete allows {limit}. "
        "If the file is whole, use accept",
        waivable=True,
    )


def _most_to_delete(limit: Allowance, rows: int) -> float:
    if limit.percent and limit.amount:
        return max(limit.of(rows), ALWAYS_DELETABLE)
    return limit.of(rows)


def _lost_with_the_deleted(conn: Connection, plan: Plan, losses: Losses, limit: Allowance) -> Iterator[Failure]:
    if losses.other_constant_columns:
        names = ", ".join(losses.other_constant_columns)
        yield Failure(
            f"it would delete rows that have another {names} than this feed's. List {names} in target.scope, "
            "so that the feed keeps to its own rows. If the feed's value has changed, update those rows first",
            depends_on_database=True,
        )
    for cascade in losses.cascades:
        if cascade.is_own and cascade.is_counted and plan.deletes:
            yield Failure(
                f"through a foreign key, its deletes would also delete or blank {cascade.rows:,} rows of "
                f"{cascade.table} that are to stay. Change the rows that point at the deleted ones first",
                depends_on_database=True,
            )
        elif not plan.matches_by_key:
            yield _lost_for_want_of_a_key(plan, f"rows that {cascade.table} points at")
        elif failure := _too_many_cascaded(conn, cascade, limit):
            yield failure
    if losses.columns_losing_values:
        yield _lost_for_want_of_a_key(
            plan, f"rows with values in {', '.join(losses.columns_losing_values)}, which it does not fill"
        )


def _lost_for_want_of_a_key(plan: Plan, rows: str) -> Failure:
    remedy = "target.key" if plan.matches_rows else "target.key and a mode other than append"
    cause = f"it would delete {rows}. With {remedy}, a changed row is updated. To delete them, use accept"
    return Failure(cause, waivable=True, cause_for_sender=_OTHERS_DEPEND)


def _too_many_cascaded(conn: Connection, cascade: Cascade, limit: Allowance) -> Failure | None:
    if cascade.is_counted:
        if cascade.rows <= _most_to_delete(limit, cascade.rows):  # then the table need not be counted
            return None
        before = cascade.rows_before(conn)
        if cascade.rows <= _most_to_delete(limit, before):
            return None
        lost = f"{cascade.rows:,} of the {before:,} rows of {cascade.table}"
    else:
        lost = f"rows of {cascade.table}, which the server does not count (track_counts is off)"
    return Failure(
        f"through a foreign key it would delete or blank {lost}, and checks.max_delete allows {limit}. "
        "If the file is whole, use accept",
        waivable=True,
        cause_for_sender=_OTHERS_DEPEND,
    )


def _returned_rows(conn: Connection, query: str) -> Failure | None:
    try:
        cursor = run(conn, f"select g::text from (\n{query.rstrip().rstrip(';')}\n) g limit {ROWS_SHOWN + 1}")
    except psycopg.ProgrammingError as error:
        raise FeedError(f"checks.sql: {query!r} cannot run: {error.diag.message_primary}") from None
    rows = [f"{text:.200}" for (text,) in cursor]
    if not rows:
        return None
    if len(rows) > ROWS_SHOWN:
        rows[ROWS_SHOWN] = "…"
    cause = f"the checks.sql query {query!r} returns {', '.join(rows)}"
    return Failure(cause, depends_on_database=True, cause_for_sender="it fails one of the receiver's own checks")
