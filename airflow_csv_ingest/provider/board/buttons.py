"""The buttons on a day's page: run again, accept and dismiss."""

from datetime import date
from typing import Literal

from airflow.api.common.trigger_dag import trigger_dag
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.exceptions import DagNotFound, DagRunAlreadyExists
from airflow.utils.types import DagRunTriggeredByType
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import RedirectResponse, Response

from airflow_csv_ingest.ledger import Ledger, dismissals, runs
from airflow_csv_ingest.postgres import Connection
from airflow_csv_ingest.provider.board.access import CheckedForm, FeedInPath
from airflow_csv_ingest.provider.board.databases import ask
from airflow_csv_ingest.provider.board.feeds import DagFeed
from airflow_csv_ingest.provider.board.parameters import DayInPath
from airflow_csv_ingest.provider.board.rendering import Links
from airflow_csv_ingest.reporting.dismiss import dismiss

router = APIRouter()


@router.post("/dags/{dag_id}/feeds/{feed_name}/days/{day}/{button}")
def press(
    request: Request,
    user: GetUserDep,
    form: CheckedForm,
    it: FeedInPath,
    day: DayInPath,
    button: Literal["run", "accept", "dismiss"],
) -> Response:
    start = it.feed.source.pattern.period_of(day).start
    who = user.get_name()
    if button == "dismiss":
        why = form.get("why", "").strip()
        if not why:
            raise HTTPException(400, "Give a reason for dismissing the day")
        ask(it.feed, lambda conn: dismiss(conn, it.feed, start, who, why, and_earlier="earlier" in form))
    else:
        _run_again(it, start, button, who)
    return RedirectResponse(Links.of(request).feed(it, "days", start), 303)


def _run_again(it: DagFeed, day: date, button: str, who: str) -> None:
    """Start a run for a day. Accepting also closes its alarms at once, since the run cannot if the file is gone."""
    if it.has_import_error:
        raise HTTPException(409, f"The file of the DAG {it.dag_id} has an import error, so it cannot run")
    ask(it.feed, lambda conn: Ledger.find_or_create(conn, it.feed))  # start no run that cannot be recorded
    conf: dict[str, object] = {"day": str(day)}
    if button == "accept":
        conf |= {"accept": True, "only_feed": it.feed.name}
    try:
        run = trigger_dag(it.dag_id, triggered_by=DagRunTriggeredByType.UI, triggering_user_name=who, conf=conf)
    except (DagNotFound, DagRunAlreadyExists, ValueError) as error:
        raise HTTPException(409, f"Airflow did not start the run: {error}") from None
    assert run
    run_id = run.run_id

    def record(conn: Connection) -> None:
        ledger = Ledger.find_or_create(conn, it.feed)
        with conn.transaction():
            runs.note_button(ledger, day, it.dag_id, run_id, button, who)
            if button == "accept":
                dismissals.close_alarms(ledger, day, day)

    ask(it.feed, record)
