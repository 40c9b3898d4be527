-- Queries on the tables `unloaded_files` and `searches`.

-- name: record_look
-- A look that finds what the one before it found writes nothing.
with seen as (
    select distinct on (path) * from unnest(
        %(paths)s::text[], %(file_days)s::date[], %(versions)s::text[], %(waits_for)s::text[],
        %(changed_at)s::timestamptz[], %(arrived_at)s::timestamptz[]
    ) seen (path, day, stamp, waits_for, changed_at, arrived_at)
), gone as (
    delete from {ledger}.unloaded_files
    where feed_id = %(feed_id)s and path in (
        select path from {ledger}.unloaded_files known
        where feed_id = %(feed_id)s and (%(days)s::date[] is null or day = any (%(days)s))
          and not exists (select from seen where seen.path = known.path)
        for update skip locked)
)
insert into {ledger}.unloaded_files (feed_id, path, day, stamp, waits_for, changed_at, arrived_at)
select %(feed_id)s, seen.path, seen.day, seen.stamp, seen.waits_for, seen.changed_at,
    coalesce(seen.arrived_at, case when known.stamp = seen.stamp then known.arrived_at end, clock_timestamp())
from seen left join {ledger}.unloaded_files known on (known.feed_id, known.path) = (%(feed_id)s, seen.path)
where (known.day, known.stamp, known.waits_for) is distinct from (seen.day, seen.stamp, seen.waits_for)
order by seen.path
on conflict (feed_id, path) do update
set day = excluded.day, stamp = excluded.stamp, waits_for = excluded.waits_for, changed_at = excluded.changed_at,
    arrived_at = excluded.arrived_at

-- name: unloaded_files
-- A look may have been recorded just after another process loaded the file.
select path, day, stamp, waits_for, changed_at, arrived_at from {ledger}.unloaded_files seen
where feed_id = %(feed_id)s and not exists (
    select from {ledger}.files
    where (feed_id, path) = (seen.feed_id, seen.path) and (stamp = seen.stamp or judged_at > seen.arrived_at))
order by changed_at, path

-- name: record_searches
insert into {ledger}.searches as old (feed_id, day, explanation)
select %(feed_id)s, * from unnest(%(days)s::date[], %(explanations)s::text[])
on conflict (feed_id, day) do update set explanation = excluded.explanation
where old.explanation <> excluded.explanation

-- name: searches
select day, explanation from {ledger}.searches where feed_id = %(feed_id)s and day = any (%(days)s::date[])
