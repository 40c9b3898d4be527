"""Telling the rows that loads and undos have written from those that someone else has since changed."""

from collections.abc import Iterator
from contextlib import contextmanager

from airflow_csv_ingest.errors import ConflictError
from airflow_csv_ingest.ledger import Ledger, journal
from airflow_csv_ingest.ledger.journal import JournaledLoad
from airflow_csv_ingest.orders_loader.write.deletions import DeletionWatch
from airflow_csv_ingest.postgres import run

ROWS_SHOWN = 3


def is_own_sql(ledger: Ledger, xmin: str = "t.xmin") -> str:
    """Return SQL that is true of the `xmin` of a row that a load or an undo has written.

    Each of those has added a row to `own_writes` under the same savepoint. A restore gives that table another oid.
    """
    own = f"select w.xmin from {ledger.sql_name('own_writes')} w where w.ledger_oid = w.tableoid"
    return f"coalesce({xmin} in ({own}), false)"


def is_edited_since_sql(ledger: Ledger, load_id: int, xmin: str) -> str:
    """Return SQL that is true of the `xmin` of a row that someone else wrote after a load, and before this undo."""
    own_writes = f"{ledger.sql_name('own_writes')} w where w.load_id = {load_id} and w.ledger_oid = w.tableoid"
    age_of_the_load = f"coalesce((select max(age(w.xmin)) from {own_writes}), {2**31 - 1})"
    return f"(age({xmin}) between 1 and {age_of_the_load} and not {is_own_sql(ledger, xmin)})"


@contextmanager
def writing(ledger: Ledger, load_id: int, as_own: bool) -> Iterator[None]:
    """Write under a savepoint, whose rows are later taken for our own or for someone else's."""
    with ledger.conn.transaction():
        if as_own:
            journal.note_own_writes(ledger, load_id)
        yield


def require_no_edits(ledger: Ledger, load: JournaledLoad, edited: str) -> None:
    """Refuse if a query gives any row. Its one column is the row's key as text, or null."""
    found = run(ledger.conn, f"select key, count(*) over () from ({edited}) edited (key) limit {ROWS_SHOWN}").fetchall()
    if not found:
        return
    count = found[0][1]
    keys = ", ".join(f"{key:.100}" for key, _ in found if key)
    raise ConflictError(
        f"someone else has changed {count:,} {'row' if count == 1 else 'rows'} of {ledger.table} since {load} wrote "
        f"there{f', such as {keys}' if keys else ''}. To take those back all the same, use force"
    )


def require_no_cascades(load: JournaledLoad, watch: DeletionWatch, force: bool) -> None:
    """Refuse if foreign keys have taken rows along. Not even force may take those of the table itself."""
    for cascade in watch.losses().cascades:
        if cascade.is_own or not force:
            remedy = "Change the rows that point at its rows first" if cascade.is_own else "To let them go, use force"
            raise ConflictError(
                f"through a foreign key, undoing {load} would delete or blank rows of {cascade.table}. {remedy}"
            )
