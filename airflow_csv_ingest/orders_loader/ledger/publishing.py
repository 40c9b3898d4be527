"""Telling downstream of each load once. A run claims loads, and confirms them when Airflow has taken the news."""

from collections.abc import Sequence
from typing import Any

from airflow_csv_ingest.orders_loader.ledger.book import Ledger
from airflow_csv_ingest.orders_loader.result import COUNTS

_LEFT_OVER = "left over"


def open_alarms(ledger: Ledger, load_ids: Sequence[int]) -> list[str]:
    rows = ledger.query(
        """select file, unnest(alarms) as alarm from {ledger}.loads
           where id = any ($1::bigint[]) and accepted_at is null and replaced_by is null order by id""",
        list(load_ids),
    )
    return [f"{row.file}: {row.alarm}" for row in rows]


def leave_over(ledger: Ledger, load_ids: Sequence[int]) -> None:
    """A run that fails for one file cannot publish its others, so the next one that succeeds does."""
    query = "update {ledger}.loads set claimed_by = $2 where id = any ($1::bigint[]) and published_at is null"
    ledger.query(query, list(load_ids), _LEFT_OVER)


def claim(ledger: Ledger, load_ids: Sequence[int], run: str) -> list[dict[str, Any]]:
    """The loads that this run is to publish. Another run's claim lapses if it is never confirmed."""
    rows = ledger.query(
        f"""update {{ledger}}.loads set claimed_by = $2, claimed_at = now()
            where (id = any ($1::bigint[]) or feed_id = {{feed_id}} and claimed_by in ($2, $3) and published_at is null)
              and status = 'loaded' and published_at is null and (alarms = array[]::text[] or accepted_at is not null)
              and (coalesce(claimed_by, $2) in ($2, $3) or claimed_at < now() - interval '10 minutes')
            returning id as load_id, file, day::text, {", ".join(COUNTS)}""",
        *(list(load_ids), run, _LEFT_OVER),
    )
    return sorted((row._asdict() for row in rows), key=lambda load: load["load_id"])


def confirm(ledger: Ledger, run: str) -> None:
    ledger.query(
        """update {ledger}.loads set published_at = now()
           where feed_id = {feed_id} and claimed_by = $1 and published_at is null""",
        run,
    )
