"""Erasing what the ledger has of the rows of old days. The loads themselves stay, so no file loads twice."""

from datetime import date

from airflow_csv_ingest.feed import Feed
from airflow_csv_ingest.ledger import journal
from airflow_csv_ingest.ledger.ledger import Ledger
from airflow_csv_ingest.postgres import Connection, translated
from airflow_csv_ingest.postgres.transaction import transaction

ERASED = "the message has been purged"


def purge(feed: Feed, conn: Connection, before: date) -> int:
    """Erase the rejects, old rows, keys and messages of the feed's loads of earlier days. Returns how many loads."""
    with translated():
        if Ledger.find(conn, feed) is None:
            return 0
        with transaction(conn, feed.target.lock_timeout) as own_transaction:
            ledger, _ = Ledger.lock_and_open(own_transaction, feed)
            ledger.run("end_undo_over_purged_changes", before=before)
            journal.drop_expired(ledger)
            [(count,)] = ledger.run("purge", before=before, erased=ERASED)
    return int(count)
