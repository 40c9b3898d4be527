"""Which arrival a file is. One that is tried again, or that has only grown, keeps the place of its first."""

from airflow_csv_ingest.orders_loader.ledger.entry import Entry
from airflow_csv_ingest.orders_loader.ledger.history import History, PastLoad
from airflow_csv_ingest.reading import Content


def earlier_arrival(entry: Entry, history: History, content: Content) -> PastLoad | None:
    """Find the attempt whose place in the order this file takes. None for a new arrival."""
    delivery = entry.delivery
    earlier = (history.last_verdict if delivery.seen_before else None) or history.first_attempt
    if earlier is None and history.own and _has_grown_from(history.own, entry, content):
        earlier = history.own
    if earlier and delivery.day_given and earlier.day != delivery.day and earlier != history.own:
        return None
    return earlier


def _has_grown_from(own: PastLoad, entry: Entry, content: Content) -> bool:
    """Whether an undated file is the whole of an upload of which `own` was only the first part."""
    delivery, feed = entry.delivery, entry.feed
    if delivery.dated or feed.source.ready != "stable" or (delivery.day_given and delivery.day != own.day):
        return False
    # However late it comes, a new delivery would append the first part's rows once more.
    would_double = feed.target.mode == "append" and delivery.may_have_grown and own.held > 0
    if own.day == delivery.day or own.in_the_last_hour or would_double:
        return content.starts_with(own.size, own.sha256)
    return False
