"""Adding to a day's reason what a search of the source has seen, such as a misspelt name."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING

from airflow_csv_ingest.errors import IngestError
from airflow_csv_ingest.ledger import Ledger, looks
from airflow_csv_ingest.reporting.days import Day, Facts

if TYPE_CHECKING:
    from airflow_csv_ingest.arrival.explanation import SourceView


def with_remarks(
    states: Mapping[date, Day],
    shown: Sequence[date],
    facts: Facts,
    ledger: Ledger | None,
    source: "SourceView | IngestError | None",
) -> dict[date, Day]:
    """Return the days that get a remark. `source` is searched for those that are shown; the ledger has the others."""
    awaiting = {day.day for day in states.values() if day.awaits_a_file}
    remarks = looks.searches(ledger, awaiting) if ledger and awaiting else {}
    for day in awaiting & facts.unloaded.keys():
        file = facts.unloaded[day][-1]
        remarks[day] = f"{file.path} {file.waits_for or 'is there'}"
    if source is not None:
        remarks = _search(source, [day for day in shown if day in awaiting], facts, remarks, ledger)
    changed = {day: states[day]._replace(why=f"{states[day].why}. {remark}") for day, remark in remarks.items()}
    if source is None or isinstance(source, IngestError):
        return changed
    return changed | _passed_over(states, facts, source)


def _search(
    source: "SourceView | IngestError", days: list[date], facts: Facts, known: dict[date, str], ledger: Ledger | None
) -> dict[date, str]:
    """Search for these days now, and record that. From a host that cannot see the root, earlier searches count."""
    try:
        if isinstance(source, IngestError):
            raise source
        found = {day: source.explain(day, was_tried=day in facts.attempts) for day in days}
    except IngestError as error:
        return dict.fromkeys(days, f"The files cannot be seen from here: {error}") | known
    if source.look is None:
        return found | known
    if ledger and found:
        looks.record_searches(ledger, found)
    return known | found


def _passed_over(states: Mapping[date, Day], facts: Facts, source: "SourceView") -> dict[date, Day]:
    """Explain the days whose files no run takes, because the table had rows before the feed."""
    advice = "If it is not, use adopt with an earlier day"
    first_day = facts.feed.start_date or date.min
    changed = {}
    for file in source.passed_over:
        day = states.get(file.match.day or date.min)
        if day and day.state == "none" and first_day <= day.day <= facts.feed.today():
            changed[day.day] = day._replace(why=f"{file.path} is taken to be in the table already. {advice}")
    return changed
