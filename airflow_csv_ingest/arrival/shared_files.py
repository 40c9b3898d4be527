"""A zip that several feeds read. It stays in the root until each of them is done with it."""

from airflow_csv_ingest.arrival.inbox import Inbox
from airflow_csv_ingest.arrival.source_file import SourceFile
from airflow_csv_ingest.errors import ValidationError
from airflow_csv_ingest.feed.folder import other_readers_of_zips


def is_left_to_other_feeds(inbox: Inbox, file: SourceFile, is_refused: bool) -> bool:
    """Tell whether a file must not move yet, or is being moved by another feed.

    It goes to `archive` once every feed has loaded it, and to `failed` once every feed has loaded or refused it.
    """
    if not inbox.source.member or file.moved_to:
        return False
    others = other_readers_of_zips(inbox.feed)
    if others is None:
        return True
    for feed in others:
        other = Inbox(feed, inbox.store, inbox.memory.of_feed(feed))
        try:
            seen = other.inspect([file.path])
        except ValidationError:  # the name is not one of that feed's
            continue
        if not all(_is_done(its_file, is_refused) for its_file in seen):
            return True
        if any(move.version == file.info.version for move in other.memory.moves(file.path)):
            return True
    return False


def _is_done(file: SourceFile, refusal_counts: bool) -> bool:
    if file.verdict is None:
        return file.passed_over
    return not file.verdict.conflict and (refusal_counts or not file.verdict.refused)
