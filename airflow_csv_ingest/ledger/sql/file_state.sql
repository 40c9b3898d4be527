-- Queries for those who poll a folder, on the tables `files`, `sightings` and `moves`.

-- name: save_verdict
with finished as (
    delete from {ledger}.sightings where feed_id = %(feed_id)s and path = %(path)s
), judged as (
    delete from {ledger}.unloaded_files where feed_id = %(feed_id)s and path = %(path)s
)
insert into {ledger}.files as old (feed_id, path, size, stamp, refused_by, load_id, refused_at_writes, judged_at)
values (
    %(feed_id)s, %(path)s, %(size)s, %(version)s, %(refused_by)s, %(load_id)s, %(refused_at_writes)s, clock_timestamp())
on conflict (feed_id, path) do update
set size = excluded.size, stamp = excluded.stamp, refused_by = excluded.refused_by, load_id = excluded.load_id,
    refused_at_writes = excluded.refused_at_writes, judged_at = excluded.judged_at
where (old.size, old.stamp, old.refused_by, old.load_id, old.refused_at_writes) is distinct from
    (excluded.size, excluded.stamp, excluded.refused_by, excluded.load_id, excluded.refused_at_writes)

-- name: verdicts
-- One array for each column, which is several times as quick to fetch as a row for each path.
select array_agg(path), array_agg(stamp), array_agg(load_id), array_agg(refused_by is not null),
    array_agg(refused_at_writes is not null),
    array_agg((refused_by <> %(config_hash)s or refused_at_writes <> %(writes)s) is true)
from {ledger}.files
where feed_id = %(feed_id)s and (%(paths)s::text[] is null or path = any (%(paths)s))

-- name: note_sightings
with seen as (
    select * from unnest(%(paths)s::text[], %(versions)s::text[]) seen (path, stamp)
), noted as (
    insert into {ledger}.sightings
    select %(feed_id)s, path, stamp, clock_timestamp() from seen
    where not exists (
        select from {ledger}.sightings s where (s.feed_id, s.path, s.stamp) = (%(feed_id)s, seen.path, seen.stamp))
    order by path
    on conflict (feed_id, path) do update set stamp = excluded.stamp, since = excluded.since
)
select seen.path, greatest(extract(epoch from now() - since), 0)::float8
from seen left join {ledger}.sightings s on (s.feed_id, s.path, s.stamp) = (%(feed_id)s, seen.path, seen.stamp)

-- name: claim_move
insert into {ledger}.moves as old (feed_id, path, moved_to, size, stamp, moved_at)
values (%(feed_id)s, %(path)s, %(moved_to)s, %(size)s, %(version)s, now())
on conflict (feed_id, path) do update
set size = excluded.size,
    stamp = excluded.stamp,
    moved_to = case when old.stamp <> excluded.stamp or old.moved_to = %(in_place_of)s
                    then excluded.moved_to else old.moved_to end,
    moved_at = case when old.stamp <> excluded.stamp then now() else old.moved_at end
returning moved_to

-- name: moves
select path, moved_to, size, stamp, extract(epoch from now() - moved_at)::float8
from {ledger}.moves
where feed_id = %(feed_id)s and (%(path)s::text is null or path = %(path)s)

-- name: forget_move
delete from {ledger}.moves where feed_id = %(feed_id)s and path = %(path)s and stamp = %(version)s

-- name: past_load
-- A refusal of format 1 has no message for the sender, and its own may quote our SQL or rows.
select id, day, size, sha256,
    coalesce(error_for_sender, case when error is not null then file || ': is refused' end) as error_for_sender
from {ledger}.loads where id = %(load_id)s

-- name: latest_day
select max(day) from {ledger}.loads where feed_id = %(feed_id)s and file = %(name)s and status = 'loaded'

-- name: versions_on
select file, size, sha256 from {ledger}.loads where feed_id = %(feed_id)s and day = %(day)s
