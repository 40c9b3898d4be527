"""The parts that one marker or manifest vouches for, as one `SourceFile`."""

from collections import defaultdict
from collections.abc import Iterable

from airflow_csv_ingest.arrival.source_file import SourceFile, in_load_order
from airflow_csv_ingest.arrival.store import FileInfo, Store
from airflow_csv_ingest.feed import Feed


def as_sets(feed: Feed, store: Store, files: Iterable[SourceFile]) -> list[SourceFile]:
    """Join the parts of each set. A set goes by the path of its first part."""
    parts_by_set = defaultdict(list)
    for file in files:
        parts_by_set[feed.name_of_set(file.path)].append(file)
    sets = []
    for name, files_of_set in parts_by_set.items():
        parts = tuple(in_load_order(files_of_set))
        sets.append(parts[0]._replace(info=_joint_info(store, parts), set_name=name, parts=parts))
    return sets


def _joint_info(store: Store, parts: tuple[SourceFile, ...]) -> FileInfo:
    modified = [part.info.modified for part in parts if part.info.modified]
    return FileInfo(
        size=sum(part.info.size for part in parts),
        version=store.version_of_all({part.path: part.info.version for part in parts}),
        changed=max(part.info.changed for part in parts),
        modified=max(modified, default=None),
    )
