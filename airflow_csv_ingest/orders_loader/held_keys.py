"""Which keys each upsert holds, so that a late day leaves a later day's rows alone.

Only a key's latest holder matters. So a load takes its keys out of the sets just before it, and a feed that sends
the same keys every day stores them once. A load with other columns keeps its keys, as it still holds those values.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from airflow_csv_ingest.orders_loader.job import Job
from airflow_csv_ingest.orders_loader.key_sets import KeySet, Part
from airflow_csv_ingest.orders_loader.ledger import Ledger
from airflow_csv_ingest.orders_loader.table import TableColumn

MOST_TO_SHRINK = 4  # times the load's own keys, so that a small file never pays for a large one
FETCH_KEYS = 1 << 20


def stored_parts(ledger: Ledger, load_ids: list[int], near: list[Part] | None = None) -> Iterator[Part]:
    """Fetch the keys that these loads hold, a few parts at a time. With `near`, only those that may overlap them."""
    listed = ledger.query(
        """select id, count as size, low, high from {ledger}.keys
           where load_id = any ($1::bigint[]) order by load_id desc""",
        load_ids,
    ).fetchall()
    ids: list[int] = []
    count = 0
    for stored in listed:
        if near is None or any(map(Part(stored.size, stored.low, stored.high, b"").overlaps, near)):
            ids.append(stored.id)
            count += stored.size
        if ids and (count >= FETCH_KEYS // 2 or stored is listed[-1]):
            query = "select count, low, high, parquet from {ledger}.keys where id = any ($1)"
            yield from (Part(*row) for row in ledger.query(query, ids, binary=True))
            ids, count = [], 0


def hold(job: Job, accepted: KeySet, own: KeySet, mentioned: KeySet) -> int:
    """Store `own`, and take `accepted` from the earlier sets. Gives how many keys a correction has withdrawn.

    `mentioned` are the keys of rows that were set aside: not held, but not withdrawn either.
    """
    entry, withdrawn = job.entry, 0
    emptied: list[int] = []
    taken_over: list[int] = []
    unstored = list(own.parts)
    shrunk: list[tuple[int, Part]] = []
    for part_id, load_id, has_no_other_columns, *fields in _earlier(job, accepted):
        part = _fetch_part(job, part_id, *fields)
        if part in unstored and has_no_other_columns:
            unstored.remove(part)
            taken_over.append(part_id)
            continue
        rest = accepted.remove_from(part, if_worthwhile=load_id != entry.corrects)
        if rest is not part and has_no_other_columns:
            emptied.append(part_id)
            shrunk += [(load_id, rest)] if rest else []
        if rest and load_id == entry.corrects and (gone := mentioned.remove_from(rest)):
            withdrawn += gone.count
        if sum(it.count for _, it in shrunk) > FETCH_KEYS // 2:
            _store(job, shrunk, [], [])
            shrunk = []
    for part in unstored[1:]:  # one at a time, since the driver copies all that a statement sends
        _store(job, [(entry.result.load_id, part)], [], [])
    _store(job, [(entry.result.load_id, part) for part in unstored[:1]] + shrunk, emptied, taken_over)
    return withdrawn


def _store(job: Job, new: Sequence[tuple[int | None, Part]], emptied: list[int], taken_over: list[int]) -> None:
    """Insert the new parts, each for its load, delete the emptied ones, and give the others to this load."""
    rows = [(load_id, part.count, part.low, part.high, part.parquet) for load_id, part in new]
    places = [", ".join(f"${5 * row + field}" for field in range(5, 10)) for row in range(len(rows))]
    values = f"values {', '.join(f'($4, {row})' for row in places)}" if rows else "select $4, 0, 0, '', '', '' limit 0"
    job.ledger.query(
        f"""with emptied as (delete from {{ledger}}.keys where id = any ($1)),
                 taken_over as (update {{ledger}}.keys set load_id = $3 where id = any ($2))
            insert into {{ledger}}.keys (key, load_id, count, low, high, parquet) {values}""",
        *(emptied, taken_over, job.entry.result.load_id, _signature(job), *chain.from_iterable(rows)),
    )


def _fetch_part(job: Job, part_id: int, count: int, low: bytes, high: bytes, parquet: bytes | None) -> Part:
    """Return a stored part. A large one comes without its keys, so that only one is in memory at a time."""
    if parquet is None:
        [(parquet,)] = job.ledger.query("select parquet from {ledger}.keys where id = $1", part_id, binary=True)
    return Part(count, low, high, parquet)


def _earlier(job: Job, keys: KeySet) -> list[Any]:
    """The sets of the load that this corrects, of the delivery before it, and of the last one with a like name."""
    entry, parts = job.entry, keys.parts
    if not (job.history.previous or entry.corrects):
        return []
    return job.ledger.query(
        """select k.id, load_id, columns <@ $8::text[], count, low, high,
               case when length(parquet) < 1e6 then parquet end
           from {ledger}.keys k join {ledger}.loads l on l.id = load_id
           where key = $1 and load_id = any (array[$2::bigint, $3::bigint, (
               select id from {ledger}.loads where feed_id = {feed_id} and file = any ($7) and status = 'loaded'
               order by id desc limit 1)])
             and (load_id = $2 or count <= $4 and low <= $6 and high >= $5 and columns <@ $8::text[]
                  and by_arrival = $9)""",
        *(_signature(job), entry.corrects, job.history.previous and job.history.previous.id),
        MOST_TO_SHRINK * sum(part.count for part in parts),
        *(min((part.low for part in parts), default=b""), max((part.high for part in parts), default=b"")),
        entry.feed.source.pattern.names_before(entry.delivery.name),
        list(entry.columns),
        entry.position.by_arrival,  # a fix by hand yields to the vendor's files, so it takes none of their keys
        binary=True,
    ).fetchall()


def key_by_signature(job: Job) -> dict[str, list[TableColumn]]:
    """The keys by which this file's rows can be told: its own, and that together with its bounds."""
    keys = [sorted(job.key), sorted({*job.key, *job.layout.bounds})] if job.key else []
    columns = [[job.table.columns[name] for name in key] for key in keys]
    return {_signature_of(key): key for key in columns}


def _signature(job: Job) -> str:
    return _signature_of(job.key_columns_by_name)


def _signature_of(key: list[TableColumn]) -> str:
    return ", ".join(f"{column.name} {column.type.kind}" for column in key)
